"""Audit a whole pipeline from video to episodes: the bundled landmark and eye networks, on ZJU's blinks.

AUDITKIT_DATA=path/to/data python examples/blinks.py
auditkit serve out/blinks.audit --images path/to/data/zju_blinks
"""

import os
from pathlib import Path

import auditkit as ak
import auditkit_models

clips = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / "zju_blinks" / "frames.csv")
# `fully_shut` is a second label, and no group of people.
clips = clips.replace(attributes=clips.attributes.drop(columns="fully_shut"))

# In the labelled face box, one network finds the eyes. Another reads each eye.
landmarks = auditkit_models.auditor("landmarks5-cnn", crop="box")
# Every blink is an episode. The labels agree with the video to about two frames, hence the grace.
task = ak.Drowsiness(alarm=ak.alarms.Sustained(0), min_episode=0, grace=0.09)
auditor = auditkit_models.auditor("eyes-cnn", task=task, crop=ak.Eyes(landmarks))
report = auditor.run({"zju": clips}, attacks=[], corruptions=[])

print(*report.findings, sep="\n")
for by in (None, "glasses", "view"):
    table = report.metrics(by, metric=["episode_miss_rate", "false_alarms_per_hour", "delay", "miss_rate"])
    print(table[[*filter(None, [by]), "metric", "value", "low", "high", "n", "subjects"]].round(3))

Path("out").mkdir(exist_ok=True)
report.save("out/blinks.audit")
ak.write_html(report, "out/blinks.html")
