"""The HTTP routes."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import partial
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tiebreak.errors import InputError
from tiebreak.records.io.reading import parse_record
from tiebreak.records.io.rows import parse_json
from tiebreak.records.io.tabular import json_line
from tiebreak.records.openai import Body
from tiebreak.server import responses, streaming
from tiebreak.server.errors import ApiError
from tiebreak.server.guard import error_response
from tiebreak.server.service import Service

Result = TypeVar("Result")
KEEP_ALIVE_SECONDS = 5.0
MODEL = {"id": "tiebreak", "object": "model", "created": 0, "owned_by": "tiebreak"}
Replay = Callable[[Body], Iterator[bytes]]


def build_app(service: Service) -> FastAPI:
    app = FastAPI(title="tiebreak", openapi_url=None)
    conversations = responses.Conversations()

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        body = await _body(request)
        options = body.get("stream_options")
        include_usage = isinstance(options, dict) and bool(options.get("include_usage"))
        replay = partial(streaming.chat_events, include_usage=include_usage)
        return await _reply(request, body, service.complete(body, *service.check(body)), replay, streaming.event)

    @app.post("/v1/responses")
    async def respond(request: Request) -> Response:
        body = await _body(request)
        items = conversations.items(body)
        chat = responses.chat_request(body, items)
        checked = service.check(chat)

        async def work() -> Body:
            response = responses.response_for(body, await service.complete(chat, *checked))
            if response["store"]:
                conversations.keep(response, items)
            return response

        return await _reply(request, body, work(), streaming.response_events, streaming.response_error)

    @app.post("/v1/select")
    async def select(request: Request) -> Response:
        record = parse_record(await _body(request), "the request")
        if not record.candidates:
            raise InputError("the request: field candidates is missing or empty; give at least one answer")
        return _json((await _unless_hung_up(request, service.select(record))).to_dict())

    @app.get("/v1/models")
    async def models() -> Response:
        return _json({"object": "list", "data": [MODEL]})

    @app.get("/v1/models/tiebreak")
    async def model() -> Response:
        return _json(MODEL)

    @app.get("/health")
    async def health() -> Response:
        return _json({"status": "ok"})

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    for kind in (ApiError, InputError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _respond_to)
    return app


async def _respond_to(_: Request, error: Exception) -> Response:
    if isinstance(error, InputError):
        error = ApiError(400, "invalid_request", str(error))
    elif isinstance(error, HTTPException):
        error = ApiError(error.status_code, "unknown_route", error.detail)
    elif isinstance(error, ClientDisconnect):
        error = ApiError(499, "client_closed", "the client hung up")
    return error_response(
        error if isinstance(error, ApiError) else ApiError(500, "internal_error", "an internal error")
    )


def _json(data: Any) -> Response:
    return Response(json_line(data), media_type="application/json")


async def _body(request: Request) -> Body:
    body = parse_json(await request.body(), "the request")
    if not isinstance(body, dict):
        raise InputError("the request must be a JSON object")
    return body


async def _unless_hung_up(request: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """Once the body is read, the only thing left to receive is the client's leaving."""
    task, hang_up = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, hang_up], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        hang_up.cancel()


async def _reply(
    request: Request, body: Body, work: Coroutine[Any, Any, Body], replay: Replay, as_event: Callable[[Body], bytes]
) -> Response:
    task = asyncio.ensure_future(_unless_hung_up(request, work))
    if not body.get("stream"):
        return _json(await task)
    # A quick failure can still have its status code; after that, only an error event is possible.
    await asyncio.wait([task], timeout=KEEP_ALIVE_SECONDS)
    if task.done():
        task.result()
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(_events(task, replay, as_event), media_type="text/event-stream", headers=headers)


async def _events(
    task: "asyncio.Future[Body]", replay: Replay, as_event: Callable[[Body], bytes]
) -> AsyncIterator[bytes]:
    try:
        while not task.done():
            yield streaming.KEEP_ALIVE
            await asyncio.wait([task], timeout=KEEP_ALIVE_SECONDS)
        yield b"".join(replay(task.result()))
    except ApiError as error:
        yield as_event(error.body())
    except ClientDisconnect:
        return
    finally:
        if not task.cancel() and not task.cancelled():
            task.exception()  # Marks it as seen, so that asyncio does not log it.
