"""Scores cut into blocks: one model on one dataset under one condition at one level."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from auditkit.alarms.rules import Rule
from auditkit.core.caveats import Caveat, Code, caveat, caveat_columns, caveats_in
from auditkit.core.conditions import CLEAN, EPISODE_MISS, Condition, ConditionKind
from auditkit.core.errors import unknown
from auditkit.report.groups import Grouping
from auditkit.report.population import Population
from auditkit.report.schema import KEYS as KEYS
from auditkit.report.schema import WHERE
from auditkit.report.timelines import holds_whole_clips, truth_of
from auditkit.stats import MIN_PEOPLE, Estimate
from auditkit.tasks import Metric, ScoreTable, Task
from auditkit.tasks.alarm_metrics import alarm_caveats

MOST_UNDETECTED = 0.05
# These sort probes rather than people, and hold no gallery of their own.
PROBE_GROUPS = {"subject", "weak_region", "cell_x"}

SUCCESS = Metric(
    "success_rate",
    "attack success rate",
    lambda trials: trials.rate(trials["error"], ~trials["clean_error"]),
    events=("error", "non_match"),
)


@dataclass(frozen=True, eq=False)
class Block:
    """Its trials also hold `sample`, a position in `Report.samples`."""

    model: str
    dataset: str
    under: Condition
    caveats: tuple[Caveat, ...]  # why none of it can be relied on
    task: Task
    trials: ScoreTable
    clean: ScoreTable  # the same trials, unperturbed
    population: Population

    @property
    def condition(self) -> str:
        return self.under.name

    @property
    def level(self) -> float:
        return self.under.level

    @property
    def kind(self) -> ConditionKind:
        return self.under.kind

    @property
    def event(self) -> str:
        return self.under.event

    @property
    def keys(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in KEYS}

    @property
    def failure(self) -> str:
        return failure_column(self.event)

    def metrics(self, names: Sequence[str] | None = None) -> list[Metric]:
        optional = self.task.optional_metrics if names else ()
        known = [*self.task.metrics, *optional, *([SUCCESS] if self.under.is_attack else [])]
        # The worst case turns mates away. That also keeps impostors out, which is no sign of safety.
        known = [
            metric for metric in known if not (self.kind == ConditionKind.WORST and metric.counts_impostors)
        ]
        known = [metric for metric in known if self.trials.labelled or not metric.needs_labels]
        known = [metric for metric in known if self.trials.alarms is not None or not metric.over_time]
        return [
            metric
            for metric in known
            if (not self.event or self.event in metric.events) and (names is None or metric.name in names)
        ]

    def caveats_for(self, metric: Metric) -> list[Caveat]:
        """Why this metric cannot be relied on here."""
        found, pairs = [*self.caveats, *alarm_caveats(metric, self.trials)], self.trials.pairs
        dodges = metric.counts_impostors and self.under.is_attack and self.event != "impersonation"
        if dodges and "fold" not in self.trials.columns:  # a listed pair of impostors is attacked as one
            found.append(caveat(Code.IMPOSTORS_NOT_ATTACKED))
        if metric.reads_pairs and "across" in pairs and pairs["across"].any():
            found.append(caveat(Code.NO_PAIRS_IN_GROUP))
        known = {each.code for each in found}
        return found + [each for each in self.population.caveats(metric) if each.code not in known]

    def where(self, chosen: np.ndarray) -> Self:
        trials = self.trials.where(chosen)
        return replace(self, trials=trials, clean=trials if self.kind == CLEAN else self.clean.where(chosen))

    def groups(self, codes: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Each group that is present, given a code for every sample of the report, and its trials' positions."""
        own = codes[self.trials["sample"]]
        order = np.argsort(own, kind="stable").astype(np.int32)
        ordered = own[order]
        parts = np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)
        return [(int(own[part[0]]), part) for part in parts if own[part[0]] >= 0]

    def split(self, grouping: Grouping) -> Iterator[tuple[int, Self]]:
        """Each group that is present, and its part of this block."""
        if not grouping.columns:
            yield 0, self
            return
        within = self.paired_within(grouping)
        for code, members in self.groups(grouping.codes):
            own = grouping.codes[self.population.samples] == code
            yield code, replace(within.where(members), population=self.population.where(own))

    def part(self, grouping: Grouping, chosen: np.ndarray) -> Self:
        """Some groups together, given a mask of their samples among all of the report's."""
        part = self.paired_within(grouping).where(chosen[self.trials["sample"]])
        return replace(part, population=self.population.where(chosen[self.population.samples]))

    def paired_within(self, grouping: Grouping) -> Self:
        """This block with only the impostor pairs whose two faces are of one group, as NIST counts them."""
        grouping = grouping.paired_by or grouping
        if not grouping.columns or PROBE_GROUPS & {*grouping.columns} or not self.clean.pairs:
            return self
        if "across" in self.clean.pairs:
            return self
        codes = self.codes_by_row(grouping)
        return replace(self, trials=self.trials.paired_within(codes), clean=self.clean.paired_within(codes))

    def codes_by_row(self, grouping: Grouping) -> np.ndarray:
        """The groups of the report's samples from this dataset's first row on."""
        return grouping.codes[self.trials["sample"][0] - self.trials["row"][0] :]

    def at_threshold(self, threshold: float | np.ndarray) -> Self:
        trials, clean = (self.task.at_threshold(each, threshold) for each in (self.trials, self.clean))
        return replace(self, trials=trials.assign(clean_error=clean["error"]), clean=clean)

    def with_alarm(self, rule: Rule) -> Self:
        """The same whole block under another alarm rule."""
        if self.trials.alarms is None:
            return self
        truth = self.trials.alarms.truth
        trials = self.task.with_alarm(self.trials, truth, rule)
        clean = trials if self.kind == CLEAN else self.task.with_alarm(self.clean, truth, rule)
        return replace(self, trials=trials, clean=clean)


