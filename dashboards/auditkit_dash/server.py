"""Running the dashboard until it is interrupted."""

import ipaddress
import logging
import socket
import threading

from werkzeug.serving import BaseWSGIServer, make_server

from auditkit.core.errors import InputError
from auditkit.report import Report
from auditkit_dash.application import LOCAL_NAMES, app
from auditkit_dash.originals import Images
from auditkit_dash.screen import prepare


def _is_local(bound: socket.socket) -> bool:
    return ipaddress.ip_address(bound.getsockname()[0]).is_loopback


def listening(report: Report, host: str, port: int, images: Images = None) -> BaseWSGIServer:
    """A server that holds its port, and answers once `serve_forever` is called."""
    server = app(report, images=images).server
    try:
        # Werkzeug would exit the process if it could not bind.
        bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error}); choose another port or host.") from error
    with bound:
        server.config["TRUSTED_HOSTS"] = [*LOCAL_NAMES, host] if _is_local(bound) else None
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        return make_server(host, port, server, threaded=True, fd=bound.fileno())


def serve(report: Report, *, host: str = "127.0.0.1", port: int = 8050, images: Images = None) -> None:
    """Serve a report's dashboard until interrupted.

    Parameters
    ----------
    report : Report
        What to show.
    host, port
        Where to listen. There is no password, so whoever can reach the address sees the report.
    images : path or dict of str to path, optional
        The folder of the samples' files, or a folder for each dataset, to show the original images.
    """
    server = listening(report, host, port, images)
    address = f"[{host}]" if ":" in host else host
    print(f"The dashboard is at http://{address}:{server.port}/ (Ctrl+C stops it).", flush=True)
    if not _is_local(server.socket):
        print(
            "It has no password: whoever can reach this address sees the report's names and faces.",
            flush=True,
        )
    threading.Thread(target=prepare, args=[report], daemon=True).start()
    server.serve_forever()
