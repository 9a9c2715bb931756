"""Values that differ stay apart, and those that are alike come together, whatever types their files give them."""

import json
import shutil
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from helpers import codes, finding, run, trial

import leadline as ll

pytestmark = pytest.mark.usefixtures("anywhere")
LOG = pl.DataFrame(trial(12, 40))


def halves(folder, first, second):
    for name, half, column in zip("ab", LOG.iter_slices(240), (first, second), strict=True):
        half.with_columns(column).write_parquet(folder / f"{name}.parquet")
    return folder


@pytest.mark.parametrize(
    ("spellings", "actions"),
    [
        (["T", "F", "N"], ("F", "N", "T")),
        (["N", "F"], ("F", "N")),
        (["0", "1", "N"], ("0", "1", "N")),
        (["N", "0", "Y", "1"], ("0", "1")),
        (["no", "n", "yes"], ("0", "1")),
    ],
)
def test_a_letter_among_other_words_for_no_is_an_action_of_its_own(tmp_path, spellings, actions):
    LOG.with_columns(action=np.repeat(spellings, len(LOG) // len(spellings))).write_csv(tmp_path / "log.csv")
    log = ll.read_log(tmp_path, behavior="uniform")
    assert log.actions == actions
    taken = [
        word in ("N", "0", "no", "n") if len(actions) == 2 and "0" in actions else word == actions[0]
        for word in spellings
    ]
    expected = LOG["reward"].filter(np.repeat(taken, len(LOG) // len(spellings))).mean()
    assert ll.evaluate(log, f"always:{actions[0]}", depth=0).value == pytest.approx(expected)


def test_signed_and_unsigned_ids(tmp_path):
    unsigned = pl.col("unit").cast(pl.UInt64) + pl.lit(2**63, pl.UInt64)
    result = run(halves(tmp_path, -pl.col("unit"), unsigned), depth=1)
    assert (result.units, result.value) == (12, pytest.approx(run(LOG, depth=1).value))


def test_durations_in_two_units(tmp_path):
    clocks = ((pl.col("time") * timedelta(minutes=1)).cast(pl.Duration(unit)).alias("time") for unit in ("ms", "ns"))
    assert run(halves(tmp_path, *clocks), depth=1).value == pytest.approx(run(LOG, depth=1).value)


@pytest.mark.parametrize(
    ("ids", "is_changed"),
    [
        ((pl.col("unit") * 2**20 + 2**60).cast(pl.Float64), True),
        ((pl.col("unit") * 4 + 2**24).cast(pl.Float32), True),
        (pl.format("1.2{}1E+18", "unit"), True),
        (pl.when(pl.col("time") < 20).then(pl.format("00{}", "unit")).otherwise(pl.format("{}", "unit")), True),
        (pl.format("00{}", "unit"), False),
        ((pl.col("unit") + 2**50).cast(pl.Float64), False),
        (pl.format("1.{}10000000000000000e+04", "unit"), False),
    ],
)
def test_ids_that_passed_through_a_number_are_named(tmp_path, ids, is_changed):
    assert ("changed-ids" in codes(run(halves(tmp_path, *[ids.alias("unit")] * 2), depth=0))) == is_changed


@pytest.mark.parametrize(
    ("rewards", "code", "is_named"),
    [
        (pl.col("reward"), -999, True),
        (pl.col("reward"), 9999, True),
        (pl.col("reward").abs() * 3000, -99, True),
        (pl.col("reward").abs() * 100, 999, False),
        (pl.col("action") * 0, 999, False),
    ],
)
def test_a_code_for_missing_rewards_is_named(tmp_path, rewards, code, is_named):
    column = pl.when(pl.col("time") == 7).then(code).otherwise(rewards).alias("reward")
    assert ("missing-code" in codes(run(halves(tmp_path, column, column), depth=0))) == is_named


def test_a_copy_of_a_file_is_named_where_no_time_shows_it(tmp_path):
    for name, rows in (("a", LOG[:240]), ("b", LOG[240:])):
        rows.drop("time").write_ipc(tmp_path / f"{name}.arrow", compression="uncompressed")
    assert "repeated-rows" not in codes(run(tmp_path, depth=0))
    shutil.copy(tmp_path / "b.arrow", tmp_path / "b (1).arrow")
    assert "b (1).arrow" in finding(run(tmp_path, depth=0), "repeated-rows").message


@pytest.mark.parametrize("events", [1, 3])
@pytest.mark.parametrize("reward", [pl.col("reward"), pl.col("reward") > 0.5])
def test_exports_that_overlap_are_named_where_rows_may_share_a_time(tmp_path, reward, events):
    frame = pl.DataFrame(trial(2, 1200)).with_columns(reward, block=pl.col("time") // 12)
    frame = frame.with_columns(
        pl.col("action").first().over("unit", "block"), time=pl.from_epoch(pl.col("time") // events)
    )

    def found():
        return codes(ll.read_log(tmp_path, behavior="treat:0.5", randomized_by="block"))

    frame.write_csv(tmp_path / "a.csv")
    assert "repeated-rows" not in found()
    frame.filter(pl.col("block") > 40).write_csv(tmp_path / "b.csv")
    assert "repeated-rows" in found()


def test_a_binary_reward_may_be_written_as_true_and_false(tmp_path):
    binary = pl.col("reward") > 0
    words = binary.cast(pl.String).str.to_uppercase()
    assert run(halves(tmp_path, binary, words), depth=1).value == pytest.approx(
        run(LOG.with_columns(binary), depth=1).value
    )
    with pytest.raises(ll.InputError, match="is not a number"):
        run(
            halves(
                tmp_path,
                pl.col("reward").cast(pl.String),
                pl.when(binary).then(words).otherwise("state").alias("reward"),
            )
        )


def test_a_header_among_the_rows_is_called_one(tmp_path):
    (tmp_path / "log.csv").write_text("".join(half.write_csv() for half in LOG.iter_slices(240)))
    with pytest.raises(
        ll.InputError, match=r"row 241.*repeats the header|two actions, and there are 3: '0', '1', 'action'"
    ):
        run(tmp_path)


def test_a_decimal_comma_in_json_lines_is_that_of_the_quoted_numbers(tmp_path):
    rows = [{"action": step % 2, "reward": "1,250" if step % 4 < 2 else 2.125} for step in range(40)]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    log = ll.read_log(tmp_path, behavior="treat:0.5", decimal=",")
    assert ll.evaluate(log, "always:1", depth=0).value == pytest.approx((1.25 + 2.125) / 2)


def test_times_that_could_be_serial_dates_are_noted(tmp_path):
    assert "serial-dates" in codes(run(halves(tmp_path, *[pl.col("time") + 46023] * 2), depth=0))
