"""What went wrong with a request, in one shape whichever service answered."""

import re
from collections.abc import Iterable
from typing import Any

import openai

_TOO_LONG = re.compile(
    r"context.{0,20}(length|size|window)|exceed_context|(prompt|input|message|text|string).{0,30}too long"
    r"|longer than|input token count",
    re.I,
)
_MASK = re.compile(r"\*|\.\.\.|…")
_LONGEST = 4000


class RequestFailed(Exception):
    def __init__(
        self, message: str, status: int | None = None, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.status, self.code, self.param = message, status, code, param
        self.retry_after: str | None = None

    def __str__(self) -> str:
        return f"status {self.status}: {self.message[:400]}" if self.status else self.message[:400]

    @property
    def is_refusal(self) -> bool:
        """The server is well, and found fault with the request."""
        return self.status in (400, 422)

    @property
    def is_too_long(self) -> bool:
        """A gateway's timeout or a rate limit may use the same words."""
        if self.code == "context_length_exceeded" or self.status == 413:
            return True
        return self.status in (400, 422, 500) and bool(_TOO_LONG.search(self.message))


def as_failure(error: Exception, secrets: Iterable[str]) -> RequestFailed:
    if isinstance(error, openai.APIStatusError):
        failure = from_body(error.body, error.status_code)
        failure.retry_after = error.response.headers.get("retry-after")
    elif isinstance(error, openai.APITimeoutError):
        failure = RequestFailed("the connection timed out", code="timeout")
    elif isinstance(error, openai.OpenAIError):
        failure = RequestFailed(f"{error} {error.__cause__ or ''}")
    elif isinstance(error, RequestFailed):
        failure = error
    else:
        failure = RequestFailed(f"an unexpected reply ({type(error).__name__})")
    keys, words = list(filter(None, secrets)), failure.message[:_LONGEST].split()
    failure.message = " ".join("[key]" if any(_shows(word, key) for key in keys) else word for word in words)
    return failure


def _shows(word: str, key: str) -> bool:
    """Servers quote a bad key back, whole or masked. A short placeholder must not blot out ordinary words."""
    if len(key) < 8:
        return word.strip("'\"`.,:;()") == key
    return key[:8] in word or (bool(_MASK.search(word)) and (key[:3] in word or key[-4:] in word))


def from_body(body: Any, status: int | None) -> RequestFailed:
    """OpenAI's error is an object, Ollama's a string, Gemini's a list, and Mistral's a list of faults."""
    while isinstance(body, list | dict) and body and (isinstance(body, list) or body.get("error")):
        body = body[0] if isinstance(body, list) else body["error"]
    code, param = (body.get("code"), body.get("param")) if isinstance(body, dict) else (None, None)
    return RequestFailed(
        _words(body) or "no message",
        status,
        code if isinstance(code, str) else None,
        param if isinstance(param, str) else None,
    )


def _words(body: Any) -> str:
    if isinstance(body, list):
        return "; ".join(map(_words, body))
    if not isinstance(body, dict):
        return "" if body is None else str(body)
    if "msg" in body:  # One of pydantic's faults. Its `input` would quote the request back.
        return f"{'.'.join(map(str, body.get('loc') or ()))}: {body['msg']}"
    metadata = body.get("metadata")  # OpenRouter keeps its provider's words here.
    parts = (body.get("message") or body.get("detail"), metadata.get("raw") if isinstance(metadata, dict) else None)
    return _words([part for part in parts if part])
