"""How often a chosen threshold keeps to its limit on new people, and how cautious it is.

python benchmarks/thresholds.py [--runs 60]

Scores are simulated, so the true error of any threshold is known: it is taken over 20,000 new people.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

import auditkit as ak

LIMIT, SEPARATION, NEW_PEOPLE = 0.05, 3.6, 20_000


@dataclass(frozen=True)
class Population:
    """A drowsy frame's logit is its person's own mean plus unit noise. `hard` of the people score 2 lower."""

    people: int
    spread: float
    hard: float = 0.0
    frames: int = 40

    def means(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return SEPARATION / 2 + rng.normal(0, self.spread, count) - 2 * (rng.random(count) < self.hard)

    def audit(self, rng: np.random.Generator) -> ak.Report:
        sizes = np.ceil(rng.lognormal(np.log(self.frames), 0.5, self.people)).astype(int)
        subjects = np.arange(self.people).repeat(sizes)
        targets = rng.integers(0, 2, len(subjects))
        drowsy, alert = self.means(rng, self.people), rng.normal(-SEPARATION / 2, self.spread, self.people)
        logits = np.where(targets, drowsy[subjects], alert[subjects]) + rng.standard_normal(len(subjects))
        data = ak.Dataset(None, targets, subjects=subjects)
        model = ak.Predictions(pd.DataFrame({"id": data.ids, "score": special.expit(logits)}))
        return ak.Auditor(model, ak.Drowsiness("probabilities")).run(data)

    def false_alarms(self, logit: float) -> float:
        return float(special.ndtr((-SEPARATION / 2 - logit) / np.hypot(1, self.spread)))


POPULATIONS = [
    Population(10, 0.6),
    Population(20, 0.6),
    Population(40, 0.6),
    Population(100, 0.6),
    Population(400, 0.6),
    Population(40, 1.2),
    Population(100, 1.2),
    Population(40, 0.4, hard=0.1),
    Population(100, 0.4, hard=0.1),
]


def measure(population: Population, runs: int) -> dict[str, float]:
    """`naive` is the threshold that gives exactly the limit on the audited people, and `ideal` does so on all."""
    rng, rows = np.random.default_rng(0), []
    new = population.means(rng, NEW_PEOPLE)

    def misses(logit: float) -> float:
        return float(special.ndtr(logit - new).mean())

    for _ in range(runs):
        report = population.audit(rng)
        choice = report.choose_threshold(miss_rate=LIMIT)
        logit, drowsy = special.logit(choice.threshold), report.samples.query("target == 1")["score"]
        cost, false_alarms = choice.figures[1], population.false_alarms(logit)
        rows.append(
            {
                "keeps": misses(logit) <= LIMIT,
                "naive keeps": misses(special.logit(drowsy.quantile(LIMIT))) <= LIMIT,
                "provisional": not choice.reliable,
                "misses": misses(logit),
                "stated misses": choice.figures[0].value,
                "false alarms": false_alarms,
                "stated false alarms": cost.value,
                "cost covered": cost.low <= false_alarms <= cost.high,
            }
        )
    ideal = population.false_alarms(np.quantile(new + rng.standard_normal(NEW_PEOPLE), LIMIT))
    return vars(population) | pd.DataFrame(rows).mean().to_dict() | {"ideal false alarms": ideal}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=60)
    runs = parser.parse_args().runs
    print(pd.DataFrame([measure(each, runs) for each in POPULATIONS]).round(3).to_string(index=False))
