"""From audit to fix: find that an eye model fails in infrared, collect images for that, fine-tune, and compare.

AUDITKIT_DATA=path/to/data python examples/fine_tuning.py [SEEDS]

MRL's 30 people are dealt into three groups: one to audit, one as the unlabelled pool, and one for the comparison.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

import auditkit as ak
import auditkit_models as models

data = Path(os.environ["AUDITKIT_DATA"])
cew, mrl = ak.load_dataset(data / "cew_eyes"), ak.load_dataset(data / "mrl_eyes")
# A small network with everyday augmentation, as one might train on photographs alone.
recipe = replace(
    models.RECIPES["eyes-cnn"].with_options(widths=[16, 32, 48], side=12, local=False),
    size=24,
    epochs=8,
    augmentation=models.Augmentation(flip=True, rotation=10, shift=0.05),
)


def audit_and_fix(seed):
    photographs, unseen = cew.split(0.4, seed)
    cew_audit, cew_test = unseen.split(0.6, seed)
    others, mrl_test = mrl.split(1 / 3, seed)
    mrl_audit, pool = others.split(0.5, seed)
    model = models.train(recipe, {"cew": photographs}, name="before", seed=seed)

    # 1. Audit, with a pool whose labels are not known yet.
    report = model.auditor().run(
        {"cew": cew_audit, "mrl": mrl_audit},
        pool=pool.replace(targets=None),
        attacks=[],
        corruptions=["low_light", "glare", "defocus", "motion_blur"],
        max_perturbed=300,
        analyses=["leakage", "traits", "weak_regions", "collection"],
        seed=seed,
    )
    print(f"Seed {seed}: {report.findings[0]}")

    # 2. Collect: label the 800 images that the audit asks for. Here their labels are MRL's own.
    collected = pool.select(report.to_collect(800)["row"].to_numpy())

    # 3. Fine-tune on those and on a third of the first training data, so that the model keeps what it knew.
    added = {"cew": photographs.split(1 / 3, seed)[1], "collected": collected}
    tuned = models.fine_tune(model, added, report=report, name="after", seed=seed)

    # 4. Compare, on people who were in neither the training data, the audit nor the pool.
    tests = {"cew": cew_test, "mrl": mrl_test}
    both = ak.compare(
        *(each.auditor().run(tests, attacks=[], corruptions=[], analyses=[]) for each in (model, tuned))
    )
    gaps = both.model_gaps(metric="accuracy").rename(columns={"other": "before", "value": "after"})
    return gaps[["dataset", "before", "after", "difference", "low", "high"]].assign(seed=seed)


seeds = int(sys.argv[1]) if sys.argv[1:] else 1
results = pd.concat(map(audit_and_fix, range(1, seeds + 1)))
print(results.round(3).to_string(index=False))
means = results.groupby("dataset")[["before", "after", "difference"]].mean()
gap = means.loc["cew", "before"] - means.loc["mrl", "before"]
print(
    means.round(3),
    f"The gap was {gap:.1%}, and MRL gained {means.loc['mrl', 'difference'] / gap:.0%} of it.",
    sep="\n",
)
