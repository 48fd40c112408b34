"""The Dash app. The address holds the whole state, and each change of it gives one new screen."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import flask
from dash import Dash, Input, Output, State, dcc, html, no_update
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from auditkit.core.writing import csv_text
from auditkit.report import Report
from auditkit.views.panel import Section, page_header
from auditkit.views.view import View
from auditkit_dash import table
from auditkit_dash.hosts import answer_only_to
from auditkit_dash.originals import Images, Originals
from auditkit_dash.screen import OWN_TEMPLATES, located, offered, opening, screen

POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"  # the browser fetches nothing from elsewhere
PRIVATE = {"Cross-Origin-Resource-Policy": "same-origin"}
LOCAL_NAMES = ["localhost", "127.0.0.1", "[::1]"]
Locate = Callable[[str | None], tuple[View, Section]]


def _query() -> str:
    return flask.request.query_string.decode(errors="replace")


class Dashboard(Dash):
    """Its index is a template of ours, into which Dash's own parts are put."""

    report: Report
    locate: Locate

    def interpolate_index(self, **parts: Any) -> str:  # type: ignore[override]
        # The first screen's text comes with the index, so that it can be read while the scripts load.
        first = screen(self.report, *self.locate(_query()))
        facts = {"dash": parts, "sections": offered(self.report), "opening": opening, "first": first}
        return OWN_TEMPLATES.get_template("dashboard.html").render(facts | page_header(self.report))


def app(report: Report, *, images: Images = None) -> Dash:
    """The dashboard of `report`, as a Dash app. In a notebook, `app(report).run()` shows it in the cell.

    `images` is the folder that holds the samples' files, or a folder for each dataset.
    """
    originals = Originals.found(report, images)
    dashboard = Dashboard(
        __name__, suppress_callback_exceptions=True, update_title=None, include_assets_files=False
    )
    dashboard.report, dashboard.title = report, f"{page_header(report)['title']} · auditkit"
    dashboard.layout = html.Div([dcc.Store("listed"), html.Div(id="table")])

    def locate(query: str | None) -> tuple[View, Section]:
        view, section = located(report, View(live=True), query)
        return replace(view, originals=view.dataset in originals.folders), section

    dashboard.locate = locate

    # A route rather than a callback, whose failure Dash would keep from the reader.
    @dashboard.server.get("/screen")
    def show() -> flask.Response:
        return flask.Response(to_json_plotly(screen(report, *locate(_query()))), mimetype="application/json")

    _list_samples(dashboard, report, locate)
    _serve_files(dashboard.server, report, originals, locate)
    return dashboard


def _list_samples(dashboard: Dash, report: Report, locate: Locate) -> None:
    @dashboard.callback(Output("table", "children"), Input("listed", "data"), prevent_initial_call=True)
    def build(listed: dict[str, Any] | None) -> Any:
        return listed and html.Div(table.grid(report, locate(listed["query"])[0]), key=str(listed["built"]))

    @dashboard.callback(
        Output("samples", "getRowsResponse"), Input("samples", "getRowsRequest"), State("listed", "data")
    )
    def rows(request: dict[str, Any] | None, listed: dict[str, Any] | None) -> Any:
        if not request or not listed:
            return no_update
        sort = "".join(
            ("-" if each["sort"] == "desc" else "") + each["colId"] for each in request["sortModel"]
        )
        return table.page_of_rows(report, replace(locate(listed["query"])[0], sort=sort), request)

    dashboard.clientside_callback("() => noteDashStart()", Input("table", "id"))


def _serve_files(server: flask.Flask, report: Report, originals: Originals, locate: Locate) -> None:
    answer_only_to(server, LOCAL_NAMES)

    @server.get("/plotly.js")
    def plotly() -> flask.Response:
        return flask.Response(
            get_plotlyjs(), mimetype="text/javascript", headers={"Cache-Control": "max-age=3600"}
        )

    @server.get("/original/<int:position>")
    def original(position: int) -> flask.Response:
        return flask.Response(
            originals.jpeg(position) or flask.abort(404), mimetype="image/jpeg", headers=PRIVATE
        )

    @server.get("/mosaic/<int:layout>")
    def mosaic(layout: int) -> flask.Response:
        return flask.Response(
            originals.mosaic(layout) or flask.abort(404), mimetype="image/webp", headers=PRIVATE
        )

    @server.get("/<any(samples, collect):name>.csv")
    def export(name: str) -> flask.Response:
        view = locate(_query())[0]
        if name == "collect" and not report.audits[view.model].pool:
            flask.abort(404)
        rows = table.sample_table(report, view) if name == "samples" else report.to_collect(model=view.model)
        saved = {"Content-Disposition": f"attachment; filename={name}.csv"}
        return flask.Response(csv_text(rows).encode("utf-8-sig"), mimetype="text/csv", headers=saved)

    @server.after_request
    def confined(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = POLICY
        return response
