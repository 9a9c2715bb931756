import numpy as np
import pytest
from trajectories import codes, rows, run

import leadline as ll
from leadline.replay.align import make_recording, read_readings
from leadline.replay.columns import read_input
from leadline.replay.inputs import read_poses
from leadline.replay.recording import Track
from leadline.replay.scoring import score, truth_at

RIGID = {"noise": 0.05, "shift": "rigid"}


def line(times):
    times = np.asarray(times, dtype=float)
    return {"time": times, "x": times - times[0], "y": 0 * times}


def poses_at(times):
    return read_poses(read_input(line(times), "poses"))


def placed(pose_times, fix_times, offset=0.0, smooth=False):
    readings = read_readings(line(fix_times), None, None, 1.0)
    recording, findings = make_recording(poses_at(pose_times), readings, offset, smooth=smooth)
    return recording.at, {finding.code: finding.message for finding in findings}


def test_readings_outside_the_poses_or_in_a_long_gap_are_dropped_and_counted():
    at, findings = placed([0, 1, 2, 3, 50, 51], [-1, 0, 1.25, 20, 30, 50, 52])
    assert at.tolist() == [0, 1.25, 4]
    assert "4 of 7 readings: 2 outside the poses' time and 2 in long gaps" in findings["readings-dropped"]


def test_rounding_does_not_move_a_reading_past_its_pose():
    steps = np.arange(50) / 10
    at, findings = placed(1311868164.363181 + steps, 0.3 + steps, offset=1311868164.063181)
    assert (at.tolist(), findings) == (list(range(50)), {})


@pytest.mark.parametrize(("smooth", "lag"), [(False, -0.009), (True, 0.001)])
def test_dense_readings_give_one_to_each_pose_and_none_from_afar(smooth, lag):
    dense = np.arange(600) / 100 + 0.001
    at, findings = placed([1, 2, 3, 4, 5], dense[abs(dense - 3) > 0.3], smooth=smooth)
    np.testing.assert_allclose(at[1:-1] if smooth else at[:-1], np.array([1, 3]) + lag)
    assert "readings-thinned" in findings


def test_a_finding_about_readings_names_their_table():
    readings = read_readings(line([-1, 0, 1]), None, None, 1.0)
    _, (finding,) = make_recording(poses_at([0, 1, 2]), readings, 0, smooth=False)
    assert (finding.code, finding.subject.file) == ("readings-dropped", readings.name)


def test_each_beacon_keeps_its_own_range():
    ranges = {"time": [0.5, 0.6, 0.7, 0.8], "beacon": ["a", "007", "a", "7"], "range": [1, 2, 3, 4]}
    beacons = {"beacon": ["7", "a", "007"], "x": [0, 1, 2], "y": [0, 0, 1]}
    recording, _ = make_recording(poses_at([0, 1, 2]), read_readings(None, ranges, beacons, 1.0), 0, smooth=False)
    assert (recording.values[:, 0].tolist(), recording.beacon_of.tolist()) == ([2, 3, 4], [2, 1, 0])


@pytest.mark.parametrize("fix_every", [1, 25])
def test_later_readings_do_not_change_earlier_poses(fix_every):
    poses, fixes, _ = run(count=200, every=fix_every)
    poses = rows(poses, slice(1, None, 6))
    cut = poses["time"][20]
    other = fixes | {"x": fixes["x"] + 0.2 * (fixes["time"] > cut)}
    one, two = (ll.align(poses, fixes=table, **RIGID).path for table in (fixes, other))
    assert one[:21].equals(two[:21])
    assert not one.equals(two)


def test_clocks_that_do_not_meet_are_refused_with_an_offset_that_works():
    poses, fixes, truth = run()
    late = fixes | {"time": fixes["time"] + 1000.5}
    with pytest.raises(ll.InputError, match=r"`time_offset=-1000\.5`$"):
        ll.align(poses, fixes=late, **RIGID)
    expected = ll.align(poses, fixes=fixes, truth=truth, **RIGID)
    for table, phrase in ((truth, "was not added"), (truth | {"time": truth["time"] + 1000.5}, "was added")):
        result = ll.align(poses, fixes=late, truth=table, time_offset=-1000.5, **RIGID)
        assert result.rmse == pytest.approx(expected.rmse)
        assert phrase in codes(result)["truth-clock"].message


def test_truth_is_interpolated_but_not_across_its_gaps_and_repeats_are_averaged():
    table = {"time": [0, 1, 1, 2, 3, 40, 41], "x": [0, 0.5, 1.5, 2, 3, 40, 41], "y": [0] * 7}
    truth, *_ = truth_at(poses_at([-1, 0.5, 1, 20, 40.5]), read_input(table, "truth"), 0, is_fixes=False)
    np.testing.assert_allclose(truth[:, 0], [np.nan, 0.5, 1, np.nan, 40.5])


def test_the_score_uses_each_ellipse_and_counts_what_it_leaves_out():
    truth, spread = np.zeros((5, 2)), np.tile([[1, 0.99], [0.99, 1]], (5, 1, 1))
    truth[1], spread[2] = np.nan, np.inf
    path = np.array([[9, 9], [9, 9], [9, 9], [2, 2], [1, -1.0]])
    result, findings = score(
        poses_at(range(5)), Track(path, spread, np.eye(2), np.zeros(2), (), None, 0, (), spread), truth, 1
    )
    assert (result.scored, result.early, result.without_truth, result.unknown) == (2, 1, 1, 1)
    assert (result.rmse, result.coverage, findings[0].code) == (pytest.approx(5**0.5), 0.5, "low-coverage")


def test_a_time_zone_is_suggested_although_the_first_fixes_are_missing():
    poses, fixes, _ = run()
    poses["time"], fixes["time"] = poses["time"] + 1.77e9, fixes["time"] + 1.77e9 + 3600
    with pytest.raises(ll.InputError, match=r"time zones, give `time_offset=-3600`.*`time_offset=-3603`"):
        ll.align(poses, fixes={name: column[2:] for name, column in fixes.items()}, **RIGID)


def test_degrees_called_x_and_y_are_named():
    poses, fixes, _ = run()
    fixes |= {"x": 11.5 + fixes["x"] / 74_480, "y": 48.1 + fixes["y"] / 111_190}
    assert "latitude and longitude" in codes(ll.align(poses, fixes=fixes, shift="rigid"))["model-does-not-fit"].remedy


def test_a_rejected_fix_is_counted_as_left_out():
    poses, fixes, _ = run(600)
    fixes["x"][50] += 30
    own = ll.align(poses, fixes=fixes, shift="rigid").inputs[1]
    assert (own.rows_used, own.rows_left_out) == (99, {"rejected": 1})
