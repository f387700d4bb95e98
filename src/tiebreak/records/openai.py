"""Parts of OpenAI's chat API, which records use, and their spellings in its Responses API."""

from typing import Any

from tiebreak.records.record import content_text

Body = dict[str, Any]


def tool_call(identifier: Any, name: Any, arguments: Any) -> Body:
    named = {"id": identifier} if identifier else {}
    return named | {"type": "function", "function": {"name": name, "arguments": arguments}}


def called(item: Body) -> Body:
    """A `function_call` item, as a tool call."""
    return tool_call(item.get("call_id"), item["name"], item["arguments"])


def nested(value: Body) -> Body:
    """Chat puts a tool's or a format's details under the name of its type, where Responses writes them flat."""
    details = {name: part for name, part in value.items() if name != "type" and part is not None}
    return value if value["type"] in value else {"type": value["type"], value["type"]: details}


def flattened(value: Body) -> Body:
    return {"type": value["type"], **value[value["type"]]} if value["type"] in value else value


def as_completion(response: Body) -> Body:
    """A reply of the Responses API, as a chat completion."""

    def parts(kind: str, field: str) -> list[Body]:
        return [part for item in response["output"] if item["type"] == kind for part in item.get(field) or ()]

    said, thought = parts("message", "content"), parts("reasoning", "content") or parts("reasoning", "summary")
    calls = [called(item) for item in response["output"] if item["type"] == "function_call"]
    optional: dict[str, Any] = {
        "refusal": "".join(part.get("refusal") or "" for part in said),
        "reasoning": content_text(thought),
        "tool_calls": calls,
    }
    message = {"role": "assistant", "content": "".join(part.get("text") or "" for part in said) or None}
    message |= {name: value for name, value in optional.items() if value}
    reason = "tool_calls" if calls else "stop"
    if response.get("status") == "incomplete" or response.get("incomplete_details"):
        is_filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
        reason = "content_filter" if is_filtered else "length"
    tokens, usage = [token for part in said for token in part.get("logprobs") or ()], response.get("usage") or {}
    return {
        "model": response.get("model"),
        "choices": [{"message": message, "finish_reason": reason, "logprobs": {"content": tokens} if tokens else None}],
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "completion_tokens_details": usage.get("output_tokens_details"),
        },
    }
