"""`auditkit run` in a process that kills itself, with no chance to tidy up, at a chosen moment."""

import os
import signal
import sys
from contextlib import suppress

from auditkit.cli import app
from auditkit.evaluation import cache, clean, shards


def run(config, log, moment=None):
    """`log` gets a line for each shard that is kept.

    A moment is a count of shards kept, and of function calls since the last of them. The calls vary with the
    timing of threads, so the kill comes before the next shard at the latest.
    """
    clean.SHARD_IMAGES, shards.ATTACKED_PIXELS = 20, 40 * 16**2
    calls, save = [0], cache.ShardCache.save

    def kill_if_due(count):
        if moment and (len(calls) - 1, count) >= moment:
            os.kill(os.getpid(), signal.SIGKILL)

    def tick(frame, event, argument):
        calls[-1] += 1
        kill_if_due(calls[-1])

    def saved(store, dataset, job, result):
        save(store, dataset, job, result)
        kill_if_due(sys.maxsize)
        with open(log, "a") as file:
            print(store.path(dataset, job).name, file=file)
        calls.append(0)

    cache.ShardCache.save = saved
    sys.settrace(tick)
    with suppress(SystemExit):
        app(["run", str(config)])
    sys.settrace(None)
    kill_if_due(sys.maxsize)
    log.with_suffix(".calls").write_text(" ".join(map(str, calls)))
