"""Partitions, Arrow, compressed files and unusual types give the clean answer, in memory and on disk."""

import base64
import bz2
import csv
import gzip
import io
import lzma
import os
import subprocess
import sys
import uuid
import zipfile
from datetime import date, datetime, timedelta
from urllib.parse import quote

import numpy as np
import polars as pl
import pytest
from helpers import codes, finding

import leadline as ll
from leadline.core import limits
from leadline.logs import stream
from leadline.logs.log import arrays_of, stream_of
from leadline.tables.formats import arrow, read_blocks
from leadline.tables.formats.packed import zstd
from leadline.tables.sources import read_table

UNITS, STEPS = ["007", "7", "a b/c", "ä=1", "x%20", "10"], 24


def trial():
    rng, rows = np.random.default_rng(1), len(UNITS) * STEPS
    return pl.DataFrame(
        {
            "unit": np.repeat(UNITS, STEPS),
            "time": [datetime(2026, 1, 20) + timedelta(days=step) for step in range(STEPS)] * len(UNITS),
            "site": rng.choice(["north", "south"], rows),
            "stress": rng.choice([0.1, 0.3, 0.7], rows),
            "action": rng.integers(0, 2, rows),
            "reward": pl.Series(np.where(rng.random(rows) < 0.05, np.nan, rng.normal(size=rows).round(2))).fill_nan(
                None
            ),
        }
    )


LOG = trial()


def answer(source, **options):
    log = ll.read_log(source, behavior="treat:0.5", **options)
    return ll.evaluate(log, ["always:1", "rule:stress > 0.3 and site == north"], method="window", depth=1)


def figures(result):
    return [result.rows, result.units, *(one.value for one in result.targets), result.inputs[0].rows_used]


@pytest.fixture(scope="module")
def clean():
    return pytest.approx(figures(answer(LOG)), rel=1e-10)


