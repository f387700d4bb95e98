"""The official client against a real server, over scripted lineages and over llama.cpp."""

import json
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import openai
import pytest
import uvicorn
from support import COMMAND, free_port, lines, make_board, row_of, save, wait_until
from support.scripted import completion

import tiebreak
from tiebreak.selection.commit import Policy
from tiebreak.selection.vote import Vote

ASK = {"model": "any", "messages": [{"role": "user", "content": "What is it?"}]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


@pytest.fixture
def serve(upstream):
    """Takes a script or a MODEL for each lineage, and gives a client."""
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


def test_one_whole_reply_from_concurrent_lineages(serve):
    barrier = threading.Barrier(3, timeout=30)
    client = serve(
        {
            name: lambda r, say=say: (barrier.wait(), say(r))[1]
            for name, say in saying("#### 1", " So #### 2\n", "#### 2").items()
        }
    )
    reply = client.chat.completions.create(**ASK)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (" So #### 2\n", "stop")
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (30, 45)
    assert {"lineage": "b", "reason": "chosen", "p_correct": None, "calls": 3}.items() <= reply.tiebreak.items()
    assert [model.id for model in client.models.list()] == ["tiebreak"]
    assert 'tiebreak_picks_total{lineage="b",reason="chosen"} 1.0' in fetch(client, "/metrics")[1]


def test_what_passes_upstream(serve):
    client = serve(saying("x"))
    wanted = {"tools": TOOLS, "response_format": {"type": "json_object"}, "temperature": 0.3}
    client.chat.completions.create(**ASK, **wanted, extra_body={"api_base": "http://example.invalid", "base_url": "x"})
    (request,) = client.upstreams["a"].requests
    assert request.body == ASK | wanted | {"model": "scripted"}
    assert "client-key" not in str(request.headers)


def test_streaming_keeps_tool_calls_and_true_usage(serve):
    client = serve(saying(calling("Oslo"), calling("Rome"), calling("Rome")))
    with client.chat.completions.stream(**ASK, stream_options={"include_usage": True}) as stream:
        final = stream.get_final_completion()
    plain = client.chat.completions.create(**ASK, tools=TOOLS)
    for reply in (final, plain):
        (call,) = reply.choices[0].message.tool_calls
        assert (call.id, call.function.arguments, reply.choices[0].finish_reason) == (
            "call-Rome",
            '{"city": "Rome"}',
            "tool_calls",
        )
    *_, last = client.chat.completions.create(**ASK, stream=True, stream_options={"include_usage": True})
    assert (last.choices, last.usage.total_tokens) == ([], 45)


def test_a_slow_stream_is_kept_alive(serve, monkeypatch):
    monkeypatch.setattr("tiebreak.server.routes.KEEP_ALIVE_SECONDS", 0.01)
    heard = threading.Event()
    client = serve({"a": lambda _: (heard.wait(30), "late")[1]})
    with urlopen(
        Request(f"{client.base_url}chat/completions", json.dumps(ASK | {"stream": True}).encode())
    ) as response:
        assert response.readline().startswith(b":")
        heard.set()
        assert b'"content":"late"' in response.read()


def test_slow_dead_and_broken_lineages_are_left_out(serve):
    lineages = {
        "slow": lambda r: (r.wait_for_hang_up(30), "x")[1],
        "dead": f"http://127.0.0.1:{free_port()}/v1,model=m",
        "odd": lambda _: {"choices": [3]},
    }
    reply = serve(lineages | saying("alive"), timeout=1).chat.completions.create(**ASK)
    assert (reply.choices[0].message.content, set(reply.tiebreak["left_out"])) == ("alive", set(lineages))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("status", "expected"), [(500, 502), (400, 400)])
def test_losing_every_lineage_is_an_error_in_openais_shape(serve, status, expected, stream):
    with pytest.raises(openai.APIStatusError) as caught:
        serve(saying((status, {"error": {"message": "no"}}))).chat.completions.create(**ASK, stream=stream)
    assert (caught.value.status_code, set(caught.value.body)) == (expected, {"message", "type", "param", "code"})


def test_a_failed_selector_gives_the_default(serve):
    class Failing(Vote):
        def weigh(self, questions):
            raise RuntimeError("out of memory")

    reply = serve(saying("#### 1", "#### 2"), Failing(Policy()), default="b").chat.completions.create(**ASK)
    assert (reply.choices[0].message.content, reply.tiebreak["reason"]) == ("#### 2", "error")


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_cancels_the_calls(serve, stream):
    cancelled = []
    client = serve({"a": lambda request: (cancelled.append(request.wait_for_hang_up(30)), "x")[1]})
    with pytest.raises(openai.APITimeoutError):
        client.chat.completions.create(**ASK, stream=stream, timeout=1)
    wait_until(lambda: cancelled)
    assert cancelled == [True]


def test_concurrent_requests_share_passes_and_the_queue_is_bounded(serve):
    batches, go = [], threading.Event()

    class Waiting(Vote):
        def weigh(self, questions):
            batches.append(len(questions))
            go.wait(30)
            return super().weigh(questions)

    client, body = serve(selector=Waiting(Policy()), max_requests=6), json.dumps(row_of("1", "2")).encode()
    with ThreadPoolExecutor(6) as pool:
        waiting = [pool.submit(fetch, client, "select", body) for _ in range(6)]
        wait_until(lambda: "tiebreak_open_requests 6.0" in fetch(client, "/metrics")[1])
        assert (fetch(client, "select", body)[0], fetch(client, "/health")[0]) == (429, 200)
        go.set()
    assert [future.result()[0] for future in waiting] == [200] * 6
    assert len(batches) <= 3


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("select", b"x" * 2000, 413),
        ("select", [b"x" * 600] * 2, 413),
        ("select", b"{", 400),
        ("select", b'{"prompt": "?"}', 400),
        ("chat/completions", b'{"messages": []}', 400),
        ("chat/completions", json.dumps(ASK | {"n": 2}).encode(), 400),
        ("embeddings", b"{}", 404),
    ],
)
def test_refusals(serve, path, body, status):
    got, text = fetch(serve(saying("x"), max_bytes=1000), path, body)
    assert (got, bool(json.loads(text)["error"]["message"])) == (status, True)


