"""A real server over scripted lineages."""

import json
import socket
import threading
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import openai
import uvicorn

import tiebreak
from support.scripted import completion

ASK = {"model": "any", "messages": [{"role": "user", "content": "What is it?"}]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


def serving(upstream):
    """For a fixture that takes a script or a MODEL for each lineage, and gives a client."""
    running = []

    def start(lineages=None, selector=None, **options):
        scripted = {name: upstream(script) for name, script in (lineages or {}).items() if callable(script)}
        app = tiebreak.create_app(
            (lineages or {}) | {name: server.url for name, server in scripted.items()}, selector, **options
        )
        listener, server = (
            socket.create_server(("127.0.0.1", 0)),
            uvicorn.Server(uvicorn.Config(app, log_level="error")),
        )
        running.append((server, threading.Thread(target=server.run, args=[[listener]])))
        running[-1][1].start()
        client = openai.OpenAI(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}/v1", api_key="client-key", max_retries=0
        )
        client.upstreams = scripted
        return client

    yield start
    for server, thread in running:
        server.should_exit = True
        thread.join()


def saying(*texts):
    return {chr(97 + n): lambda _, text=text: text for n, text in enumerate(texts)}


def fetch(client, path, body=None, **headers):
    try:
        with urlopen(Request(str(client.base_url.join(path)), body, headers)) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def calling(city):
    calls = [
        {
            "id": f"call-{city}",
            "type": "function",
            "function": {"name": "weather", "arguments": json.dumps({"city": city})},
        }
    ]
    return completion(None, finish_reason="tool_calls", tool_calls=calls)