@pytest.fixture
def put(anywhere, tmp_path, monkeypatch):
    """It writes a file below the working folder. Each test that uses it runs in memory and on disk."""
    monkeypatch.chdir(tmp_path)
    if anywhere == "disk":
        monkeypatch.setattr(stream, "PART_ROWS", 50)
        monkeypatch.setattr(arrow, "_BLOCK_ROWS", 48)

    def put(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return name

    return put


def encoded(frame, ending):
    write = {
        "csv": frame.write_csv,
        "tsv": lambda to: frame.write_csv(to, separator="\t"),
        "jsonl": frame.write_ndjson,
        "parquet": frame.write_parquet,
        "feather": lambda to: frame.write_ipc(to, compression="lz4"),
        "arrows": frame.write_ipc_stream,
    }[ending]
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(content, names=("day/log", "__MACOSX/day/._log")):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


def _zstd(content):
    return zstd.compress(content, options={zstd.CompressionParameter.checksum_flag: 1})


ENDINGS = ["csv", "tsv", "jsonl", "parquet", "feather", "arrows"]
PACKERS = {".gz": gzip.compress, ".zst": _zstd, ".bz2": bz2.compress, ".xz": lzma.compress, ".zip": zipped}


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_formats_partitions_and_orders_gives_one_answer(put, clean, seed):
    rng = np.random.default_rng(seed)
    frame = LOG[rng.permutation(len(LOG))] if rng.random() < 0.6 else LOG
    keys = rng.permutation(["unit", "site", "action", "stress"])[: rng.integers(3)].tolist()
    files = []
    for values, part in frame.group_by(keys, maintain_order=True) if keys else [((), frame)]:
        folder = "".join(f"{key}={quote(str(value), safe='')}/" for key, value in zip(keys, values, strict=True))
        for number, piece in enumerate(part.iter_slices(int(rng.integers(15, 80)))):
            ending, packing = rng.choice(ENDINGS), rng.choice([*PACKERS, *[""] * 4])
            piece = piece.with_columns(
                pl.col("stress").cast([pl.Float32, pl.Float64][rng.integers(2)]),
                pl.col("time").cast([pl.Datetime("ns"), pl.Datetime("ms"), pl.Date][rng.integers(3)]),
                pl.col("action").cast([pl.Int8, pl.Float64, pl.Boolean][rng.integers(2 if "action" in keys else 3)]),
            ).drop(key for key in keys if rng.random() < 0.7)
            content = encoded(piece.select(rng.permutation(piece.columns).tolist()), ending)
            files.append(put(f"log/{folder}{number}.{ending}{packing}", PACKERS.get(packing, bytes)(content)))
    put("log/_SUCCESS", b"")
    result = answer(["log", "log/**/*.*", "log/*", rng.permutation(files).tolist()][seed % 4])
    assert figures(result) == clean
    assert (result.inputs[0].file_count, result.inputs[0].files_passed_over) == (len(files), ())
    assert "folder-differs" not in codes(result)


def test_folders_as_polars_writes_them(put, clean):
    LOG.write_parquet("log", partition_by=["site", "unit"])
    result = answer("log")
    assert figures(result) == clean
    assert "folder-differs" not in codes(result)


def test_folder_values_are_text_or_missing(put):
    for value in ("007", "7", "a%2Fb+c", "__HIVE_DEFAULT_PARTITION__", ""):
        put(f"seed=3/my%20site={value}/a.parquet", encoded(pl.DataFrame({"action": [1], "reward": [1.0]}), "parquet"))
    log = ll.read_log("seed=3", behavior="treat:0.5")
    table = stream_of(log).dataset.table() if stream_of(log) else arrays_of(log).setting.table
    assert list(table.names) == ["action", "reward", "my site"]
    assert sorted(table.column("my site").fill_null("?")) == ["007", "7", "?", "?", "a/b+c"]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_column_that_contradicts_its_folder_wins_with_a_warning(put, clean, ending):
    for (unit,), part in LOG.group_by("unit"):
        put(f"log/site=west/{UNITS.index(unit)}.{ending}", encoded(part, ending))
    result = answer("log")
    assert figures(result) == clean
    assert "its folder says 'west'. Likewise in 5 more" in finding(result, "folder-differs").message


def test_every_file_that_is_passed_over_is_named_and_markers_are_not(put, clean):
    others = ["log/.hidden.csv", "log/_old.csv", "log/day3.txt", "log/old/deep/day0.csv"]
    for name in [*others, "log/_SUCCESS", "log/.day1.csv.crc", "log/day1.csv.sha256", "log/old/.DS_Store"]:
        put(name, b"a,b\n1,2\n")
    put("log/day1.csv", encoded(LOG, "csv"))
    empty = [put(f"log/day2.{ending}", encoded(LOG.clear(), ending)) for ending in sorted(ENDINGS)]
    result = answer("log")
    assert figures(result) == clean
    assert result.inputs[0].files == ("log/day1.csv",)
    assert result.inputs[0].files_passed_over == (*others, *empty)
    assert finding(result, "files-passed-over").severity == "warning"
    assert all(name in finding(result, "files-passed-over").message for name in others)
    assert all(name in finding(result, "empty-files").message for name in empty)
    put("more/day1.csv", encoded(LOG, "csv"))
    put("more/old/day0.csv", b"")
    assert answer("more/*").inputs[0].files_passed_over == ("more/old/day0.csv",)
    with pytest.raises(ll.InputError, match="like the 5 more, has no rows"):
        answer("log/day2.*")


@pytest.mark.parametrize("packing", PACKERS)
def test_compressed_files_that_are_cut_short_or_too_large(tmp_path, monkeypatch, packing):
    content = PACKERS[packing](encoded(LOG, "csv"))
    for broken in (content[:-30], content[:60] + bytes(40) + content[100:]):
        (tmp_path / "log").write_bytes(broken)
        with pytest.raises(ll.InputError, match="is damaged"):
            read_table(tmp_path / "log")
    (tmp_path / "log").write_bytes(content)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    assert sum(map(len, read_blocks(tmp_path / "log", block_bytes=500))) == len(LOG)
    with pytest.raises(ll.InputError, match="unpacks to more than"):
        read_table(tmp_path / "log")


def test_an_archive_of_several_tables_names_them(put):
    with pytest.raises(ll.InputError, match=r"an archive of 2 files: 'a\.csv', 'b\.csv'"):
        answer(put("log.zip", zipped(b"a,b\n1,2\n", ["a.csv", "b.csv"])))


def test_a_compressed_file_of_a_statistics_program_is_refused_with_that_cause(put):
    with pytest.raises(ll.InputError, match=r"is compressed.*Unpack it first"):
        answer(put("log.dta.gz", gzip.compress(b"<stata_dta>")))


def test_row_names_from_r(put, clean):
    frame = LOG.with_row_index("", 1).with_columns(pl.nth(0).cast(pl.String))
    for quoting, delimiter in (("non_numeric", "\t"), ("non_numeric", ","), ("never", "\t")):
        text = frame.write_csv(separator=delimiter, quote_style=quoting, null_value="NA").partition(delimiter)[2]
        assert figures(answer(put("log.txt", text.encode()))) == clean
    with pytest.raises(ll.InputError, match="3 cells under a header of 2"):
        read_table(put("commas.csv", b"time,reward\n1,0,5\n2,0,7\n3,1,5\n"))


@pytest.mark.parametrize("ending", ["parquet", "feather"])
def test_bytes_and_periods(put, clean, ending):
    ids = {unit: uuid.UUID(int=(index + 1) * 3**79).bytes for index, unit in enumerate(UNITS)}
    period = pl.Extension("pandas.period", pl.Int64, '{"freq": "D"}')
    frame = LOG.with_columns(
        pl.col("unit").replace_strict(ids, return_dtype=pl.Binary),
        pl.col("site").cast(pl.Binary),
        pl.col("time").cast(pl.Date).cast(pl.Int64).ext.to(period),
    )
    assert figures(answer(put("log", encoded(frame, ending)), max_gap="1d")) == clean
    table = read_table(frame)
    assert (table.column("unit")[0], table.column("time")[0]) == (str(uuid.UUID(int=3**79)), date(2026, 1, 20))


@pytest.mark.parametrize("ending", ["parquet", "feather", "arrows"])
def test_a_zone_of_half_an_hour(put, clean, ending, capfd):
    """Polars cannot write such a zone, so one with a name of the same length is replaced in the schema."""
    content = encoded(LOG.with_columns(pl.col("time").dt.replace_time_zone("Israel")), ending)
    if ending == "parquet":
        schema = pl.read_parquet_metadata(io.BytesIO(content))["ARROW:schema"].encode()
        changed = content.replace(schema, base64.b64encode(base64.b64decode(schema).replace(b"Israel", b"+05:30")))
    else:
        changed = content.replace(b"Israel", b"+05:30")
    assert changed != content
    environment = dict(os.environ)
    assert figures(answer(put("log", changed))) == clean
    assert (dict(os.environ), capfd.readouterr().err) == (environment, "")


def test_the_fixture_does_put_logs_on_disk(put, request):
    log = ll.read_log(put("a.csv", encoded(LOG, "csv")), behavior="uniform")
    assert bool(stream_of(log)) == ("disk" in request.node.name.partition("[")[2])


def test_long_cells_are_read_and_the_limit_of_the_csv_module_stays(tmp_path):
    (path := tmp_path / "a.csv").write_text(f'a,b\n5" disk,{"x" * 200_000}\n')
    assert len(read_table(path).column("b")[0]) == 200_000
    fresh = subprocess.check_output([sys.executable, "-c", "import csv; print(csv.field_size_limit())"])
    assert csv.field_size_limit() == int(fresh)
