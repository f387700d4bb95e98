"""Each service's rules, scripted on loopback. No test here reaches a real provider."""

import asyncio
import json
import math
import pickle
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.scripted import OPENAI_FIELDS, completion, openai_reasoning, refusal

import tiebreak
from tiebreak import Decoding
from tiebreak.models import open_model
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Failure, NoLogOdds
from tiebreak.models.remote import names
from tiebreak.models.remote.dialect import NEUTRAL, Dialect, switches
from tiebreak.models.remote.errors import from_body
from tiebreak.models.spec import needs_trust

HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
SCHEMA = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "object", "properties": {}}}}


def generated(model, *, rows=1, row=None, **decoding):
    """The last row's only candidate, and what the row says of its lineage."""
    prompts = [{"prompt": f"Question {n}", **(row or {})} for n in range(rows)]
    *_, record = tiebreak.generate(prompts, {"m": model}, decoding=Decoding(**decoding))
    (candidate,) = record.candidates
    return candidate, record.extra("generation")["lineages"]["m"]


def test_openai_reasoning_model_without_effort_none(upstream):
    server = upstream(openai_reasoning())
    model = open_model(server.url)
    _, about = generated(model, max_tokens=500)
    assert about["sent"] == {"max_completion_tokens": 500}
    assert about["left_out"] == ["temperature", "thinking", "top_p"]
    learning = len(server.requests)
    generated(model, rows=20, max_tokens=500)
    assert len(server.requests) == learning + 20
    with pytest.raises(NoLogOdds, match="logprobs"):
        model.log_odds([HELLO])


def test_openai_reasoning_model_keeps_sampling_at_effort_none(upstream):
    script = openai_reasoning(("none", "high"), lambda _: completion("A", top={"A": -1, "B": -3}))
    model = open_model(upstream(script).url)
    assert generated(model, thinking="high")[1]["sent"] == {"reasoning_effort": "high"}
    _, about = generated(model)
    assert (about["sent"]["temperature"], about["sent"]["reasoning_effort"], about.get("left_out")) == (0, "none", None)
    assert model.log_odds([HELLO])[0].value == 2


