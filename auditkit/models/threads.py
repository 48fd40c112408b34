"""Spreading pieces of an audit's work over its worker threads.

A piece is always cut by the data and the settings, never by the number of threads, so results do not depend on that.
Outside `worker_threads`, each piece runs on the calling thread when its result is asked for.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import islice
from threading import Event
from typing import Any, Generic, TypeVar

A = TypeVar("A")
B = TypeVar("B")
T = TypeVar("T")


@dataclass(eq=False)
class _Threads:
    count: int
    run_model: bool
    pool: ThreadPoolExecutor = field(init=False)
    stopping: Event = field(default_factory=Event)


_THREADS: ContextVar[_Threads | None] = ContextVar("threads", default=None)
_IS_WORKER = ContextVar("is_worker", default=False)


@contextmanager
def worker_threads(count: int, run_model: bool, start: Callable[[], None] = lambda: None) -> Iterator[None]:
    """A context in which `spread` uses `count` threads, and so does `spread_model` if they may `run_model`.

    Each thread first calls `start`. None is still running on exit.
    """
    if count < 2:
        yield
        return
    threads = _Threads(count, run_model)

    def initialise() -> None:
        _THREADS.set(threads)
        _IS_WORKER.set(True)
        start()

    threads.pool = ThreadPoolExecutor(count, "auditkit", initialise)
    token = _THREADS.set(threads)
    try:
        yield
    finally:
        _THREADS.reset(token)
        threads.stopping.set()
        threads.pool.shutdown()


def raise_if_stopping() -> None:
    """Ends a worker's piece early once the run has failed or been interrupted."""
    threads = _THREADS.get()
    if threads is not None and threads.stopping.is_set():
        raise CancelledError


def spread(work: Callable[[A], T], items: Iterable[A], ahead: int | None = None) -> Iterator[T]:
    """`map`, on the worker threads, for work that calls none of the user's code.

    It keeps one piece a thread `ahead`. With 1, each piece starts only after the one before has ended.
    """
    threads = _THREADS.get()
    return map(work, items) if threads is None else _in_order(threads, work, items, ahead or threads.count)


def spread_model(work: Callable[[A], T], items: Iterable[A], ahead: int | None = None) -> Iterator[T]:
    """`map` for work that calls the model or the crop: on the worker threads if that is safe, and else on this one.

    `ahead` pieces start at once, by default all of them.
    """
    threads = _THREADS.get()
    if threads is None or not threads.run_model:
        return map(work, items)
    return _in_order(threads, work, items, ahead)


def pipeline(prepare: Callable[[A], B], finish: Callable[[B], T], items: Iterable[A]) -> Iterator[T]:
    """`finish(prepare(item))` for each item, where only `finish` calls the model or the crop."""
    threads = _THREADS.get()
    if threads is not None and threads.run_model:
        return spread_model(lambda item: finish(prepare(item)), items)
    return map(finish, spread(prepare, items))


def thread_count() -> int:
    threads = _THREADS.get()
    return 1 if threads is None else threads.count


class _Piece(Generic[T]):
    """Work that waits for a thread of the pool, unless another takes it over."""

    def __init__(self, pool: ThreadPoolExecutor, work: Callable[[Any], T], item: Any) -> None:
        self._work, self._item = work, item
        self.future = pool.submit(self._run)

    def _run(self) -> T:
        raise_if_stopping()
        return self._work(self._item)

    def take_over(self) -> None:
        if self.future.cancel():
            result = self._run()
            self.future = Future()
            self.future.set_result(result)

    def result(self) -> T:
        """Asked for once. The piece then holds nothing, as a cancelled one stays in the queue of a busy pool."""
        result = self.future.result()
        del self.future, self._work, self._item
        return result


def _in_order(
    threads: _Threads, work: Callable[[A], T], items: Iterable[A], ahead: int | None
) -> Iterator[T]:
    unstarted = (_Piece(threads.pool, work, item) for item in items)
    started = deque(islice(unstarted, ahead))

    def results() -> Iterator[T]:
        try:
            while started:
                # A worker that only waited would leave its core idle, and its pieces might never get a thread.
                for piece in started if _IS_WORKER.get() else ():
                    if started[0].future.done():
                        break
                    piece.take_over()
                result = started.popleft().result()
                started.extend(islice(unstarted, 1))
                yield result
        finally:
            for piece in started:
                piece.future.cancel()

    return results()
