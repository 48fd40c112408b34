import threading
import weakref
from itertools import chain, product

import numpy as np
import pytest

from auditkit.models.threads import spread, spread_model, worker_threads


def test_finished_pieces_are_freed_while_every_thread_is_busy():
    both = threading.Barrier(2, timeout=30)

    def most_alive(_):
        both.wait()
        seen, alive = [], []
        for chunk in spread(np.copy, (np.zeros(10) for _ in range(50)), ahead=1):
            seen.append(weakref.ref(chunk))
            alive.append(sum(each() is not None for each in seen))
        both.wait()
        return max(alive)

    with worker_threads(2, run_model=True):
        assert max(spread(most_alive, range(2))) <= 2


def test_a_waiting_thread_takes_the_pieces_of_earlier_work_before_its_own():
    first_added, helped, order = threading.Event(), threading.Event(), []

    def piece(name):
        order.append(name)
        helped.set()

    def work(name):
        if name == "later":
            assert first_added.wait(30)
        results = spread(piece, [name] * 2)
        first_added.set()
        if name == "earlier":
            assert helped.wait(30)  # so only the other thread can have begun
        return list(results)

    with worker_threads(2, run_model=True):
        list(spread(work, ["earlier", "later"]))
    assert order[0] == "earlier"
    assert sorted(order) == ["earlier", "earlier", "later", "later"]


@pytest.mark.parametrize("count", [2, 5])
def test_nested_work_ends_in_order_and_passes_on_its_errors(count):
    def leaves(path):
        if path == (9, 1, 1):
            raise KeyError(path)
        return [path] if len(path) == 4 else [*chain(*spread_model(leaves, [(*path, n) for n in range(3)]))]

    with worker_threads(count, run_model=True):
        assert leaves(()) == list(product(range(3), repeat=4))
        with pytest.raises(KeyError):
            leaves((9,))