def responses_only(request):
    if not request.path.endswith("/responses"):
        return refusal("This model is only supported in v1/responses and not in v1/chat/completions.", status=404)
    for name in request.body:
        if name not in "model input store reasoning max_output_tokens tools text".split():
            return refusal(f"Unknown parameter: '{name}'.", name)
    if request.body.get("reasoning", {}).get("effort") == "none":
        return refusal("Unsupported value: 'none' is not supported with this model.", "reasoning.effort")
    output = [
        {"id": "r", "type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"id": "m", "type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Look."}]},
        {"type": "function_call", "call_id": "c", "name": "weather", "arguments": "{}"},
    ]
    return {"object": "response", "status": "completed", "output": output, "usage": {"input_tokens": 9}}


@pytest.mark.parametrize("spelling", ["{url}", "{url},api=responses", "openai/pro,base_url={url}"])
def test_a_model_on_the_responses_api_only(upstream, monkeypatch, spelling):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted")
    server, row = upstream(responses_only), {"tools": TOOLS, "response_format": SCHEMA}
    candidate, _ = generated(spelling.format(url=server.url), row=row, max_tokens=99)
    assert (candidate.text, candidate.reasoning, candidate.tool_calls[0]["id"]) == ("Look.", "Hm.", "c")
    body = server.requests[-1].body
    assert (body["max_output_tokens"], body["store"], body["text"]["format"]["name"]) == (99, False, "x")
    assert (body["tools"][0]["name"], body["tools"][0]["strict"]) == ("weather", False)


def test_azures_classic_url(upstream, monkeypatch):
    monkeypatch.setenv("AZURE_KEY", "azure-secret")
    server = upstream(openai_reasoning())
    path = "/openai/deployments/mine/chat/completions?api-version=2025-04-01-preview"
    generated(f"{server.url.removesuffix('/v1')}{path},key_env=AZURE_KEY")
    request = server.requests[-1]
    assert (request.path, request.headers["api-key"], request.body["model"]) == (path, "azure-secret", "mine")
    with pytest.raises(tiebreak.InputError, match="any query but api-version"):
        open_model(f"{server.url}?api-version=1&key=secret")


@pytest.mark.parametrize(
    ("refuses_each", "decoding", "kept"),
    [(False, {}, {"temperature"}), (False, {"temperature": 1, "top_p": 0.9}, {"top_p"}), (True, {}, set())],
)
def test_anthropics_compatible_route(upstream, refuses_each, decoding, kept):
    def script(request):
        sampling = request.body.keys() & {"temperature", "top_p"}
        if len(sampling) == 2:
            return refusal("`temperature` and `top_p` cannot both be specified for this model. Please use only one.")
        return refusal(f"`{min(sampling)}` is deprecated for this model.") if sampling and refuses_each else "ok"

    model = open_model(upstream(script).url)
    _, about = generated(model, logprobs=True, **decoding)
    assert (about["sent"].keys() & {"temperature", "top_p"}, "logprobs" in about["left_out"]) == (kept, True)
    with pytest.raises(NoLogOdds, match="no log-probabilities"):
        model.log_odds([HELLO])


def gemini_error(unknown):
    words = "\n".join(f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.' for name in unknown)
    return 400, [{"error": {"code": 400, "message": words, "status": "INVALID_ARGUMENT"}}]


def mistral_error(unknown):
    faults = [{"type": "extra_forbidden", "loc": ["body", n], "msg": "Extra inputs are not permitted"} for n in unknown]
    return 422, {"object": "error", "message": {"detail": faults}}


@pytest.mark.parametrize(
    ("error", "lacks"),
    [(gemini_error, {"frequency_penalty", "seed"}), (mistral_error, {"seed", "reasoning_effort"})],
)
def test_services_that_refuse_every_unknown_field(upstream, error, lacks):
    def script(request):
        unknown = [name for name in request.body if name not in OPENAI_FIELDS or name in lacks]
        return error(unknown) if unknown else "ok"

    _, about = generated(upstream(script).url, temperature=0.5)
    assert (about["sent"]["temperature"], about["sent"]["presence_penalty"], about["left_out"]) == (0.5, 0, ["seed"])


OURS = NEUTRAL | switches("off")
SAMPLING = {"temperature": 0, "top_p": 1, "seed": 1}


@given(
    st.sets(st.sampled_from([*OURS, *SAMPLING])),
    st.sampled_from([gemini_error, mistral_error, lambda names: refusal(f"Unknown parameter: '{names[-1]}'.")]),
)
def test_exactly_the_refused_fields_are_dropped(refused, error):
    async def post(_, settings):
        if unknown := sorted(refused & settings.keys()):
            status, body = error(unknown)
            raise from_body(body, status)
        return {}

    asked = OURS | SAMPLING | {"tools": TOOLS, "max_tokens": 5}
    _, sent = asyncio.run(Dialect().send(post, HELLO, asked, ours=OURS, needed=()))
    assert sent == {name: value for name, value in asked.items() if name not in refused}


@pytest.mark.parametrize(
    ("field", "words", "kept"),
    [
        ("chat_template_kwargs", "chat_template is not supported for Mistral tokenizers.", "top_k"),
        ("presence_penalty", "Model x does not support parameter presencePenalty.", "frequency_penalty"),
        ("frequency_penalty", "Penalty is not enabled for this model", "top_k"),
        ("reasoning", "Reasoning is mandatory for this endpoint and cannot be disabled.", "top_k"),
        ("top_k", "top_k must be greater than 0", "min_p"),
        ("min_p", "Bad request", "temperature"),
    ],
)
def test_a_refusal_in_other_words(upstream, field, words, kept):
    _, about = generated(upstream(lambda request: refusal(words) if field in request.body else "ok").url)
    assert field not in about["sent"]
    assert kept in about["sent"]


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("temperature must be at most 2", ""),
        ("Unsupported parameter: 'tools'", ""),
        ("max_tokens is not supported, nor is max_completion_tokens", ""),
        ("Unknown parameter: 'top_k'", ",set.top_k=5"),
    ],
)
def test_a_wrong_value_a_limit_tools_and_a_set_field_are_never_dropped(upstream, words, options):
    server = upstream(lambda _: refusal(words))
    with pytest.raises(tiebreak.ModelError, match=words):
        generated(server.url + options, row={"tools": TOOLS}, temperature=3, max_tokens=9)
    for request in server.requests:
        assert {"temperature", "tools", "top_k"} <= request.body.keys()
        assert request.body.keys() & {"max_tokens", "max_completion_tokens"}


