"""An output is whole or absent, holds no formula, and never replaces an input."""

import csv
import os
from pathlib import Path

import polars as pl
import pytest

import leadline as ll
from leadline.tables.casts.labels import labels
from leadline.tables.sources import read_table, write_table

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "-1+2"]
LOG = "state,action,reward\n0,1,1\n0,0,2\n"
INPUTS = {
    "logs/1.csv": LOG,
    "logs/page.html": LOG,
    "policy.csv": "action,probability\n0,0.5\n1,0.5\n",
    "marks.csv": "x,y,label\n0,0,=1+1\n",
    "track.csv": "time,x,y\n0,0,0\n1,1,1\n",
    "map.yaml": "image: image.csv\nresolution: 1\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.6\nfree_thresh: 0.2",
    "image.csv": "P2\n2 2\n255\n254 254 254 254\n",
}
PLACE = "place --count 1 --rate 0.5 --world"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def test_text_stays_text_and_numbers_stay_numbers():
    cells = [*FORMULAS, "-1e-3", "-2,5", "plain"]
    write_table(pl.DataFrame({"=a": cells, "b": pl.Series(cells, dtype=pl.Categorical)}), Path("out.csv"))
    expected = [f"'{cell}" if cell in FORMULAS else cell for cell in cells]
    assert list(csv.reader(Path("out.csv").read_text().splitlines())) == [
        ["'=a", "b"],
        *([one] * 2 for one in expected),
    ]
    assert set(labels(read_table("out.csv"), "=a").names) == set(cells)


def test_a_private_file_stays_private():
    Path("out.csv").touch(0o600)
    write_table(pl.DataFrame({"a": [1]}), Path("out.csv"))
    assert (Path("out.csv").read_text(), Path("out.csv").stat().st_mode & 0o777) == ("a\n1\n", 0o600)


def test_a_landmark_label_stays_text():
    fields = dict.fromkeys(ll.Placement.__dataclass_fields__, ())
    ll.Placement(**fields | {"sites": pl.DataFrame({"x": [0], "label": ["=1+1"]})}).save("out.csv")
    assert Path("out.csv").read_text() == "x,label\n0,'=1+1\n"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_leaves_the_old_file(name):
    resource = pytest.importorskip("resource")
    Path(name).write_text("old")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, before[1]))
    try:
        with pytest.raises(ll.InputError, match=f"Cannot write {name}.*has room"):
            write_table(pl.select(a=pl.int_range(50_000).hash()), Path(name))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "old")]


def test_an_interrupt_leaves_nothing(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_table(pl.DataFrame({"a": [1]}), Path("out.csv"))
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "command",
    [
        "learn logs/*.csv --behavior uniform --out logs/1.csv",
        "learn logs --behavior uniform --out logs/1.csv",
        "learn ~/logs/1.csv --behavior uniform --out logs/1.csv",
        "learn logs --behavior table:pol*.csv --out policy.csv",
        "evaluate logs/* --behavior uniform --target always:1 --report logs/page.html",
        "simulate fatigue --steps 5 --behavior table:~/policy.csv --out policy.csv",
        "align t*.csv --fixes t*.csv --noise 1 --shift offset --out track.csv",
        f"{PLACE} torus:4x4 --anchor landmarks:mark?.csv --out marks.csv",
        f"{PLACE} torus:4x4 --among mark?.csv --out marks.csv",
        f"{PLACE} torus:4x4 --policy table:pol*.csv --out policy.csv",
        f"{PLACE} map.yaml --out image.csv",
    ],
)
def test_no_command_replaces_an_input(cli, command):
    Path("logs").mkdir()
    for name, content in INPUTS.items():
        Path(name).write_text(content)
    assert "is also an input" in cli(*command.split()).err
    assert {name: Path(name).read_text() for name in INPUTS} == INPUTS


def test_an_output_may_be_in_the_home_folder_or_begin_with_a_tilde(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ("~/log.csv", "~old.csv"):
        assert cli("simulate", "fatigue", "--steps", 50, f"--out={name}").status == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.csv", "~old.csv"]
    assert "also an input" in cli("learn", "log.csv", "--behavior", "treat:0.5", "--out=~/log.csv").err
    assert "--out is required" in cli("learn", "log.csv", "--behavior", "treat:0.5").err


@pytest.mark.parametrize("rows", [0, 6, 7])
def test_a_long_table_is_written_in_pieces_under_one_header(tmp_path, monkeypatch, rows):
    monkeypatch.setattr("leadline.tables.sources._WRITTEN_ROWS", 3)
    write_table(frame := pl.DataFrame({"a": range(rows)}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == frame.write_csv()
