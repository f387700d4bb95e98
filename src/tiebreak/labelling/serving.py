"""Serves the page on loopback. Its data needs a token that only the printed address holds."""

import hmac
import json
import re
import secrets
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel, StrictBool, ValidationError

from tiebreak.errors import InputError, TiebreakError
from tiebreak.labelling import view
from tiebreak.labelling.session import Session

MOST_BYTES = 1 << 16
FILES = {
    "/": ("page.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
"""With any port, since a tunnel may change it."""


class Action(BaseModel):
    action: Literal["mark", "skip", "undo"]
    step: int
    marks: list[StrictBool] = []


class PageServer(ThreadingHTTPServer):
    def __init__(self, session: Session, port: int) -> None:
        self.session, self.token, self.lock = session, secrets.token_urlsafe(24), threading.Lock()
        self.is_closed = False
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise TiebreakError(f"cannot listen on port {port} ({error.strerror}); give another --port") from None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}/#{self.token}"

    def server_close(self) -> None:
        """A save under way ends first, and none starts afterwards."""
        super().server_close()
        with self.lock:
            self.is_closed = True

    def answer(self, action: Action | None) -> tuple[HTTPStatus, dict[str, Any]]:
        with self.lock:
            if self.is_closed:
                return HTTPStatus.SERVICE_UNAVAILABLE, {"error": "labelling has stopped"}
            if action and action.step != self.session.step:
                return HTTPStatus.CONFLICT, view.state(self.session) | {"error": "another tab had moved on"}
            try:
                if action and action.action == "undo":
                    self.session.undo()
                elif action:
                    self.session.mark(action.marks if action.action == "mark" else None)
            except (TiebreakError, OSError) as error:
                status = HTTPStatus.BAD_REQUEST if isinstance(error, InputError) else HTTPStatus.INSUFFICIENT_STORAGE
                return status, {"error": str(error)}
            return HTTPStatus.OK, view.state(self.session)


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 30

    def do_GET(self) -> None:
        if self._is_foreign():
            return
        if self.path in FILES:
            name, kind = FILES[self.path]
            self._send(HTTPStatus.OK, files(__package__).joinpath(name).read_bytes(), kind)
        elif self._may_see_data():
            self._json(*self.server.answer(None))

    def do_POST(self) -> None:
        if self._is_foreign() or not self._may_see_data():
            return
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,9}", length) or int(length) > MOST_BYTES:
            self._json(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {"error": f"give a length, of at most {MOST_BYTES} bytes"})
            return
        try:
            action = Action.model_validate_json(self.rfile.read(int(length)))
        except ValidationError:
            self._json(HTTPStatus.BAD_REQUEST, {"error": "that is not an action"})
        else:
            self._json(*self.server.answer(action))

    def _is_foreign(self) -> bool:
        """Another site's page gives its own origin, or its own name as the host if it has pointed that name here."""
        host = self.headers.get("Host", "")
        if _LOOPBACK.fullmatch(host) and self.headers.get("Origin") in (None, f"http://{host}"):
            return False
        self._json(HTTPStatus.FORBIDDEN, {"error": "only this machine's own page may ask"})
        return True

    def _may_see_data(self) -> bool:
        given, wanted = self.headers.get("Authorization", ""), f"Bearer {self.server.token}"
        if self.path != "/state":
            self._json(HTTPStatus.NOT_FOUND, {"error": "there is nothing here"})
        elif not hmac.compare_digest(given.encode(), wanted.encode()):
            self._json(HTTPStatus.FORBIDDEN, {"error": "open the whole address that `tiebreak label` printed"})
        else:
            return True
        return False

    def _json(self, status: HTTPStatus, body: dict[str, Any]) -> None:
        self._send(status, json.dumps(body).encode(), "application/json")

    def _send(self, status: HTTPStatus, body: bytes, kind: str) -> None:
        self.send_response(status)
        for name, value in (HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
