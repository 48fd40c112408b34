"""A web page elsewhere can point a name of its own at this machine; a request under such a name is refused."""

import re
from typing import Any

import flask


class _Request(flask.Request):
    """Opts out of Flask's check, which older versions lack, and in which Werkzeug trusts no IPv6 address."""

    trusted_hosts: Any = property(lambda request: None, lambda request, hosts: None)


def answer_only_to(server: flask.Flask, names: list[str]) -> None:
    """The names are kept as the server's TRUSTED_HOSTS, which may be changed later. None allows any."""
    server.config["TRUSTED_HOSTS"] = list(names)
    server.request_class = _Request
    server.before_request(_refuse_foreign_host)


def _refuse_foreign_host() -> None:
    trusted = flask.current_app.config["TRUSTED_HOSTS"]
    name = re.sub(r":\d+$", "", flask.request.headers.get("Host", "")).lower()
    if trusted is not None and not any(_fits(name, each.lower()) for each in trusted):
        flask.abort(400, "The dashboard does not answer under this host name.")


def _fits(name: str, trusted: str) -> bool:
    """As in Flask, a leading dot takes in the subdomains."""
    return f".{name}".endswith(trusted) if trusted.startswith(".") else name == trusted
