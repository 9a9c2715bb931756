"""Two real Dask workers, on 127.0.0.1, give the numbers of one process."""

import os
import socket
from itertools import islice
from pathlib import Path

import designs
import distributed
import polars as pl
import pytest
from helpers import same_numbers

import leadline as ll
from leadline.core import cluster as clusters
from leadline.core.workers import Workers
from leadline.logs import stream
from leadline.studies import running
from leadline.studies.catalog import study_module


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1", "silence_logs": 50}
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with (
        distributed.LocalCluster(**settings, **quiet) as cluster,
        distributed.Client(cluster, set_as_default=False) as one,
    ):
        yield one


@pytest.fixture
def days(tmp_path, monkeypatch):
    """A trial in daily files, named from a folder that is not the workers'."""
    monkeypatch.setattr(stream, "PART_ROWS", 700)
    monkeypatch.chdir(tmp_path)
    frame = ll.simulate("fatigue", steps=120, units=50, rng=0)
    for day in range(6):
        piece = frame.filter(pl.col("time") // 20 == day)
        piece.write_parquet(f"day{day}.parquet") if day else piece.write_csv("day0.csv")
    pl.DataFrame({"state": [0, 1], "action": [1, 0], "probability": 1}).write_csv("policy.csv")
    return "day*"


def test_the_command_on_a_cluster_gives_the_same_object(client, days, cli):
    command = ("evaluate", days, "--behavior", "treat:0.5", "--target", "always:1", "--target", "table:policy.csv")
    here = cli(*command, "--json").json
    there = cli(*command, "--json", "--cluster", client.scheduler.address, "--scratch", ".").json
    assert here["targets"][0]["method"] == "latent"
    same_numbers(there, here)


def test_a_worker_that_ends_in_mid_run_changes_nothing(client, days, tmp_path):
    parent, mark = os.getpid(), tmp_path / "ended"

    def target(columns):
        if os.getpid() != parent and 31 in columns["unit"] and not mark.exists():
            mark.write_text(str(os.getpid()))
            os._exit(1)
        Path(tmp_path, f"process-{os.getpid()}").touch()
        return columns["state"] == 1

    there = ll.evaluate(ll.read_log(days, behavior="treat:0.5", cluster=client, scratch=tmp_path), target, depth=5)
    assert mark.exists()
    assert not (tmp_path / f"process-{parent}").exists()
    same_numbers(there.to_dict(), ll.evaluate(ll.read_log(days, behavior="treat:0.5"), target, depth=5).to_dict())


def test_a_refusal_on_a_worker_arrives_as_it_is(client, days):
    log = ll.read_log(days, behavior="treat:0.5", cluster=client)
    with pytest.raises(ll.InputError, match=r"day\d\.\w+, row \d+.* is outside the declared range"):
        ll.evaluate(log, "always:1", reward_range=(0, 0.1))


def test_a_study_on_a_cluster_gives_the_same_rows(client, tmp_path):
    jobs = study_module("lower-bound").jobs(True)[-3:]
    there = running.run_jobs(jobs, 0, tmp_path, 1, lambda done: None, client)
    assert there == [running.run_job(job, 0) for job in jobs]


def test_workers_with_other_versions_are_refused(client, days, monkeypatch):
    monkeypatch.setattr(clusters, "version", lambda package: str(os.getpid()))
    with pytest.raises(ll.InputError, match="Install the same as here"):
        ll.read_log(days, behavior="treat:0.5", cluster=client)


def test_what_is_no_cluster_is_refused(days, monkeypatch):
    monkeypatch.setattr(clusters, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ll.InputError, match="No Dask scheduler answers"):
            ll.read_log(days, behavior="uniform", cluster=f"tcp://127.0.0.1:{unused.getsockname()[1]}")
    with pytest.raises(ll.InputError, match="not a cluster"):
        ll.read_log(days, behavior="uniform", cluster=8786)
    with pytest.raises(ll.InputError, match="this log is in memory"):
        ll.read_log({"action": [1], "reward": [1]}, behavior="uniform", cluster="tcp://127.0.0.1:1")


@pytest.mark.parametrize(("columns", "design", "options"), designs.ON_DISK)
def test_designs_and_estimands_give_the_same_object(client, tmp_path, monkeypatch, columns, design, options):
    monkeypatch.setattr(stream, "PART_ROWS", 700)
    pl.DataFrame(columns).write_parquet(path := tmp_path / "log.parquet")
    here, there = (
        ll.evaluate(designs.read(source, design, cluster=cluster), **{"targets": designs.BOTH} | options).to_dict()
        for source, cluster in ((columns, None), (path, client))
    )
    same_numbers(there, here)


def test_a_client_still_works_after_passes_that_ended_early(client):
    workers = Workers(client)
    for turn in range(60):
        with workers.map("Counting", abs, range(-12, 0)) as results:
            assert list(islice(results, 1 + turn % 4)) == [12, 11, 10, 9][: 1 + turn % 4]
