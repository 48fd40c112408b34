"""One model, or one run, against the first, on the samples that they share."""

from collections.abc import Iterator
from dataclasses import replace

from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.views import wording
from auditkit.views.choices import comparable
from auditkit.views.conditions import ATTACKS, CONDITIONS, condition_of, conditions, notable
from auditkit.views.figures.stress import model_curves
from auditkit.views.intervals import Line, extent, scale
from auditkit.views.panel import Panel
from auditkit.views.pictures import blend_note
from auditkit.views.queries import ask, has_images, paired_with, positions
from auditkit.views.sections.samples import gallery, listing
from auditkit.views.sections.stress import curve_name, metric_for
from auditkit.views.selection import before_changes, changed_rows, of_changes, selection, split
from auditkit.views.view import View


def _why_not(report: Report, view: View) -> str:
    first, own = report.models[0], condition_of(report, view)
    datasets = report.audits[first].datasets
    if view.dataset not in datasets:
        return (
            f"{first} was not audited on a dataset called {view.dataset}, but on {', '.join(datasets)}. "
            "Datasets are matched by name, so give the same data the same name in both audits."
        )
    others = conditions(report, first, view.dataset)
    # Attacks pooled with and without gradients have different names.
    pooled = (
        row
        for row in others.values()
        if own["kind"] == "worst" and all(row[key] == own[key] for key in ("kind", "norm", "level"))
    )
    other = others.get(view.condition) or next(pooled, None)
    if other is None:
        return f"{first} was not audited under this condition: {wording.condition_name(own)}."
    if other["white_box"] != own["white_box"]:
        return "Only one of the two was attacked with its gradients, so they are not ranked."
    return "The two share no sample that gives this result."


def model_gaps(report: Report, view: View) -> Iterator[Panel]:
    first = report.models[0]
    keys = view.when | ({"metric": view.metric} if view.by or view.select else {})
    gaps, parts = split(report, view, "model_gaps", **keys), []
    for group, rows in split(report, view, "metrics", **keys | {"model": (first, view.model)}).items():
        names = dict.fromkeys(gap["metric"] for gap in gaps.get(group, []))
        for name in sorted(names, key=lambda name: not report.definitions[name].over_time):
            metric, own = report.definitions[name], [row for row in rows if row["metric"] == name]
            lines = [
                Line(row["model"], row, gap) for row, gap in paired_with(own, gaps[group], "model", "metric")
            ]
            heading = wording.titled(metric) + (f": {group}" if "metric" in keys else "")
            parts.append(scale(heading, metric, lines, extent(metric, own, baseline=False)))
    caption = "Differences are paired on the samples that both share."
    caption = caption if parts else _why_not(report, view)
    reasons = wording.unreliability(gap for rows in gaps.values() for gap in rows)
    title = f"{view.model} against {first}: {wording.condition_name(condition_of(report, view))}"
    facts = {"parts": parts, "gap": "Paired difference"}
    yield Panel(title, caption, "intervals" if parts else "", facts, unreliable=reasons)


def curves(report: Report, view: View) -> Iterator[Panel]:
    """Under the chosen condition or, on clean images, under the most severe attack and corruption."""
    most_severe = [
        key for kind in (ATTACKS, CONDITIONS) for key in notable(report, **view.where, section=kind)[:1]
    ]
    for key in most_severe if view.when["condition"] == CLEAN else [view.condition]:
        own = replace(view, condition=key)
        name = own.when["condition"]
        metric = metric_for(report, own, name)
        if gaps := ask(report, "model_gaps", **own.when, metric=metric):
            yield Panel(
                curve_name(report, view, name, "model") + (", on the selection" if view.select else ""),
                "Bands are 95% intervals.",
                figure=model_curves(report, own, metric),
                unreliable=wording.unreliability(gaps),
            )


def changes(report: Report, view: View) -> Iterator[Panel]:
    if not comparable(report, view):
        return
    among = selection(report, before_changes(view.select))
    for change, before, now in (("broken", "right", "wrong"), ("mended", "wrong", "right")):
        chosen = positions(report, **view.where)[changed_rows(report, change, **view.when)]
        chosen = chosen[among.mask[chosen]] if among else chosen
        if not len(chosen) and not has_images(report, **view.where):
            continue
        caption = f"{report.models[0]} gets these {before}, and {view.model} {now}.{blend_note(report, view)}"
        go = listing(view, of_changes(view, change)) if len(chosen) else {}
        title = f"{wording.counted(len(chosen), 'sample')} {wording.CHANGES[change]}"
        title += f" · {among.label}" if among else ""
        yield Panel(
            title, caption, "gallery", {"cards": gallery(report, view, chosen), "go": go}, area="side"
        )
