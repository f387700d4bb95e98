import json
import shutil
import signal
import subprocess
import threading
import time
from urllib.request import urlopen

import pytest
import torch
from support import COMMAND, free_port, lines, make_board, save, wait_until
from support.scripted import completion, refusal
from support.tiny import save_adapter
from transformers import AutoModelForCausalLM, AutoTokenizer

import tiebreak
from tiebreak import Decoding
from tiebreak.models import open_model
from tiebreak.records.digest import digest

PROMPTS = [{"id": n, "prompt": "Tell me " + "more " * n, "extra": n} for n in range(5)]


def texts(records):
    return [[candidate.text for candidate in record.candidates] for record in records]


@pytest.mark.parametrize("family", ["llama", "sliding", "delta-net", "learned-positions"])
def test_batched_greedy_decoding_is_the_stock_models(tiny, family):
    network, tokenizer = AutoModelForCausalLM.from_pretrained(tiny(family)), AutoTokenizer.from_pretrained(tiny(family))
    records = list(
        tiebreak.generate(PROMPTS, {"m": f"{tiny(family)},precision=float32"}, decoding=Decoding(max_tokens=24))
    )
    for row, record in zip(PROMPTS, records, strict=True):
        tokens = tokenizer.apply_chat_template(
            [{"role": "user", "content": row["prompt"]}], add_generation_prompt=True, return_tensors="pt"
        )
        with torch.inference_mode():
            expected = network.generate(**tokens, max_new_tokens=24, do_sample=False)[0, tokens.input_ids.shape[1] :]
        (candidate,) = record.candidates
        assert candidate.text == tokenizer.decode(expected, skip_special_tokens=True)
        assert (candidate.completion_tokens, record.extra("extra")) == (len(expected), row["extra"])
        assert candidate.finish_reason == ("stop" if expected[-1] == tokenizer.eos_token_id else "length")


def test_samples_are_seeded_and_do_not_depend_on_the_batch(tiny):
    def sampled(prompts, seed=0):
        lineages = {"m": f"{tiny('llama')},precision=float32"}
        return texts(tiebreak.generate(prompts, lineages, n=3, decoding=Decoding(1.0, 0.9, 150, seed)))

    together = sampled(PROMPTS)
    assert sampled(PROMPTS[2:3]) == together[2:3] != sampled(PROMPTS[2:3], seed=1)
    assert len(set(together[0])) == 3


def test_adapters_share_one_base(tiny, tmp_path):
    base = f"{tiny('llama')},precision=float32"
    specs = {"base": base} | {
        name: f"{base},adapter={save_adapter(tiny('llama'), tmp_path / name, n)}" for n, name in enumerate("xy")
    }
    alone = [
        texts(tiebreak.generate(PROMPTS[:1], {name: spec}, decoding=Decoding(max_tokens=12)))[0][0]
        for name, spec in specs.items()
    ]
    models = {name: open_model(spec) for name, spec in specs.items()}
    (record,) = tiebreak.generate(PROMPTS[:1], models, decoding=Decoding(max_tokens=12))
    assert texts([record]) == [alone]
    assert (
        len(set(alone))
        == len({lineage["fingerprint"] for lineage in record.extra("generation")["lineages"].values()})
        == 3
    )
    assert len({id(model.engine()) for model in models.values()}) == 1


def test_a_function_revises_a_draft():
    def reviser(messages, temperature):
        return f"{messages[-2]['content']} at {temperature}"

    assert texts(tiebreak.generate([{"prompt": "?", "draft": "first try"}], {"f": reviser})) == [["first try at 0.0"]]


def test_every_setting_is_sent_and_n_is_not(upstream):
    server = upstream(lambda request: (400, {}) if "n" in request.body else f"seed {request.body['seed']}")
    (record,) = tiebreak.generate(PROMPTS[:1], {"m": server.url}, n=3, decoding=Decoding(0.7, 0.9, 50))
    assert len(set(texts([record])[0])) == 3
    wanted = {
        "temperature": 0.7,
        "top_p": 0.9,
        "max_tokens": 50,
        "top_k": -1,
        "min_p": 0,
        "repetition_penalty": 1,
        "presence_penalty": 0,
    }
    assert wanted.items() <= server.requests[0].body.items()


