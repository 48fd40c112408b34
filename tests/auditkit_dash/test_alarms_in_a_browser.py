import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import auditkit as ak
from auditkit_dash import app
from tests.auditkit_dash.test_browser import choose, chosen, settle
from tests.views.browsing import DRAWN, serving
from tests.views.drives import RULE, logged

MISSED = ".tile:has-text('Episode miss rate') b"


def test_a_reader_changes_the_rule_and_the_threshold_and_opens_an_episode(tab):
    with serving(logged()) as address:
        tab.goto(f"{address}?section=alarms")
        settle(tab)
        assert tab.inner_text(MISSED) == "8.3%"
        tab.click("a[aria-label='Missed episode, at 28 s']")
        settle(tab)
        assert "from 28 s, for 4 s" in tab.inner_text(".drawer")
        tab.keyboard.press("Escape")
        settle(tab)
        for field, value, missed in (("#threshold", "0.2", "0.0%"), ("#rule-seconds", "5", "100.0%")):
            tab.fill(field, value)
            tab.press(field, "Enter")
            settle(tab)
            assert tab.inner_text(MISSED) == missed
        assert (chosen(tab, "rule"), chosen(tab, "threshold")) == ("sustained,5,0,0", "0.2")
        tab.reload()
        settle(tab)
        assert (tab.input_value("#rule-seconds"), tab.inner_text(MISSED)) == ("5", "100.0%")
        choose(tab, "rule", "Drowsy for over 15% of the last 60 s")
        assert tab.input_value("#rule-window") == "60"
        tab.go_back()
        tab.wait_for_selector("#rule-seconds")


def test_the_page_switches_its_threshold_without_a_server(tab, tmp_path):
    ak.write_html(logged(), tmp_path / "page.html")
    tab.goto((tmp_path / "page.html").as_uri())
    tab.wait_for_function(DRAWN)
    assert tab.locator("#alarms .clip").count() == 12
    assert tab.inner_text(f"#alarms {MISSED}") == "8.3%"
    tab.select_option("#alarms select[name=rule]", label="The audited rule, at a threshold of 0.26")
    assert tab.inner_text(f"#alarms {MISSED}") == "0.0%"
    assert tab.locator("#alarms .lane.missed").count() == 0


def test_an_episode_shows_the_videos_own_frames(tmp_path):
    av = pytest.importorskip("av")
    with av.open(tmp_path / "drive.mp4", "w") as video:
        stream = video.add_stream("mpeg4", 10, width=32, height=32)
        for number in range(60):
            pixels = np.full((32, 32, 3), 4 * number, np.uint8)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        video.mux(stream.encode())
    labels = {"video": "drive.mp4", "frame": range(60), "label": np.arange(60) // 20 % 2}
    pd.DataFrame(labels).to_csv(tmp_path / "frames.csv", index=False)
    auditor = ak.Auditor(lambda images: images.mean(axis=(1, 2, 3)) - 300, ak.Drowsiness(alarm=RULE))
    report = auditor.run(ak.load_dataset(tmp_path / "frames.csv"), attacks=[], corruptions=[], analyses=[])
    client = app(report, images=tmp_path).server.test_client()
    drawer = client.get("/screen?section=alarms&sample=25").json["panels"][-1]
    assert drawer["title"] == "Missed episode"
    for number in (19, 40):
        assert f'src="original/{number}"' in drawer["body"]
        picture = Image.open(io.BytesIO(client.get(f"/original/{number}").data))
        assert np.mean(picture) == pytest.approx(4 * number, abs=2)
