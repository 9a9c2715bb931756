"""Running jobs in worker processes, and keeping each one's rows so that an interrupted run can go on."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from leadline.core.errors import InputError
from leadline.core.files import atomic_write
from leadline.core.workers import on_cluster
from leadline.studies.design import Job, Row, Tables

# A library's threads could reorder its sums, and the workers fill the cores anyway.
_ONE_THREAD = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


def run_job(job: Job, seed: int) -> str:
    """The job's rows as JSON, which keeps every float exactly."""
    rng = np.random.default_rng([seed, int(_digest(_identity(job)), 16)])
    rows = [{**job.settings, **row} for row in job.measure(rng, **job.settings)]
    return json.dumps(rows, default=lambda value: value.item())


def tables_of(jobs: Sequence[Job], answers: Sequence[str]) -> Tables:
    """The rows of the jobs, in their order, by the name of the function that measured them."""
    rows: dict[str, list[Row]] = {}
    for job, answer in zip(jobs, answers, strict=True):
        rows.setdefault(job.measure.__name__, []).extend(json.loads(answer))
    return {name: pl.DataFrame(some, infer_schema_length=None) for name, some in rows.items()}


def run_jobs(
    jobs: Sequence[Job], seed: int, folder: Path, workers: int, advance: Callable[[int], None], cluster: object = None
) -> list[str]:
    """Each job's answer. Those that `folder` holds from this seed and this very code are not computed again."""
    paths = [folder / f"{_digest(f'{_code()} {seed} {_identity(job)}')}.json" for job in jobs]
    answers = {path: answer for path in paths if (answer := _kept(path)) is not None}
    advance(len(answers))
    if left := {path: job for path, job in zip(paths, jobs, strict=True) if path not in answers}:
        with _pool(min(workers, len(left))) if cluster is None else on_cluster(cluster) as (pool, _):
            running = {pool.submit(run_job, job, seed): path for path, job in left.items()}
            for finished in as_completed(running):
                answers[running[finished]] = answer = finished.result()
                with atomic_write(running[finished]) as stream:
                    stream.write(answer.encode())
                advance(1)
    return [answers[path] for path in paths]


@contextmanager
def _pool(workers: int) -> Iterator[tuple[Executor, int]]:
    """Loky's workers, unlike the standard library's, do not run the calling script again."""
    from loky import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, initializer=_ignore_interrupts, env=dict.fromkeys(_ONE_THREAD, "1"))
    try:
        yield pool, workers
    except BaseException as error:
        pool.shutdown(kill_workers=True)
        if isinstance(error, BrokenProcessPool):
            remedy = "Run the command again, with fewer --workers. What was finished is kept."
            raise InputError("A worker was ended, perhaps for lack of memory.", remedy) from error
        raise
    pool.shutdown()


def _ignore_interrupts() -> None:
    """Ctrl-C reaches the workers too. Their parent ends them, so they need not each print a traceback."""
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _kept(path: Path) -> str | None:
    try:
        text = path.read_text(encoding="utf-8")
        return text if isinstance(json.loads(text), list) else None
    except (OSError, ValueError):
        return None


def _identity(job: Job) -> str:
    return json.dumps([job.measure.__module__, job.measure.__name__, job.settings], sort_keys=True)


@cache
def _code() -> str:
    """Changes with any code that a measurement could depend on. The drawing and the command line are not such code."""
    package = Path(__file__).parents[1]
    paths = (path for path in sorted(package.rglob("*.py")) if path.parent.name not in ("report", "cli"))
    return _digest(np.__version__ + "".join(path.read_text(encoding="utf-8") for path in paths))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