@pytest.mark.parametrize(
    ("is_off", "message"),
    [
        (lambda body: body.get("thinking") == {"type": "disabled"}, {"reasoning_content": "Hm."}),
        (lambda body: body.get("reasoning") == {"effort": "none"}, {"reasoning_details": [{"text": "Hm."}]}),
        (lambda body: body.get("chat_template_kwargs", {}).get("enable_thinking") is False, {"reasoning": "Hm."}),
        (lambda body: body.get("chat_template_kwargs", {}).get("thinking") is False, {"reasoning": "Hm."}),
        (lambda body: body.get("reasoning_effort") == "none", {"reasoning_content": "Hm."}),
    ],
    ids=["deepseek", "openrouter", "vllm-qwen", "vllm-deepseek", "sglang-llamacpp"],
)
def test_thinking_is_switched_and_kept_with_no_limit(upstream, is_off, message):
    server = upstream(lambda request: "18" if is_off(request.body) else completion("18", **message))
    assert generated(server.url)[0].reasoning is None
    for model, thinking in ((server.url, "on"), (server.url, "auto"), (f"{server.url},thinking=on", "off")):
        candidate, _ = generated(model, thinking=thinking)
        assert (candidate.text, candidate.reasoning) == ("18", "Hm.")
    assert not any("max_tokens" in request.body for request in server.requests)


def test_thinking_as_parts_of_the_content(upstream):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "18"}]
    candidate, about = generated(upstream(lambda _: completion(parts)).url)
    assert (candidate.text, candidate.reasoning, about["left_out"]) == ("18", "Hm.", ["thinking"])


@pytest.mark.parametrize(
    ("words", "is_fine"),
    [
        (
            "The reasoning_content in the thinking mode must be passed back to the API.",
            lambda m: "reasoning_content" in m,
        ),
        ("messages.1.assistant.reasoning: Extra inputs are not permitted", lambda m: "reasoning" not in m),
    ],
)
def test_earlier_reasoning_is_sent_back_or_left_out_as_the_server_wants(upstream, words, is_fine):
    server = upstream(lambda request: "ok" if is_fine(request.body["messages"][1]) else refusal(words))
    chat = [*HELLO, {"role": "assistant", "content": "Hi", "reasoning": "Hm."}, *HELLO]
    assert generated(server.url, row={"prompt": chat}, thinking="on")[1]["sent"]["thinking"] == {"type": "enabled"}
    assert server.requests[-1].body["messages"][1].get("reasoning_content", "Hm.") == "Hm."


def test_ollamas_thinking(upstream):
    def script(request):
        model, think = request.body["model"], request.body.get("think")
        if (model == "plain" and think) or (model == "qwen" and isinstance(think, str)):
            return 400, {"error": f'"{model}" does not support thinking'}
        return {"message": {"content": "18", "thinking": "Hm." if think or model == "gpt-oss" else ""}}

    server = upstream(script)
    for model, thinking, think, reasoning, left_out in [
        ("qwen", "off", False, None, None),
        ("qwen", "high", True, "Hm.", None),
        ("gpt-oss", "high", "high", "Hm.", None),
        ("gpt-oss", "off", False, "Hm.", ["thinking"]),
        ("plain", "on", None, None, ["thinking"]),
    ]:
        candidate, about = generated(f"{server.url},api=ollama,model={model}", thinking=thinking)
        got = server.requests[-1].body.get("think"), candidate.reasoning, about.get("left_out")
        assert got == (think, reasoning, left_out)
        assert server.requests[-1].body["options"]["num_ctx"] == (32768 if think else 8192)


@pytest.mark.parametrize(
    ("reply", "reason", "words"),
    [
        ((404, {"error": "model 'x' not found"}), "error", "status 404: model 'x' not found"),
        ((429, [{"error": {"code": 429, "message": "Quota: maximum 9 tokens"}}]), "error", "Quota"),
        ((504, {"error": {"message": "the upstream took too long"}}), "error", "status 504"),
        ((200, "<html>Sign in"), "error", "not JSON: <html>Sign in"),
        ((200, {"error": {"message": "No provider"}}), "error", "No provider"),
        ((400, {"error": {"message": "Bad", "metadata": {"raw": "prompt is too long"}}}), "too_long", "prompt is"),
        (refusal("Shorten it.", code="context_length_exceeded"), "too_long", "Shorten it."),
        (refusal("Incorrect API key provided: sk-sec***alue.", status=401), "error", "provided: [key]; name the key"),
    ],
)
def test_a_failure_keeps_the_servers_words(upstream, monkeypatch, reply, reason, words):
    monkeypatch.setenv("MINE", "sk-secret-value")
    (failure,) = open_model(f"{upstream(lambda _: reply).url},retries=0,key_env=MINE").generate(
        [HELLO], Decoding(), [0]
    )
    assert failure.reason == reason
    assert words in failure.detail


