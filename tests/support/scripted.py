"""A server on loopback whose replies a test scripts."""

import json
import re
import select
import threading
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
    """`script(request)` returns a reply's text, a JSON body, or a status with a body."""

    def __init__(self, script, owner=None):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.reply(200, {"data": [{"id": "scripted", "owned_by": owner}]})

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                requests.append(request := Request(self.path, self.headers, body, self.connection))
                result = script(request)
                self.reply(
                    *(
                        result
                        if isinstance(result, tuple)
                        else (200, completion(result) if isinstance(result, str) else result)
                    )
                )

            def reply(self, status, body):
                with suppress(OSError):
                    self.send_response(status)
                    self.send_header("Content-Type", "application/json")
                    self.send_header("retry-after-ms", "1")
                    self.end_headers()
                    self.wfile.write(json.dumps(body).encode())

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
    return {"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 5}}


def judging(opinion):
    """A script for the default template. `opinion(prompt, candidate)` is the log-odds that the candidate is right."""

    def script(request):
        prompt, candidate, right, wrong = re.search(
            r"Question:\n(.*?)\n\n.*?Answer:\n(.*)\n\nIs the.*Correct: (.)\nIncorrect: (.)", request.text, re.S
        ).groups()
        odds = opinion(prompt, candidate)
        return completion("A", top={right: -0.7 + min(0, odds), wrong: -0.7 - max(0, odds)})

    return script
