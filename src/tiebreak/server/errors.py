"""Errors in OpenAI's shape."""

from collections.abc import Mapping
from typing import Any

from tiebreak.models.remote.errors import RequestFailed


class ApiError(Exception):
    def __init__(
        self, status: int, code: str, message: str, param: str | None = None, retry_after: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param, self.retry_after = status, code, param, retry_after

    def body(self) -> dict[str, Any]:
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = {401: "authentication_error", 429: "rate_limit_error"}.get(self.status, usual)
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}


def all_failed(failures: Mapping[str, RequestFailed]) -> ApiError:
    """Tells the client what to do: wait, shorten the prompt, or mend the request. A lineage's bad key is not theirs."""
    causes = "; ".join(f"{name}: {error}" for name, error in failures.items())
    errors = list(failures.values())
    if limited := next((error for error in errors if error.status == 429), None):
        return ApiError(429, limited.code or "rate_limit_exceeded", causes, retry_after=limited.retry_after)
    if all(error.is_refusal or error.is_too_long for error in errors):
        if any(error.is_too_long for error in errors):
            return ApiError(400, "context_length_exceeded", causes, "messages")
        code, param = (
            (errors[0].code, errors[0].param) if len({(e.code, e.param) for e in errors}) == 1 else (None,) * 2
        )
        return ApiError(400, code or "refused_by_lineages", causes, param)
    if all(error.code == "timeout" or error.status in (408, 504) for error in errors):
        return ApiError(504, "lineages_timed_out", causes)
    if all(error.status in (503, 529) for error in errors):
        return ApiError(503, "lineages_overloaded", causes, retry_after=errors[0].retry_after)
    return ApiError(502, "all_lineages_failed", causes)
