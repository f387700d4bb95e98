"""The official client against a real server, over scripted lineages and over llama.cpp."""

import json
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

import openai
import pytest
from support import COMMAND, free_port, lines, make_board, row_of, save, wait_until
from support.scripted import completion, openai_reasoning, refusal
from support.serving import ASK, TOOLS, calling, fetch, saying, serving

import tiebreak
from tiebreak.models import open_model
from tiebreak.selection.commit import Policy
from tiebreak.selection.vote import Vote

serve = pytest.fixture(serving)
IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]}]


class Watching(Vote):
    """Keeps the records that it is asked about."""

    def __init__(self, decoding=None):
        super().__init__(Policy())
        vars(self).update(seen=[], trained=decoding)

    decoding = property(lambda self: self.trained)

    def pick(self, records):
        self.seen.extend(records)
        return super().pick(records)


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
    assert [model.id for model in client.models.list()] == [client.models.retrieve("tiebreak").id] == ["tiebreak"]
    assert 'tiebreak_picks_total{lineage="b",reason="chosen"} 1.0' in fetch(client, "/metrics")[1]


def test_what_passes_upstream(serve):
    client = serve(saying("x"))
    wanted = {"tools": TOOLS, "response_format": {"type": "json_object"}, "temperature": 0.3}
    wanted |= {"functions": [TOOLS[0]["function"]], "service_tier": "flex"}
    reply = client.chat.completions.create(**ASK, **wanted, extra_body={"api_base": "x", "base_url": "x"})
    assert reply.tiebreak["ignored"] == ["api_base", "base_url"]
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
def test_losing_every_lineage_is_an_error_that_keeps_its_meaning(serve, stream):
    limited = (*refusal("no", code="insufficient_quota", status=429), {"Retry-After": "7"})
    replies = {}
    client = serve({name: lambda _, name=name: replies[name] for name in "ab"})
    for replies["a"], replies["b"], status, code in [
        (refusal("no", status=500), refusal("no"), 502, "all_lineages_failed"),
        (refusal("no", status=401), refusal("no", status=401), 502, "all_lineages_failed"),
        (refusal("no"), refusal("no", code="other"), 400, "refused_by_lineages"),
        (refusal("no", code="content_filter"), refusal("no", code="content_filter"), 400, "content_filter"),
        (refusal("no", code="context_length_exceeded"), refusal("prompt is too long"), 400, "context_length_exceeded"),
        (refusal("no", status=504), refusal("no", status=504), 504, "lineages_timed_out"),
        (refusal("no", status=503), refusal("no", status=529), 503, "lineages_overloaded"),
        (refusal("no", status=500), limited, 429, "insufficient_quota"),
    ]:
        with pytest.raises(openai.APIStatusError, match=r"a: status \d+: no") as caught:
            client.chat.completions.create(**ASK, stream=stream)
        assert (caught.value.status_code, caught.value.code) == (status, code)
        assert set(caught.value.body) == {"message", "type", "param", "code"}
    assert caught.value.response.headers["Retry-After"] == "7"


def test_a_reasoning_lineage_stays_in_and_says_what_it_did_not_take(serve):
    client = serve({"a": lambda _: "ok", "o": openai_reasoning()})
    about = client.chat.completions.create(**ASK, max_tokens=50, temperature=0).tiebreak
    assert (about["reason"], about["left_out"], about["not_taken"]) == ("unanimous", {}, {"o": ["temperature"]})
    assert client.upstreams["o"].requests[-1].body["max_completion_tokens"] == 50
    assert client.chat.completions.create(**ASK, temperature=1).tiebreak["not_taken"] == {}


def test_a_lone_survivor_is_not_unanimous(serve):
    about = serve(saying("ok", (500, {}))).chat.completions.create(**ASK).tiebreak
    assert (about["reason"], list(about["left_out"])) == ("fallback", ["b"])


def test_lineages_decode_as_in_training_unless_the_client_says(serve):
    decoding = tiebreak.Decoding(0.7, 0.9, 300, thinking="off", logprobs=True)
    reply = completion("ok")
    reply["choices"][0]["logprobs"] = {"content": [{"token": "ok", "logprob": -1}]}
    selector = Watching(vars(decoding))
    client = serve(saying(reply), selector)
    server = client.upstreams["a"]
    (generated,) = tiebreak.generate([{"prompt": ASK["messages"]}], {"a": server.url}, decoding=decoding)
    assert client.chat.completions.create(**ASK).choices[0].logprobs is None
    offline, served = (request.body for request in server.requests)
    assert served | {"seed": offline["seed"]} == offline
    assert selector.seen[0].candidates[0].logprobs == [-1]
    fingerprint = selector.seen[0].extra("generation")["lineages"]["a"]["fingerprint"]
    assert fingerprint == generated.extra("generation")["lineages"]["a"]["fingerprint"]

    client.chat.completions.create(**ASK, temperature=0, reasoning_effort="xhigh", tools=TOOLS)
    body = server.requests[-1].body
    assert (body["temperature"], body["top_p"], body["reasoning_effort"]) == (0, 0.9, "xhigh")
    assert (body["chat_template_kwargs"]["enable_thinking"], selector.seen[-1].tools) == (True, TOOLS)


def test_new_weights_behind_a_running_server_reach_the_selector(serve, monkeypatch):
    monkeypatch.setattr("tiebreak.server.identities.REFRESH_SECONDS", 0)
    selector = Watching()
    client = serve(saying("ok") | {"down": f"http://127.0.0.1:{free_port()}/v1,model=m,retries=0"}, selector)

    def lineages():
        client.chat.completions.create(**ASK)
        return selector.seen[-1].extra("generation")["lineages"]

    before = lineages()
    assert list(before) == ["a"]
    client.upstreams["a"].listing[0]["root"] = "/weights/v2"
    wait_until(lambda: lineages() != before)