@pytest.mark.parametrize(("tokens", "is_cut"), [(1, False), (2050, True), (8000, False)])
def test_a_silent_cut_is_told_from_a_placeholder_count(upstream, tokens, is_cut):
    model = open_model(upstream(lambda _: completion("ok", prompt_tokens=tokens)).url)
    (reply,) = model.generate([[{"role": "user", "content": "word " * 8000}]], Decoding(), [0])
    assert isinstance(reply, Failure) == is_cut


def test_options_set_and_omit_fields_and_headers(upstream, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret-token")
    server = upstream(lambda _: "ok")
    fields = 'set.stop=["a","b"],set.top_k=40,set.tier=flex,set.ids=[1,2,3],omit=seed+top_p,omit=min_p'
    fields += ',set.chat_template_kwargs={"x":1,"y":2}'
    headers = "header.X-Team=red,header_env.X-Token=TOKEN,header.Authorization="
    _, about = generated(f"{server.url},{fields},{headers}")
    (request,) = server.requests
    assert {"stop": ["a", "b"], "top_k": 40, "tier": "flex", "ids": [1, 2, 3]}.items() <= request.body.items()
    assert not request.body.keys() & {"seed", "top_p", "min_p"}
    assert request.body["chat_template_kwargs"] == {"enable_thinking": False, "thinking": False, "x": 1, "y": 2}
    assert [request.headers[name] for name in ("X-Team", "X-Token", "Authorization")] == ["red", "secret-token", None]
    assert "secret" not in json.dumps(about)
    assert about["fingerprint"] != open_model(server.url).fingerprint
    for wrong, words in (
        ("set.stop=[a", "not valid JSON"),
        ("omit=messages", "cannot be set"),
        ("set=1", "option set"),
    ):
        with pytest.raises(tiebreak.InputError, match=words):
            open_model(f"{server.url},{wrong}")


@pytest.mark.parametrize("spelling", ["{url},key_env=DEEPSEEK_API_KEY", "deepseek:chat,base_url={url}"])
def test_openais_account_headers_go_to_no_other_server(upstream, monkeypatch, spelling):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: for-openai\nauthorization: Bearer for-openai")
    monkeypatch.setenv("OPENAI_ORG_ID", "for-openai")
    monkeypatch.setenv("DEEPSEEK_API_KEY", "its-own-key")
    server = upstream(lambda _: "ok")
    generated(spelling.format(url=server.url))
    assert "for-openai" not in str(server.requests[0].headers)
    assert server.requests[0].headers.get_all("Authorization") == ["Bearer its-own-key"]


def test_openai_and_azure_by_name(upstream, monkeypatch):
    server = upstream(openai_reasoning())
    monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-scripted")
    for name, path in (("openai", "/v1/chat/completions"), ("azure", "/v1/openai/v1/chat/completions")):
        model = pickle.loads(pickle.dumps(open_model(f"{name}/o9,base_url={server.url},header.X-Team=red")))
        candidate, about = generated(model, max_tokens=50, row={"tools": TOOLS})
        request = server.requests[-1]
        assert (candidate.text, about["model"], request.path, request.headers["X-Team"]) == (
            "ok",
            f"{name}:o9",
            path,
            "red",
        )
        assert (request.body["model"], request.body["max_completion_tokens"], request.body["tools"]) == (
            "o9",
            50,
            TOOLS,
        )
        assert open_model(model.pinned).fingerprint == model.fingerprint


def test_anthropic_by_name(upstream, monkeypatch):
    def script(request):
        body = request.body
        thinks = body["thinking"]["type"] != "disabled"
        if body["max_tokens"] > 16000:
            return refusal(f"max_tokens: {body['max_tokens']} > 16000, which is the maximum allowed number of tokens")
        if "temperature" in body and "top_p" in body:
            return refusal("`temperature` and `top_p` cannot both be specified for this model.")
        if thinks and "temperature" in body:
            return refusal("`temperature` may only be set to 1 when thinking is enabled.")
        content = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}] * thinks + [
            {"type": "text", "text": "18"}
        ]
        reply = {"id": "x", "type": "message", "role": "assistant", "model": "claude-9", "content": content}
        return reply | {"stop_reason": "end_turn", "usage": {"input_tokens": 9, "output_tokens": 2}}

    server = upstream(script)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-scripted")
    model = open_model(f"anthropic/claude-9,base_url={server.url.removesuffix('/v1')},set.top_k=3")
    candidate, about = generated(model, row={"response_format": SCHEMA})
    request = server.requests[-1]
    assert (candidate.text, about["left_out"], request.path) == ("18", ["seed", "top_p"], "/v1/messages")
    assert (request.headers["x-api-key"], request.body["max_tokens"], request.body["top_k"]) == (
        "sk-ant-scripted",
        16000,
        3,
    )
    assert request.body["output_config"]["format"]["type"] == "json_schema"
    assert generated(model, thinking="on")[0].reasoning == "Hm."
    with pytest.raises(NoLogOdds):
        model.log_odds([HELLO])


