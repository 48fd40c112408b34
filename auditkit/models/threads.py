"""Spreading pieces of an audit's work over its worker threads.

A piece is always cut by the data and the settings, never by the number of threads, so results do not depend on that.
Outside `worker_threads`, each piece runs on the calling thread when its result is asked for.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from threading import Condition, Event
from typing import Any, TypeVar

A = TypeVar("A")
B = TypeVar("B")
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _Piece:
    """`place` numbers it, after the pieces that it is a part of. The least goes first.

    So the work that began first is never kept waiting, and later work fills the cores that it leaves idle.
    """

    place: tuple[int, ...]
    future: Future[Any] = field(default_factory=Future)


@dataclass(eq=False)
class _Threads:
    count: int
    run_model: bool
    pool: ThreadPoolExecutor = field(init=False)
    stopping: Event = field(default_factory=Event)
    _unstarted: dict[_Piece, Callable[[], Any]] = field(default_factory=dict)
    _changed: Condition = field(default_factory=Condition)  # when a piece is added or ends
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def add(self, work: Callable[[], Any]) -> _Piece:
        with self._changed:
            piece = _Piece((*_PLACE.get(), next(self._numbers)))
            self._unstarted[piece] = work
            self._changed.notify_all()
        self.pool.submit(self._run_next)
        return piece

    def drop(self, piece: _Piece) -> None:
        with self._changed:
            self._unstarted.pop(piece, None)

    def result(self, piece: _Piece) -> Any:
        """A worker does other pieces meanwhile. They are nested as deeply at least, so no two wait for each other."""
        while _PLACE.get() and not piece.future.done():
            self._run_next(awaited=piece)
        return piece.future.result()

    def _run_next(self, awaited: _Piece | None = None) -> None:
        depth = len(awaited.place) if awaited else 0
        with self._changed:
            eligible = (each for each in self._unstarted if len(each.place) >= depth)
            piece = min(eligible, key=lambda each: each.place, default=None)
            if piece is None:
                if awaited and not awaited.future.done():
                    self._changed.wait()
                return
            work = self._unstarted.pop(piece)
        outer = _PLACE.set(piece.place)
        try:
            raise_if_stopping()
            piece.future.set_result(work())
        except BaseException as error:
            piece.future.set_exception(error)
        finally:
            _PLACE.reset(outer)
            with self._changed:
                self._changed.notify_all()


_THREADS: ContextVar[_Threads | None] = ContextVar("threads", default=None)
_PLACE: ContextVar[tuple[int, ...]] = ContextVar("place", default=())  # of the piece that this thread is on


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


def _in_order(
    threads: _Threads, work: Callable[[A], T], items: Iterable[A], ahead: int | None
) -> Iterator[T]:
    later = (threads.add(partial(work, item)) for item in items)
    added = deque(itertools.islice(later, ahead))

    def results() -> Iterator[T]:
        try:
            while added:
                result = threads.result(added.popleft())
                added.extend(itertools.islice(later, 1))
                yield result
        finally:
            for piece in added:
                threads.drop(piece)

    return results()
