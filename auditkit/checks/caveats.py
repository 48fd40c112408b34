"""Why a value whose interval meets its limit may still not pass."""

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from auditkit.checks.limits import Check
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.conditions import CLEAN, NOT_ATTACKS, Condition, ConditionKind
from auditkit.core.record import AuditRecord
from auditkit.report import Report
from auditkit.report.blocks import MOST_UNDETECTED, Block
from auditkit.report.schema import Row
from auditkit.stats.events import data_needed
from auditkit.tasks import Metric, ScoreTable
from auditkit.tasks.alarm_metrics import HOUR

UNCOVERED = (Code.REGIONS_ON_A_SAMPLE, Code.REGIONS_NEED_PEOPLE, Code.REGIONS_LACK_FACES, Code.REGIONS_OFF)


def weak_attack(attack: Condition, ran: Sequence[Condition], checked: Collection[str]) -> Iterator[Caveat]:
    """An attack that lacks the model's gradients or ignores the truth can show a weakness, but not its absence.

    `checked` are the conditions of the same check, of which a strong attack speaks for a weak one.
    """
    if not attack.is_attack or attack.can_show_robustness:
        return
    behind = attack.attacks_behind(ran)
    beside = [each for each in ran if each.name in checked and each.same_budget(attack)]
    if not any(each.kind == ConditionKind.GRADIENT and each.can_show_robustness for each in behind + beside):
        had_gradients = any(each.white_box for each in behind)
        yield caveat(Code.INDIRECT_ATTACK if had_gradients else Code.ATTACK_WITHOUT_GRADIENTS)


def no_skill(part: Block, metric: Metric, own_value: bool) -> Iterator[Caveat]:
    """A model that ignores the image meets many limits: one that calls every face drowsy misses none.

    An attack may leave less than chance of a good model, so there the same samples are judged when clean.
    """
    trials = part.trials if part.kind in NOT_ATTACKS else part.clean
    if lacking := part.task.lack_of_skill(trials, metric):
        yield lacking
    elif own_value and metric.baseline and not metric.beats_baseline(trials):
        yield caveat(Code.BASELINE_NOT_BEATEN, metric=metric.label, trivial=part.task.trivial)


def no_alarm_skill(part: Block, metric: Metric, whole_episodes: bool) -> Iterator[Caveat]:
    """An alarm that is always on misses nothing, and one that is never on is never false. Neither beats chance.

    A group must hold both episodes and alert time to show that, unless it is made of `whole_episodes`.
    """
    trials = part.trials if part.kind in NOT_ATTACKS else part.clean
    alarms = trials.alarms
    if alarms is None or not len(alarms.episodes) or not (alarms.totals.alert_frames or whole_episodes):
        yield caveat(Code.ONE_CLASS)
    elif lacking := part.task.lack_of_skill(trials, metric):
        yield lacking


def proven_elsewhere(report: Report, block: Block, part: Block, metric: Metric) -> bool:
    """False alarms are counted on long drives without any episode, where no skill can show.

    Then another dataset may show it, so long as the model sees the faces in this one, and its decisions vary: one
    that has gone blind here would raise no false alarm either.
    """
    alarms = block.trials.alarms
    if metric.true_class != 0 or alarms is None or len(alarms.truth.episodes):
        return False
    found = part.trials.where(~part.trials["no_face"])
    if (
        part.trials["no_face"].mean() > MOST_UNDETECTED
        or not (found["error"] != (found["target"] == 1)).any()
    ):
        return False
    of_alarms = [each for each in report.definitions.values() if each.over_time]
    return any(
        (other.model, other.under) == (block.model, block.under)
        and not any(map(other.caveats_for, of_alarms))
        and not any(no_alarm_skill(other, metric, whole_episodes=False))
        for other in report.blocks
    )


