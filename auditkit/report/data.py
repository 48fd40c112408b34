"""What a report holds: each audit's record, and the tables."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from auditkit.core.caveats import Caveat, Note
from auditkit.core.conditions import Condition
from auditkit.core.record import AuditRecord
from auditkit.report.attributes import comparable_attributes
from auditkit.report.blocks import SUCCESS, Block, cut_blocks
from auditkit.report.pseudonyms import Pseudonyms
from auditkit.report.release_tags import are_releases
from auditkit.report.schema import TABLES
from auditkit.tasks import Metric, Task, task_of


class ReportData:
    """`audits` has the record of each model, and `tables` those that `schema.TABLES` lists."""

    def __init__(
        self,
        audits: Mapping[str, AuditRecord],
        tables: Mapping[str, pd.DataFrame],
    ) -> None:
        self.audits = dict(audits)
        absent = {
            name: pd.DataFrame(np.empty((0, len(TABLES[name])), object), columns=TABLES[name])
            for name in TABLES
            if name not in tables
        }
        self.tables = {**tables, **absent}
        self.data_changes: dict[
            tuple[str, str, str], list[Caveat]
        ] = {}  # by later model, earlier and dataset
        self.tasks = {model: task_of(dict(audit.task)) for model, audit in self.audits.items()}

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
    def tags(self) -> dict[str, dict[str, str]]:
        """The tags of each model's run."""
        return {model: dict(audit.tags) for model, audit in self.audits.items()}

    @property
    def are_releases(self) -> bool:
        """Whether its models are one over time, of which the last is the one to ship."""
        return are_releases(self.audits)

    @property
    def current_models(self) -> list[str]:
        """The models that the summary is about: of releases the latest, and otherwise all."""
        return self.models[-1:] if self.are_releases else self.models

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
        metrics = [
            metric for task in self.tasks.values() for metric in (*task.metrics, *task.optional_metrics)
        ]
        return {metric.name: metric for metric in (*metrics, SUCCESS)}

    @cached_property
    def notes(self) -> list[Note]:
        """What the audits noticed as they ran, which the findings put into words."""
        rows = self.tables["notes"].to_dict("records")
        return [Note(Caveat.from_row(row), row["dataset"], row["condition"], row["model"]) for row in rows]

    @cached_property
    def blocks(self) -> list[Block]:
        return cut_blocks(self.tables, self.tasks)

    def conditions_of(self, model: str, dataset: str) -> list[Condition]:
        """What one model was scored under on one dataset."""
        return [block.under for block in self.blocks if (block.model, block.dataset) == (model, dataset)]

    def _listed(self, key: str) -> list[str]:
        return list(dict.fromkeys(name for audit in self.audits.values() for name in getattr(audit, key)))
