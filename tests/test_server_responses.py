"""`/v1/responses`, through the official client and the Agents SDK."""

import asyncio
import json
import time

import openai
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.responses import Response, ResponseStreamEvent
from support.scripted import completion, refusal
from support.serving import ASK, calling, fetch, saying, serving

from tiebreak.models import open_model

serve = pytest.fixture(serving)
WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": False}


def thinking_then_calling():
    reply = calling("Rome")
    reply["choices"][0]["message"] |= {"content": "Let me look.", "reasoning_content": "Hm."}
    reply["choices"][0]["message"]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "s"}}
    return reply


def test_a_response_is_the_pick(serve):
    client = serve(saying("#### 1", " So #### 2\n", "#### 2"))
    raw = client.responses.with_raw_response.create(model="m", input="What is it?", instructions="Be brief.")
    response = Response.model_validate_json(raw.text)
    assert (response.output_text, response.status, response.usage.total_tokens) == (" So #### 2\n", "completed", 45)
    assert (response.tiebreak["lineage"], response.tiebreak["ignored"]) == ("b", [])
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is it?"}]
    assert client.upstreams["a"].requests[0].body == {"model": "scripted", "messages": messages}


def test_fields_and_images_are_converted_or_reported(serve):
    class City(pydantic.BaseModel):
        name: str

    client = serve(saying('{"name": "Rome"}'))
    content = [
        {"type": "input_text", "text": "Where?"},
        {"type": "input_image", "image_url": "data:,", "detail": "low"},
    ]
    response = client.responses.parse(
        model="m",
        input=[{"role": "user", "content": content}],
        text_format=City,
        max_output_tokens=99,
        reasoning={"effort": "low", "summary": "auto"},
        truncation="auto",
    )
    body = client.upstreams["a"].requests[0].body
    assert response.output_parsed == City(name="Rome")
    assert (body["max_tokens"], body["reasoning_effort"]) == (99, "low")
    assert body["response_format"]["json_schema"]["schema"]["required"] == ["name"]
    assert body["messages"][0]["content"][1] == {"type": "image_url", "image_url": {"url": "data:,", "detail": "low"}}
    assert response.tiebreak["ignored"] == ["reasoning.summary", "truncation"]


@pytest.mark.parametrize("by_id", [False, True])
def test_a_tool_loop_gives_reasoning_and_signatures_back(serve, by_id):
    client = serve({"a": lambda r: "Sunny." if r.body["messages"][-1]["role"] == "tool" else thinking_then_calling()})
    asked = [{"role": "user", "content": "Weather?"}]
    choice = {"type": "function", "name": "weather"}
    first = client.responses.create(model="m", input=asked, tools=[WEATHER], tool_choice=choice)
    assert [item.type for item in first.output] == ["reasoning", "message", "function_call"]
    result = [{"type": "function_call_output", "call_id": first.output[2].call_id, "output": "sun"}]
    going_on = (
        {"input": result, "previous_response_id": first.id} if by_id else {"input": [*asked, *first.output, *result]}
    )
    assert client.responses.create(model="m", **going_on).output_text == "Sunny."
    one, two = (request.body for request in client.upstreams["a"].requests)
    assert (one["tools"][0]["function"]["name"], one["tool_choice"]["function"]) == ("weather", {"name": "weather"})
    said = thinking_then_calling()["choices"][0]["message"]
    assert two["messages"] == [*asked, said, {"role": "tool", "tool_call_id": "call-Rome", "content": "sun"}]


def test_only_recent_stored_responses_are_kept(serve, monkeypatch):
    monkeypatch.setattr("tiebreak.server.responses.KEPT_BYTES", 2000)
    client = serve(saying("ok"))
    old, new = (client.responses.create(model="m", input="x" * 1000) for _ in range(2))
    private = client.responses.create(model="m", input="x", store=False)
    for response in (old, private):
        with pytest.raises(openai.BadRequestError, match="not kept here"):
            client.responses.create(model="m", input="?", previous_response_id=response.id)
    assert client.responses.create(model="m", input="?", previous_response_id=new.id).output_text == "ok"


