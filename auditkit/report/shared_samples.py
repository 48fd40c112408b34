"""Whether two runs on different data may be compared on the samples that they share.

They may if the later one holds every sample of the earlier, unchanged. Anything less lets a model look better by
losing, relabelling or retouching the samples that it gets wrong.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.datasets import Dataset
from auditkit.report.blocks import Block
from auditkit.report.data import ReportData

TABLE = "digests"


def digest_columns(dataset: Dataset, pixels: np.ndarray) -> dict[str, np.ndarray]:
    """A dataset's rows of the `digests` table. `pixels` is 0 for an image that was not read."""
    targets = pd.DataFrame(np.asarray(dataset.targets).reshape(len(dataset), -1))
    labels = pd.util.hash_pandas_object(targets, index=False).to_numpy().view(np.int64)
    return {"row": np.arange(len(dataset)), "pixels": pixels, "labels": labels}


def data_changes(report: ReportData, later: Block, earlier: Block) -> Iterator[Caveat]:
    """Why the later run's data, whose fingerprint differs, is more than the earlier's with samples added."""
    new, old = _samples(report, later), _samples(report, earlier)
    if "scored" not in old:
        yield caveat(Code.DIFFERENT_DATA)
        return
    used = old[old["scored"].to_numpy(bool)]
    if "gallery" in report.audits[later.model].datasets[later.dataset].facts:
        galleries = _gallery(new), _gallery(old)
        if set(galleries[0].index) != set(galleries[1].index):
            yield caveat(Code.GALLERY_CHANGED)
            return
        used = pd.concat([used, galleries[1]])
    elif later.clean.pairs:  # a list of pairs can change while its samples stay
        yield caveat(Code.DIFFERENT_DATA)
        return
    kept = used.index.isin(new.index[new["scored"].to_numpy(bool) | new.index.isin(_gallery(new).index)])
    if not kept.all():
        yield caveat(Code.SAMPLES_DROPPED, count=int((~kept).sum()))
    elif not _unchanged(new.loc[used.index], used) or _clips_grew(new, old):
        yield caveat(Code.DIFFERENT_DATA)


def _samples(report: ReportData, block: Block) -> pd.DataFrame:
    """The block's dataset by id, with its digests if the report has them."""

    def own(table: pd.DataFrame) -> pd.DataFrame:
        return table[(table["model"] == block.model) & (table["dataset"] == block.dataset)]

    known = ["id", "subject", "target", "clip", "time", "width", "scored", "damaged", "duplicate", "stranded"]
    samples = own(report.samples.filter(["model", "dataset", *known]))
    if TABLE in report.tables and len(digests := own(report.tables[TABLE])):
        samples = samples.assign(pixels=digests["pixels"].to_numpy(), target=digests["labels"].to_numpy())
    return samples.set_index("id")


def _gallery(samples: pd.DataFrame) -> pd.DataFrame:
    """The sound samples that are not scored themselves."""
    return samples[~samples.filter(["scored", "damaged", "duplicate", "stranded"]).fillna(False).any(axis=1)]


def _unchanged(new: pd.DataFrame, old: pd.DataFrame) -> bool:
    has_images = any("width" in each and each["width"].notna().any() for each in (new, old))
    if has_images and not ("pixels" in new and "pixels" in old):  # a report of format 1 has no digests
        return False
    if has_images and ((new["pixels"] != old["pixels"]) & (new["pixels"] != 0) & (old["pixels"] != 0)).any():
        return False
    return all(new[name].equals(old[name]) for name in ("subject", "target", "clip", "time") if name in old)


def _clips_grew(new: pd.DataFrame, old: pd.DataFrame) -> bool:
    """Frames that join a clip change its episodes and its alarms."""
    return "clip" in old and bool(
        new.loc[~new.index.isin(old.index), "clip"].dropna().isin(old["clip"]).any()
    )
