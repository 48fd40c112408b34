"""The tables that follow from an audit's scores."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError, unknown
from auditkit.report import comparison, disparities, gaps, regions, releases, threshold_choice
from auditkit.report import metrics as metric_tables
from auditkit.report.alarm_tables import AlarmTables, decided_again
from auditkit.report.blocks import choose_blocks, metric_names
from auditkit.report.extra_metrics import metrics_with_extra
from auditkit.report.groups import Bins, By, Grouping, group
from auditkit.report.point_errors import point_errors
from auditkit.report.scalars import scalars
from auditkit.report.schema import Row
from auditkit.stats import MetricFunction


class Results(AlarmTables):
    """Each table that a `Report` gives."""

    def metrics(
        self,
        by: By = None,
        *,
        bins: Bins = None,
        alarm: Any = None,
        threshold: float | None = None,
        extra: Mapping[str, MetricFunction] | None = None,
        **keys: Any,
    ) -> pd.DataFrame:
        """Each metric with its 95% interval over people, and the `baseline` of a trivial model.

        A metric that leaves out undetected faces is NaN for a group in which none was found. With `threshold`,
        decisions are taken again at that one, wherever scores were kept, and with `alarm` another rule runs over
        them. `extra` names functions of targets and predictions, such as scikit-learn's, to measure as well.
        """
        if threshold is not None and not (isinstance(threshold, Real) and not np.isnan(threshold)):
            raise InputError(f"Found threshold={threshold!r}; give a number.")
        if extra:
            return metrics_with_extra(
                decided_again(self.blocks, alarm, None),
                self.samples,
                group(self.samples, by, bins),
                extra,
                threshold,
                keys,
            )
        blocks, names = choose_blocks(self.blocks, keys)
        blocks = decided_again(blocks, alarm, threshold)
        return metric_tables.metrics(blocks, group(self.samples, by, bins), names or metric_names(blocks))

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
            # An optional metric is tested against the whole family, but leaves the family's own tests as they are.
            optional = [
                each.name for each in self.tasks[family[0]].optional_metrics if each.name in (names or ())
            ]
            if optional:
                rows += gaps.tested(self._gaps(family, grouping, optional), everything)
        rows = [
            row for row in rows if row["test"][:4] in wanted and (names is None or row["metric"] in names)
        ]
        return gaps.gap_table(rows, grouping)

    def degradation(self, by: By = None, *, bins: Bins = None, **keys: Any) -> pd.DataFrame:
        """Each condition's `value` against `clean` on the same samples: the `absolute` and `relative` change."""
        blocks, names = choose_blocks(self.blocks, keys)
        return metric_tables.degradation(blocks, group(self.samples, by, bins), names)

    def disparities(self, by: By, **keys: Any) -> pd.DataFrame:
        """For each metric, the worst group and the spread over groups; also equalised odds for drowsiness.

        `worst_group` is empty where all groups tie.
        """
        return disparities.disparities(
            self.metrics(by, **keys), group(self.samples, by).columns, self.definitions
        )

    def within_group_fmr(self, by: By, *, bins: Bins = None, **keys: Any) -> pd.DataFrame:
        """The rows of `metrics` for the false match rate, among pairs whose two faces are of one group."""
        keys["metric"] = "fmr"
        return self.metrics(by, bins=bins, **keys)

    def fmr_matrix(self, by: By, *, bins: Bins = None, condition: Any = CLEAN, **keys: Any) -> pd.DataFrame:
        """The false match rate of each group's probes against the gallery images of each `gallery_group`."""
        blocks, _ = choose_blocks(self.blocks, keys | {"condition": condition})
        return disparities.fmr_matrix(blocks, group(self.samples, by, bins))

    def det(self, by: By = None, *, bins: Bins = None, condition: Any = CLEAN, **keys: Any) -> pd.DataFrame:
        """Over thresholds, `fmr` against `fnmr`, or `false_alarm_rate` against `miss_rate`."""
        blocks, _ = choose_blocks(self.blocks, keys | {"condition": condition})
        return disparities.det(blocks, group(self.samples, by, bins))

    def point_errors(
        self, by: By = None, *, per: str = "point", bins: Bins = None, **keys: Any
    ) -> pd.DataFrame:
        """The clean NME of each `point` or, with `per="part"`, of each `part` of the face, with 95% intervals."""
        if "condition" in keys:
            raise unknown("argument", "condition", ["model", "dataset", "per", "bins"])
        blocks, _ = choose_blocks(self.blocks, keys | {"condition": CLEAN})
        return point_errors(self, blocks, group(self.samples, by, bins), per)

    def breaking_budgets(self, **keys: Any) -> pd.DataFrame:
        """The least `budget` that broke each sample.

        It is 0 if the sample was wrong when clean, infinite if it survived, and NaN if the attack's aim spared it.
        """
        return metric_tables.breaking_budgets(choose_blocks(self.blocks, keys)[0])

    def grid(self, layout: str = "pca", *, condition: Any = CLEAN, **keys: Any) -> pd.DataFrame:
        """`metrics` for each cell, `cell_x` and `cell_y`, of a `layout` of similar faces."""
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
        """Write the first `count` rows of `to_collect` to `path`, as CSV."""
        regions.save_collection(self.to_collect(count), path)

    def model_gaps(
        self, by: By = None, *, bins: Bins = None, baseline: str | None = None, **keys: Any
    ) -> pd.DataFrame:
        """After `compare`: each model minus the first, or another `baseline`, paired on the samples they share."""
        if baseline is not None and baseline not in self.models:
            raise unknown("model", baseline, self.models)
        blocks, names = choose_blocks(self.blocks, keys)
        return comparison.model_gaps(self, blocks, group(self.samples, by, bins), names, baseline)

    def trend(self, by: By = None, *, bins: Bins = None, condition: Any = CLEAN, **keys: Any) -> pd.DataFrame:
        """After `compare`: the rows of `metrics` for each release, with its `change` from the one before.

        The change, from `change_low` to `change_high`, is paired on the samples that the two share. `change_reason`
        says why it is provisional, if it is.
        """
        blocks, names = choose_blocks(self.blocks, keys | {"condition": condition})
        return releases.trend(self, blocks, group(self.samples, by, bins), names)

    def scalars(
        self,
        by: str | Sequence[str] | None = None,
        *,
        bins: Bins = None,
        model: str | None = None,
        **keys: Any,
    ) -> dict[str, float]:
        """One `model`'s metrics, by default the last one's, under keys such as "night/clean/miss_rate".

        Each comes with `_low`, `_high` and `_reliable`, which is 1 or 0. MLflow accepts every key, and a group
        that may name a person has its pseudonym.
        """
        grouping = group(self.samples, by, bins)
        blocks, names = choose_blocks(self.blocks, keys | {"model": model or self.models[-1]})
        return scalars(self, metric_tables.metrics(blocks, grouping, names), grouping.columns)

    def choose_threshold(
        self,
        *,
        by: By = None,
        bins: Bins = None,
        model: str | None = None,
        dataset: str | None = None,
        condition: str = CLEAN,
        level: float | None = None,
        alarm: Any = None,
        **limit: float,
    ) -> threshold_choice.ThresholdChoice:
        """The threshold that costs least in one error while the whole 95% interval of the other keeps to a limit.

        It raises InputError if no threshold can meet the limit, or fewer than five people can show the error.

        Parameters
        ----------
        by, bins
            The groups whose costs are given; by default, those of each attribute.
        model, dataset, condition, level
            The scores that choose; by default the last model's, on its clean reference dataset.
        alarm
            Another alarm rule than the audit's.
        limit : float
            One of `miss_rate`, `false_alarm_rate`, `fnmr` and `fmr` or, on data with times, `episode_miss_rate`,
            `false_alarms_per_hour` and `false_alarm_time`, as in `choose_threshold(miss_rate=0.05)`.
        """
        keys = {"model": model, "dataset": dataset, "condition": condition, "level": level}
        return threshold_choice.choose_threshold(self, limit, by, bins, alarm, keys)

    def changed_samples(self, *, condition: Any = CLEAN, **keys: Any) -> pd.DataFrame:
        """After `compare`: the samples that each model has "broken" or "mended" against the first."""
        return comparison.changed_samples(
            self, choose_blocks(self.blocks, keys | {"condition": condition})[0]
        )

    @cached_property
    def _gap_rows(self) -> dict[Any, list[Row]]:
        return {}

    def _gaps(
        self, family: tuple[str, bool], grouping: Grouping, names: list[str] | None = None
    ) -> list[Row]:
        blocks = [block for block in self.blocks if gaps.family_of(block) == family]
        if grouping.columns:
            return list(gaps.group_gaps(blocks, grouping, names))
        return list(gaps.dataset_gaps(blocks, self.audits[family[0]].reference, names))

    def _planned_gaps(self, family: tuple[str, bool], by: By) -> list[Row]:
        if (family, by) not in self._gap_rows:
            self._gap_rows[family, by] = self._gaps(family, group(self.samples, by))
        return self._gap_rows[family, by]