def test_a_stream_has_the_apis_events(serve):
    client = serve(saying(thinking_then_calling()))
    with client.responses.stream(model="m", input="?", tools=[WEATHER]) as stream:
        deltas = {event.type: event.delta for event in stream if event.type.endswith(".delta")}
        assert stream.get_final_response().output_text == "Let me look."
    assert list(deltas.values()) == ["Hm.", "Let me look.", '{"city": "Rome"}']
    _, text = fetch(client, "responses", json.dumps({"input": "?", "stream": True}).encode())
    adapter = pydantic.TypeAdapter(ResponseStreamEvent)
    events = [adapter.validate_json(line[6:]) for line in text.splitlines() if line.startswith("data: ")]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (events[0].type, events[-1].type) == ("response.created", "response.completed")


def test_a_cut_off_reply_is_incomplete(serve):
    client = serve(saying(completion("So far", finish_reason="length")))
    *_, last = client.responses.create(model="m", input="?", stream=True)
    assert (last.type, last.response.incomplete_details.reason) == ("response.incomplete", "max_output_tokens")


def test_a_late_failure_in_a_stream_raises(serve, monkeypatch):
    monkeypatch.setattr("tiebreak.server.routes.KEEP_ALIVE_SECONDS", 0.01)
    client = serve({"a": lambda _: (time.sleep(0.2), refusal("Slow down.", status=429))[1]})
    with pytest.raises(openai.APIError, match="Slow down") as caught:
        list(client.responses.create(model="m", input="?", stream=True))
    assert caught.value.code == "rate_limit_exceeded"


def test_what_cannot_be_converted_is_refused(serve):
    client = serve(saying("ok"))
    for fields, words in [
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"background": True}, "background"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "item_reference"),
        ({"input": [{"role": "user", "content": [{"type": "input_image", "file_id": "x"}]}]}, "input_image"),
        ({"input": [{"role": "user"}]}, "field 'content' is missing"),
        ({"input": 3}, "field input"),
        ({"text": "json"}, "wrong type"),
    ]:
        status, text = fetch(client, "responses", json.dumps({"input": "?"} | fields).encode())
        assert (status, words in text) == (400, True)
    assert not client.upstreams["a"].requests


NAMES = """input messages role content type tools tool_choice text format reasoning thinking seed max_tokens stop name
previous_response_id functions response_format chat_template_kwargs reasoning_effort encrypted_content""".split()
WORDS = ["user", "assistant", "function", "reasoning", "function_call", "json_schema", "text", "none", ""]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=3),
    max_leaves=6,
)


def test_no_malformed_request_is_a_server_error(serve):
    client = serve({"a": lambda _: "ok", "f": open_model(lambda _: "ok")})

    @settings(max_examples=30)
    @given(st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=3))
    def check(fields):
        for path, body in (("responses", {"input": "?"}), ("chat/completions", ASK)):
            assert fetch(client, path, json.dumps(body | fields).encode())[0] in (200, 400)

    check()


@pytest.mark.parametrize("streamed", [False, True])
def test_the_agents_sdk_runs_a_tool_loop(serve, monkeypatch, streamed):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    import agents

    agents.set_tracing_disabled(True)
    agents.set_trace_processors([])

    def lineage(city):
        return lambda r: f"It is {r.text}." if r.body["messages"][-1]["role"] == "tool" else calling(city)

    @agents.function_tool
    def weather(city: str) -> str:
        return f"sunny in {city}"

    url = serve({"a": lineage("Oslo"), "b": lineage("Rome"), "c": lineage("Rome")}).base_url

    async def run():
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            config = agents.RunConfig(model_provider=agents.OpenAIProvider(openai_client=client), tracing_disabled=True)
            agent = agents.Agent(name="forecaster", instructions="Be brief.", model="tiebreak", tools=[weather])
            if not streamed:
                return await agents.Runner.run(agent, "Weather?", run_config=config)
            result = agents.Runner.run_streamed(agent, "Weather?", run_config=config)
            async for _ in result.stream_events():
                pass
            return result

    result = asyncio.run(run())
    assert (result.final_output, result.context_wrapper.usage.total_tokens) == ("It is sunny in Rome.", 90)