def failure_column(event: str | None) -> str:
    """The column of the trials that says where the model failed, under a search for this event."""
    return "impersonated" if event == "impersonation" else "error"


def undetected_faces(metric: Metric, *sides: ScoreTable) -> list[Caveat]:
    """A model that misses the hard faces looks better on the rest, so such a value is not to be relied on."""
    if metric.skips_no_face and any(
        np.count_nonzero(side["no_face"]) > MOST_UNDETECTED * len(side) for side in sides
    ):
        return [caveat(Code.UNDETECTED_FACES, share=MOST_UNDETECTED)]
    return []


def evidence_columns(estimate: Estimate, caveats: Iterable[Caveat] = ()) -> dict[str, Any]:
    """The columns that say how much stands behind a value."""
    caveats = list(caveats)
    if estimate.support < MIN_PEOPLE:
        people = "1 person" if estimate.support == 1 else f"{estimate.support} people"
        caveats.append(caveat(Code.FEW_PEOPLE, people=people))
    counts = {"n": estimate.n, "subjects": len(estimate.people)}
    return counts | {"reliable": not caveats} | caveat_columns(caveats)


def _by_key(table: pd.DataFrame) -> dict[Any, dict[str, np.ndarray]]:
    if table.empty:
        return {}
    columns = {name: table[name].to_numpy() for name in table.columns.drop(KEYS)}
    return {
        key: {name: values[rows] for name, values in columns.items()}
        for key, rows in rows_by_key(table, KEYS).items()
    }


def rows_by_key(table: pd.DataFrame, keys: list[str]) -> dict[Any, Any]:
    """Each key's rows: a slice, which copies nothing, if they lie together as an audit leaves them."""
    changes = np.zeros(len(table) - 1, bool)
    for name in keys:
        values: Any = table[name].array
        values = values.codes if isinstance(values, pd.Categorical) else values
        changes |= np.asarray(values[1:] != values[:-1], bool)
    firsts = [0, *(np.flatnonzero(changes) + 1).tolist()]
    found = table[keys].iloc[firsts].itertuples(index=False, name=None)
    runs = dict(zip(found, map(slice, firsts, [*firsts[1:], len(table)]), strict=True))
    return runs if len(runs) == len(firsts) else dict(table.groupby(keys, observed=True).indices)


