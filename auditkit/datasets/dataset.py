"""Images with their targets, subjects and attributes."""

import copy
import hashlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from auditkit.core.errors import InputError, unknown
from auditkit.datasets import row_order
from auditkit.datasets.classes import FLAGS, class_key
from auditkit.datasets.exif import MIRRORED, displayed_boxes, displayed_points
from auditkit.datasets.filenames import from_common_folder, legible
from auditkit.datasets.images import Images, ImageSource, as_pixels
from auditkit.datasets.keys import one_spelling
from auditkit.datasets.logs import NoImages, categories, column_digest, compact_ids, factorized, shared_names
from auditkit.datasets.points import (
    Points,
    PointScheme,
    placeholder_boxes,
    point_scheme,
    without_placeholders,
)
from auditkit.datasets.tables.table import typed_columns
from auditkit.datasets.times import in_seconds, refuse_doubled

BOX = ("box_left", "box_top", "box_right", "box_bottom")
_PER_IMAGE = ("targets", "subjects", "attributes", "clips", "times")


class Dataset:
    """N images, read lazily, and what is known of each.

    A Series or DataFrame goes by its index if that holds the ids, or if `images` is a Series with the same row
    labels. Otherwise it goes by position, and indexes that disagree on the order are refused.

    Args:
        images: Paths, or uint8 arrays of H×W or H×W×C, grey or RGB. None for a log whose outputs are stored
            `Predictions`.
        targets: N classes or identities, or N×K×2 keypoints as (x, y) in pixels, with NaN where unlabelled.
        subjects: The person in each image, or "distinct" if no one appears twice.
        attributes: Columns of N values by which to group, such as age or glasses. Those named in `BOX` are a
            face box in pixels.
        ids: A unique name for each image; by default, its path or position.
        points: The scheme of the keypoints: its name, or the names of its K points.
        clips: The recording that each frame came from.
        times: Each frame's time in its clip, in seconds; the rows may be in any order. Without `clips`, each
            subject has one clip.
        pairs: Verification pairs, as the columns `first` and `second` (row positions), `same` and `fold`.
        notes: Sentences for the report about what a reader left out or guessed.
        exif: Whether keypoints and boxes are in "displayed" or "stored" pixels, where an EXIF tag turns an
            image. Stored ones are converted.

    >>> faces = Dataset(np.zeros((4, 24, 24), np.uint8), [0, 1, 0, 1], subjects=["a", "a", "b", "b"])
    >>> [len(part) for part in faces.split(0.5)]
    [2, 2]
    """

    def __init__(
        self,
        images: Any,
        targets: Any = None,
        *,
        subjects: Any = None,
        attributes: Any = None,
        ids: Any = None,
        points: Points | None = None,
        clips: Any = None,
        times: Any = None,
        pairs: pd.DataFrame | None = None,
        notes: Sequence[str] = (),
        exif: str | None = None,
    ) -> None:
        given = {
            "ids": ids,
            "targets": targets,
            "subjects": subjects,
            "attributes": attributes,
            "clips": clips,
            "times": times,
        }
        self._source: ImageSource
        if images is None:
            self._source = NoImages.beside(given)
        else:
            self._source = images if isinstance(images, ImageSource) else _source(images)
        self._rows = np.arange(len(self._source))
        if isinstance(images, pd.Series):
            given = row_order.in_order_of(images.index, given)
        self.ids: np.ndarray = self._default_ids() if ids is None else given["ids"]
        self._check_ids()
        self._index = row_order.shared_index({"images": images, **given}, self.ids)
        self.targets: Any = given["targets"]
        self.subjects: np.ndarray | None = given["subjects"]
        self.attributes: pd.DataFrame = given["attributes"]
        self.points: PointScheme | None = None if points is None else point_scheme(points)
        self.clips: np.ndarray | None = given["clips"]
        self.times: np.ndarray | None = given["times"]
        self.pairs = pairs
        depth_notes = self._source.depth_notes() if isinstance(self._source, Images) else []
        self.notes = (*notes, *depth_notes)
        self.exif = exif
        self._check(typed=pd.DataFrame())

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        people = "unknown" if self.subjects is None else len(set(self.subjects))
        size = f"{len(self)} {'images' if self.has_images else 'rows'}"
        return f"Dataset({size}, subjects: {people}, attributes: {list(self.attributes)})"

    @property
    def has_images(self) -> bool:
        """False for a log, which only stored `Predictions` can serve."""
        return not isinstance(self._source, NoImages)

    @property
    def paths(self) -> list[str | None]:
        """The absolute path of each sample's image or clip; None for one held in memory."""
        return [self._source.path(row) for row in self._rows.tolist()]

    def read(self, rows: ArrayLike | slice = slice(None)) -> list[np.ndarray | None]:
        """Decode images.

        Args:
            rows: Positions, a slice, or a mask of N booleans; by default, all.

        Returns:
            For each row, uint8 H×W×C pixels, grey or RGB; None for a damaged file.
        """
        rows = self._rows[self._positions(rows)]
        if isinstance(self._source, Images) and self.exif is None and (self._has_points or self._has_boxes):
            return self._source.read(rows, refuse_turned=True)
        return self._source.read(rows)

    @property
    def streams(self) -> bool:
        """Whether its images are a video's frames in time, which `stream` decodes far faster than `read` in parts."""
        return self.times is not None and hasattr(self._source, "stream")

    def stream(self, rows: ArrayLike | slice = slice(None)) -> Iterator[np.ndarray | None]:
        """As `read`, one image at a time. Give a video's `rows` in the order of time."""
        positions = self._positions(rows)
        source: Any = self._source
        if self.streams:
            return source.stream(self._rows[positions])
        return (self.read([position])[0] for position in positions)

    def read_again(self, rows: ArrayLike | slice = slice(None)) -> list[np.ndarray]:
        """As `read`, for `rows` that were readable earlier in the run, and whose results already count."""
        images = self.read(rows)
        lost = sum(image is None for image in images)
        if lost:
            raise InputError(
                f"Found that {lost} of the images could no longer be read, so the data changed during the run; "
                "run again, and leave its files alone meanwhile."
            )
        return [image for image in images if image is not None]

    def replace(self, **changes: Any) -> "Dataset":
        """The same images with `changes`: other `targets`, `subjects`, or any other keyword of `Dataset`."""
        fields = [name for name in vars(self) if not name.startswith("_")]
        for name in changes.keys() - fields:
            raise unknown("dataset field", name, fields)
        row_order.check_order(
            {name: changes.get(name) for name in ("ids", *_PER_IMAGE)}, self.ids, self._index
        )
        changed = copy.copy(self)
        vars(changed).update(changes)
        if "ids" in changes:
            changed.ids = row_order.by_position(changed.ids, self.ids, "ids")
            changed._check_ids()
        changed._check(typed=self.attributes, changed=changes.keys())
        return changed

    def with_index(self, index: pd.Index) -> "Dataset":
        """The same samples, as the rows of a DataFrame with this `index`, whose columns then go by position."""
        indexed = copy.copy(self)
        indexed._index = index
        return indexed

    def select(self, rows: ArrayLike | slice) -> "Dataset":
        """A subset, whose samples keep their ids.

        Args:
            rows: Positions, a slice, or a mask of N booleans.
        """
        rows = self._positions(rows)
        part = copy.copy(self)
        for name in ("_rows", "_index", "ids", "targets", "subjects", "clips", "times"):
            if (values := getattr(self, name)) is not None:
                setattr(part, name, values[rows])
        part.attributes = self.attributes.iloc[rows].reset_index(drop=True)
        if not pd.Index(part._rows).is_unique:
            part.ids = numbered(part.ids.astype(str))
        if self.pairs is not None:
            moved = np.full(len(self), -1)
            moved[rows] = np.arange(len(rows))
            pairs = self.pairs.assign(first=moved[self.pairs["first"]], second=moved[self.pairs["second"]])
            part.pairs = pairs[(pairs["first"] >= 0) & (pairs["second"] >= 0)].reset_index(drop=True)
        return part

    def detached(self) -> "Dataset":
        """The same samples, holding no other's image or path, so that they are cheap to send to a worker."""
        if not isinstance(self._source, Images):
            return self
        part = copy.copy(self)
        part._source = self._source.subset(self._rows)
        part._rows = np.arange(len(self))
        return part

    def filter(self, /, *, min_images: int = 1, **conditions: Any) -> "Dataset":
        """The samples that meet every condition, as in `filter(glasses="yes", age=lambda age: age >= 60)`.

        Args:
            min_images: Keep only the people who have this many samples that meet the conditions.
            **conditions: For an attribute, `subject` or `target`: a value, a list of values, or a function from
                the column to a mask.
        """
        own = {"subject": self.subjects, "target": self.targets}
        columns = self.attributes.assign(**{name: v for name, v in own.items() if np.ndim(v) == 1})
        keep = np.ones(len(self), bool)
        for name, wanted in conditions.items():
            if name not in columns:
                raise unknown("attribute", name, columns)
            keep &= _meets(columns[name], wanted)
        if min_images > 1:
            people = self._people("min_images")
            keep &= np.bincount(people, weights=keep)[people] >= min_images
        if not keep.any():
            raise InputError(f"None of the {len(self)} samples passes this filter; loosen it.")
        return self.select(keep)

    def split(self, fraction: float, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """Split by person, so that no one is on both sides.

        Args:
            fraction: About what share of the samples to hold out, between 0 and 1.
            seed: Decides which people are held out.

        Returns:
            The rest, and the held-out part.
        """
        if not 0 < fraction < 1:
            raise InputError(f"Found the fraction {fraction}; hold out more than 0 and less than 1.")
        people = self._people("A split by person")
        sizes = np.bincount(people)
        if len(sizes) < 2:
            raise InputError(f"A split by person needs two people or more; found {len(sizes)}.")
        order = np.random.default_rng(seed).permutation(len(sizes))
        count = np.abs(sizes[order].cumsum()[:-1] - fraction * len(self)).argmin() + 1
        held = np.isin(people, order[:count])
        return self.select(~held), self.select(held)

    def fingerprint(self) -> str:
        """A hash of the images and all their labels, which does not depend on where the files lie."""
        digest = hashlib.sha256(repr(self.points).encode())
        if self.times is not None and self._source_times_differ:
            digest.update(self.times.tobytes())
        if not self.has_images:
            columns = [self.ids, self.targets, self.subjects, self.clips]
            for values in (*columns, *(column for _, column in self.attributes.items())):
                digest.update(b"none" if values is None else column_digest(values))
            digest.update(repr(list(self.attributes)).encode())
            digest.update(b"" if self.pairs is None else self.pairs.to_csv(lineterminator="\n").encode())
            return digest.hexdigest()
        for values in (self.ids, self.targets, self.subjects, self.clips):
            digest.update(b"none" if values is None else _as_bytes(values))
        for table in (self.attributes, self.pairs):
            digest.update(b"" if table is None else table.to_csv(lineterminator="\n").encode())
        for content in self._source.contents(self._rows):
            digest.update(content)
        return digest.hexdigest()

    @property
    def _source_times_differ(self) -> bool:
        """A video's own times are in its contents already, and the fingerprints in stored reports rest on that."""
        own = getattr(self._source, "times", None)
        return own is None or not np.array_equal(own[self._rows], np.asarray(self.times))

    @property
    def _has_points(self) -> bool:
        return np.ndim(self.targets) == 3 and self.targets.shape[2] == 2

    @property
    def _has_boxes(self) -> bool:
        return set(BOX) <= set(self.attributes)

    def _people(self, purpose: str) -> np.ndarray:
        if self.subjects is None:
            raise InputError(
                f"{purpose} needs subjects, and this dataset has none; give a subject column or a pattern, "
                'or subjects="distinct" if no one appears twice.'
            )
        named = categories(self.subjects)
        return np.unique(one_spelling(named.categories.tolist()), return_inverse=True)[1][named.codes]

    def _positions(self, rows: ArrayLike | slice) -> np.ndarray:
        if isinstance(rows, slice):
            return np.arange(*rows.indices(len(self)))
        if isinstance(rows, pd.Series) and pd.api.types.is_bool_dtype(rows):
            row_order.check_order({"the mask": rows}, self.ids, self._index)
            rows = row_order.by_position(rows, self.ids, "mask values").to_numpy(bool, na_value=False)
        given = np.atleast_1d(rows)
        if given.dtype == bool:
            return np.flatnonzero(self._one_each(given, "mask values"))
        return given if given.size else given.astype(int)

    def _default_ids(self) -> np.ndarray:
        if not self.has_images:
            return self._rows
        paths = [path for path in self.paths if path is not None]
        if len(paths) < len(self):
            return self._rows
        return numbered(from_common_folder(paths))

    def _check_ids(self) -> None:
        if not self.has_images:
            self.ids = compact_ids(self._one_each(self.ids, "ids"))
            alike = pd.Index(self.ids)
            alike = alike[:0] if alike.is_unique else alike
        else:
            self.ids = self._names(self.ids, "ids")
            # Only ids that share a hash are compared, which spares a second copy of them all.
            hashes = pd.Index(np.fromiter(map(hash, self.ids), np.int64))
            alike = pd.Index(self.ids[hashes.duplicated(keep=False)])
        if len(repeated := alike[alike.duplicated()]):
            raise InputError(f"Found the id {str(repeated[0])!r} twice; give each image its own.")

    def _check(self, typed: pd.DataFrame, changed: Collection[str] = _PER_IMAGE) -> None:
        """Bring every other field to its documented type, or say why it cannot be. `typed` columns have theirs."""
        for name in _PER_IMAGE:
            setattr(self, name, row_order.by_position(getattr(self, name), self.ids, name))
        if {"subjects", "clips", "times"} & {*changed}:
            self._check_people_and_time()
        if isinstance(self.attributes, Mapping):
            self.attributes = {name: self._cells(cells) for name, cells in self.attributes.items()}
        table = pd.DataFrame(self.attributes).rename(columns=str).reset_index(drop=True)
        if table.columns.has_duplicates:
            raise InputError(f"Found the attributes {list(table)}; give each its own name.")
        self.attributes = self._one_each(table, "attribute rows") if table.shape[1] else _blank(len(self))
        self.points = None if self.points is None else point_scheme(self.points)
        new = [name for name in table if name not in typed or not table[name].equals(typed[name])]
        if not self.has_images:
            new = self._compact_text(new)
        columns, notes = typed_columns(table[new])
        for name in columns:
            self.attributes[name] = columns[name]
        self._drop_placeholder_boxes()
        self.notes = tuple(map(legible, [*self.notes, *notes]))
        if self.pairs is not None:
            self.pairs = _pairs(pd.DataFrame(self.pairs), len(self))
        if self.targets is not None and {"targets", "points"} & {*changed}:
            self.targets = self._one_each(_targets(self.targets, self.points), "targets")
        if self.exif not in (None, "displayed", "stored"):
            raise unknown("exif", self.exif, ("displayed", "stored"))
        if self.exif == "stored":
            self._turn_labels()

    def _check_people_and_time(self) -> None:
        self.clips = None if self.clips is None else self._names(self.clips, "clips")
        distinct = isinstance(self.subjects, str) and self.subjects == "distinct"
        if self.subjects is not None and not distinct:
            self.subjects = self._names(self.subjects, "subjects")
        if self.times is not None:
            self.times = self._one_each(in_seconds(self.times), "times")
            if self.clips is None:
                whose = np.full(len(self), "clip") if self.subjects is None or distinct else self.subjects
                self.clips = self._names(whose, "clips")
            refuse_doubled(self.clips, self.times)
        if distinct:  # Frames of one clip are never different people.
            self.subjects = self._names(self.ids if self.times is None else self.clips, "subjects")

    def _cells(self, cells: Any) -> Any:
        if not self.has_images and isinstance(cells, np.ndarray) and cells.dtype.kind == "U":
            codes, found = factorized(cells)
            return found[codes]
        return _legible_cells(cells)

    def _compact_text(self, names: list[str]) -> list[str]:
        """Hold a log's columns of words as categories. Returns the others, which a table would read anew."""
        others = []
        for name in names:
            column = self.attributes[name]
            if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
                coded = categories(column)
                read = typed_columns(pd.DataFrame({name: coded.categories}))[0]
                if read.empty:  # a table would read these words just as they are
                    self.attributes[name] = coded
                    continue
            others.append(name)
        return others

    def _drop_placeholder_boxes(self) -> None:
        if self._has_boxes and all(self.attributes[name].dtype.kind in "iuf" for name in BOX):
            boxes = self.attributes[list(BOX)].to_numpy(float, na_value=np.nan)
            if (blank := placeholder_boxes(boxes)).any():
                self.attributes[list(BOX)] = np.where(blank[:, None], np.nan, boxes)

    def _turn_labels(self) -> None:
        """Bring keypoints and boxes from stored pixels to those of the upright images that `read` gives."""
        if not (isinstance(self._source, Images) and (self._has_points or self._has_boxes)):
            return
        orientations, sizes = self._source.orientations(self._rows)
        if self._has_points:
            self.targets = displayed_points(self.targets, orientations, sizes - 1)
            if (mirrored := np.isin(orientations, MIRRORED)).any():
                if self.points is None:
                    raise InputError(
                        "EXIF tags mirror some images, which swaps left and right; give points=."
                    )
                self.targets[mirrored] = self.targets[mirrored][:, self.points.mirrored]
        if self._has_boxes:
            boxes = self.attributes[list(BOX)].to_numpy(float, na_value=np.nan)
            self.attributes[list(BOX)] = displayed_boxes(boxes, orientations, sizes)
        self.exif = "displayed"

    def _one_each(self, values: Any, name: str) -> Any:
        if len(values) != len(self):
            raise InputError(f"Found {len(values)} {name} for {len(self)} images; give one for each image.")
        return values

    def _names(self, values: Any, name: str) -> np.ndarray:
        if not self.has_images and pd.api.types.is_list_like(values) and getattr(values, "ndim", 1) == 1:
            return shared_names(self._one_each(values, name), name)
        names = np.asarray(values)
        if names.ndim != 1:
            other = ', or "distinct"' if name == "subjects" else ""
            raise InputError(f"Found {name}={values!r:.40}; give a list with one for each image{other}.")
        _refuse_missing(self._one_each(values, name), name)
        return _legible(names.astype(str, copy=not isinstance(values, list)))


def numbered(names: Sequence[str] | np.ndarray) -> np.ndarray:
    """The names, with ~2, ~3 and so on after those that repeat."""
    column = pd.Series(names, dtype=object)
    seen = column.groupby(column).cumcount()
    return column.where(seen == 0, column + "~" + (seen + 1).astype(str).astype(object)).to_numpy(str)


def _legible(values: np.ndarray) -> np.ndarray:
    """Names may come from file names, whose undecoded bytes no report can store."""
    if values.dtype.kind != "U" or np.ascontiguousarray(values).view(np.uint32).max(initial=0) < 0xDC80:
        return values
    return np.array([legible(name) for name in values.tolist()])


def _legible_cells(cells: Any) -> Any:
    if isinstance(cells, list | tuple):
        return [legible(cell) if isinstance(cell, str) else cell for cell in cells]
    return _legible(cells) if isinstance(cells, np.ndarray) else cells


def _as_bytes(values: np.ndarray) -> bytes:
    return values.tobytes() if values.dtype == float else repr(values.tolist()).encode()


def _blank(rows: int) -> pd.DataFrame:
    return pd.DataFrame(index=pd.RangeIndex(rows))


def _source(images: Any) -> Images:
    if isinstance(images, str | os.PathLike) or not hasattr(images, "__len__") or not len(images):
        raise InputError(
            f"Found images={images!r:.60}; give a list of paths or uint8 arrays, or use load_dataset."
        )
    if getattr(images, "ndim", 1) > 1:
        stack = np.asarray(images)
        as_pixels(stack[0])
        return Images(stack)
    items = [os.path.abspath(item) if isinstance(item, str | os.PathLike) else item for item in images]
    for item in items:
        if isinstance(item, str) and not os.path.isfile(item):
            raise InputError(f"There is no image at {item}; check the path.")
        if hasattr(item, "shape"):
            as_pixels(item)
    return Images(items)


def _refuse_missing(values: Any, name: str) -> None:
    if not (isinstance(values, np.ndarray) and values.dtype.kind == "U"):
        # As objects, since NumPy would turn a NaN among strings into the word nan.
        values = np.asarray(values, dtype=object)
        values = np.where(pd.isna(values), "", values)
    if (missing := np.flatnonzero(values == "")).size:
        raise InputError(
            f"{missing.size} of the {name} are missing, first in row {missing[0]}; fill or drop them."
        )


def _targets(given: Any, points: PointScheme | None) -> np.ndarray:
    if np.ma.isMaskedArray(given):
        given = np.ma.filled(given.astype(object), np.nan) if np.ma.is_masked(given) else given.data
    try:
        targets = np.atleast_1d(given)
    except ValueError as error:
        raise InputError("Found targets of different sizes; put NaN in place of missing points.") from error
    if targets.ndim == 1 and targets.dtype.kind in "biuf" and not np.isnan(targets).any():
        return targets.astype({"b": bool, "f": float}.get(targets.dtype.kind, np.int64))
    if targets.ndim == 1 and isinstance(given, np.ndarray) and given.dtype.kind == "U":
        _refuse_missing(targets, "targets")
        return _legible(targets.astype(f"U{np.char.str_len(targets).max(initial=1)}"))
    if targets.ndim == 1:
        _refuse_missing(given if isinstance(given, list | tuple) else targets, "targets")
        return _legible(np.array(targets.tolist()))
    if points is not None and targets.shape[1:] not in ((len(points), 2), (2 * len(points),)):
        raise InputError(f"Found targets of shape {targets.shape}; {points.name} needs N×{len(points)}×2.")
    if points is not None or targets.ndim == 3:
        shape = (len(points), 2) if points else targets.shape[1:]
        coords = np.where(pd.isna(targets), np.nan, targets).astype(float).reshape(len(targets), *shape)
        return without_placeholders(coords) if shape[-1] == 2 else coords
    return targets


def _pairs(pairs: pd.DataFrame, rows: int) -> pd.DataFrame:
    if {"first", "second", "same"} - set(pairs) or not pairs[["first", "second"]].isin(range(rows)).all(
        axis=None
    ):
        raise InputError(f"Pairs need the columns first and second, with rows below {rows}, and same.")
    same = pairs["same"].map({value: FLAGS.get(class_key(value)) for value in pairs["same"].unique()})
    if same.isna().any():
        found = pairs["same"][same.isna()].tolist()[0]
        raise InputError(f"Found {found!r} in the pairs' column same; give true or false, or 1 or 0.")
    return pairs.assign(same=same.astype(bool), fold=pairs.get("fold", 0)).reset_index(drop=True)


def _meets(column: pd.Series, wanted: Any) -> np.ndarray:
    if callable(wanted):
        return pd.Series(row_order.in_order_of(column.index, wanted(column))).to_numpy(bool, na_value=False)
    values = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
    if column.dtype.kind in "iuf":  # Its numbers may have been given as text.
        values = [float(v) if isinstance(v, str) and v.replace(".", "", 1).isdecimal() else v for v in values]
    present = column.dropna().unique().tolist()
    for value in values:
        # A misspelt value would otherwise drop its group without a word.
        if isinstance(value, str) and value not in present:
            raise unknown(str(column.name), value, present)
    # Subjects are text, though their table held numbers.
    if all(isinstance(value, str) for value in present):
        values += [str(value) for value in values if isinstance(value, int | np.integer)]
    return (column.isin(values) | (column.isna() & (None in values))).to_numpy(bool)
