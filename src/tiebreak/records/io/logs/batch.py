"""The input and output files of OpenAI's Batch API."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tiebreak.records.io.fragment import Fragment
from tiebreak.records.io.logs.chat import reply_fields, request_fields
from tiebreak.records.io.rows import Row


def is_output(data: dict[str, Any]) -> bool:
    response = data.get("response", "")
    return "custom_id" in data and (
        "body" in response if isinstance(response, dict) else response is None and "error" in data
    )


def requests(rows: Iterable[Row], path: Path, remarks: list[str]) -> Iterator[Fragment]:
    for where, data, _ in rows:
        yield Fragment(where, {"id": data["custom_id"], **request_fields(data["body"])})


def responses(rows: Iterable[Row], path: Path, remarks: list[str]) -> Iterator[Fragment]:
    for where, data, _ in rows:
        body = (data.get("response") or {}).get("body") or {}
        replies = [body] if "output" in body and not body.get("error") else body.get("choices") or []
        question = {"id": data["custom_id"]}
        if not replies:
            failure = data.get("error") or body.get("error") or {}
            detail = failure.get("message") if isinstance(failure, dict) else str(failure)
            question["generation_errors"] = [{"reason": "error", "detail": detail or "the request failed"}]
        yield Fragment(where, question, [{"lineage": body.get("model"), **reply_fields(reply)} for reply in replies])
