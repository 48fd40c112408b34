import subprocess
import sys

READER = """
import auditkit as ak


def read(path):
    files = sorted(path.glob("*.png"))
    people, frames = zip(*(file.stem.split("_") for file in files))
    return ak.Dataset(files, [int(frame) % 2 for frame in frames], subjects=people)
"""
OPEN = """
import auditkit as ak

report = ak.load_report("own.audit")
print(round(report.metrics(metric="accuracy")["value"].item(), 6), report.samples["subject"].nunique())
"""


def test_a_report_from_a_users_reader_opens_in_a_process_that_never_saw_it(project, edit, auditkit):
    (project / "cabin_reader.py").write_text(READER)
    edit('path = "day/labels.csv"', 'path = "day"\nformat = "cabin_reader:read"')
    auditkit("run project/audit.toml -o own.audit")
    (project / "cabin_reader.py").unlink()
    opened = subprocess.run([sys.executable, "-c", OPEN], capture_output=True, text=True, check=True)
    assert opened.stdout.split() == ["0.85", "40"]