@pytest.mark.parametrize("selector_is_quick", [False, True])
def test_one_slow_function_call_or_large_row_holds_up_no_other(serve, selector_is_quick):
    stuck, go = threading.Semaphore(0), threading.Event()

    def stall(text, word):
        if word in text:
            stuck.release()
            go.wait(100)
        return text

    class Slow(Vote):
        is_quick = selector_is_quick

        def weigh(self, questions):
            stall(" ".join(question.text for question in questions), "large")
            return super().weigh(questions)

    lineages = {"a": open_model(lambda messages: stall(messages[0]["content"], "slow")), "b": lambda _: "#### 2"}
    client = serve(lineages, Slow(Policy()))

    def ask(text):
        return client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}], timeout=50)

    with ThreadPoolExecutor(16) as pool:
        try:
            large = "large" + "." * 70_000 * selector_is_quick
            waiting = [pool.submit(ask, f"{word} #### 1") for word in ("slow", large) * 8]
            assert all(stuck.acquire(timeout=50) for _ in waiting)
            assert ask("fast #### 1").tiebreak["left_out"] == {}
            assert not any(future.done() for future in waiting)
        finally:
            go.set()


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
        uses_local_model, is_quick = True, False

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
        ("chat/completions", json.dumps(ASK | {"tools": ["x"]}).encode(), 400),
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


def test_change_drift_reviews_and_reasons_are_reported(serve, upstream, caplog):
    servers = {name: upstream(lambda _: "The answer is 4.") for name in ("ant", "bee", "cat")}
    lineages = {name: server.url for name, server in servers.items()}
    (made,) = tiebreak.generate([{"prompt": "?"}], lineages, decoding=tiebreak.Decoding(0.6, max_tokens=77))
    selector = tiebreak.fit([row | {"generation": made.extra("generation")} for row in make_board(400, seed=1)])
    servers["bee"].listing[0]["root"] = "/weights/v2"
    assert serve(lineages, selector, rename={"bee": "bee"}).chat.completions.create(**ASK).tiebreak["why"] is None
    assert "has changed" not in caplog.text

    client = serve(lineages, selector, explain=True, min_accuracy=0.7)
    assert "Lineage bee has changed since training" in caplog.text
    *_, about = (client.chat.completions.create(**ASK).tiebreak for _ in range(30))
    assert {"temperature": 0.6, "max_tokens": 77}.items() <= servers["ant"].requests[-1].body.items()
    assert (about["needs_review"], about["why"]) == (True, ["3 of 3 replies give this answer."])
    assert {
        "tiebreak_needs_review_total 30.0",
        'tiebreak_changed_lineage_picks_total{lineage="bee"} 30.0',
        'tiebreak_drift_share{data="recent",measure="differ"} 0.0',
        'tiebreak_drifted{measure="differ"} 1.0',
    } <= set(fetch(client, "/metrics")[1].splitlines())
    assert (caplog.text.count("has changed"), caplog.text.count("the answers differ on 0%")) == (1, 1)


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


def test_ollama_as_a_lineage(serve, upstream):
    calls = [{"function": {"name": "weather", "arguments": {"city": "Oslo"}}}]
    ollama = upstream(lambda _: {"message": {"content": "", "thinking": "Hm.", "tool_calls": calls}})
    client = serve({"o": f"{ollama.url},api=ollama"})
    reply = client.chat.completions.create(model="m", messages=IMAGE, tools=TOOLS, reasoning_effort="low", user="me")
    message, body = reply.choices[0].message, ollama.requests[0].body
    assert (message.tool_calls[0].function.arguments, message.reasoning) == ('{"city": "Oslo"}', "Hm.")
    assert (body["truncate"], body["tools"], body["think"]) == (False, TOOLS, "low")
    assert (body["messages"][0]["images"], reply.tiebreak["not_taken"]) == (["AAAA"], {"o": ["user"]})

    client.chat.completions.create(
        **ASK, tools=TOOLS, tool_choice="none", extra_body={"thinking": {"type": "disabled"}}
    )
    assert ("tools" in ollama.requests[1].body, ollama.requests[1].body["think"]) == (False, False)
    with pytest.raises(openai.BadRequestError, match="cannot take tool_choice"):
        client.chat.completions.create(**ASK, tools=TOOLS, tool_choice="required")
    linked = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": f"{ollama.url}/cat.png"}}]}]
    with pytest.raises(openai.BadRequestError, match="base64"):
        client.chat.completions.create(model="m", messages=linked)


def test_models_inside_the_server_as_lineages(serve, tiny):
    client = serve({"local": tiny("llama"), "f": open_model(lambda messages: json.dumps(messages))})
    plain = client.chat.completions.create(**ASK, max_tokens=3, response_format={"type": "text"}, presence_penalty=1)
    assert (plain.usage.completion_tokens, plain.tiebreak["left_out"]) == (3, {})
    assert plain.tiebreak["not_taken"] == {"local": ["presence_penalty"], "f": ["presence_penalty"]}
    reply = client.chat.completions.create(model="m", messages=[{"role": "developer", "content": "Be brief."}, *IMAGE])
    assert json.loads(reply.choices[0].message.content) == [{"role": "system", "content": "Be brief."}, *IMAGE]
    assert "cannot take images" in reply.tiebreak["left_out"]["local"]
    with pytest.raises(openai.BadRequestError, match="cannot take logit_bias"):
        client.chat.completions.create(**ASK, logit_bias={"1": 5})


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
    assert (
        "Paris"
        in client.responses.create(model="m", input=ask["messages"], temperature=0, max_output_tokens=12).output_text
    )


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