def test_gemini_by_name(upstream, monkeypatch):
    parts = [{"text": "Hm.", "thought": True}, {"text": "18"}]
    reply = {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}
    limited = 429, {"error": {"code": 429, "message": "Out of quota.", "status": "RESOURCE_EXHAUSTED"}}
    server = upstream(lambda request: limited if "Hello" in str(request.body) else reply)
    monkeypatch.setenv("GEMINI_API_KEY", "gemini-scripted")
    monkeypatch.delenv("GOOGLE_GENAI_USE_VERTEXAI", raising=False)
    model = open_model(f"gemini/gemini-2.5-pro,base_url={server.url},header.X-Team=red,retries=0")
    candidate, about = generated(model)
    assert (candidate.text, candidate.reasoning, about["left_out"]) == ("18", "Hm.", ["thinking"])
    (request,) = server.requests
    assert request.path.endswith("/models/gemini-2.5-pro:generateContent")
    assert (request.headers["X-Team"], request.body["generationConfig"]["temperature"]) == ("red", 0)
    detail = model.generate([HELLO], Decoding(), [0])[0].detail
    assert "status 429" in detail
    assert "Out of quota." in detail


@pytest.mark.parametrize(
    ("text", "spelling"),
    [
        ("openai/gpt-5", "openai:gpt-5"),
        ("anthropic/claude-9,thinking=on", "anthropic:claude-9,thinking=on"),
        ("openrouter/openai/gpt-oss-20b", "openrouter:openai/gpt-oss-20b"),
        ("groq:openai/gpt-oss-20b", "groq:openai/gpt-oss-20b"),
        ("openai/gpt-oss-20b", None),
        ("cerebras/on-the-hub", None),
        ("openai/anything@main", None),
        ("openai/anything,nf4", None),
        ("hf:openai/anything", None),
        ("google/gemma-3-1b-it", None),
        ("C:\\models\\mine", None),
        ("gemini/folder", None),
    ],
)
def test_a_provider_is_not_confused_with_the_hub(monkeypatch, tmp_path, text, spelling):
    (tmp_path / "gemini" / "folder").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(names, "_is_on_hub", lambda name: name.endswith("on-the-hub"))
    assert names.provider_spelling(text) == spelling


def test_an_argument_that_could_send_a_key_elsewhere_needs_trust():
    url = "http://127.0.0.1:1/v1"
    risky = [
        "python:a:b",
        f"{url}, key_env = K",
        f"{url},header_env.X=K",
        f"openai:x,base_url={url}",
        "gemini:x,set.a=1",
    ]
    assert all(map(needs_trust, risky))
    assert not any(map(needs_trust, [f"{url},set.top_k=1", "openai:x,thinking=on", "some/weights"]))


