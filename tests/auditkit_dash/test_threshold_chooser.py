import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from auditkit.views.view import View
from auditkit_dash.screen import located, screen


def release(separation, version):
    people, targets = np.arange(60).repeat(20), np.resize([0, 1], 1200)
    data = ak.Dataset(None, targets, subjects=people, attributes={"glasses": people % 2})
    logits = separation * (targets - 0.5) + np.random.default_rng(0).normal(size=1200)
    model = ak.Predictions(pd.DataFrame({"id": data.ids, "logit": logits}))
    return ak.Auditor(model, ak.Drowsiness(), name="eyes").run(data, tags={"version": version})


@pytest.fixture(scope="module")
def history():
    return ak.compare(release(2, "1"), release(5, "<b>2"), release(3, "3"))


def shown(report, query):
    return " ".join(
        panel["head"] + panel["body"]
        for panel in screen(report, *located(report, View(live=True), query))["panels"]
    )


def test_the_address_holds_the_limit_for_which_the_latest_release_gets_its_threshold(history):
    threshold = history.choose_threshold(false_alarm_rate=0.1, model="eyes 3").threshold
    assert f"slider to {threshold}" in shown(history, "section=threshold&limited=false_alarm_rate&limit=10")
    assert "slider to" not in shown(history, "section=threshold&limited=fmr&limit=10")
    for limit in ("0", "100", "nan", "five"):
        assert "Give a percentage" in shown(history, f"section=threshold&limit={limit}")


def test_the_releases_section_gives_each_change_and_keeps_tags_as_text(history):
    text = shown(history, "section=releases")
    assert f"worse: {100 * history.trend(metric='accuracy')['change'].iloc[-1]:+.1f} points" in text
    assert "&lt;b&gt;2" in text
    assert "<b>2" not in text
