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
    calls, kept = int(log.with_suffix(".calls").read_text()), set()
    # One moment in each tenth of the run, so that they reach from its start to the writing of its report.
    for moment in (
        ((np.arange(10) + np.random.default_rng(0).random(10)) * 0.099 * calls).astype(int).tolist()
    ):
        saved.unlink()
        (log := project / f"killed-{moment}").touch()
        assert run(log, moment) == -signal.SIGKILL
        kept.add(len(log.read_text().split()))
        assert saved.exists() or run(log) == 0  # a report that is there must be whole
        done = log.read_text().split()
        assert len(done) == len(set(done)) >= len(shards) - 1  # a kill may come between a shard and its line
        report = ak.load_report(saved)
        assert report.findings == unbroken.findings
        for name, table in unbroken.tables.items():
            pd.testing.assert_frame_equal(report.tables[name], table)
    assert any(0 < count < len(shards) for count in kept), "no kill fell among the shards"
    assert len(shards) in kept
