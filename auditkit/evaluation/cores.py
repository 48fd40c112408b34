"""How an audit uses the processor: worker threads that each keep torch to one thread, and have their own model.

Torch's own threads meet after every operation, so they all stall when another process takes one core. Ours do not.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from auditkit.models.predictor import Predictor, live_predictor
from auditkit.models.threads import worker_threads

MOST_THREADS = 16  # beyond which they mostly wait for Python's lock
WORKING_PIXELS = 8_000_000  # in the threads' images together, which bounds the memory for large frames


def usable_cores() -> int:
    """The cores within this process's affinity, its container's quota, OMP_NUM_THREADS and torch's own setting."""
    if "torch" in sys.modules:
        asked = sys.modules["torch"].get_num_threads()
    else:
        setting = os.environ.get("OMP_NUM_THREADS", "")
        asked = int(setting) if setting.isdecimal() else MOST_THREADS
    if asked < 2:
        return 1
    import joblib

    return min(asked, joblib.cpu_count())


@contextmanager
def using_cores(
    predictor: Predictor, perturbations: Sequence[Any] = (), pixels: int = 1, may_copy: bool = False
) -> Iterator[int]:
    """A context with worker threads, for images of up to this many `pixels`. It gives how many run the model.

    They run the model if it `may_copy`, and if nothing of the user's would then be shared between threads.
    Otherwise they only decode and corrupt, and the user's code runs on the calling thread, in order.
    """
    cores, live = usable_cores(), live_predictor(predictor)
    count = min(cores, MOST_THREADS, max(2, WORKING_PIXELS // pixels))
    if live is None:
        with worker_threads(count, run_model=False):
            yield 1
        return
    from auditkit.evaluation import model_copies

    original = live.model
    threaded = model_copies.for_threads(live, perturbations, count) if may_copy and count > 1 else None
    live.model = threaded or original
    try:
        with (
            model_copies.library_threads(1 if threaded else cores),
            worker_threads(count, run_model=threaded is not None, start=model_copies.start_worker),
        ):
            yield count if threaded else 1
    finally:
        live.model = original
