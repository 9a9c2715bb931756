import pytest

import leadline as ll

TORUS = ["rollout", "--world", "torus:6x6", "--episodes", 200]


@pytest.mark.parametrize(
    ("text", "anchor"),
    [
        ("none", None),
        ("probe", ll.Probe(rate=0.2)),
        ("probe:0.5", ll.Probe(0.5, rate=0.2)),
        ("coordinate", ll.Coordinate("uniform", rate=0.2)),
        ("coordinate:cyclic", ll.Coordinate("cyclic", rate=0.2)),
        ("coordinate:1", ll.Coordinate(1, rate=0.2)),
        ("coordinate:y", ll.Coordinate(1, rate=0.2)),
    ],
)
def test_json_has_the_promised_keys_and_equals_the_library(cli, text, anchor):
    answer = cli(*TORUS, "--anchor", text, "--rate", 0.2, "--goal", 1, 2, "--slip", 0.1, "--seed", 3, "--json").json
    assert (
        answer == ll.rollout(ll.make_world("torus:6x6", goal=(1, 2), slip=0.1), anchor, episodes=200, rng=3).to_dict()
    )
    assert {"mean_return", "regret", "lock_rate", "false_lock_rate", "mean_lock_time"} <= answer["controllers"][
        "localizer"
    ].keys()
    assert answer["controllers"]["oracle"]["regret"] == 0 < answer["controllers"]["uncorrected"]["regret"]


def test_landmarks_from_a_file(cli, tmp_path):
    (tmp_path / "marks.csv").write_text("Label;Y;X\ndoor;0;1\n007;3;3\n7;4;3\n")
    answer = cli(*TORUS, "--anchor", f"landmarks:{tmp_path / 'marks.csv'}", "--rate", 0.5, "--json").json
    anchor = ll.Landmarks([[1, 0], [3, 3], [3, 4]], "abc", rate=0.5)
    assert answer == ll.rollout("torus:6x6", anchor, episodes=200, rng=0).to_dict()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y,label\n1,1,a\n6,0,b\n", "row 2 (line 3): the place [6, 0] is not an open cell"),
        ("x,y,label\n1,1,a\n1,1,b\n", "are in one cell"),
        ("x,y,label\n1,1,\n", "the label is missing"),
        ("x,y,name\n1,1,a\n", "no column 'label'"),
        ("x,label\n1,a\n", "no column 'y'"),
    ],
)
def test_bad_landmark_files(cli, tmp_path, content, message):
    (tmp_path / "marks.csv").write_text(content)
    done = cli(*TORUS, "--anchor", f"landmarks:{tmp_path / 'marks.csv'}", "--rate", 0.5)
    assert (done.status, message in done.err) == (2, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["probe"],
        ["sonar", "--rate", 1],
        ["probe:x", "--rate", 1],
        ["coordinate:z", "--rate", 1],
        ["none", "--goal", 9, 9],
    ],
)
def test_bad_input_exits_with_2(cli, arguments):
    assert cli(*TORUS, "--anchor", *arguments).status == 2


def test_text(cli):
    out = " ".join(cli(*TORUS, "--anchor", "probe", "--rate", 1, "--true-shift", "-1,2").out.split())
    assert "under the shift (5, 2)" in out
    assert "locks in 100.0% of episodes, after 0 actions" in out


def test_the_demo_shows_the_recovery(cli):
    returns = cli("demo", "--json").json["realign"]
    assert returns["uncorrected"] < 10 < 300 < returns["localizer"] < returns["oracle"]