def test_a_strict_service_gets_only_standard_settings(upstream):
    server = upstream(
        lambda request: (
            (400, {"error": {"message": "Unrecognized request argument: top_k"}}) if "top_k" in request.body else "ok"
        )
    )
    assert texts(tiebreak.generate(PROMPTS, {"m": server.url})) == [["ok"]] * 5


def test_requests_are_concurrent_within_their_bound(upstream):
    barrier, open_now, most = threading.Barrier(3, timeout=30), [], []

    def script(request):
        open_now.append(1)
        most.append(len(open_now))
        barrier.wait()
        open_now.pop()
        return "ok"

    prompts = [{"prompt": str(n)} for n in range(9)]
    assert texts(tiebreak.generate(prompts, {"m": f"{upstream(script).url},concurrency=3"})) == [["ok"]] * 9
    assert max(most) == 3


def test_failures_are_counted_and_a_second_run_fills_them(upstream):
    broken = {"Tell me "}
    server = upstream(lambda request: completion(None) if request.text in broken else "ok")
    run = tiebreak.generate(PROMPTS, {"m": server.url})
    first = list(run)
    assert (first[0].candidates, first[0].generation_errors[0]["reason"], run.summary.counts["error"]) == (
        [],
        "error",
        1,
    )
    broken.clear()
    second = list(tiebreak.generate(first, {"m": server.url}))
    assert (texts(second), second[0].to_dict().get("generation_errors"), len(server.requests)) == (
        [["ok"]] * 5,
        None,
        6,
    )
    with pytest.raises(tiebreak.InputError, match="other settings"):
        list(tiebreak.generate(second, {"n": server.url}, decoding=Decoding(max_tokens=3)))


