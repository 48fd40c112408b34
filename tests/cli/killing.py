"""`auditkit run` in a process that kills itself, with no chance to tidy up, at a chosen moment."""

import itertools
import os
import signal
import sys
from contextlib import suppress

from auditkit.cli import app
from auditkit.evaluation import cache, clean, shards


def run(config, log, moment=None):
    """A moment is a count of function calls. `log` gets a line for each shard that is kept."""
    clean.SHARD_IMAGES, shards.ATTACKED_PIXELS = 20, 40 * 16**2
    calls, save = itertools.count(), cache.ShardCache.save

    def tick(frame, event, argument):
        if next(calls) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    def saved(store, dataset, job, result):
        save(store, dataset, job, result)
        with open(log, "a") as file:
            print(store.path(dataset, job).name, file=file)

    cache.ShardCache.save = saved
    sys.settrace(tick)
    with suppress(SystemExit):
        app(["run", str(config)])
    sys.settrace(None)
    log.with_suffix(".calls").write_text(str(next(calls)))
