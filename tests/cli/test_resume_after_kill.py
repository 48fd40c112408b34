import multiprocessing
import signal
import sys

import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from tests.cli import killing


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL and fork")
def test_a_run_killed_at_ten_random_moments_loses_no_shard_and_ends_in_the_same_report(project, edit):
    edit("attacks = []\ncorruptions = []", 'attacks = ["PGD"]\ncorruptions = ["low_light"]')
    server, saved = multiprocessing.get_context("forkserver"), project / "out" / "audit.audit"
    server.set_forkserver_preload(["tests.cli.killing", "auditkit.cli.build", "auditkit.cli.validation"])

    def run(log, moment=None):
        process = server.Process(target=killing.run, args=(project / "audit.toml", log, moment))
        process.start()
        process.join()
        return process.exitcode

    log = project / "unbroken"
    assert run(log) == 0
    unbroken, shards = ak.load_report(saved), log.read_text().split()
    calls, random = list(map(int, log.with_suffix(".calls").read_text().split())), np.random.default_rng(0)
    # Two moments before the first shard, five among the shards, and three while the report is made and written.
    counts = [0, 0, *random.choice(np.arange(1, len(shards)), 5, replace=False), *[len(shards)] * 3]
    for number, count in enumerate(counts):
        saved.unlink()
        (log := project / f"killed-{number}").touch()
        moment = count, int(random.random() * calls[count])
        assert run(log, moment) == -signal.SIGKILL
        assert len(log.read_text().split()) == count
        assert saved.exists() or run(log) == 0  # a report that is there must be whole
        done = log.read_text().split()
        assert len(done) == len(set(done)) >= len(shards) - 1  # a kill may come between a shard and its line
        report = ak.load_report(saved)
        assert report.findings == unbroken.findings
        for name, table in unbroken.tables.items():
            pd.testing.assert_frame_equal(report.tables[name], table)
