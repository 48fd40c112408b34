import threading
import weakref

import numpy as np

from auditkit.models.threads import spread, worker_threads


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
