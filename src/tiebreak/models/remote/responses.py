"""A chat request as a request to OpenAI's Responses API, which is the only route to some models."""

from tiebreak.models.protocol import Chat, Fields
from tiebreak.models.remote.errors import RequestFailed, from_body
from tiebreak.records.openai import Body, as_completion, flattened
from tiebreak.records.record import content_text


def request_for(chat: Chat, settings: Fields) -> Body:
    """A setting that has no other name there goes as it is, to be refused by name if need be."""
    body = {"input": [item for message in chat for item in _items(message)], "store": False, **settings}
    for name in ("max_tokens", "max_completion_tokens"):
        if name in body:
            body["max_output_tokens"] = body.pop(name)
    if effort := body.pop("reasoning_effort", None):
        body["reasoning"] = {"effort": effort} | body.get("reasoning", {})
    if body.pop("logprobs", None):
        body["include"] = ["message.output_text.logprobs"]
    if form := body.pop("response_format", None):
        body["text"] = {"format": flattened(form)}
    if verbosity := body.pop("verbosity", None):
        body["text"] = body.get("text", {}) | {"verbosity": verbosity}
    if "tools" in body:  # Strict is the default here, and is not on chat.
        tools = map(flattened, body["tools"])
        body["tools"] = [{"strict": False, **tool} if tool["type"] == "function" else tool for tool in tools]
    if isinstance(body.get("tool_choice"), dict):
        body["tool_choice"] = flattened(body["tool_choice"])
    return body


def _items(message: Body) -> list[Body]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": content_text(content)}]
    parts = [_part(part) for part in content] if isinstance(content, list) and role == "user" else content_text(content)
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]} for call in message.get("tool_calls") or ()
    ]
    return [{"role": role, "content": parts}, *calls] if parts or not calls else calls


def _part(part: Body) -> Body:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    if part["type"] == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    if part["type"] == "file":
        return {"type": "input_file", **part["file"]}
    raise RequestFailed(f"the Responses API takes no {part['type']} in messages", 400)


def completion_for(response: Body) -> Body:
    if response.get("error"):
        raise from_body(response, None)
    return as_completion(response)