def test_a_missing_key_or_provider_is_named(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    with pytest.raises(tiebreak.ModelError, match="ANTHROPIC_API_KEY"):
        open_model("anthropic:claude-9")
    with pytest.raises(tiebreak.InputError, match="antropic is not a provider"):
        open_model("antropic:claude-9")


def test_a_provider_contacts_only_its_address_and_needs_no_torch(upstream):
    server = upstream(lambda _: "ok")
    program = f"""
import os, sys
def guard(event, arguments):
    address = arguments[1] if event == "socket.connect" else arguments if event == "socket.getaddrinfo" else None
    if address and address[0] not in ("127.0.0.1", b"127.0.0.1"):
        os._exit(9)
sys.addaudithook(guard)
os.environ["OPENAI_API_KEY"] = "sk-scripted"
import tiebreak
(record,) = tiebreak.generate([{{"prompt": "?"}}], {{"m": "openai/x,base_url={server.url}"}})
assert record.candidates[0].text == "ok" and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_reward_from_vllm_is_raw_and_uncut(upstream):
    def script(request):
        text = request.text
        if "truncate_prompt_tokens" not in request.body and len(text) > 100:
            return refusal("This model's maximum context length is 100 tokens.")
        score = 1 / (1 + math.exp(-len(text))) if request.body.get("use_activation", True) else len(text)
        return {"data": [{"probs": [score]}], "usage": {"prompt_tokens": 7}}

    server = upstream(script, "vllm")
    model = open_model(server.url)
    short, long, marked = model.reward([(HELLO, "abc"), (HELLO, "x" * 101), (HELLO, "<|im_end|>")])
    assert (short, long.reason, marked, model.usage.tokens) == (3, "too_long", 11, 14)
    assert {request.path for request in server.requests} == {"/classify"}
    assert [message["role"] for message in server.requests[0].body["messages"]] == ["user", "assistant"]


@pytest.mark.parametrize(
    ("values", "option", "score"),
    [
        ([[9], [2.5]], "", 2.5),
        ([1, 4], ",label=0", -3),
        ([1, 4], "", None),
        ([1, 4], ",label=2", None),
        ([None], "", None),
    ],
)
def test_a_reward_from_vllms_pooling_route(upstream, values, option, score):
    server = upstream(lambda r: {"data": [{"data": values}]} if r.path == "/pooling" else (404, {}), "vllm")
    (result,) = open_model(server.url + option).reward([(HELLO, "abc")])
    assert result == score if score else isinstance(result, Failure)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_reward_from_sglang_is_raw_and_uncut(upstream, is_old):
    def script(request):
        if request.path == "/tokenize":
            return {"tokens": [1] * (len(request.text) + (is_old or request.body["add_generation_prompt"]))}
        assert request.path == "/classify"
        (tokens,) = request.body["input_ids"]
        return [{"embedding": [-len(tokens)], "meta_info": {"prompt_tokens": min(len(tokens), 100)}}]

    short, long = open_model(upstream(script, "sglang").url).reward([(HELLO, "abc"), (HELLO, "x" * 101)])
    assert "SGLang 1.0 or later" in short.detail if is_old else (short, long.reason) == (-3, "too_long")


def test_a_failed_request_is_not_a_model_without_log_odds(upstream):
    (failure,) = open_model(f"{upstream(lambda _: (500, {})).url},retries=0").log_odds([HELLO])
    assert isinstance(failure, Failure)
    thinks = upstream(lambda _: completion("Hm", top={"Hm": -0.1, "So": -3}))
    for model in (thinks.url, f"{thinks.url},thinking=on", lambda _: "A"):
        with pytest.raises(NoLogOdds):
            open_model(model).log_odds([HELLO])


@pytest.mark.parametrize(("shift", "name", "is_stale"), [(0.01, "m", False), (2, "m", True), (0, "m-2027", True)])
def test_cached_scores_do_not_outlive_an_endpoints_weights(upstream, tmp_path, shift, name, is_stale):
    weights = {"shift": 0, "name": "m"}
    server = upstream(lambda _: completion("A", top={"A": -1, "B": -2 - weights["shift"]}) | {"model": weights["name"]})

    def run():
        cache, model = Cache(tmp_path), open_model(server.url)

        def compute(texts):
            return [[odds.value] for odds in model.log_odds([[{"role": "user", "content": text}] for text in texts])]

        batches = [cache.vectors(model.fingerprint, list(texts), compute, model) for texts in ("abcde", "fghij")]
        return {float(row[0]) for batch in batches for row in batch}, cache.hits, model.usage.calls

    assert run() == ({1}, 0, 10)
    weights.update(shift=shift, name=name)
    assert run() == (({1 + shift}, 0, 13 if shift else 10) if is_stale else ({1}, 10, 3))
    assert run()[1:] == (10, 3)


def test_a_judges_noise_does_not_empty_the_cache(upstream, tmp_path):
    model, noise = open_model(upstream(None).url), iter([0] * 40 + [1, 1, 0] + [1, 0, 0] * 4)
    for _ in range(2):
        cache = Cache(tmp_path)
        rows = cache.vectors("scope", range(40), lambda items: [[next(noise)] for _ in items], model)
    assert (cache.hits, {float(row[0]) for row in rows}) == (40, {0})
