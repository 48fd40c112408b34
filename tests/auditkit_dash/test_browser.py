from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest

from tests.views.audits import TASKS, audit, comparison
from tests.views.browsing import SETTLED, serving


def settle(tab):
    tab.wait_for_function(SETTLED)


def visit(tab, title):
    tab.click(f"nav >> text={title}")
    settle(tab)


def choose(tab, menu, label):
    tab.select_option(f"select[name={menu}]", label=label)
    settle(tab)


def chosen(tab, name):
    return parse_qs(urlsplit(tab.url).query).get(name, [""])[0]


def cell_ids(report, *cells):
    placed = report.tables["layouts"].query("dataset == 'road' and layout == 'pca'")
    rows = placed.loc[[cell in cells for cell in zip(placed["cell_x"], placed["cell_y"], strict=True)], "row"]
    return report.samples.query("dataset == 'road'").iloc[rows]


def point(tab, x, y):
    """Where a place on the grid, counted in cells, lies on the screen."""
    return tab.locator(".plot").evaluate(
        """(plot, [x, y]) => {
          const box = plot.querySelector('.nsewdrag').getBoundingClientRect(), { xaxis, yaxis } = plot.layout;
          const along = (value, [low, high]) => (value - low) / (high - low);
          return [box.left + box.width * along(x, xaxis.range), box.bottom - box.height * along(y, yaxis.range)];
        }""",
        [x, y],
    )


@pytest.mark.parametrize("task", TASKS)
def test_from_the_summary_to_a_cells_faces_its_curves_and_its_export(task, tab):
    report = audit(task)
    with serving(report) as address:
        tab.goto(address)
        settle(tab)
        assert report.findings[0] in tab.inner_text(".findings li")
        tab.click(".tile[href*='section=attacks']")
        settle(tab)
        assert tab.inner_text("h2") == "Attacks"
        assert tab.locator(".examples img").count() == 3

        tab.goto(
            f"{address}?section=faces&dataset=road" + ("&metric=failure_rate" if task == "keypoints" else "")
        )
        settle(tab)
        tab.mouse.move(*point(tab, 1, 2))
        tab.wait_for_selector(".hovertext")
        tab.mouse.click(*point(tab, 1, 2))
        tab.wait_for_selector(".gallery .face img")
        samples = cell_ids(report, (1, 2))
        assert f"{samples['error'].sum()} error" in tab.inner_text(".card:has(.gallery) header")
        assert "exploratory" in tab.inner_text(".picked")
        assert (tab.locator(".gallery svg").count() > 0) == (task == "keypoints")
        tab.click(".gallery a")
        assert tab.inner_text(".drawer h3") in set(samples["id"])
        tab.keyboard.press("Escape")
        tab.wait_for_selector(".drawer .card", state="detached")

        visit(tab, "Conditions")
        assert tab.locator(".legendtext").all_text_contents()[-1] == "The rest"
        visit(tab, "Samples")
        column = "nme" if task == "keypoints" else "score"
        tab.click(f".ag-header-cell[col-id={column}]")
        tab.wait_for_url(f"**sort={column}**")
        ordered = samples.sort_values(column)["id"].tolist()
        tab.wait_for_selector(f".ag-row[row-index='0'] [col-id=id] :text-is('{ordered[0]}')")
        with tab.expect_download() as download:
            tab.click("text=Export CSV")
        assert pd.read_csv(download.value.path(), dtype=str)["id"].tolist() == ordered
        tab.click(".ag-row[row-index='0'] [col-id=id]")
        assert tab.inner_text(".drawer h3") == ordered[0]


