"""Times as people save them: dates as numbers, as statistics programs write them, and over a clock change."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import codes, trial

import leadline as ll
from leadline.logs.log import arrays_of
from leadline.tables.casts.times import times
from leadline.tables.sources import read_table

UNITS, STEPS = 6, 60
DAYS = [datetime(2025, 12, 15) + timedelta(days=step) for step in range(STEPS)]


def log_at(clock):
    return pl.DataFrame(trial(UNITS, len(clock)) | {"time": list(clock) * UNITS})


def value(source, **options):
    log = ll.read_log(source, behavior="treat:0.5", **options)
    return ll.evaluate(log, "always:1", method="window", depth=2).value


def runs(clock, **options):
    return len(arrays_of(ll.read_log(log_at(clock), behavior="treat:0.5", **options)).layout.run_edges[1:]) // UNITS


@pytest.fixture
def saved(anywhere, tmp_path):
    def save(frame):
        frame.write_csv(tmp_path / "log.csv")
        return tmp_path / "log.csv"

    return save


@pytest.mark.parametrize("form", ["%Y%m%d", "%Y%m%d.0", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%d%b%Y:%H:%M:%S"])
def test_month_ends_do_not_cut_runs(saved, form):
    assert value(saved(log_at([day.strftime(form) for day in DAYS]))) == pytest.approx(value(log_at(DAYS)))


def test_months_as_numbers_follow_one_another(saved):
    months = [(2024 + step // 12) * 100 + step % 12 + 1 for step in range(STEPS)]
    assert value(saved(log_at(months))) == pytest.approx(value(log_at(range(STEPS))))
    assert runs(months[:20] + months[21:]) == 2


def test_dates_as_numbers_take_a_gap_and_are_noted(tmp_path):
    clock = [int(day.strftime("%Y%m%d")) for day in DAYS[:30] + DAYS[33:]]
    assert [runs(clock, max_gap=gap) for gap in (None, "2d", 2, 4)] == [1, 2, 2, 1]
    assert runs(clock, dates="numbers") == 4
    log_at(clock).write_csv(tmp_path / "log.csv")
    assert "file-form" in codes(ll.read_log(tmp_path / "log.csv", behavior="treat:0.5"))


@pytest.mark.parametrize("first", [0, 10_101, 200_101, 260_101, 1_012_026, 20_260_101, 2_026_010_100, 1_767_225_600])
def test_step_numbers_stay_step_numbers(saved, first):
    clock = np.delete(np.arange(first, first + 150), 20)
    assert value(saved(log_at(clock))) == pytest.approx(value(log_at(clock - first)))
    assert runs(clock) == 2


def test_a_clock_in_seconds_is_not_taken_for_months():
    assert times(read_table({"time": [200_101, 200_102]}), "time").values.tolist() == [200_101, 200_102]


def test_one_impossible_date_is_named():
    clock = [int(day.strftime("%Y%m%d")) for day in DAYS[:-1]] + [20260231]
    for dates in (None, "yyyymmdd"):
        with pytest.raises(ll.InputError, match=r"row 60 .*20260231.* is not a date"):
            runs(clock, dates=dates)


@pytest.mark.parametrize("form", ["%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y"])
def test_digits_in_another_order_are_refused(form):
    clock = [day.strftime(form) for day in DAYS]
    with pytest.raises(ll.InputError, match=r"could be dates of the form.*dates='numbers'"):
        runs(clock)
    assert runs(clock, dates="numbers") > 1


@pytest.mark.parametrize(
    ("cells", "stamp"),
    [
        (["01apr2026", "1apr2026", "01APR26", "01-APR-2026", "2026m4", "2026q2", "2026 Q2", "2 Q 2026"], "00:00:00"),
        (
            ["APR2026", "Apr 2026", "April 2026", "2026 Apr", "2026-04", "2026-04-01 GMT", "04/2026", "20260401"],
            "00:00:00",
        ),
        (["01apr2026 09:05", "01APR26:09:05:00", "01APR2026:9:05:00", "01-APR-2026 09:05:00.00"], "09:05:00"),
        (["20260401T090500Z", "20260401_0905", "20260401 09:05:00", "202604010905"], "09:05:00"),
        (["2026-04-01 11:05:00 CEST", "2026-04-01 05:05:00 EDT", "2026-04-01 09:05:00 GMT"], "09:05:00"),
        (["01apr2026 09:05:07.123", "20260401090507.123", "20260401090507123"], "09:05:07.123"),
    ],
)
def test_spellings(cells, stamp):
    for cell in cells:
        read = times(read_table({"time": [cell]}), "time")
        assert (read.kind, str(read.values.astype("M8[us]")[0])) == (
            "stamp",
            str(np.datetime64(f"2026-04-01T{stamp}", "us")),
        ), cell


@pytest.mark.parametrize("cells", [["2025w52", "2026w1", "2026w10"], ["52 WK 2025", "1 WK 2026", "10 WK 2026"]])
def test_weeks(cells):
    days = times(read_table({"time": cells}), "time").values.astype("M8[us]").astype("M8[D]")
    assert days.astype(str).tolist() == ["2025-12-24", "2026-01-01", "2026-03-05"]


def test_first_of_month_dates_ask_only_if_a_gap_depends_on_it():
    clock = [f"01/{month:02}/2026" for month in range(1, 13)]
    with pytest.raises(ll.InputError, match="dates='day-first'"):
        runs(clock, max_gap="7d")
    assert [runs(clock, max_gap="7d", dates=order) for order in ("day-first", "month-first")] == [12, 1]
    assert runs(clock) == runs(clock, max_gap="40d") == 1


def test_first_of_month_dates_over_years_are_months():
    clock = [f"01/{month:02}/{year}" for year in (2025, 2026) for month in range(1, 13)]
    assert np.diff(times(read_table({"time": clock}), "time").values).min() == 28 * 86_400_000_000


def autumn(zone, start, minutes):
    utc = pl.Series([start + timedelta(minutes=minutes * step) for step in range(STEPS)])
    return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)


NIGHTS = [("America/New_York", datetime(2026, 11, 1, 3)), ("Europe/Berlin", datetime(2026, 10, 24, 22))]


@pytest.mark.parametrize("night", NIGHTS)
@pytest.mark.parametrize("minutes", [7, 15, 60])
def test_the_repeated_hour_is_named_and_offsets_settle_it(saved, night, minutes):
    zoned = autumn(*night, minutes)
    local = log_at(zoned.dt.to_string("%F %T"))
    by_step = local.sort(pl.int_range(pl.len()) % STEPS, maintain_order=True)
    for frame in (local, local.reverse(), by_step):
        with pytest.raises(ll.InputError, match="repeated hour"):
            value(saved(frame))
    for form in ("%F %T%:z", "%F %T %Z"):
        assert value(saved(log_at(zoned.dt.to_string(form)))) == pytest.approx(value(log_at(range(STEPS))))


def test_disorder_is_not_taken_for_a_clock_change():
    clock = [datetime(2026, 11, 1) + timedelta(minutes=7 * step) for step in range(STEPS)]
    frame, right = log_at(clock), pytest.approx(value(log_at(clock)))
    assert value(frame.sample(fraction=1, shuffle=True, seed=0)) == right
    for late, days in (([10, 30, 50], 0), ([10], 1)):
        order = np.arange(len(frame))
        order[late], order[np.add(late, 1)] = np.add(late, 1), late
        assert value(frame[order].with_columns(pl.col("time") + timedelta(days=days))) == right


def test_poses_and_fixes_take_the_same_times():
    zoned, x = autumn(*NIGHTS[0], 7), np.arange(STEPS, dtype=float)

    def align(poses, fixes):
        path = {"x": x, "y": np.sqrt(x)}
        return ll.align({"time": poses, **path}, fixes={"time": fixes, **path}, noise=0.1, shift="offset")

    with pytest.raises(ll.InputError, match="repeated hour"):
        align(zoned.dt.replace_time_zone(None), zoned.dt.replace_time_zone(None))
    utc = zoned.dt.convert_time_zone("UTC")
    assert align(utc.dt.to_string("%Y%m%d%H%M%S"), utc.dt.to_string("%d%b%Y:%T")).readings == STEPS
