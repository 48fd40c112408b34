"""`Auditor`: a model, how it sees images, and the order of an audit's steps."""

import os
import platform
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

import auditkit
from auditkit.auditor import inspection
from auditkit.auditor.arguments import check_settings, named_datasets, perturbations
from auditkit.auditor.clean import Study, clean_pass
from auditkit.auditor.collecting import ranked_pool, read_pool
from auditkit.auditor.encoding import encoder_for
from auditkit.auditor.identity import run_key
from auditkit.auditor.leakage import Training, training_data
from auditkit.auditor.ledger import Ledger
from auditkit.auditor.mapping import Mapper, chosen_layouts, training_features
from auditkit.auditor.pictures import add_pictures
from auditkit.auditor.pipeline import Pipeline
from auditkit.auditor.progress import progress_bars
from auditkit.auditor.rehearsal import rehearse, try_out
from auditkit.auditor.samples import attribute_names, attribute_table, sample_columns
from auditkit.auditor.stress import Stress, perturbed_rows
from auditkit.auditor.work_folder import locked_folder
from auditkit.auditor.workshop import Crew, Store, Workshop, restarting
from auditkit.core.conditions import Condition
from auditkit.core.errors import InputError
from auditkit.core.record import AuditRecord, DatasetRecord, Settings
from auditkit.datasets import Dataset
from auditkit.models import Predictions
from auditkit.models.predictor import make_predictor
from auditkit.report import Report
from auditkit.report.pseudonyms import public_attributes
from auditkit.report.schema import plain, task_record
from auditkit.similarity import TRAITS
from auditkit.tasks import TASKS, Task