def test_keys_go_only_where_they_are_named_and_are_never_kept(upstream, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    monkeypatch.setenv("MINE", "sk-secret")
    keyed = upstream(lambda r: (400, {"error": f"bad {r.headers['Authorization']}"}) if r.text == "Tell me " else "ok")
    other, output = upstream(lambda _: "ok"), tmp_path / "out.jsonl"
    result = cli(
        "generate",
        save(tmp_path / "p.jsonl", PROMPTS),
        "--lineage",
        f"a={keyed.url},key_env=MINE",
        "--lineage",
        f"b={other.url}",
        "-o",
        output,
    )
    assert keyed.requests[0].headers["Authorization"] == "Bearer sk-secret"
    assert "sk-" not in str(other.requests[0].headers) + result.err + output.read_text()
    assert "sk-secret" not in cli("generate", output, "--lineage", "a=http://me:sk-secret@example.invalid/v1").err


def test_ollama_is_told_not_to_truncate(upstream):
    top = [{"token": "A", "logprob": -1}, {"token": "B", "logprob": -3}]
    reply = {
        "message": {"content": "A"},
        "done_reason": "length",
        "prompt_eval_count": 9,
        "logprobs": [{"top_logprobs": top}],
    }
    server = upstream(lambda _: reply)
    model = open_model(f"{server.url},api=ollama,model=tiny,context=9000")
    assert model.log_odds([[{"role": "user", "content": "?"}]])[0].value == 2
    (record,) = tiebreak.generate(PROMPTS[:1], {"m": model})
    assert record.candidates[0].finish_reason == "length"
    for request in server.requests:
        assert request.path == "/api/chat"
        assert {"truncate": False, "shift": False, "think": False, "stream": False}.items() <= request.body.items()
        assert {"num_ctx": 9000, "top_k": 0, "repeat_penalty": 1}.items() <= request.body["options"].items()


def test_remote_loss_counts_only_the_reply(upstream):
    logprobs = {"tokens": ["Q", "\n\n", "ab", "c"], "token_logprobs": [None, -9, -1, -2]}
    model = open_model(upstream(lambda _: {"choices": [{"logprobs": logprobs}]}).url)
    assert model.loss([([{"role": "user", "content": "Q"}], "abc")]) == [1.5]


def test_resumes_after_a_kill(upstream, cli, tmp_path):
    stalled, released = threading.Event(), threading.Event()

    def script(request):
        if int(request.text) >= 64 and not released.is_set():
            stalled.set()
            request.wait_for_hang_up(60)
        return f"reply {request.text}"

    server, output = upstream(script), tmp_path / "out.jsonl"
    output.write_text("an earlier result")
    arguments = [
        "generate",
        save(tmp_path / "p.jsonl", [{"prompt": str(n)} for n in range(80)]),
        "--lineage",
        f"m={server.url}",
        "-o",
        output,
    ]
    with subprocess.Popen([*COMMAND, *arguments]) as process:
        wait_until(stalled.is_set)
        process.kill()
    released.set()
    time.sleep(0.1)
    assert output.read_text() == "an earlier result"
    assert "other settings or weights (temperature)" in cli(*arguments, "--temperature", 1).err
    assert cli(*arguments).code == 0
    assert [row["candidates"][0]["text"] for row in lines(output)] == [f"reply {n}" for n in range(80)]
    assert sum(int(request.text) < 64 for request in server.requests) == 64
    assert [path.name for path in tmp_path.glob("*out.jsonl*")] == ["out.jsonl"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_hung_run_and_keeps_finished_answers(upstream, cli, tmp_path, stop):
    hung, released = threading.Event(), threading.Event()

    def script(request):
        if request.text == "3" and not released.is_set():
            hung.set()
            request.wait_for_hang_up(100)
        return f"reply {request.text}"

    server, output = upstream(script), tmp_path / "out.jsonl"
    prompts = save(tmp_path / "p.jsonl", [{"prompt": str(n)} for n in range(5)])
    arguments = ["generate", prompts, "--lineage", f"m={server.url},concurrency=1", "-o", output]
    with subprocess.Popen([*COMMAND, *arguments]) as process:
        try:
            wait_until(hung.is_set)
            process.send_signal(stop)
            assert process.wait(50) == 128 + stop
        finally:
            process.kill()
    released.set()
    assert cli(*arguments).code == 0
    assert [row["candidates"][0]["text"] for row in lines(output)] == [f"reply {n}" for n in range(5)]
    assert not any("generation_errors" in row for row in lines(output))
    assert [request.text for request in server.requests] == list("012334")


def test_timeout_bounds_a_reply_that_trickles(upstream):
    def trickle(request):
        while not request.wait_for_hang_up(0.02):
            yield b" "

    with pytest.raises(tiebreak.ModelError, match=r"no reply in 0\.5 s"):
        list(tiebreak.generate(PROMPTS[:1], {"m": f"{upstream(trickle).url},model=m,timeout=0.5"}))


def test_a_run_whose_first_requests_fail_alike_stops(upstream):
    server, fine = upstream(lambda _: refusal("Add a payment method.", status=402)), upstream(lambda _: "ok")
    prompts = [{"prompt": str(n)} for n in range(500)]
    with pytest.raises(tiebreak.ModelError, match="status 402: Add a payment method"):
        list(tiebreak.generate(prompts, {"fine": fine.url, "m": server.url}))
    assert len(server.requests) <= 16


def test_rows_that_always_fail_do_not_stop_a_rerun(upstream):
    server = upstream(lambda request: refusal("Against our policy.") if int(request.text) >= 20 else "ok")
    rows = [{"prompt": str(n)} for n in range(10, 30)]
    for _ in range(2):
        rows = list(tiebreak.generate(rows, {"m": f"{server.url},concurrency=1"}))
        assert [len(row.candidates) for row in rows] == [1] * 10 + [0] * 10


def test_tools_formats_and_images_are_sent_or_reported(upstream):
    calls = [{"id": "c", "type": "function", "function": {"name": "weather", "arguments": "{}"}}]
    server = upstream(lambda _: completion(None, finish_reason="tool_calls", tool_calls=calls))
    offered = {
        "tools": [{"type": "function", "function": {"name": "weather"}}],
        "response_format": {"type": "json_object"},
    }
    run = tiebreak.generate([{"prompt": "?", **offered}], {"m": server.url, "f": lambda _, tools: str(len(tools))})
    (record,) = run
    assert offered.items() <= server.requests[0].body.items()
    assert [(c.text, c.tool_calls) for c in record.candidates] == [("", calls), ("1", None)]
    assert "f did not honour the request's response_format" in str(run.summary)

    blind = open_model(lambda _: "a guess")
    blind.takes = lambda _: set()
    image = [{"role": "developer", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    (record,) = tiebreak.generate([{"prompt": image}], {"m": server.url, "blind": blind})
    assert server.requests[1].body["messages"] == [image[0] | {"role": "system"}]
    assert (record.lineages(), "images" in record.generation_errors[0]["detail"]) == (["m"], True)


def test_token_log_probabilities_are_kept_on_request(upstream, cli, tmp_path):
    def script(request):
        reply = completion("18")
        if request.body.get("logprobs"):
            reply["choices"][0]["logprobs"] = {"content": [{"logprob": -0.5}, {"logprob": -2}]}
        return reply

    command = ["generate", save(tmp_path / "p.jsonl", PROMPTS[:1]), "--lineage", f"m={upstream(script).url}"]
    assert json.loads(cli(*command, "--logprobs").out)["candidates"][0]["logprobs"] == [-0.5, -2]
    assert "logprobs" not in json.loads(cli(*command).out)["candidates"][0]


def test_rows_that_the_first_release_generated_are_continued(upstream):
    old, new = upstream(lambda _: "old"), upstream(lambda _: "new")
    generation = {
        "decoding": {"temperature": 0.0, "top_p": 1.0, "max_tokens": 1024, "seed": 0},
        "lineages": {"a": {"model": old.url, "fingerprint": digest(old.url, "scripted", None, None)}},
    }
    rows = [
        {"prompt": "?", "candidates": [{"lineage": "a", "text": "kept"}], "generation": generation},
        {"prompt": "!"},
    ]
    assert texts(tiebreak.generate(rows, {"a": old.url, "b": new.url})) == [["kept", "new"], ["old", "new"]]
    assert {request.text: request.body.get("max_tokens") for request in new.requests} == {"?": 1024, "!": None}
    for lineage, decoding in ((new.url, Decoding()), (old.url, Decoding(thinking="on"))):
        with pytest.raises(tiebreak.InputError, match="other settings"):
            list(tiebreak.generate(rows, {"a": lineage}, decoding=decoding))


def test_frugal_generation_follows_the_selector(light_selector):
    board = make_board(60, seed=2)
    said = {(row["prompt"], c["lineage"]): c["text"] for row in board for c in row["candidates"]}
    lineages = {name: lambda messages, name=name: said[messages[0]["content"], name] for name in ("cat", "bee", "ant")}
    records = list(tiebreak.generate([{"prompt": row["prompt"]} for row in board], lineages, follow=light_selector))
    order = json.loads((light_selector / "selector.json").read_text())["plan"]["order"]
    assert all(record.lineages() == order[: len(record.candidates)] for record in records)
    assert 60 < sum(len(record.candidates) for record in records) < 160


def test_llama_server_generates(llama_server):
    (record,) = tiebreak.generate(
        [{"prompt": "What is the capital of France?"}], {"m": llama_server}, decoding=Decoding(max_tokens=16)
    )
    assert "Paris" in record.candidates[0].text


THINKING_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.reasoning_content %}<think>\n{{ message.reasoning_content }}\n</think>\n\n{% endif %}"
    "{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n"
    "{% if not enable_thinking %}\n</think>\n\n{% endif %}{% endif %}"
)


def test_a_thinking_lineage_on_llama_server(llama_server):
    """The same weights, with a template that opens a thinking block and a budget that closes it."""
    with urlopen(llama_server.removesuffix("v1") + "props") as response:
        weights, port = json.load(response)["model_path"], free_port()
    options = f"--host 127.0.0.1 --port {port} -c 1024 -np 1 -t 1 --jinja --offline --reasoning-budget 4".split()
    command = [shutil.which("llama-server"), "-m", weights, *options, "--chat-template", THINKING_TEMPLATE]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            url = f"http://127.0.0.1:{port}/v1"
            schema = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
            form = {
                "type": "json_schema",
                "json_schema": {"name": "city", "schema": schema | {"additionalProperties": False}},
            }
            rows = [{"prompt": "What is the capital of France?"}, {"prompt": "Name a city.", "response_format": form}]
            lineages = {"on": f"{url},thinking=on,retries=20", "off": f"{url},retries=20"}
            plain, shaped = tiebreak.generate(rows, lineages, decoding=Decoding(max_tokens=24, logprobs=True))
        finally:
            process.kill()
    thinking, direct = plain.candidates
    assert thinking.reasoning
    assert (direct.reasoning, "think>" in thinking.text + direct.text) == (None, False)
    assert len(direct.logprobs) == direct.completion_tokens
    assert all(value <= 0 for value in direct.logprobs)
    assert [json.loads(candidate.text) for candidate in shaped.candidates] == [{"city": "Paris"}] * 2
    assert not any("left_out" in about for about in plain.extra("generation")["lineages"].values())
