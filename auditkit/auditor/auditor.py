"""`Auditor`. What needs torch is imported where it is used, so that a log of scores is audited without it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from auditkit.auditor import arguments
from auditkit.auditor.alarms import checked_requirement
from auditkit.auditor.logs import LogPlan, check_logs, run_logs
from auditkit.core.errors import InputError, unknown
from auditkit.core.record import Settings
from auditkit.datasets import Dataset, Predictions
from auditkit.report import Report
from auditkit.report.pseudonyms import public_attributes
from auditkit.report.schema import RESERVED, attribute_name
from auditkit.similarity import TRAITS
from auditkit.tasks import Task, task_record

if TYPE_CHECKING:
    from auditkit.analyses.leakage import Training
    from auditkit.auditor.plan import Plan
    from auditkit.models.predictor import Predictor

PERTURBED_PEOPLE = 10  # by default, where 1,000 frames would be the clips of too few for any verdict


def run_plan(plan: "Plan | LogPlan", **options: Any) -> Report:
    """Run what `Auditor.plan` returned. The `options` are `resume`, `executor` and `progress`."""
    if isinstance(plan, LogPlan):
        return run_logs(plan)
    from auditkit.auditor.steps import run_steps

    return run_steps(plan, **options)


class Auditor:
    """A model, ready to be audited.

    The auditor prepares the images itself, so that attacks work on pixels in [0, 1].

    Parameters
    ----------
    model
        A torch module, a model file, a function of uint8 N×H×W×C images, or `Predictions`.
    task
        How to read and score its outputs, such as `Drowsiness()`.
    size
        The model's input as (height, width) in pixels. By default its file's, or else each image's own.
    color
        "rgb", "bgr" or "gray".
    mean, std
        The model's normalisation, for pixels in [0, 1]: one number, or one for each channel.
    resize
        How an image is fitted to `size`: "stretch", "letterbox", "crop" or "yolo". By default a YOLO export's
        own way, and otherwise "stretch".
    crop
        What finds the face: a `Box`, `LabelBox`, `Zoom`, `Detector`, `Aligner`, `Eyes` or a YOLO detector's
        file. By default the whole image is used.
    name
        The model's name in the report.
    device
        Where a torch model or an ONNX file runs. By default a GPU, if there is one.
    output
        Which of the model's several outputs to read, by name or position.
    twin
        For a model without gradients, a differentiable one with the same outputs: a torch module, a model file or a
        function of N×C×H×W tensors, which gets `color`, `mean` and `std`, or an `Auditor`, which has its own.
        Attacks follow its gradients, and `model` still gives every result.
    window
        For a clip model, the number of frames that it takes. Its answer belongs to the last of them. A module gets
        N×T×C×H×W, and a function N×T×H×W×C. By default a file's own. A model with a `reset()` method needs none:
        it is reset for each clip, and given one frame at a time, in order.
    transposed
        Whether the model takes each image with its rows as columns, as MTCNN and others from MATLAB do.

    Examples
    --------
    >>> import auditkit as ak
    >>> from auditkit.synthetic import draw_faces
    >>> auditor = ak.Auditor(lambda images: images.mean(axis=(1, 2, 3)) - 100, ak.Drowsiness())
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
        resize: str | None = None,
        crop: Any = None,
        name: str | None = None,
        device: Any = None,
        output: str | int | None = None,
        twin: Any = None,
        window: int | None = None,
        transposed: bool = False,
    ) -> None:
        task_record(task)  # refuses what a report could not store
        if taken := [metric.name for metric in task.user_metrics if metric.name in {*RESERVED, *TRAITS}]:
            raise InputError(f"A report has a column of its own called {taken[0]!r}; rename your metric.")
        self._options: dict[str, Any] = dict(
            size=size,
            color=color,
            resize=resize,
            crop=crop,
            mean=mean,
            std=std,
            device=device,
            output=output,
            window=window,
            transposed=transposed,
            twin=twin.model if isinstance(twin, Auditor) else twin,
        )
        if window is not None and isinstance(model, Predictions):
            raise InputError("Stored predictions already hold an answer for each frame; leave out window.")
        self.task, self._given = task, model
        self.model: Any = model if isinstance(model, Predictions) else self.predictor.model
        self.name = str(name or self.model.name)
        # Hashes of the training images and people, for a model that ships them in place of its training data.
        self.trained_on: Training | None = None
        if isinstance(crop, str | os.PathLike):
            crop = os.path.basename(crop)
        elif crop is not None:
            crop = getattr(crop, "__name__", type(crop).__name__)
        mean, std = np.asarray(mean).tolist(), np.asarray(std).tolist()
        self._settings = Settings(color=color, crop=crop, mean=mean, std=std, transposed=transposed)

    @cached_property
    def predictor(self) -> "Predictor":
        """The model with its preprocessing and its task."""
        from auditkit.models.predictor import make_predictor

        return make_predictor(self._given, self.task, **self._options)

    def run(
        self,
        datasets: Dataset | Mapping[str, Dataset],
        *,
        reference: str | None = None,
        train: Dataset | Sequence[Dataset] | Mapping[str, Dataset] | None = None,
        attacks: Sequence[Any] | None = None,
        corruptions: Sequence[Any] | None = None,
        max_perturbed: int | str | None = "auto",
        faces: str = "blur",
        public: Sequence[str] = (),
        required_groups: Mapping[str, Any] | None = None,
        seed: int = 0,
        analyses: Sequence[str] | None = None,
        features: Any = "pixels",
        layouts: Sequence[str] | None = None,
        pool: Dataset | None = None,
        tags: Mapping[str, str] | None = None,
        resume: str | os.PathLike[str] | None = None,
        version: str | None = None,
        executor: Any = None,
        batch_size: int | None = None,
        progress: bool | None = None,
    ) -> Report:
        """Score every sample when clean, and `max_perturbed` of each dataset under every perturbation.

        Parameters
        ----------
        datasets
            One dataset, or several by name.
        reference
            The dataset from which gaps are measured. By default the first.
        train
            The model's training data. It is never scored, and serves the analyses of leakage and coverage.
        attacks, corruptions
            None for the standard set, and [] for none.
        max_perturbed
            How many samples of each dataset are attacked and corrupted; None for all. "auto" is 1,000, or fewer
            for the standard attacks or corruptions if they would take over 15 minutes.
            An alarm rule, or a model that sees earlier frames, takes whole clips: one at least, and with "auto" one
            each of ten people, unless that too would take over 15 minutes.
        faces
            "blur", "none" or "original", for every picture in the report. Unless it is "original", pages also
            number the groups whose text may name a person.
        public
            Attributes whose values pages may show as they are.
        required_groups
            For data with times, the groups that it must hold, as `Report.group_hours` takes them. The page lists
            their people and hours, and a finding names those that are absent.
        seed
            Decides every random draw.
        analyses
            Any of "leakage", "traits", "weak_regions", "layouts", "coverage", "saliency", "thumbnails",
            "examples", "collection" and "framing". By default all. A check that rests on one that is left out
            cannot pass.
        features
            Where weak regions are searched for: "pixels", the model's "outputs", the name of one of its
            layers, or an encoder.
        layouts
            Any of "pca", "weak", "greedy", "assigned" and "umap".
        pool
            Unlabelled images, which are ranked for `Report.to_collect`.
        tags
            Text to keep in the report's record, such as a commit or a build number.
        resume
            A folder in which finished shards are cached. A run of the same model, data and settings goes on
            from them.
        version
            Stands for whatever code cannot be hashed, so that `resume` knows when it has changed.
        executor
            A Dask client, or any `concurrent.futures` executor, that runs the shards.
        batch_size
            Images in each call of the model. By default it follows their size and the device.
        progress
            Whether to show progress bars. By default, only on a terminal.

        Returns
        -------
        Report
        """
        plan = self.plan(
            datasets,
            reference=reference,
            train=train,
            attacks=attacks,
            corruptions=corruptions,
            max_perturbed=max_perturbed,
            faces=faces,
            public=public,
            required_groups=required_groups,
            seed=seed,
            analyses=analyses,
            features=features,
            layouts=layouts,
            pool=pool,
            tags=tags,
            version=version,
            batch_size=batch_size,
        )
        return run_plan(plan, resume=resume, executor=executor, progress=progress)

    def plan(
        self,
        datasets: Dataset | Mapping[str, Dataset],
        *,
        reference: str | None = None,
        train: Dataset | Sequence[Dataset] | Mapping[str, Dataset] | None = None,
        attacks: Sequence[Any] | None = None,
        corruptions: Sequence[Any] | None = None,
        max_perturbed: int | str | None = "auto",
        faces: str = "blur",
        public: Sequence[str] = (),
        required_groups: Mapping[str, Any] | None = None,
        seed: int = 0,
        analyses: Sequence[str] | None = None,
        features: Any = "pixels",
        layouts: Sequence[str] | None = None,
        pool: Dataset | None = None,
        tags: Mapping[str, str] | None = None,
        version: str | None = None,
        batch_size: int | None = None,
    ) -> "Plan | LogPlan":
        """Check the arguments of `run`, and return what it would do. A copy or twin is tried on a few images."""
        named = arguments.named_datasets(datasets, "datasets")
        reference = next(iter(named)) if reference is None else reference
        if reference not in named:
            raise unknown("reference dataset", reference, named)
        if batch_size is not None:
            batch_size = arguments.whole_number("batch_size", batch_size, 1)
        most: int | None = 1000
        may_cut = set()
        if max_perturbed == "auto":
            stages = {"attacks": attacks, "corruptions": corruptions}
            may_cut = {stage for stage, given in stages.items() if given is None}
        else:
            most = (
                None if max_perturbed is None else arguments.whole_number("max_perturbed", max_perturbed, 1)
            )
        attributes = dict.fromkeys(
            attribute_name(name) for each in named.values() for name in each.attributes
        )
        settings = replace(
            self._settings,
            max_perturbed=most,
            faces=arguments.checked_faces(faces),
            seed=arguments.whole_number("seed", seed, 0),
            public=tuple(public_attributes(public, list(attributes))),
            required_groups=checked_requirement(required_groups, named, attributes),
            version=version,
        )
        prepared = self.task.prepare(named, reference)
        training = [] if train is None else list(arguments.named_datasets(train, "train").values())
        tags, wanted = arguments.checked_tags(tags), arguments.chosen_analyses(analyses)
        if not all(each.has_images for each in prepared.values()):
            needing_images = {"attacks": attacks, "corruptions": corruptions, "pool": pool}
            check_logs(self.model, self.task, prepared, needing_images)
            return LogPlan(self.name, self.task, self.model, prepared, reference, settings, tags, training)

        from auditkit.analyses.features import encoder_for
        from auditkit.analyses.layouts import chosen_layouts
        from auditkit.auditor import plan as planning
        from auditkit.auditor.preflight import with_checked_stand_in

        predictor = replace(self.predictor, batch_size=batch_size)
        encoder = encoder_for(features, predictor, self._given)
        settings = replace(
            settings,
            size=predictor.preprocessing.size,
            resize=predictor.preprocessing.resize,
            features=encoder.name,
            window=predictor.model.window.length
            if predictor.reads_pixels and predictor.model.window
            else None,
        )
        predictor = with_checked_stand_in(predictor, prepared)
        chosen, skipped = planning.chosen_attacks(predictor, attacks)
        corrupting = planning.chosen_corruptions(predictor, corruptions, chosen)
        predictor.check_datasets(prepared)
        planning.check_times(prepared, chosen, corrupting)
        return planning.Plan(
            name=self.name,
            predictor=predictor,
            datasets=prepared,
            reference=reference,
            attacks=chosen,
            corruptions=corrupting,
            skipped=skipped,
            settings=settings,
            tags=tags,
            analyses=wanted,
            encoder=encoder,
            layouts=chosen_layouts(layouts),
            train=training,
            trained_on=self.trained_on,
            pool=arguments.checked_pool(pool),
            may_cut=frozenset(may_cut),
            fewest_people=PERTURBED_PEOPLE if max_perturbed == "auto" else 1,
        )