class Auditor:
    """A model, ready to be audited.

    `model` is a torch module, a model file, a function of uint8 N×H×W×C images, or `Predictions`. The auditor
    prepares the images, so that attacks work on pixels in [0, 1]: `crop` finds the face, `resize` ("stretch",
    "letterbox" or "crop") fits it to `size` (height, width), `color` is "rgb", "bgr" or "gray", and `mean`
    and `std` are in [0, 1] units. `output` picks one of a model's several outputs, by name or position.

    >>> from auditkit.synthetic import draw_faces
    >>> auditor = Auditor(lambda images: images.mean(axis=(1, 2, 3)) - 100, auditkit.Drowsiness())
    >>> report = auditor.run({"synthetic": draw_faces(10).dataset("drowsiness")}, attacks=[], corruptions=[])
    >>> len(report.samples)
    80
    """

    def __init__(
        self,
        model: Any,
        task: Task,
        *,
        size: tuple[int, int] | None = None,
        color: str = "rgb",
        mean: Any = 0,
        std: Any = 1,
        resize: str = "stretch",
        crop: Any = None,
        name: str | None = None,
        device: Any = None,
        output: str | int | None = None,
    ) -> None:
        if not isinstance(task, tuple(TASKS.values())):
            raise InputError(f"Found the task {task!r}; give Drowsiness(), Keypoints() or Recognition().")
        self.task, self._given = task, model
        self.predictor = make_predictor(
            model,
            task,
            size=size,
            color=color,
            resize=resize,
            crop=crop,
            mean=mean,
            std=std,
            device=device,
            output=output,
        )
        self.model, self.preprocessing = self.predictor.model, self.predictor.preprocessing
        self.name = str(name or self.model.name)
        # Hashes of the training images and people, for a model that ships them in place of its training data.
        self.trained_on: Training | None = None
        cropped = (
            crop if crop is None or isinstance(crop, str) else getattr(crop, "__name__", type(crop).__name__)
        )
        seen = {"size": self.preprocessing.size, "color": color, "resize": resize, "crop": cropped}
        self._settings = seen | {"mean": np.asarray(mean).tolist(), "std": np.asarray(std).tolist()}

    @restarting
    def run(
        self,
        datasets: Dataset | Mapping[str, Dataset],
        *,
        reference: str | None = None,
        train: Dataset | Sequence[Dataset] | Mapping[str, Dataset] | None = None,
        attacks: Sequence[Any] | None = None,
        corruptions: Sequence[Any] | None = None,
        max_perturbed: int | None = 1000,
        faces: str = "blur",
        public: Sequence[str] = (),
        seed: int = 0,
        features: Any = "pixels",
        layouts: Sequence[str] | None = None,
        pool: Dataset | None = None,
        resume: str | os.PathLike[str] | None = None,
        version: str | None = None,
        executor: Any = None,
        batch_size: int | None = None,
        progress: bool | None = None,
    ) -> Report:
        """Score every sample when clean, and `max_perturbed` of each dataset under every perturbation.

        Gaps are measured from `reference`, or the first dataset. `train` is never scored; it serves the checks
        of leakage and coverage. For `attacks` and `corruptions`, None is the standard set and [] is none.
        `faces` is "blur", "none" or "original", and governs every picture in the report. Unless it is
        "original", pages number the groups whose text may name a person; `public` lists attributes to show as they are.

        Weak regions are searched for in `features`: "pixels", the model's "outputs", the name of one of its
        layers, or an encoder. `layouts` are any of "pca", "weak", "greedy", "assigned" and "umap". A `pool` of
        unlabelled images is ranked for `Report.to_collect`.

        `resume` is a folder in which finished shards are kept, and from which a run of the same model, data
        and settings goes on; a model that cannot be hashed also needs a `version`. `executor` is a Dask client,
        or any `concurrent.futures` executor, that runs the shards.
        """
        named = named_datasets(datasets, "datasets")
        reference = next(iter(named)) if reference is None else reference
        check_settings(named, reference, faces, seed=seed, max_perturbed=max_perturbed, batch_size=batch_size)
        public = public_attributes(public, attribute_names(named.values()))
        trained = [] if train is None else list(named_datasets(train, "train").values())
        named = self.task.prepare(named, reference)
        pipeline, ledger = Pipeline(self.model, self.preprocessing, self.task, batch_size), Ledger(self.name)
        chosen = perturbations(ledger, pipeline, attacks, corruptions)
        encoder, layouts = encoder_for(features, pipeline, self._given), chosen_layouts(layouts)
        if stored := isinstance(self.model, Predictions):
            self.model.check(list(named))
        crew = None if executor is None or stored else Crew.of(executor, pipeline)
        with (
            locked_folder(None if stored else resume) as folder,
            pipeline.running(max(map(len, named.values()))),
            progress_bars(progress) as track,
        ):
            rehearsals = {name: rehearse(pipeline, name, dataset) for name, dataset in named.items()}
            doubts = try_out(ledger, pipeline, named, rehearsals, chosen[1])
            prints, store = {name: dataset.fingerprint() for name, dataset in named.items()}, None
            if folder is not None:
                # What the model just gave catches changes that its weights and its files do not show.
                given = [each.outputs for each in rehearsals.values()]
                store = Store(
                    folder.path, run_key([pipeline, chosen, prints, reference, seed, given], version)
                )
            training = training_data(ledger, self.task, trained, self.trained_on)
            mapper = Mapper(ledger, encoder, layouts, training_features(encoder, trained, seed), len(named))
            candidates = read_pool(encoder, pool, training)
            workshop = Workshop(pipeline, track, store, crew)
            studies = clean_pass(workshop, named, rehearsals, reference, seed, len(training.images) > 0)
            for study in studies:
                leaked = inspection.leakage(ledger, study, training, self.task)
                reasons = doubts + inspection.inspect(ledger, pipeline, study, leaked)
                ledger.block(study.name, Condition(), [study.scores], reasons)
                stress = Stress(pipeline, study, *chosen)
                if any(chosen):
                    stress.run(perturbed_rows(study, max_perturbed), workshop)
                    stress.record(ledger, reasons)
                mapped = mapper.map(stress, reasons)
                ledger.add("samples", study.name, sample_columns(study) | {"leaked": leaked} | mapped)
                add_pictures(ledger, stress, faces, public)
        settings = {"max_perturbed": max_perturbed, "faces": faces, "seed": seed, "features": encoder.name}
        steps = {attack.name: plain(getattr(attack, "steps", None)) for attack in chosen[0]}
        facts = {"reference": reference, "attack_steps": steps} | ({"pool": len(pool)} if pool else {})
        report = self._report(
            ledger, studies, prints, facts, settings | {"public": public, "version": version}
        )
        if candidates is not None:
            # The ranking asks the finished report which datasets are weak.
            seen = [study.hashes for study in studies]
            report.tables["pool"] = ranked_pool(
                report, candidates, mapper.surveyed, np.concatenate(seen), seed
            )
        return report

    def _report(
        self,
        ledger: Ledger,
        studies: list[Study],
        prints: Mapping[str, str],
        facts: dict[str, Any],
        settings: dict[str, Any],
    ) -> Report:
        attributes = attribute_table(ledger, studies)
        tables = ledger.tables()
        # A user's attribute takes the place of a measured trait of its name; the task's `role` is already theirs.
        traits = [name for name in TRAITS if name in tables["samples"] and name not in attributes]
        results = tables["samples"].drop(
            columns=attributes.columns.drop("role", errors="ignore"), errors="ignore"
        )
        attributes = attributes.drop(columns=results.columns, errors="ignore")
        tables["samples"] = pd.concat([results, attributes], axis=1)
        libraries = {name: str(sys.modules[name].__version__) for name in ("numpy", "pandas", "torch")}
        audit = AuditRecord(
            task=task_record(self.task),
            fingerprint=self.model.fingerprint,
            datasets={study.name: _dataset_record(study, prints[study.name]) for study in studies},
            attributes=tuple(attributes),
            traits=tuple(traits),
            settings=Settings(**{key: plain(value) for key, value in (self._settings | settings).items()}),
            device=str(getattr(self.model, "device", "none")),
            versions={"auditkit": auditkit.__version__, "python": platform.python_version(), **libraries},
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            **facts,
        )
        return Report({self.name: audit}, tables)


def _dataset_record(study: Study, fingerprint: str) -> DatasetRecord:
    facts = {key: plain(value) for key, value in study.scorer.facts.items() if key != "notes"}
    people = None if study.dataset.subjects is None else len(set(study.units.tolist()))
    return DatasetRecord(fingerprint, len(study.dataset), people, facts)
