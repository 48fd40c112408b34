"""The one list of sections, from which both the page and the dashboard are made."""

from auditkit.report import Report
from auditkit.views.conditions import ALARMS, ATTACKS, CONDITIONS, THRESHOLD, conditions
from auditkit.views.panel import Panel, Section
from auditkit.views.sections import (
    alarms,
    drawer,
    faces,
    glossary,
    groups,
    headlines,
    models,
    points,
    quoted,
    record,
    releases,
    samples,
    stress,
    summary,
    threshold_choice,
    thresholds,
    timelines,
)
from auditkit.views.view import View

WHERE = ("model", "dataset")
SELECTED = (samples.selected_faces, samples.selected_results)


def _was_run(report: Report, view: View) -> bool:
    return bool(conditions(report, **view.where, section=view.section))


SECTIONS = (
    Section(
        "summary",
        "Summary",
        "May it ship, and if not, what do we change?",
        [
            summary.verdict,
            summary.setup,
            headlines.headlines,
            summary.checks,
            summary.findings,
            releases.headline_trend,
            headlines.weakest_groups,
        ],
    ),
    Section(
        ALARMS,
        "Alarms",
        "Does it warn in time, and how often for nothing?",
        [
            alarms.controls,
            alarms.overall,
            alarms.trade_off,
            alarms.by_group,
            timelines.timelines,
            alarms.deadlines,
            alarms.hours,
            alarms.participants,
        ],
        controls=(*WHERE, "condition", "rule", "by"),
        switches=("alarm", "by"),
        applies=alarms.has_clips,
    ),
    Section(
        "faces",
        "Face grid",
        "On which faces does the model fail?",
        [faces.each_person, faces.grid, *SELECTED, faces.weak_regions, faces.saliency, faces.to_collect],
        controls=(*WHERE, "condition", "metric", "layout", "overlay"),
        switches=("layout", "overlay"),
        applies=faces.has_faces,
    ),
    Section(
        "datasets",
        "Datasets",
        "Does it hold up from one dataset to the next?",
        [groups.datasets, points.point_errors, groups.spreads],
    ),
    Section(
        "groups",
        "Groups",
        "Does it serve every group equally well?",
        [groups.groups, groups.false_matches, groups.people, groups.disparities, *SELECTED],
        controls=(*WHERE, "condition", "metric", "by", "cross"),
        switches=("metric", "by"),
    ),
    Section(
        THRESHOLD,
        "Threshold",
        "What would another threshold do to each group?",
        [threshold_choice.chooser, thresholds.slider, thresholds.errors, thresholds.curves],
        controls=(*WHERE, "condition", "by"),
        switches=("by",),
        applies=thresholds.has_threshold,
    ),
    Section(
        CONDITIONS,
        "Conditions",
        "What do darkness, glare and a poor camera cost?",
        [stress.corruptions, stress.by_group, stress.examples],
        controls=(*WHERE, "condition", "metric", "by"),
        switches=("condition", "by"),
        applies=_was_run,
    ),
    Section(
        ATTACKS,
        "Attacks",
        "How small a change is enough to fool it?",
        [stress.attacks, stress.by_group, stress.attack_table, stress.examples],
        controls=(*WHERE, "condition", "metric", "by"),
        switches=("condition", "by"),
        applies=_was_run,
    ),
    Section(
        "releases",
        "Releases",
        "How has it changed over time?",
        [releases.history, releases.trends],
        controls=("dataset", "condition", "metric", "by"),
        switches=("by",),
        applies=lambda report, view: releases.has_trend(report),
    ),
    Section(
        "models",
        "Comparison",
        "What changed from the first model?",
        [models.model_gaps, models.curves, models.changes],
        controls=(*WHERE, "condition", "metric", "by"),
        switches=("by",),
        applies=lambda report, view: view.model != report.models[0],
    ),
    Section(
        "samples",
        "Samples",
        "Every sample and its result.",
        [],
        controls=(*WHERE, "condition"),
        applies=lambda report, view: view.live,
    ),
    Section("record", "Record", "What was audited, and how?", [record.record]),
    Section("glossary", "Glossary", "What do the terms mean?", [glossary.terms]),
)


def panels(report: Report, view: View, section: Section) -> list[Panel]:
    """A section's panels for a view that has its defaults."""
    opened = timelines.moment_drawer if section.name == ALARMS else drawer.inspected
    return [panel for make in (quoted.quoted, *section.panels, opened) for panel in make(report, view)]
