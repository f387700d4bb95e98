"""Requests and replies of OpenAI's chat and Responses APIs, in the chat API's shapes."""

from typing import Any

from tiebreak.records.record import content_text, prompt_messages


def tool_call(identifier: Any, name: str, arguments: Any) -> dict[str, Any]:
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def _call(item: dict[str, Any]) -> dict[str, Any]:
    return tool_call(item.get("call_id"), item["name"], item["arguments"])


def _nested(value: dict[str, Any], kind: str) -> dict[str, Any]:
    """The Responses API writes flat what the chat API puts under the name of its type."""
    if value.get("type") != kind or kind in value:
        return value
    return {"type": kind, kind: {name: part for name, part in value.items() if name != "type"}}


def _message(item: dict[str, Any]) -> dict[str, Any]:
    if item.get("type") == "function_call":
        return {"role": "assistant", "content": None, "tool_calls": [_call(item)]}
    if item.get("type") == "function_call_output":
        return {"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}
    content = item["content"]
    is_text = isinstance(content, list) and all("text" in part for part in content)
    return {"role": item["role"], "content": content_text(content) if is_text else content}


def request_fields(body: dict[str, Any]) -> dict[str, Any]:
    prompt = body.get("messages") or body.get("input") or body["prompt"]
    if "input" in body and isinstance(prompt, list):
        prompt = [_message(item) for item in prompt if item.get("type") != "reasoning"]
    if body.get("instructions"):
        prompt = [{"role": "system", "content": body["instructions"]}, *prompt_messages(prompt)]
    form = body.get("response_format") or (body.get("text") or {}).get("format")
    return {
        "prompt": prompt,
        "tools": [_nested(tool, "function") for tool in body.get("tools") or ()] or None,
        "response_format": form and _nested(form, "json_schema"),
    }


def reply_fields(reply: dict[str, Any]) -> dict[str, Any]:
    """A candidate from a message, a choice, or a whole response of either API."""
    if isinstance(reply.get("output"), list):
        return _response_fields(reply)
    choice = reply["choices"][0] if "choices" in reply else reply
    message = choice.get("message", choice)
    is_message = {"content", "tool_calls", "role"} & set(message)
    return {
        "text": content_text(message.get("refusal") or message.get("content") if is_message else message["text"]),
        "reasoning": message.get("reasoning_content") or message.get("reasoning"),
        "tool_calls": message.get("tool_calls") or None,
        "finish_reason": choice.get("finish_reason"),
    }


def _response_fields(body: dict[str, Any]) -> dict[str, Any]:
    def items(kind: str) -> list[dict[str, Any]]:
        return [item for item in body["output"] if item["type"] == kind]

    calls = [_call(item) for item in items("function_call")]
    thoughts = [part for item in items("reasoning") for part in item.get("content") or item.get("summary") or ()]
    cut = body.get("incomplete_details") and body["incomplete_details"].get("reason", "length")
    return {
        "text": content_text([p.get("text", p.get("refusal")) for item in items("message") for p in item["content"]]),
        "reasoning": content_text(thoughts) or None,
        "tool_calls": calls or None,
        "finish_reason": (cut if cut == "content_filter" else "length") if cut else "tool_calls" if calls else "stop",
    }
