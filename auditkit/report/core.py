"""`Report`: the questions that an audit can answer."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.caveats import Caveat, Note
from auditkit.core.conditions import CLEAN, Condition
from auditkit.core.errors import unknown
from auditkit.core.record import AuditRecord
from auditkit.report import comparison, disparities, file, gaps, regions
from auditkit.report import metrics as metric_tables
from auditkit.report.attributes import comparable_attributes
from auditkit.report.blocks import SUCCESS, Block, choose_blocks, cut_blocks
from auditkit.report.extra_metrics import metrics_with_extra
from auditkit.report.finding import Finding
from auditkit.report.findings import find
from auditkit.report.gaps import Row
from auditkit.report.groups import Bins, By, Grouping, group
from auditkit.report.names import Pseudonyms
from auditkit.report.schema import TABLES, task_of
from auditkit.stats import MetricFunction
from auditkit.tasks import Metric, Task


class Report:
    """The scores of an audit. It holds no model, and answers with pandas.

    The methods that give tables share their arguments. `by` is an attribute, a trait, "subject", a named
    Series indexed like `samples` or by id, or a list of these for their intersections. A number with
    many values is cut at its quartiles, or at `bins={"age": [30, 60]}`. `model`, `dataset`, `condition`,
    `level` and `metric` each keep one value, or a list.

    `audits` records, for each model, its task, settings, fingerprints and versions.
    """

    def __init__(
        self,
        audits: Mapping[str, AuditRecord],
        tables: Mapping[str, pd.DataFrame],
        findings: list[Finding] | None = None,
    ) -> None:
        self.audits = dict(audits)
        absent = {
            name: pd.DataFrame(np.empty((0, len(TABLES[name])), object), columns=TABLES[name])
            for name in TABLES
            if name not in tables
        }
        self.tables = {**tables, **absent}
        self.tasks = {model: task_of(dict(audit.task)) for model, audit in self.audits.items()}
        self._findings = findings
        self._gap_rows: dict[Any, list[Row]] = {}

    def __repr__(self) -> str:
        return f"Report({self.task.name}: {', '.join(self.models)} on {', '.join(self.datasets)})"

    @property
    def samples(self) -> pd.DataFrame:
        """A row for each sample, in its dataset's order, with its clean result, attributes and traits."""
        return self.tables["samples"]

    @property
    def conditions(self) -> pd.DataFrame:
        """A row for each condition and level that was run on each dataset."""
        return self.tables["conditions"]

    @property
    def models(self) -> list[str]:
        return list(self.audits)

    @property
    def datasets(self) -> list[str]:
        return self._listed("datasets")

    @property
    def task(self) -> Task:
        return self.tasks[self.models[0]]

    @property
    def reference(self) -> str:
        return self.audits[self.models[0]].reference

    @property
    def traits(self) -> list[str]:
        """The measured traits of appearance, which `by` takes like attributes."""
        return self._listed("traits")

    @cached_property
    def attributes(self) -> list[str]:
        """The attributes whose groups the findings compare."""
        return comparable_attributes(self.samples, self._listed("attributes"))

    @cached_property
    def pseudonyms(self) -> Pseudonyms:
        """What stands for text that may name a person, wherever results are shared."""
        return Pseudonyms.of_audits(self.samples, self.audits)

    @cached_property
    def definitions(self) -> dict[str, Metric]:
        """Each metric's label, direction and format, by name."""
        return {metric.name: metric for metric in (*self.task.metrics, SUCCESS)}

    @cached_property
    def notes(self) -> list[Note]:
        """What the audits noticed as they ran, which the findings put into words."""
        rows = self.tables["notes"].to_dict("records")
        return [Note(row["model"], row["dataset"], row["condition"], Caveat.from_row(row)) for row in rows]

    @cached_property
    def blocks(self) -> list[Block]:
        return cut_blocks(self.tables, self.tasks)

    @cached_property
    def findings(self) -> list[Finding]:
        """What a reader must know, as plain sentences, worst first."""
        found = find(self) if self._findings is None else self._findings
        return [self.pseudonyms.protected(finding) for finding in found]

    def conditions_of(self, model: str, dataset: str) -> list[Condition]:
        """What one model was scored under on one dataset."""
        return [block.under for block in self.blocks if (block.model, block.dataset) == (model, dataset)]

    def metrics(
        self,
        by: By = None,
        *,
        bins: Bins = None,
        threshold: float | None = None,
        extra: Mapping[str, MetricFunction] | None = None,
        **keys: Any,
    ) -> pd.DataFrame:
        """Each metric with its 95% interval over people, and the `baseline` of a trivial model.

        A metric that leaves out lost faces is NaN for a group in which none was found. With `threshold`,
        decisions are taken again at that one, wherever scores were kept. `extra` names functions of
        targets and predictions, such as scikit-learn's, to measure as well.
        """
        if extra:
            return metrics_with_extra(
                self.blocks, self.samples, group(self.samples, by, bins), extra, threshold, keys
            )
        blocks, names = choose_blocks(self.blocks, keys)
        if threshold is not None:
            blocks = [block.at_threshold(threshold) for block in blocks if not block.event]
        return metric_tables.metrics(blocks, group(self.samples, by, bins), names)

    def gaps(self, by: By = None, *, bins: Bins = None, **keys: Any) -> pd.DataFrame:
        """Each dataset minus the reference or, with `by`, each group minus the rest of its dataset.

        `value` and `other` are the two sides. `within_class` is the difference at one mix of true classes,
        which is what `p` tests for groups; `class_mix` marks a gap that the mix explains. `significant`
        allows for all of the audit's tests.
        """
        blocks, names = choose_blocks(self.blocks, keys)
        grouping = group(self.samples, by, bins)
        wanted = {tuple(block.keys.values()) for block in blocks}
        planned = bins is None and (by is None or (isinstance(by, str) and by in self.attributes))
        rows = []
        for family in dict.fromkeys(map(gaps.family_of, blocks)):
            own = self._planned_gaps(family, by) if planned else self._gaps(family, grouping)
            everything = [
                row for name in (None, *self.attributes) for row in self._planned_gaps(family, name)
            ]
            rows += gaps.tested(own, everything)
        rows = [
            row for row in rows if row["test"][:4] in wanted and (names is None or row["metric"] in names)
        ]
        return gaps.gap_table(rows, grouping)

    def degradation(self, by: By = None, *, bins: Bins = None, **keys: Any) -> pd.DataFrame:
        """Each condition's `value` against `clean` on the same samples: the `absolute` and `relative` change."""
        blocks, names = choose_blocks(self.blocks, keys)
        return metric_tables.degradation(blocks, group(self.samples, by, bins), names)

    def disparities(self, by: By, **keys: Any) -> pd.DataFrame:
        """For each metric, the worst group and the spread over groups; also equalised odds for drowsiness."""
        return disparities.disparities(
            self.metrics(by, **keys), group(self.samples, by).columns, self.definitions
        )

    def within_group_fmr(self, by: By, *, bins: Bins = None, **keys: Any) -> pd.DataFrame:
        """The rows of `metrics` for the false match rate, among pairs whose two faces are of one group."""
        return self.metrics(by, bins=bins, **keys | {"metric": "fmr"})

    def fmr_matrix(self, by: By, *, bins: Bins = None, condition: Any = CLEAN, **keys: Any) -> pd.DataFrame:
        """The false match rate of each group's probes against the gallery images of each `gallery_group`."""
        blocks, _ = choose_blocks(self.blocks, keys | {"condition": condition})
        return disparities.fmr_matrix(blocks, group(self.samples, by, bins))

    def det(self, by: By = None, *, bins: Bins = None, condition: Any = CLEAN, **keys: Any) -> pd.DataFrame:
        """Over thresholds, `fmr` against `fnmr`, or `false_alarm_rate` against `miss_rate`."""
        blocks, _ = choose_blocks(self.blocks, keys | {"condition": condition})
        return disparities.det(blocks, group(self.samples, by, bins))

    def breaking_budgets(self, **keys: Any) -> pd.DataFrame:
        """The least `budget` that broke each sample.

        It is 0 if the sample was wrong when clean, infinite if it survived, and NaN if the attack's aim spared it.
        """
        return metric_tables.breaking_budgets(choose_blocks(self.blocks, keys)[0])

    def grid(self, layout: str = "pca", *, condition: Any = CLEAN, **keys: Any) -> pd.DataFrame:
        """`metrics` for each cell, `cell_x` and `cell_y`, of a layout of similar faces."""
        layouts = self.tables["layouts"]
        if layout not in (known := layouts["layout"].unique().tolist()):
            raise unknown("layout", layout, known)
        placed = layouts[(layouts["layout"] == layout) & (layouts["cell_x"] >= 0)]
        where = ["model", "dataset", "row"]
        cells = self.samples[where].merge(placed, "left", where)[["cell_x", "cell_y"]].fillna(-1).astype(int)
        found, codes = np.unique(cells.to_numpy() @ [1, 2**16], return_inverse=True)
        labels = [{"cell_x": cell % 2**16, "cell_y": cell // 2**16} for cell in found.tolist()]
        grouping = Grouping(list(cells), np.where(cells["cell_x"] < 0, -1, codes), labels)
        blocks, names = choose_blocks(self.blocks, keys | {"condition": condition})
        return metric_tables.metrics(blocks, grouping, names)

    def weak_regions(self, condition: str | None = CLEAN) -> list[regions.Region]:
        """Confirmed regions of similar faces on which the model errs, worst first; None for every condition."""
        return regions.weak_regions(self, condition)

    def to_collect(self, count: int | None = None, *, model: str | None = None) -> pd.DataFrame:
        """The `count` images of the audit's `pool` to label first; `row` is a position in the pool."""
        return regions.to_collect(self, count, model)

    def save_collection(self, path: str | os.PathLike[str], count: int | None = None) -> None:
        """Write `to_collect` as CSV."""
        regions.save_collection(self.to_collect(count), path)

    def model_gaps(self, by: By = None, *, bins: Bins = None, **keys: Any) -> pd.DataFrame:
        """After `compare`: each model minus the first, paired on the samples that they share."""
        blocks, names = choose_blocks(self.blocks, keys)
        return comparison.model_gaps(self, blocks, group(self.samples, by, bins), names)

    def changed_samples(self, *, condition: Any = CLEAN, **keys: Any) -> pd.DataFrame:
        """After `compare`: the samples that each model has "broken" or "mended" against the first."""
        return comparison.changed_samples(
            self, choose_blocks(self.blocks, keys | {"condition": condition})[0]
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. If that fails, a report already at `path` stays as it was."""
        findings = [finding.record for finding in self.findings]
        audits = {model: asdict(audit) for model, audit in self.audits.items()}
        file.write(path, {"audits": audits, "findings": findings, "tables": list(self.tables)}, self.tables)

    def _listed(self, key: str) -> list[str]:
        return list(dict.fromkeys(name for audit in self.audits.values() for name in getattr(audit, key)))

    def _gaps(self, family: tuple[str, bool], grouping: Grouping) -> list[Row]:
        blocks = [block for block in self.blocks if gaps.family_of(block) == family]
        if grouping.columns:
            return list(gaps.group_gaps(blocks, grouping))
        return list(gaps.dataset_gaps(blocks, self.audits[family[0]].reference))

    def _planned_gaps(self, family: tuple[str, bool], by: By) -> list[Row]:
        if (family, by) not in self._gap_rows:
            self._gap_rows[family, by] = self._gaps(family, group(self.samples, by))
        return self._gap_rows[family, by]


def load_report(path: str | os.PathLike[str]) -> Report:
    """Open a saved report. Nothing in the file is run."""
    from pydantic import TypeAdapter  # slow to import, and an audit does not need it

    record, tables = file.read(path)
    with file.damage_named(path):
        audits = TypeAdapter(dict[str, AuditRecord]).validate_python(record["audits"])
        report = Report(audits, tables, [Finding(**finding) for finding in record["findings"]])
        if not report.blocks:
            raise ValueError("it holds no scores")
    return report
