"""A server on loopback whose replies a test scripts."""

import json
import re
import select
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class Request:
    path: str
    headers: Any
    body: dict
    connection: Any

    @property
    def text(self):
        return self.body["messages"][-1]["content"]

    def wait_for_hang_up(self, seconds):
        return bool(select.select([self.connection], [], [], seconds)[0])


class ScriptedServer:
    """`script(request)` returns a reply's text, a JSON body, or a status with a body and maybe headers.

    A body that is an iterator of bytes is sent piece by piece. `listing` is what the server says of its models.
    """

    def __init__(self, script, owner=None):
        self.requests = requests = []
        self.listing = listing = [{"id": "scripted", "owned_by": owner}]

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.reply(200, {"data": listing})

            def do_POST(self):
                length = int(self.headers.get("Content-Length", 1))
                if len(data := self.rfile.read(length)) < length:  # The client gave up while sending.
                    return
                body = json.loads(data)
                requests.append(request := Request(self.path, self.headers, body, self.connection))
                result = script(request)
                self.reply(
                    *(
                        result
                        if isinstance(result, tuple)
                        else (200, completion(result) if isinstance(result, str) else result)
                    )
                )

            def reply(self, status, body, headers=None):
                with suppress(OSError):
                    self.send_response(status)
                    self.send_header("Content-Type", "application/json")
                    self.send_header("retry-after-ms", "1")
                    for name, value in (headers or {}).items():
                        self.send_header(name, value)
                    self.end_headers()
                    for piece in body if isinstance(body, Iterator) else [json.dumps(body).encode()]:
                        self.wfile.write(piece)

            def log_message(self, *_):
                pass

        self._server = type("Server", (ThreadingHTTPServer,), {"request_queue_size": 256})(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


def completion(content, *, finish_reason="stop", top=None, prompt_tokens=10, **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
    }
    if top is not None:
        choice["logprobs"] = {"content": [{"top_logprobs": [{"token": t, "logprob": p} for t, p in top.items()]}]}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 5, "total_tokens": prompt_tokens + 5}
    return {"id": "x", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice], "usage": usage}


def refusal(message, param=None, code=None, status=400):
    return status, {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": code}}


OPENAI_FIELDS = """model messages temperature top_p max_tokens max_completion_tokens seed frequency_penalty
presence_penalty logprobs top_logprobs tools tool_choice response_format reasoning_effort stop""".split()


def openai_reasoning(efforts=("low", "medium", "high"), answer=lambda _: "ok"):
    """A script with the rules of OpenAI's reasoning models, which take sampling settings only at effort none."""

    def script(request):
        body = request.body
        for name in body:
            if name not in OPENAI_FIELDS:
                return refusal(f"Unknown parameter: '{name}'.", name, "unknown_parameter")
        if "max_tokens" in body:
            words = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
            return refusal(f"Unsupported parameter: {words}", "max_tokens")
        if (effort := body.get("reasoning_effort", "medium")) not in efforts:
            return refusal(f"Unsupported value: 'reasoning_effort' does not support '{effort}'.", "reasoning_effort")
        if effort != "none":
            if body.get("temperature", 1) != 1:
                return refusal("Unsupported value: 'temperature' takes only the default (1) value.", "temperature")
            for name in ("top_p", "logprobs", "frequency_penalty", "presence_penalty"):
                if name in body:
                    return refusal(f"Unsupported parameter: '{name}' is not supported with this model.", name)
        reply = answer(request)
        reply = completion(reply) if isinstance(reply, str) else reply
        reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 0 if effort == "none" else 3}
        return reply

    return script


def judging(opinion):
    """A script for the default template. `opinion(prompt, candidate)` is the log-odds that the candidate is right."""

    def script(request):
        prompt, candidate, right, wrong = re.search(
            r"Question:\n(.*?)\n\n.*?Answer:\n(.*)\n\nIs the.*Correct: (.)\nIncorrect: (.)", request.text, re.S
        ).groups()
        odds = opinion(prompt, candidate)
        return completion("A", top={right: -0.7 + min(0, odds), wrong: -0.7 - max(0, odds)})

    return script
