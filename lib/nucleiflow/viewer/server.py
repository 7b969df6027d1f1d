"""Listening on loopback, and opening the browser."""

import asyncio
import html
import os
import secrets
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets

from nucleiflow.errors import InputError
from nucleiflow.viewer.cohort import Cohort
from nucleiflow.viewer.routes import application

# A browser keeps unsent marks by port, so a restart should come back to the same one.
USUAL_PORTS = range(8765, 8865)
THREADS = 3
_MAX_BODY_BYTES = 20 << 20


async def serve(
    cohort: Cohort,
    port: int | None,
    slide: str | None,
    in_browser: bool,
    announce: Callable[[str, int], None],
) -> None:
    """Serves until it is interrupted.

    Args:
        cohort: What to serve.
        port: By default the first free one of USUAL_PORTS. With 0, any.
        slide: The one to start at.
        in_browser: Whether to open a browser, if there is a screen.
        announce: Takes the address, with its token, and the port, once the server listens.
    """
    sockets, token = _listen(port), secrets.token_hex(24)
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(THREADS))
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stopped.set)
    server = HTTPServer(application(cohort, token), max_body_size=_MAX_BODY_BYTES)
    server.add_sockets(sockets)
    port = sockets[0].getsockname()[1]
    address = f"http://127.0.0.1:{port}/?token={token}" + (f"#{urlencode({'slide': slide})}" if slide else "")
    announce(address, port)
    with TemporaryDirectory(prefix="nucleiflow-") as private:
        # Without a screen, Python would start a text browser in this terminal.
        if in_browser and (
            sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & {*os.environ}
        ):
            _open_browser(address, Path(private))
        await stopped.wait()
    server.stop()
    await server.close_all_connections()


def _listen(port: int | None) -> list[socket.socket]:
    for candidate in (*USUAL_PORTS, 0) if port is None else [port]:
        try:
            return bind_sockets(candidate, "127.0.0.1")
        except OSError as error:
            cause = error.strerror
    raise InputError(f"Cannot listen on port {candidate}: {cause}. Choose another with --port.")


def _open_browser(address: str, private: Path) -> None:
    """Every user of the computer can read a browser's command line, so the token goes by way of a file."""
    page = private / "open.html"
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(address)}">')
    threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
