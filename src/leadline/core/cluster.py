"""This module runs tasks on a Dask cluster, and gives up on one that no longer answers.

Dask reruns the tasks of a worker that is lost, but it waits for ever if none is left, or if the scheduler is frozen.
Its `no-workers-timeout` is off by default, and only whoever starts the scheduler can set it. Its own executor blocks on
the scheduler to cancel a task. So here every request runs in the client's event loop, beside a watch on the heartbeats.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from typing import Any

from leadline.core.errors import InputError
from leadline.core.interrupts import result_of
from leadline.core.words import quoted

_CONNECT_SECONDS = 10
_CLOSE_SECONDS = 0.5
_PATIENCE = "distributed.comm.timeouts.connect"  # How long Dask itself tries to reach a peer: 30 s by default.
_TICK_SECONDS = 0.5
_LONGER = "To wait longer, set DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, for example to 5min."


@contextmanager
def on_cluster(cluster: object) -> Iterator[tuple[Executor, int]]:
    """Yield a cluster's executor and its number of threads. If the cluster is lost, each task raises `InputError`."""
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            "--cluster needs Dask, which is not installed.", "Install it with: pip install 'leadline[cluster]'"
        ) from error
    with ExitStack() as stack:
        client: Any = cluster
        if isinstance(cluster, str):
            try:
                client = _connect(cluster)
            except (OSError, ValueError, TypeError) as error:
                remedy = "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
                raise InputError(f"No Dask scheduler answers at {quoted(cluster)}.", remedy) from error
            stack.callback(_close, client)
        elif not isinstance(cluster, distributed.Client):
            raise InputError(f"A {type(cluster).__name__} is not a cluster.", "Give an address or a Dask client.")
        if client.status != "running":
            raise InputError("The Dask client has no connection to a scheduler.", "Give a client that is running.")
        pool = stack.enter_context(_WatchedExecutor(client))
        try:
            yield pool, result_of(pool.request(lambda: _check_workers(client)))
        except distributed.KilledWorker as error:
            remedy = "Give each of the workers' threads at least 1 GB of memory, and see their logs."
            raise InputError("One task ended several workers in turn.", remedy) from error


def _connect(address: str) -> Any:
    """A client, or else `OSError`. Dask's timeout leaves out the greeting, which a frozen scheduler never returns."""
    import distributed

    connected: Future[Any] = Future()

    def connect() -> None:
        try:
            connected.set_result(distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
        except Exception as error:
            connected.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        return connected.result(_CONNECT_SECONDS + _CLOSE_SECONDS)
    except BaseException:
        connected.add_done_callback(lambda late: None if late.exception() else _close(late.result()))
        raise


def _close(client: Any) -> None:
    """Close a client, without waiting long for a scheduler that may be lost."""

    def close() -> None:
        with suppress(OSError):
            client.close()

    (closing := threading.Thread(target=close, daemon=True)).start()
    closing.join(_CLOSE_SECONDS)


class _WatchedExecutor(Executor):
    """An executor on a client. None of its methods waits for the cluster."""

    def __init__(self, client: Any) -> None:
        self._client, self._address = client, quoted(client.scheduler.address)
        self._loop = client.loop.asyncio_loop
        self._watch = asyncio.run_coroutine_threadsafe(self._loss(), self._loop)
        self._pending: set[Future[Any]] = set()

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        async def run() -> Any:
            future = self._client.submit(work, *args, pure=False, **kwargs)
            try:
                # Dask fetches several results in one task, and a client whose task was cancelled never fetches again.
                return await asyncio.shield(_started(lambda: future))
            finally:
                future.release()

        return self.request(run)

    def request(self, ask: Callable[[], Awaitable[Any]]) -> Future[Any]:
        """Await `ask()` in the client's event loop, unless the cluster is lost first."""
        future = asyncio.run_coroutine_threadsafe(self._unless_lost(ask), self._loop)
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for future in (*self._pending.copy(), self._watch):
            future.cancel()

    async def _unless_lost(self, ask: Callable[[], Awaitable[Any]]) -> Any:
        from distributed.comm import CommClosedError

        answer, loss = _started(ask), asyncio.wrap_future(self._watch)
        try:
            await asyncio.wait((answer, loss), return_when=asyncio.FIRST_COMPLETED)
        finally:
            answer.cancel()
        if not answer.done():
            raise loss.result()
        error = CancelledError() if answer.cancelled() else answer.exception()
        if isinstance(error, CancelledError | CommClosedError) or (error and self._client.status != "running"):
            raise self._disconnected() from error
        return answer.result()

    async def _loss(self) -> InputError:
        """Wait until the scheduler, or else every worker, has been silent for too long, and return the error.

        Time is counted in ticks, so that a while in which this process is suspended counts against nobody.
        """
        import dask.config
        from dask.utils import parse_timedelta

        def ask() -> asyncio.Task[Any]:
            return _started(lambda: self._client.scheduler.identity(n_workers=-1))

        unanswered = unheard = 0.0
        reply, before = ask(), set[tuple[str, float]]()
        try:
            while True:
                await asyncio.sleep(_TICK_SECONDS)
                patience = parse_timedelta(dask.config.get(_PATIENCE))
                waited = f"for {patience:g} second{'s' * (patience != 1)}"
                if not reply.done():
                    if (unanswered := unanswered + _TICK_SECONDS) < patience:
                        continue
                    cause = f"The Dask scheduler at {self._address} has not answered {waited}."
                    return InputError(cause, f"Check it and the network, and run this again. {_LONGER}")
                if reply.cancelled() or reply.exception():
                    return self._disconnected()
                # The scheduler's clock may differ from ours, so only a change in its times counts.
                beats = {(address, worker["last_seen"]) for address, worker in reply.result()["workers"].items()}
                if (unheard := 0 if beats - before else unheard + unanswered + _TICK_SECONDS) >= patience:
                    lack = "has not heard from any of its workers" if beats else "has had no workers"
                    remedy = f"Start some with `dask worker ADDRESS`, and run this again. {_LONGER}"
                    return InputError(f"The Dask scheduler at {self._address} {lack} {waited}.", remedy)
                reply, before, unanswered = ask(), beats, 0
        finally:
            reply.cancel()

    def _disconnected(self) -> InputError:
        cause = f"The connection to the Dask scheduler at {self._address} was lost, and its tasks with it."
        return InputError(cause, "Check that the scheduler is running, and run this again.")


def _started(ask: Callable[[], Awaitable[Any]]) -> asyncio.Task[Any]:
    """A task that awaits `ask()`. If it is given up, asyncio does not log its error."""

    async def run() -> Any:
        return await ask()

    task = asyncio.create_task(run())
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


async def _check_workers(client: Any) -> int:
    """Wait for a worker, check that all have this process's versions, and return their total number of threads.

    Polars' hashes decide which part a unit goes to, so another version on one worker would split units.
    """

    def versions() -> str:  # Defined here so that it travels by value, to workers that may lack leadline.
        try:
            return ", ".join(f"{package} {version(package)}" for package in ("leadline", "polars", "numpy"))
        except ImportError:
            return "no leadline"

    while not (threads := await client.nthreads()):
        await client.wait_for_workers(1)
    for worker, theirs in (await client.run(versions, on_error="ignore")).items():
        if theirs != versions():
            raise InputError(f"The worker at {worker} has {theirs}.", f"Install the same as here: {versions()}.")
    return int(sum(threads.values()))