def test_keys_and_origins(serve, cli, monkeypatch):
    assert "needs an API key" in cli("serve", "--host", "0.0.0.0").err
    assert fetch(serve(), "models", Origin="https://example.com")[0] == 403
    monkeypatch.setenv("TIEBREAK_API_KEY", "right")
    client = serve()
    with pytest.raises(openai.AuthenticationError):
        client.models.list()
    assert client.with_options(api_key="right").models.list().data
    assert (fetch(client, "/metrics")[0], fetch(client, "/health")[0]) == (401, 200)


def test_traffic_is_logged_as_records_on_request(serve, tmp_path):
    serve(saying("#### 1", "#### 2"), log=tmp_path / "log.jsonl").chat.completions.create(**ASK)
    (record,) = tiebreak.grade([row | {"gold": "2"} for row in lines(tmp_path / "log.jsonl")])
    assert [candidate.correct for candidate in record.candidates] == [False, True]
    assert (tmp_path / "log.jsonl").stat().st_mode & 0o077 == 0


def test_frugal_serving_makes_the_calls_that_generate_does(serve, light_selector):
    board = make_board(30, seed=2)
    said = {(row["prompt"], c["lineage"]): c["text"] for row in board for c in row["candidates"]}
    client = serve(
        {name: lambda r, name=name: said[r.text, name] for name in ("ant", "bee", "cat")}, light_selector, frugal=True
    )
    calls = [
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": row["prompt"]}]).tiebreak[
            "calls"
        ]
        for row in board
    ]
    lineages = {name: server.url for name, server in client.upstreams.items()}
    assert calls == [
        len(r.candidates)
        for r in tiebreak.generate([{"prompt": row["prompt"]} for row in board], lineages, follow=light_selector)
    ]
    assert sum(calls) < 90


def test_ollama_and_a_local_model_as_lineages(serve, upstream, tiny):
    native = {
        "message": {"content": "", "tool_calls": [{"function": {"name": "weather", "arguments": {"city": "Oslo"}}}]},
        "done_reason": "stop",
    }
    ollama = upstream(lambda _: native)
    client = serve({"o": f"{ollama.url},api=ollama", "local": tiny("llama")})
    reply = client.chat.completions.create(**ASK, tools=TOOLS)
    assert (reply.choices[0].message.tool_calls[0].function.arguments, list(reply.tiebreak["left_out"])) == (
        '{"city": "Oslo"}',
        ["local"],
    )
    assert (ollama.requests[0].body["truncate"], ollama.requests[0].body["tools"]) == (False, TOOLS)
    assert client.chat.completions.create(**ASK, max_tokens=3).usage.completion_tokens == 3


def test_over_llama_server(serve, llama_server):
    client = serve({"a": llama_server, "b": llama_server})
    ask = {
        "model": "m",
        "messages": [{"role": "user", "content": "What is the capital of France?"}],
        "temperature": 0,
        "max_tokens": 12,
    }
    plain = client.chat.completions.create(**ask).choices[0].message.content
    assert "Paris" in plain
    assert "Paris" in "".join(
        chunk.choices[0].delta.content or "" for chunk in client.chat.completions.create(**ask, stream=True)
    )
    assert client.chat.completions.create(**ask, tools=TOOLS).tiebreak["left_out"] == {}


def test_the_command_finishes_open_requests_and_logs_no_text(upstream):
    go, port = threading.Event(), free_port()
    slow = upstream(lambda _: (go.wait(30), "private reply")[1])
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="x")
    with subprocess.Popen(
        [*COMMAND, "serve", "--port", str(port), "--lineage", f"a={slow.url}"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert "Serving on" in process.stderr.readline()
            with ThreadPoolExecutor() as pool:
                reply = pool.submit(client.chat.completions.create, **ASK)
                wait_until(lambda: slow.requests)
                process.send_signal(signal.SIGTERM)
                time.sleep(0.5)
                go.set()
            assert reply.result().choices[0].message.content == "private reply"
            assert process.communicate(timeout=30)[1] == ""
        finally:
            process.kill()


def test_the_same_picks_from_every_interface(serve, cli, tmp_path, light_selector):
    rows = make_board(600, seed=7)
    data, library = (
        save(tmp_path / "rows.jsonl", rows),
        [pick.to_dict() for pick in tiebreak.select(rows, light_selector)],
    )
    assert cli("select", data, "--selector", light_selector, "-o", tmp_path / "cli.jsonl").code == 0
    subprocess.run(
        [*COMMAND, "select", data, "--selector", light_selector, "--ray", "local", "-o", tmp_path / "ray.jsonl"],
        check=True,
    )
    assert lines(tmp_path / "cli.jsonl") == lines(tmp_path / "ray.jsonl") == library
    client = serve(selector=light_selector)
    served = [client.post("/select", body=row, cast_to=object) for row in rows[:60]]
    assert [(p["text"], p["lineage"], p["reason"]) for p in served] == [
        (p["text"], p["lineage"], p["reason"]) for p in library[:60]
    ]
