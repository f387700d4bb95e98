"""Requests and replies of OpenAI's chat and Responses APIs, in the chat API's shapes."""

from typing import Any

from tiebreak.records.openai import as_completion, called, nested
from tiebreak.records.record import content_text, prompt_messages


def _as_chat(value: dict[str, Any], kind: str) -> dict[str, Any]:
    return nested(value) if value.get("type") == kind else value


def _message(item: dict[str, Any]) -> dict[str, Any]:
    if item.get("type") == "function_call":
        return {"role": "assistant", "content": None, "tool_calls": [called(item)]}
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
        "tools": [_as_chat(tool, "function") for tool in body.get("tools") or ()] or None,
        "response_format": form and _as_chat(form, "json_schema"),
    }


def reply_fields(reply: dict[str, Any]) -> dict[str, Any]:
    """A candidate from a message, a choice, or a whole response of either API."""
    if isinstance(reply.get("output"), list):
        reply = as_completion(reply)
    choice = reply["choices"][0] if "choices" in reply else reply
    message = choice.get("message", choice)
    is_message = {"content", "tool_calls", "role"} & set(message)
    return {
        "text": content_text(message.get("refusal") or message.get("content") if is_message else message["text"]),
        "reasoning": message.get("reasoning_content") or message.get("reasoning"),
        "tool_calls": message.get("tool_calls") or None,
        "finish_reason": choice.get("finish_reason"),
    }
