"""Each layout of the grid, and each table and file that is made from a saved report."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import auditkit as ak
from auditkit import similarity
from auditkit.evaluation.reading import chunks, small_faces
from benchmarks.breadth import audits
from benchmarks.breadth.case import Case, at_most, peer
from benchmarks.files import GROUPS, Files

GRIDS = {
    "pca": similarity.equal_cells,
    "greedy": similarity.greedy_grid,
    "assigned": similarity.assigned_grid,
}
TABLES: dict[str, Callable[[ak.Report], object]] = {
    "metrics": lambda report: report.metrics(),
    "groups": lambda report: [(report.metrics(by), report.gaps(by)) for by in GROUPS],
    "subjects": lambda report: report.metrics("subject", condition="clean"),
    "degradation": lambda report: report.degradation("glasses"),
    "grid": lambda report: report.grid(condition="clean"),
    "det": lambda report: report.task.name == "keypoints" or report.det("glasses"),
}
CHECKS = {"drowsiness": "accuracy = { at_least = 0.5 }", "keypoints": "nme = { at_most = 1 }"}


def _faces(files: Files) -> tuple[ak.Dataset, np.ndarray]:
    data = ak.load_dataset(files.table("drowsiness"))
    return data, np.concatenate([small_faces(data.read(rows)) for rows in chunks(np.arange(len(data)), 1)])


def layout(files: Files, name: str) -> Callable[[], object]:
    data, faces = _faces(files)
    if name == "umap":
        return lambda: similarity.umap_plane(similarity.pixel_features(faces), 0)
    if name == "weak":
        errors = np.random.default_rng(0).random(len(data)) < np.where(
            data.attributes["glasses"] == "yes", 0.3, 0.1
        )
        return lambda: similarity.find_regions(
            similarity.pixel_features(faces), errors, data.targets, data.subjects
        )
    return lambda: GRIDS[name](similarity.principal_plane(faces).points, 20)


def with_sklearn(files: Files) -> Callable[[], object]:
    from sklearn.decomposition import PCA

    rows = _faces(files)[1].reshape(files.count, -1)
    return lambda: PCA(2, svd_solver="randomized").fit_transform(rows.astype(np.float32))


def _saved(files: Files, task: str, stressed: bool) -> Path:
    if not (path := audits.report_path(files, task, "tiny", stressed)).exists():
        audits.in_python(files, task, "tiny", stressed)()
    return path


def table(files: Files, task: str, stressed: bool, name: str) -> Callable[[], object]:
    return partial(TABLES[name], ak.load_report(_saved(files, task, stressed)))


def command(files: Files, task: str, stressed: bool, name: str) -> list[object]:
    path, scratch = _saved(files, task, stressed), files.folder / "scratch"
    if name == "html":
        return [name, path, "-o", scratch.with_suffix(".html")]
    if name == "compare":
        return [name, path, path]
    check = CHECKS.get(task, "rank1 = { at_least = 0.1 }").replace(" }", ', by = "glasses" }')
    verdicts = 'junit = "scratch.xml"\njson = "scratch.json"\nmarkdown = "scratch.md"'
    (config := scratch.with_suffix(".toml")).write_text(f"[checks]\n{check}\n[output]\n{verdicts}\n")
    return [name, path, config]


def cases(files: Files) -> Iterator[Case]:
    """Layouts take 20,000 faces at most, and UMAP 2,000."""
    for name in (*GRIDS, "weak", "umap"):
        some = at_most(files, 2000 if name == "umap" else 20_000)
        other = peer("sklearn", partial(with_sklearn, some)) if name == "pca" else None
        yield Case(f"layout/{name}", some.count, partial(layout, some, name), other)
    for stressed, some in ((False, files), (True, at_most(files, 5000))):
        for task in audits.TASKS:
            given, kind = (some, task, stressed), f"{'standard' if stressed else 'clean'}/{task}"
            for name in TABLES:
                if stressed or name != "degradation":
                    yield Case(f"table/{name}/{kind}", some.count, partial(table, *given, name))
            for name in ("html", "check", "compare"):
                yield Case(f"command/{name}/{kind}", some.count, partial(command, *given, name))
