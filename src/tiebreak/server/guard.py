"""Who may ask, and how much. A refusal comes before the body is read."""

import hmac
import ipaddress
import time
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tiebreak.server.errors import ApiError
from tiebreak.server.metrics import Metrics

WORK = ("/v1/chat/completions", "/v1/responses", "/v1/select")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def error_response(error: ApiError) -> JSONResponse:
    wait = error.retry_after or ("1" if error.status == 429 else None)
    return JSONResponse(error.body(), error.status, {"Retry-After": wait} if wait else None)


class Guard:
    def __init__(self, app: ASGIApp, api_key: str | None, max_requests: int, max_bytes: int, metrics: Metrics) -> None:
        self._app, self._key, self._metrics = app, api_key, metrics
        self._max_requests, self._max_bytes, self._open = max_requests, max_bytes, 0
        metrics.open.set_function(lambda: self._open)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/health":
            return await self._app(scope, receive, send)
        is_work, start, received = scope["path"] in WORK, time.monotonic(), 0
        route = scope["path"] if is_work else "other"

        async def counted_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._metrics.requests.labels(route, message["status"]).inc()
            await send(message)

        async def limited_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._max_bytes:
                raise self._too_large()
            return message

        if refusal := self._refusal(scope, is_work):
            return await error_response(refusal)(scope, receive, counted_send)
        self._open += is_work
        try:
            return await self._app(scope, limited_receive, counted_send)
        finally:
            self._open -= is_work
            self._metrics.seconds.labels(route).observe(time.monotonic() - start)

    def _too_large(self) -> ApiError:
        return ApiError(413, "request_too_large", f"the request is over {self._max_bytes:,} bytes")

    def _refusal(self, scope: Scope, is_work: bool) -> ApiError | None:
        headers = Headers(scope=scope)
        if self._key:
            if not hmac.compare_digest(
                headers.get("authorization", "").encode("latin-1"), f"Bearer {self._key}".encode()
            ):
                return ApiError(401, "invalid_api_key", "the API key is missing or wrong")
        # With no key, a web page open on this machine could otherwise spend the lineages' credit.
        elif "origin" in headers and not is_loopback(urlsplit(headers["origin"]).hostname):
            return ApiError(403, "forbidden_origin", "a request from a web page needs the server to have an API key")
        if (length := headers.get("content-length", "")).isdecimal() and int(length) > self._max_bytes:
            return self._too_large()
        if is_work and self._open >= self._max_requests:
            return ApiError(
                429, "too_many_requests", f"{self._max_requests:,} requests are already open; try again shortly"
            )
        return None
