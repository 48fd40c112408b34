import signal
import subprocess
import sys

import pytest

from auditkit.core.writing import replacing

KILLED = """
import os, signal, sys
from auditkit.core.writing import replacing
with replacing(sys.argv[1]) as draft:
    draft.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_the_next_save_removes_what_a_killed_one_left(tmp_path):
    target = tmp_path / "a[1].audit"
    assert subprocess.run([sys.executable, "-c", KILLED, target]).returncode == -signal.SIGKILL
    assert [path.read_text() for path in tmp_path.glob("*.part")] == ["half"]
    (tmp_path / ".a[1].audit.0123abcd.part").write_text("left without a lock")
    (tmp_path / ".a[1].audit.notes.part").write_text("the user's")
    with replacing(target) as draft:
        draft.write_text("whole")
    assert {path.read_text() for path in tmp_path.iterdir()} == {"whole", "the user's"}


def test_a_live_writers_draft_is_left_alone(tmp_path):
    with replacing(tmp_path / "a.audit") as slow:
        slow.write_text("slow")
        with replacing(tmp_path / "a.audit") as quick:
            quick.write_text("quick")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]
