"""Landmark positions: distance from the labels, as a share of the distance between the eyes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from auditkit import stats
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.errors import InputError
from auditkit.datasets import Dataset, PointScheme, point_scheme
from auditkit.datasets.points import placeholders_outside
from auditkit.tasks.declarations import Column, Distribution
from auditkit.tasks.protocol import Clean, InputMap, Scorer, Scores, choose, has_face
from auditkit.tasks.score_table import NO_FACE, Metric, ScoreTable
from auditkit.tasks.task import Task

UNITS = ("pixels", "fraction", "centered")
ORDERS = ("xy", "yx", "xxyy", "yyxx")
HEATMAPS = ("corner", "center", "ends")
EYES = (("left_eye_outer_corner", "right_eye_outer_corner"), ("left_eye_center", "right_eye_center"))
Array = TypeVar("Array", bound=Any)  # of NumPy or torch


def _found(trials: ScoreTable, column: str) -> tuple[np.ndarray, np.ndarray]:
    found = ~trials["no_face"]
    return trials[column][found], trials["person"][found]


NME = Column("nme", "NME")
METRICS = (
    Metric(
        "nme",
        "normalised mean error",
        lambda trials: stats.mean(*_found(trials, "nme")),
        percent=False,
        baseline=lambda trials: trials["trivial_nme"].mean(),
        skips_no_face=True,
    ),
    Metric(
        "failure_rate",
        "failure rate",
        lambda trials: trials.rate(trials["error"]),
        baseline=lambda trials: (trials["trivial_closeness"] == 0).mean(),
        events=("error",),
    ),
    Metric(
        "rmse",
        "RMSE",
        lambda trials: stats.root_mean(*_found(trials, "squared_error")),
        percent=False,
        baseline=lambda trials: trials["trivial_squared_error"].mean() ** 0.5,
        skips_no_face=True,
    ),
    Metric(
        "auc",
        "area under the error curve",
        lambda trials: trials.rate(trials["closeness"]),
        higher_is_better=True,
        percent=False,
        baseline=lambda trials: trials["trivial_closeness"].mean(),
    ),
    NO_FACE,
)


@dataclass(frozen=True)
class Keypoints(Task):
    """A model that places K points on a face, as N×K×2, N×2K or N×K heat maps.

    A third coordinate, such as a depth or a confidence, is left out.

    Args:
        points: The model's scheme: "kaggle15", "celeba5", "ibug68", "wflw98", "mediapipe468", "mediapipe478"
            or a list of names.
        units: "pixels" of the model's input, "fraction" ([0, 1]) or "centered" ([-1, 1]).
        failure: The mean error over which a face fails, as a share of the normalising distance.
        order: "xy" or "yx" for one point after another; "xxyy" or "yyxx" for all of one coordinate first.
        normaliser: The two points whose distance divides each error; by default the eyes.
        heatmaps: Which pixel a heat map's cell stands for: its "corner", its "center", or one on a scale whose
            "ends" are the first and the last pixel.
        headline: The name of the metric to read first; by default "nme".
        extra_metrics: More scores for each sample, each an `ak.Metric`. Its function is given the labelled and
            the predicted points, each N×P×2 in source pixels; an unlabelled point is NaN.

    >>> five = Keypoints(points="celeba5", units="fraction")
    """

    points: str | Sequence[str] | PointScheme = "kaggle15"
    units: str = "pixels"
    failure: float = 0.10
    order: str = "xy"
    normaliser: Sequence[str] | None = None
    heatmaps: str = "corner"

    name: ClassVar[str] = "keypoints"
    locates: ClassVar[bool] = True
    needs: ClassVar[frozenset[str]] = frozenset({"eyes", "nose", "mouth"})
    trivial: ClassVar[str] = "always giving the mean shape"

    def __post_init__(self) -> None:
        point_scheme(self.points)
        choose("units", self.units, *UNITS)
        choose("order", self.order, *ORDERS)
        choose("heatmaps", self.heatmaps, *HEATMAPS)
        if not 0 < self.failure < np.inf:
            raise InputError(f"Found failure={self.failure}; give a positive share of the eye distance.")
        super().__post_init__()

    @property
    def distribution(self) -> Distribution:
        caption = "The cumulative error curve: the sooner it rises, the better."
        return Distribution(NME, "cumulative", caption, failure=self.failure)

    @property
    def scheme(self) -> PointScheme:
        return point_scheme(self.points)

    @property
    def built_in_metrics(self) -> tuple[Metric, ...]:
        return METRICS

    @property
    def built_in_columns(self) -> tuple[Column, ...]:
        return (NME,)

    @property
    def region_column(self) -> Column:
        return NME

    @property
    def heatmap_alignment(self) -> str:
        return self.heatmaps

    @property
    def output_names(self) -> tuple[str, ...]:
        return "keypoints", "landmarks", "points", "heatmaps", "predict"

    def metric_arguments(
        self, scorer: Any, targets: np.ndarray, predictions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return scorer.targets, self.scheme.take(predictions, scorer.names)

    def to_source(self, input_map: InputMap) -> np.ndarray:
        """N×2×3 maps from the model's own units and order to source pixels."""
        extent = np.array(input_map.size[::-1], dtype=float)
        to_input = np.eye(3)
        if self.units != "pixels":
            to_input[:2, :2] = np.diag(extent if self.units == "fraction" else extent / 2)
            to_input[:2, 2] = 0 if self.units == "fraction" else extent / 2
        return input_map.to_source @ (to_input if self.order[0] == "x" else to_input[:, [1, 0, 2]])

    def fits(self, shape: tuple[int, ...]) -> bool:
        count = len(self.scheme)
        return np.prod(shape) in (2 * count, 3 * count) or (len(shape) == 3 and shape[0] == count)

    def coordinates(self, outputs: Array) -> Array:
        """The outputs as N×K×2, still in the model's own units. They may be an array or a tensor."""
        count, shape = len(self.scheme), [length for length in outputs.shape[1:] if length > 1]
        for axes in (2, 3):
            flat = shape == [axes * count]
            by_point, by_axis = flat or shape == [count, axes], flat or shape == [axes, count]
            if by_axis and (not by_point or self.order in ("xxyy", "yyxx")):
                return outputs.reshape(-1, axes, count)[:, :2].swapaxes(1, 2)
            if by_point:
                return outputs.reshape(-1, count, axes)[:, :, :2]
        raise InputError(
            f"Found outputs of shape {('N', *outputs.shape[1:])}, but {self.scheme.name} has {count} points, "
            f"so N×{count}×2, N×{count}×3 or either of them flat was expected; set points= to the model's scheme."
        )

    def prepare(self, datasets: Mapping[str, Dataset], reference: str) -> dict[str, Dataset]:
        prepared = {}
        for name, data in datasets.items():
            scheme = data.points or self.scheme
            if np.shape(data.targets)[1:] != (len(scheme), 2):
                raise InputError(
                    f"The targets of {name!r} have shape {np.shape(data.targets)}, but {scheme.name} keypoints "
                    f"are N×{len(scheme)}×2; give such targets, or name their scheme with Dataset(points=...)."
                )
            prepared[name] = data.replace(points=scheme)
        self.scorers({name: Clean.unread(data) for name, data in prepared.items()}, reference, seed=0)
        return prepared

    def check(self, outputs: np.ndarray, input_map: InputMap, dataset: Dataset) -> None:
        scorer = self._scorer(Clean.unread(dataset), [dataset])

        def typical_error(predictions: np.ndarray) -> float:
            errors = scorer.score(np.arange(len(dataset)), predictions).columns["nme"]
            return float(np.nanmedian(errors)) if np.isfinite(errors).any() else 0.0

        declared = typical_error(self.decode(outputs, input_map))
        errors = {change: typical_error(read) for change, read in self._readings(outputs, input_map)}
        change, error = min(errors.items(), key=lambda reading: reading[1])
        if declared > 0.3 and error < min(0.25, declared / 3):
            raise InputError(
                f"The model's points miss by {declared:.2f} eye distances as declared, "
                f"and by only {error:.2f} when read another way; {change}."
            )
        if self.units == "pixels" and declared > 0.5 and np.nanmax(np.abs(outputs)) <= 2:
            raise InputError(
                'No coordinate is over 2, so these are not pixels; set units="fraction" or "centered".'
            )

    def offsets(self, outputs: np.ndarray, input_map: InputMap, dataset: Dataset) -> list[str]:
        """A sentence if much of the error is one shift of all points; `dataset` holds just these samples."""
        scorer = self._scorer(Clean.unread(dataset), [dataset])
        in_source = self.scheme.take(self.decode(outputs, input_map), scorer.names) - scorer.targets
        misses = in_source @ np.linalg.inv(input_map.to_source[:, :, :2]).swapaxes(1, 2)
        misses = misses[np.isfinite(misses).all(axis=2).any(axis=1)]
        if len(misses) < 8:
            return []
        by_face = _known_mean(misses, 1)
        shift = np.median(by_face, axis=0)
        before, after = (
            np.median(_known_mean(np.linalg.norm(each, axis=2), 1)) for each in (misses, misses - shift)
        )
        if np.linalg.norm(shift) < 0.25 or after > 0.9 * before or (by_face @ shift > 0).mean() < 0.85:
            return []
        return [
            f"the points lie a constant {shift[0]:+.1f} pixels in x and {shift[1]:+.1f} in y from their labels, in "
            f"the model's input, which makes {1 - after / before:.0%} of the error on {len(misses)} faces tried. "
            f'If the model gives heat maps, heatmaps="{self.heatmaps}" may not be how they were drawn (HRNet\'s '
            'need "center"); otherwise check whether the model and the labels both count pixels from 0.'
        ]

    def _readings(self, outputs: np.ndarray, input_map: InputMap) -> Iterator[tuple[str, np.ndarray]]:
        """The ways in which these outputs might have been meant, each with the change it asks for."""
        for units in UNITS:
            for order in ORDERS:
                other = replace(self, units=units, order=order)
                yield f'set units="{units}", order="{order}"', other.decode(outputs, input_map)
        with suppress(InputError):
            mirrored = self.decode(outputs, input_map)[:, self.scheme.mirrored]
            yield (
                "give points= as a list with left and right exchanged, as left is the subject's left",
                mirrored,
            )

    def decode(self, outputs: np.ndarray, input_map: InputMap) -> np.ndarray:
        """N×K×2, in source pixels."""
        maps = self.to_source(input_map)
        points = self.coordinates(np.where(np.isfinite(outputs), outputs, np.nan)).astype(float)
        if (flipped := np.linalg.det(input_map.to_source[:, :, :2]) < 0).any():
            points[flipped] = points[flipped][:, self.scheme.mirrored]  # in a mirror, left is right
        return points @ maps[:, :, :2].swapaxes(1, 2) + maps[:, None, :, 2]

    def base_scorers(
        self, clean: Mapping[str, Clean], reference: str, seed: int
    ) -> dict[str, "KeypointsScorer"]:
        datasets = [each.dataset for each in clean.values()]
        return {name: self._scorer(each, datasets) for name, each in clean.items()}

    def scorers(self, clean: Mapping[str, Clean], reference: str, seed: int) -> Mapping[str, Scorer]:
        scorers = super().scorers(clean, reference, seed)
        if empty := [name for name, scorer in scorers.items() if not scorer.scored.any()]:
            raise InputError(f"No face of {empty[0]!r} has both of the points that normalise its error.")
        return scorers

    def _scorer(self, clean: Clean, datasets: Sequence[Dataset]) -> "KeypointsScorer":
        dataset = clean.dataset
        own = dataset.points or self.scheme
        schemes = [data.points or self.scheme for data in datasets]
        # A scheme's point counts only where somebody labelled it.
        labelled = [
            {name for name in scheme.available if np.isfinite(scheme.take(data.targets, [name])).any()}
            for scheme, data in zip(schemes, datasets, strict=True)
        ]
        shared = set.intersection(*labelled)
        named = {name for scheme in (self.scheme, *schemes) for name in scheme.names}
        names = [name for name in self.scheme.available if name in shared and name in named]
        if not names:
            raise InputError(
                f"The model's points ({self.scheme.name}) share no name with the data's; check points=."
            )
        eyes = next(
            (pair for pair in ([self.normaliser] if self.normaliser else EYES) if shared >= {*pair}), None
        )
        if eyes is None or len(eyes) != 2:
            raise InputError(
                "Errors are measured against the distance between two labelled points, and the data lacks them; "
                f"name points {' and '.join(EYES[1])}, or name two others with normaliser=."
            )
        unlabelled = placeholders_outside(dataset.targets, clean.sizes)
        targets = np.where(unlabelled[..., None], np.nan, dataset.targets)
        ends = own.take(targets, eyes)
        distance = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
        distance[~(distance > 0)] = np.nan
        return KeypointsScorer(
            self,
            names,
            list(eyes),
            own.take(targets, names),
            distance,
            clean.sizes,
            clean.duplicate,
            int(unlabelled.sum()),
        )

    def shows_skill(self, trials: ScoreTable) -> bool:
        return METRICS[0].beats_baseline(trials)

    def at_threshold(self, trials: ScoreTable, threshold: float | np.ndarray) -> ScoreTable:
        raise InputError("Keypoints have no decision threshold; set failure= in the task and run again.")

    def doubts(self, trials: ScoreTable) -> list[Caveat]:
        errors = _found(trials, "nme")[0]
        if not len(errors) or np.median(errors) < 0.3:
            return []
        return [caveat(Code.POINTS_MISPLACED, error=np.median(errors))]


