"""Group figures with intervals, beside Fairlearn's bootstrap, on the MRL eyes in AUDITKIT_DATA."""

import os
import time
from pathlib import Path

import numpy as np
from fairlearn.metrics import MetricFrame, false_negative_rate, false_positive_rate
from sklearn.metrics import accuracy_score

import auditkit as ak

METRICS = {
    "accuracy": accuracy_score,
    "miss_rate": false_negative_rate,
    "false_alarm_rate": false_positive_rate,
}

eyes = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / "mrl_eyes")
# Any model will do; this one calls an eye closed when its middle has little contrast.
auditor = ak.Auditor(
    lambda x: 12 - x[:, 8:16, 8:16].std(axis=(1, 2, 3)), ak.Drowsiness(), size=(24, 24), color="gray"
)
report = auditor.run(eyes, attacks=[], corruptions=[], faces="none")
samples = report.samples

start = time.perf_counter()
ours = report.metrics("glasses", metric=list(METRICS))
middle = time.perf_counter()
theirs = MetricFrame(
    metrics=METRICS,
    y_true=samples["target"],
    y_pred=samples["prediction"].astype(int),
    sensitive_features=samples["glasses"],
    n_boot=1000,
    ci_quantiles=[0.025, 0.975],
    random_state=0,
)
end = time.perf_counter()

apart = np.abs(ours.pivot(index="glasses", columns="metric", values="value") - theirs.by_group).max(axis=None)
print(f"{len(samples):,} rows; the figures differ by at most {apart:.1g}")
print(
    f"auditkit {middle - start:.3f} s, Fairlearn {end - middle:.1f} s: {(end - middle) / (middle - start):.0f}×"
)
