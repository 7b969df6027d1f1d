"""Who is answered: whoever has the token, at a loopback address, and no other site's page."""

import hmac
from typing import Any

from pydantic import ValidationError
from tornado.web import Finish, HTTPError, RequestHandler

from nucleiflow.errors import InputError

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")

_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)
# The form has no action, so the view that the address holds survives it.
_ASK_FOR_TOKEN = """<!doctype html><html lang="en"><meta charset="utf-8"><title>nucleiflow</title>
<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">
<form style="font: 15px/1.5 sans-serif; max-width: 34em; margin: 15vh auto">
<h1>This viewer needs its token</h1>
<p><code>nucleiflow view</code> printed it at the end of an address, after <code>token=</code>.
<p><label>Token <input name="token" type="password" size="36" autofocus></label>
<button>Open</button></form>"""


class Guarded(RequestHandler):
    """The base of every handler. The application's settings hold the `token`."""

    def set_default_headers(self) -> None:
        self.set_header("Content-Security-Policy", _POLICY)
        self.set_header("Cross-Origin-Resource-Policy", "same-origin")
        self.set_header("Referrer-Policy", "same-origin")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Cache-Control", "no-store")  # Patients' tissue stays out of the browser's files.

    def prepare(self) -> None:
        request, token = self.request, self.settings["token"]
        # Any port will do, since `ssh -L` may change it. Another name is a site that resolves to loopback.
        if request.host_name not in LOOPBACK_NAMES:
            raise HTTPError(403)
        if request.headers.get("Origin") not in (None, f"http://{request.host}"):
            raise HTTPError(403)
        cookie = f"nucleiflow-{request.host.rpartition(':')[2].strip(']')}"  # Ports share their cookies.
        stated = self.get_query_argument("token", "")
        if hmac.compare_digest(stated.encode(), token.encode()):
            self.set_cookie(cookie, token, httponly=True, samesite="Lax")
        elif not hmac.compare_digest(self.get_cookie(cookie, "").encode(), token.encode()):
            self.set_status(403)
            raise Finish(_ASK_FOR_TOKEN)

    def log_exception(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self.request.uri = self.request.path  # The query may hold the token.
        if not isinstance(error, HTTPError | InputError | ValidationError):
            super().log_exception(kind, error, trace)