def more_data(part: Block, metric: Metric, result: Row, at_most: float) -> Iterator[Caveat]:
    """How much more footage would bring an alarm metric's interval under a limit that its value meets."""
    ends = np.array([result["value"], result["high"], at_most])
    with np.errstate(divide="ignore"):  # a share's interval shrinks as a count's does on this scale
        times = data_needed(*(-np.log1p(-ends) if metric.percent else ends))
    if part.trials.alarms is not None and 1 < times < np.inf:
        hours = part.trials.alarms.totals.seconds.sum() / HOUR * (times - 1)
        people = math.ceil(result["subjects"] * (times - 1))
        yield caveat(
            Code.MORE_DATA_NEEDED, people=people, hours=f"{hours:,.0f}" if hours > 10 else f"{hours:.2g}"
        )


def calibrated(clean: Block, part: Block, metric: Metric, audit: AuditRecord) -> Iterator[Caveat]:
    """The threshold is chosen to meet one metric on the reference data, where any model then meets it."""
    whole = part.kind == CLEAN and len(part.trials) == len(clean.trials)
    own, reference = (audit.datasets[name].fingerprint for name in (part.dataset, audit.reference))
    if whole and own == reference and metric.name == part.task.calibrated_metric():
        yield caveat(Code.CALIBRATED, metric=metric.label)


def set_up(clean: Block) -> Iterator[Caveat]:
    """A model that is read in the wrong way may still meet a limit, as by calling every face drowsy."""
    if clean.task.doubts(clean.trials):
        yield caveat(Code.SETUP_DOUBTED)


def one_class(trials: ScoreTable) -> Iterator[Caveat]:
    """A model that always gives one answer looks perfect on one class."""
    if "target" in trials.columns and len(trials) and np.ptp(trials["target"]) == 0:
        yield caveat(Code.ONE_CLASS)


def faces_left_out(check: Check, metric: Metric, sides: Sequence[ScoreTable]) -> Iterator[Caveat]:
    """`sides` are the trials behind the value, and those with which it is compared."""
    if metric.skips_no_face and check.max_no_face is None and any(side["no_face"].any() for side in sides):
        yield caveat(Code.FACES_LEFT_OUT, metric=metric.label)


def unscored_reach(metric: Metric, sides: Sequence[Block]) -> float:
    """How far the samples that could not be scored might move a value, as they may be the very ones that are wrong.

    A rate takes each as an error. An error without an upper bound takes each to be as large as the trivial model's.
    """
    share = max(side.population.unscored_share(metric) for side in sides)
    if not share or metric.reads_pairs:
        return 0.0
    span, trials = metric.bounds[1] - metric.bounds[0], sides[0].trials
    for side in sides if metric.counts == "sample" else ():
        # A metric such as precision counts few of the samples, and each lost one might have been among those.
        if counted := metric.estimate(side.trials):
            lost = side.population.unscored_odds(metric) * len(side.trials)
            share = max(share, lost / (lost + counted.n))
    if np.isfinite(span):
        return share * span
    estimate = metric.estimate(trials)
    return share * max(
        abs(metric.baseline(trials)) if metric.baseline else 0, 2 * abs(estimate.value) if estimate else 0
    )


def unsearched(report: Report, model: str, dataset: str) -> Iterator[Caveat]:
    own = (note for note in report.notes if (note.model, note.dataset) == (model, dataset))
    if any(note.caveat.code in UNCOVERED for note in own):
        yield caveat(Code.REGIONS_NOT_COVERED)


def cut_short(report: Report, block: Block, models: Collection[str]) -> Iterator[Caveat]:
    """Samples that were left out to save time may hold a whole group, so saving time never gives a pass."""
    stage = "corruptions" if block.kind == ConditionKind.CORRUPTION else "attacks"
    cuts = (note for note in report.notes if note.caveat.code == Code.SAMPLES_CUT and note.model in models)
    if block.kind != CLEAN and any(
        (cut.dataset, cut.caveat.values["stage"]) == (block.dataset, stage) for cut in cuts
    ):
        yield caveat(Code.CHECKED_ON_A_CUT)
