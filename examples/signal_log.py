"""Audit a PERCLOS alarm from a log without images: eye aspect ratios of UTA-RLDD's recordings.

AUDITKIT_DATA=path/to/data python examples/signal_log.py
"""

import os
from pathlib import Path

import auditkit as ak

log = Path(os.environ["AUDITKIT_DATA"]) / "rldd_signals.csv"
drives = ak.load_dataset(log)
# `closed_share` is another model's output, and no group of people.
drives = drives.replace(attributes=drives.attributes.drop(columns="closed_share"))

# The eyes count as closed under the usual ratio of 0.2. Each drowsy recording is one episode.
task = ak.Drowsiness("scores", drowsy=0, threshold=0.2, alarm=ak.alarms.Perclos(window=60, above=0.15))
model = ak.Predictions(log, columns=["ear"])
report = ak.Auditor(model, task, name="eye aspect ratio").run({"rldd": drives})

print(*report.findings, sep="\n")
print(report.mean_sensitivity().round(3).to_string())
# Other thresholds need no new run. Confirm the one that you choose on other people.
curve = report.alarm_curve(thresholds=[0.2, 0.225, 0.25, 0.275, 0.3])
print(curve.pivot(index="threshold", columns="metric", values="value").round(3))

Path("out").mkdir(exist_ok=True)
report.save("out/signal_log.audit")
ak.write_html(report, "out/signal_log.html")
