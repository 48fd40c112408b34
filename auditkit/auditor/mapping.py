"""A dataset's faces by similarity: their traits, weak regions, layouts and coverage, and what to collect."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from auditkit import similarity
from auditkit.auditor.clean import Study
from auditkit.auditor.collecting import Surveyed
from auditkit.auditor.encoding import PIXELS, Encoder
from auditkit.auditor.geometry import eyes_of
from auditkit.auditor.ledger import Ledger
from auditkit.auditor.reading import shelved_features
from auditkit.auditor.regions import (
    CLASS_NAMES,
    CLEAN_ALPHA,
    PERTURBED_ALPHA,
    Outcome,
    Survey,
    outcome,
    true_classes,
)
from auditkit.auditor.stress import Stress
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.conditions import CLEAN
from auditkit.core.errors import unknown
from auditkit.datasets import Dataset
from auditkit.report.attributes import comparable_attributes
from auditkit.similarity.faces import some_rows

LAYOUTS = ("pca", "weak", "greedy", "assigned", "umap")
MOST_ASSIGNED = 400
MOST_TRAINING = 4000


def chosen_layouts(layouts: str | Sequence[str] | None) -> list[str] | None:
    names = [layouts] if isinstance(layouts, str) else layouts
    for name in names or []:
        if name not in LAYOUTS:
            raise unknown("layout", name, LAYOUTS)
    return None if names is None else list(dict.fromkeys(["pca", *names]))


def training_features(encoder: Encoder, datasets: Sequence[Dataset], seed: int) -> np.ndarray | None:
    """Features of a sample of the training data, in which each dataset keeps its share."""
    total = sum(map(len, datasets))
    parts = [
        each.select(some_rows(len(each), -(-MOST_TRAINING * len(each) // total), seed)) for each in datasets
    ]
    return np.concatenate([encoder(part)[1] for part in parts]) if parts else None


@dataclass
class Mapper:
    """Maps each dataset of one audit. `surveyed` gathers what the ranking of a pool needs."""

    ledger: Ledger
    encoder: Encoder
    layouts: list[str] | None
    training: np.ndarray | None
    datasets: int
    surveyed: list[Surveyed] = field(default_factory=list)

    def map(self, stress: Stress, reasons: list[Caveat]) -> dict[str, Any]:
        """Record the regions and layouts, and return the traits, `weak_region` and `coverage` of each sample."""
        study, count = stress.study, len(stress.study.dataset)
        classes, people = (
            true_classes(stress.pipeline.task, study.scores, count),
            pd.factorize(study.units)[0],
        )
        # Beside the attacks this would stall torch's threads, but here a second core is free.
        with ThreadPoolExecutor(1) as aside:
            measuring = aside.submit(_traits, study)
            placing = aside.submit(similarity.principal_plane, study.faces.view(study.mapped), study.seed)
            rows, features = self._features(study, stress.pipeline.preprocessing.crop is not None)
            search = similarity.RegionSearch(features, classes[rows], people[rows], study.seed)
        traits, plane = measuring.result(), placing.result().points
        attributes = study.dataset.attributes
        compared = comparable_attributes(attributes, list(attributes))
        # Grey images are mostly infrared or eye patches, in which lightness says little about skin.
        telling = traits if traits["color_cast"].abs().max() > 0.1 else traits.drop(columns="skin_lightness")
        class_names = CLASS_NAMES.get(stress.pipeline.task.name, {})
        survey = Survey(study.name, classes, class_names, people, telling.assign(**attributes[compared]))
        reason = [*reasons, caveat(Code.OWN_FEATURES)] if self.encoder.own else reasons
        clean = outcome(CLEAN, 0, [study.scores], count, reason)
        regions = search.find(clean.harm[rows], CLEAN_ALPHA / self.datasets)
        members = survey.record(self.ledger, clean, rows, regions, CLEAN_ALPHA / self.datasets / 0.05)
        self._note_limits(study, rows, survey)
        self._perturbed(stress, survey, clean, rows, features, search)
        self._lay_out(study, plane, rows, features, search.axes(clean.harm[rows], regions))
        numbers = np.zeros(count, int)
        for number, each in enumerate(members, 1):
            numbers[each] = number
        self.surveyed.append(Surveyed.of(study.name, features, numbers[rows], clean.harm[rows], study.seed))
        columns = {
            **{str(name): values.to_numpy() for name, values in traits.items()},
            "weak_region": numbers,
        }
        if self.training is not None:
            columns["coverage"] = np.full(count, np.nan)
            columns["coverage"][rows] = similarity.training_density(
                features, self.training, survey.people[rows], study.seed
            )
        return columns

    def _features(self, study: Study, cropped: bool) -> tuple[np.ndarray, np.ndarray]:
        """The scored rows that have features, and those features."""
        rows = study.mapped
        if self.encoder.name != PIXELS:
            found, features = self.encoder(study.dataset.select(rows))
            return rows[found], features
        rows = np.setdiff1d(rows, _uncropped(study)) if cropped else rows
        return rows, shelved_features(study.faces.view(rows))

    def _note_limits(self, study: Study, rows: np.ndarray, survey: Survey) -> None:
        if (people := len(np.unique(survey.people[rows]))) < similarity.FEWEST_PEOPLE:
            found = "is 1" if people == 1 else f"are {people}"
            self.ledger.note(
                caveat(Code.REGIONS_NEED_PEOPLE, needed=similarity.FEWEST_PEOPLE, found=found), study.name
            )
        elif left := len(study.mapped) - len(rows):
            self.ledger.note(caveat(Code.REGIONS_LACK_FACES, images=left), study.name)

    def _perturbed(
        self,
        stress: Stress,
        survey: Survey,
        clean: Outcome,
        rows: np.ndarray,
        features: np.ndarray,
        search: similarity.RegionSearch,
    ) -> None:
        """Search under each perturbation, by how the faces look when clean."""
        results = [
            outcome(*key, each.shards, len(clean.error), [*each.doubts.values(), *clean.reason])
            for key, each in stress.outcomes.items()
            if each.about.get("event", "") in ("", "error", "non_match")
        ]
        if not results:
            return
        if not (perturbed := np.isfinite(results[0].error[rows])).all():
            rows = rows[perturbed]
            search = similarity.RegionSearch(
                features[perturbed], survey.classes[rows], survey.people[rows], stress.study.seed
            )
        alpha = PERTURBED_ALPHA / self.datasets / len(results)
        found: dict[bytes, list[similarity.Region]] = {}  # the worst case often repeats an attack's results
        for result in (each.beyond(clean) for each in results):
            harm = result.harm[rows]
            if (key := harm.tobytes()) not in found:
                found[key] = search.find(harm, alpha)
            survey.record(self.ledger, result, rows, found[key], alpha / 0.05)

    def _lay_out(
        self, study: Study, plane: np.ndarray, rows: np.ndarray, features: np.ndarray, weak: np.ndarray
    ) -> None:
        scored = study.mapped
        for name in self.layouts or LAYOUTS[: 3 + (len(scored) <= MOST_ASSIGNED)]:
            shown, points = (rows, weak) if name in ("weak", "umap") else (scored, plane)
            points = similarity.umap_plane(features, study.seed) if name == "umap" else points
            if name == "greedy":
                cells = similarity.greedy_grid(points, int(np.clip(np.sqrt(len(shown)), 1, 20)))
            elif name == "assigned":
                cells = similarity.assigned_grid(points, int(np.clip(np.ceil(np.sqrt(len(shown))), 1, 20)))
            else:
                cells = similarity.equal_cells(points, int(np.clip(np.sqrt(len(shown) / 25), 1, 12)))
            place = {"x": points[:, 0], "y": points[:, 1], "cell_x": cells[:, 0], "cell_y": cells[:, 1]}
            self.ledger.add("layouts", study.name, {"layout": name, "row": shown, **place})


def _traits(study: Study) -> pd.DataFrame:
    rows = np.flatnonzero(study.viewed & study.clean.readable)
    dataset, nose = study.dataset.select(rows), None
    if (
        dataset.points is not None
        and np.ndim(dataset.targets) == 3
        and "nose_tip" in dataset.points.available
    ):
        nose = dataset.points.take(dataset.targets, ["nose_tip"])[:, 0]
    table = similarity.traits(study.faces.view(rows), eyes_of(dataset), nose)
    return table.set_axis(rows).reindex(pd.RangeIndex(len(study.dataset)))


def _uncropped(study: Study) -> np.ndarray:
    """Rows in which `crop` found no face. As whole frames among crops, they would be a region by that alone."""
    rows = np.intersect1d(study.scores.columns["row"][study.scores.columns["no_face"]], study.mapped)
    return rows[(similarity.fingerprints(study.faces.view(rows)) == study.hashes[rows]).all(axis=1)]