@dataclass(frozen=True, eq=False)
class KeypointsScorer:
    task: Keypoints
    names: list[str]  # the P points that are scored
    eyes: list[str]
    targets: np.ndarray  # N×P×2, in source pixels
    normaliser: np.ndarray  # N, in source pixels
    sizes: np.ndarray
    duplicate: np.ndarray
    placeholders: int = 0  # labels outside their images that were taken to be none

    @property
    def weights(self) -> np.ndarray:
        """P×K, which make the scored points from the model's."""
        return self.task.scheme.matrix(self.names)

    @property
    def labelled(self) -> np.ndarray:
        return np.isfinite(self.normaliser) & np.isfinite(self.targets).all(axis=2).any(axis=1)

    @property
    def scored(self) -> np.ndarray:
        return self.labelled & (self.sizes[:, 0] > 0) & ~self.duplicate

    @property
    def facts(self) -> dict[str, Any]:
        lacking = int((~self.labelled).sum())
        note = (
            f"{lacking:,} faces were not scored, as they lack labels for {' or '.join(self.eyes)}, or for every "
            "point. If they are the harder faces, the figures are too good."
        )
        dropped = f"{self.placeholders:,} points lie at one spot outside their images, and were taken to be unlabelled."
        return {
            "points": self.names,
            "normaliser": self.eyes,
            "unlabelled": lacking,
            "notes": [note] * bool(lacking) + [dropped] * bool(self.placeholders),
        }

    def score(self, rows: np.ndarray, predictions: np.ndarray, most_pairs: int = 0) -> Scores:
        points = self.task.scheme.take(predictions, self.names)
        own = self._errors(rows, points)
        fractions = self.targets[self.scored] / self.sizes[self.scored, None]
        trivial = self._errors(rows, _known_mean(fractions, 0) * self.sizes[rows, None])
        no_face = ~has_face(points)
        own["closeness"][no_face] = 0
        own["nme"][no_face] = own["squared_error"][no_face] = np.nan
        error = no_face | (own["nme"] > self.task.failure)
        baselines = {f"trivial_{name}": values for name, values in trivial.items()}
        return Scores({"row": rows, "error": error, "no_face": no_face, **own, **baselines})

    def _errors(self, rows: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        offsets = points - self.targets[rows]
        nme = _known_mean(np.linalg.norm(offsets, axis=2), 1) / self.normaliser[rows]
        squared = _known_mean((offsets / self.sizes[rows, None]) ** 2, (1, 2))
        return {"nme": nme, "squared_error": squared, "closeness": (1 - nme / self.task.failure).clip(0)}

    def describe(self, predictions: np.ndarray, scores: Scores) -> dict[str, Any]:
        """The scored points, flat, as fractions of the source image."""
        both = {"target": self.targets, "prediction": self.task.scheme.take(predictions, self.names)}
        sizes = np.where(self.sizes > 0, self.sizes, np.nan)[:, None]
        return {name: list((xy / sizes).reshape(len(xy), -1).astype("f4")) for name, xy in both.items()}


def _known_mean(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / (~np.isnan(values)).sum(axis)
