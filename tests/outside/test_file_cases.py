"""Every row of the table of files that once were misread or refused."""

from datetime import datetime

import numpy as np
import pytest
from helpers import codes, run

import leadline as ll
from leadline.chains.pomdp.grammar import parse
from leadline.logs.log import sum_over
from leadline.tables.casts.times import times
from leadline.tables.sources import read_table

CLEAN = 1500.236013986
LIKE_CLEAN = (
    *("clean.csv", "mixed-folder", "yyyymmdd.csv", "stata-dates.csv", "sas-dates.csv", "r-write-table.tsv"),
    *("uuid.parquet", "log.csv.zip", "log.csv.zst", "log.dta", "log.feather"),
)


@pytest.fixture
def files(shared):
    if not (folder := shared / "cases" / "files").is_dir():
        pytest.skip("the cases are not in ../shared")
    return folder


def run_lengths(log):
    return sum_over(log, lambda part: np.diff(part.layout.run_edges).tolist())


@pytest.mark.usefixtures("anywhere")
class TestLogs:
    @pytest.mark.parametrize("name", LIKE_CLEAN)
    def test_the_clean_value(self, files, name):
        if name.endswith(".dta"):
            pytest.importorskip("pyreadstat")
        assert run(files / name, behavior="treat:0.6", depth=2).value == pytest.approx(CLEAN, abs=1e-8)

    @pytest.mark.parametrize("name", ["half-hour-zone.parquet", "period.parquet"])
    def test_unusual_types_of_time(self, files, name):
        log = ll.read_log(files / name, behavior="treat:0.5")
        assert (log.rows, log.units, ll.evaluate(log, "always:1", method="window", depth=0).value) == (
            4000,
            40,
            pytest.approx(1),
        )
        assert run_lengths(log) == [100] * 40

    def test_clock_change(self, files):
        with pytest.raises(ll.InputError, match=r"'2026-11-01 01:06:00' follows .* repeated hour"):
            run(files / "clock-change.csv", behavior="treat:0.6", depth=2)

    def test_float32(self, files):
        assert run(files / "float32.parquet", "rule:stress > 0.3", depth=0).value == pytest.approx(0.335, abs=5e-4)

    def test_savetxt(self, files):
        columns = dict(
            zip(("unit", "time", "action", "reward"), np.loadtxt(files / "savetxt.csv", delimiter=",").T, strict=True)
        )
        assert ll.read_log(files / "savetxt.csv", behavior="treat:0.5").actions == ("0", "1")
        assert run(files / "savetxt.csv", depth=2).value == pytest.approx(run(columns, depth=2).value)

    def test_monthly(self, files):
        def read(**options):
            return ll.read_log(files / "monthly.csv", behavior="treat:0.5", max_gap="7d", **options)

        with pytest.raises(ll.InputError, match="dates='day-first'"):
            ll.evaluate(read(), "always:1")
        assert max(run_lengths(read(dates="day-first"))) == 1

    def test_spill_error(self, files):
        log = ll.read_log(files / "spill-error.xlsx", behavior="treat:0.5")
        assert (log.rows, "failed-formulas" in codes(log)) == (4, True)


def test_1904(files):
    assert times(read_table(files / "1904.xlsx"), "time").values.astype("M8[us]")[19] == datetime(2026, 1, 21)


def test_durations(files):
    days = times(read_table(files / "durations.xlsx"), "time").values / 86_400_000_000
    assert days - days[0] == pytest.approx([0, 0.75, 59, 59.75, 60.7])


def test_spaced_sign(files):
    assert [float(numbers) for _, numbers in parse((files / "spaced-sign.pomdp").read_text(), "a").rewards] == [-5]