def test_a_lasso_the_keyboard_and_the_address_all_hold_the_selection(tab):
    with serving(audit("drowsiness")) as address:
        tab.goto(f"{address}?section=faces&dataset=road")
        settle(tab)
        tab.mouse.move(*point(tab, -0.4, 2.6))
        tab.mouse.down()
        for corner in ((1.4, 2.6), (1.4, 3.4), (-0.4, 3.4)):
            tab.mouse.move(*point(tab, *corner), steps=3)
        tab.mouse.up()
        tab.wait_for_selector(".picked")
        assert chosen(tab, "select").endswith(":0.3,1.3")
        tab.keyboard.press("Escape")
        tab.wait_for_selector(".picked", state="detached")
        settle(tab)
        tab.mouse.move(*point(tab, 1, 3))
        tab.mouse.click(*point(tab, 1, 3))
        tab.wait_for_selector(".picked >> text=1 cell")
        tab.keyboard.press("ArrowRight")
        tab.wait_for_url("**2.3")
        assert tab.evaluate("scrollY") == 0
        for _ in range(2):
            tab.go_back()
        tab.click(".theme")
        tab.reload()
        settle(tab)
        assert "2 cells" in tab.inner_text(".picked")
        assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 19, 25)"
        tab.focus(".plot")
        tab.keyboard.press("ArrowDown")
        tab.wait_for_selector(".picked >> text=1 cell")
        assert chosen(tab, "select").endswith(":0.2")
        choose(tab, "layout", "Greedy grid")
        assert "not evidence" in tab.inner_text(".card:has(.plot) header")
        tab.go_back()
        tab.wait_for_selector("h3:has-text('Similar faces')")


@pytest.mark.parametrize("task", ["drowsiness", "recognition"])
def test_a_group_is_picked_and_the_slider_moves_its_errors(task, tab):
    with serving(audit(task)) as address:
        tab.goto(f"{address}?section=groups&dataset=road")
        settle(tab)
        choose(tab, "by", "Glasses")
        choose(tab, "cross", "Pose")
        tab.click(".main .row a")
        tab.wait_for_selector(".picked >> text=/Glasses: .*, pose: /")
        assert "exploratory" not in tab.inner_text(".picked")
        visit(tab, "Threshold")
        before = tab.locator(".row .value b").all_inner_texts()
        assert tab.locator(".row .label > span:first-child").all_inner_texts()[:2] == [
            "Everyone",
            "Selection",
        ]
        audited = tab.input_value("#threshold"), tab.input_value("[name=stop]")
        tab.focus("[name=stop]")
        tab.keyboard.press("End")
        tab.wait_for_selector("text=Exploratory: confirm")
        after = tab.locator(".row .value b").all_inner_texts()
        assert float(after[1].rstrip("%")) > float(before[1].rstrip("%"))
        tab.go_back()
        tab.wait_for_selector("text=At the audited threshold")
        assert (tab.input_value("#threshold"), tab.input_value("[name=stop]")) == audited
        tab.fill("#threshold", "7.125")
        tab.keyboard.press("Enter")
        tab.wait_for_selector("h3:has-text('at 7.125')")
        choose(tab, "dataset", "lab")
        assert tab.input_value("#threshold") == "7.125"
        assert "outside the scores" in tab.inner_text(".top")


def test_two_models_lead_to_the_samples_that_changed(tab):
    report = comparison()
    first, second = (
        report.samples.query("dataset == 'road' and model == @model")["error"].to_numpy()
        for model in report.models
    )
    with serving(report) as address:
        tab.goto(f"{address}?section=models&dataset=road")
        settle(tab)
        broken = tab.locator(".card", has_text=f"{(second & ~first).sum()} samples broken")
        broken.locator("text=List them all").click()
        tab.wait_for_selector(".ag-cell.wrong")
        assert "Broken by smoother" in tab.inner_text(".picked")
        assert set(tab.locator(".ag-cell[col-id=result]").all_inner_texts()) == {"wrong"}


def test_a_stopped_server_gets_a_message_in_place_of_old_figures(tab):
    with serving(audit("drowsiness")) as address:
        tab.goto(f"{address}?section=groups")
        settle(tab)
        tab.wait_for_load_state("networkidle")
    choose(tab, "by", "Glasses")
    assert tab.is_visible("text=server does not answer")
    assert not tab.is_visible(".board")
    tab.faults.clear()  # the refused connection


def test_on_a_phone_a_tapped_cells_faces_come_into_view(browser):
    phone = browser.new_page(viewport={"width": 390, "height": 750}, has_touch=True)
    with serving(audit("drowsiness")) as address:
        phone.goto(f"{address}?section=faces&dataset=road")
        settle(phone)
        phone.locator(".plot").scroll_into_view_if_needed()
        phone.touchscreen.tap(*point(phone, 1, 2))
        phone.wait_for_function(
            "document.querySelector('.gallery')?.getBoundingClientRect().bottom <= innerHeight"
        )
        assert phone.evaluate("document.documentElement.scrollWidth") <= 390
    phone.close()