def cut_blocks(tables: Mapping[str, pd.DataFrame], tasks: Mapping[str, Task]) -> list[Block]:
    """The blocks in the order of the `conditions` table, in which each dataset's clean block comes first."""
    samples = tables["samples"]
    people, every = pd.factorize(samples["unit"])[0].astype(np.int32), np.arange(len(samples), dtype=np.int32)
    positions = {key: every[rows] for key, rows in rows_by_key(samples, WHERE).items()}
    scores, impostors = _by_key(tables["scores"]), _by_key(tables.get("pairs", pd.DataFrame()))
    blocks: list[Block] = []
    cleans, populations, truths = {}, {}, {}
    for entry in tables["conditions"].to_dict("records"):
        key = tuple(entry[name] for name in KEYS)
        own, columns, pairs = positions[key[:2]], scores[key], impostors.get(key, {})
        columns["sample"] = own[columns["row"]]
        columns["person"] = people[columns["sample"]]
        if pairs:
            pairs["partner"] = people[own[pairs["other"]]]
        trials = clean = ScoreTable(columns, pairs)
        if entry["kind"] == CLEAN:
            cleans[key[:2]] = clean
            truths[key[:2]] = truth_of(samples, own, people, tasks[entry["model"]])
            populations[key[:2]] = Population.of(samples, own, tasks[entry["model"]], "target" in columns)
        else:
            if not np.array_equal(blocks[-1].clean["sample"], columns["sample"]):
                clean = cleans[key[:2]].where(np.isin(cleans[key[:2]]["row"], columns["row"]))
            else:
                clean = blocks[-1].clean
            trials = trials.assign(clean_error=clean["error"])
        under, caveats = Condition.from_row(entry), tuple(caveats_in(entry))
        model, dataset = key[:2]
        truth = truths[model, dataset]
        # An attack on single answers aims at no alarm, and for a clip model no video could give its answers together.
        as_a_video = under.event == EPISODE_MISS or not (under.event or under.is_attack)
        if truth is not None and as_a_video and holds_whole_clips(truth, columns["row"]):
            trials = tasks[model].with_alarm(trials, truth)
            clean = trials if under.kind == CLEAN else tasks[model].with_alarm(clean, truth)
        else:
            clean = replace(clean, alarms=None) if clean.alarms else clean
        blocks.append(
            Block(model, dataset, under, caveats, tasks[model], trials, clean, populations[key[:2]])
        )
    return blocks


def metric_names(blocks: list[Block]) -> list[str]:
    """Every metric that these blocks' tasks have, with those that are given only when named."""
    tasks = {block.model: block.task for block in blocks}.values()
    names = [metric.name for task in tasks for metric in (*task.metrics, *task.optional_metrics)]
    return list(dict.fromkeys([*names, SUCCESS.name]))


def choose_blocks(blocks: list[Block], keys: Mapping[str, Any]) -> tuple[list[Block], list[str] | None]:
    """The blocks that match `keys`, each a value or a list, and the metrics asked for, if any."""
    wanted = {key: list(np.atleast_1d(value).tolist()) for key, value in keys.items() if value is not None}
    chosen = blocks
    for key, values in wanted.items():
        if key == "level":
            chosen = [
                block
                for block in chosen
                if any(math.isclose(block.level, each, rel_tol=1e-5) for each in values)
            ]
            continue
        if key == "metric":
            known = metric_names(blocks)
        elif key in KEYS:
            known = list(dict.fromkeys(getattr(block, key) for block in blocks))
            chosen = [block for block in chosen if getattr(block, key) in values]
        else:
            raise unknown("argument", key, [*KEYS, "metric", "bins"])
        if odd := [value for value in values if value not in known]:
            raise unknown(key, odd[0], known)
    return chosen, wanted.get("metric")
