"""Training examples in TRL's conversational formats, and the file that holds them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json

from tiebreak.errors import InputError, require_package
from tiebreak.jobs.generating import chat_for
from tiebreak.jobs.run import Run, Summary
from tiebreak.records.io.overwriting import claimed, protect_inputs
from tiebreak.records.io.reading import PathLike
from tiebreak.records.io.tabular import json_line
from tiebreak.records.io.writing import PICK_SUFFIXES, check_output, write_rows
from tiebreak.records.openai import tool_call
from tiebreak.records.record import Candidate, Record, content_text

CHATS = ("prompt", "completion", "chosen", "rejected")
READ_BY_TRL = {*CHATS, *"messages conversations tools chat_template_kwargs label labels image images input_ids".split()}


class Example(BaseModel):
    """What one question gave."""

    outcome: str
    """Where its example came from, or why it has none."""
    row: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump()


def trl_row(record: Record, **answers: Candidate) -> dict[str, Any]:
    row: dict[str, Any] = {"prompt": [_templatable(message) for message in chat_for(record)]}
    row |= {column: [_reply(candidate)] for column, candidate in answers.items()}
    # TRL also takes tools as JSON text, which a table cannot pad with other tools' fields.
    return row | ({"tools": json.dumps(record.tools, ensure_ascii=False)} if record.tools else {})


def _reply(candidate: Candidate) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": candidate.text}
    if candidate.reasoning:  # Most chat templates read the first name, and gpt-oss's reads the second.
        message |= {"reasoning_content": candidate.reasoning, "thinking": candidate.reasoning}
    return _templatable(message | {"tool_calls": candidate.tool_calls})


def _templatable(message: dict[str, Any]) -> dict[str, Any]:
    """Chat templates want text where the API allows null or text parts, and a call's arguments as an object."""
    result = {name: value for name, value in message.items() if value is not None and name != "tool_calls"}
    content = message.get("content")
    if not isinstance(content, list) or all(isinstance(part, str) or "text" in part for part in content):
        result["content"] = content_text(content)
    if calls := message.get("tool_calls"):
        result["tool_calls"] = [_call(call) for call in calls]
    return result


def _call(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = function.get("arguments", function.get("input")) or {}
    with suppress(ValueError):
        arguments = from_json(arguments) if isinstance(arguments, str) else arguments
    return tool_call(call.get("id"), function.get("name"), arguments)


class Examples:
    """A job that runs as it is iterated, written or converted. Each example is a dictionary."""

    def __init__(self, run: Run[Example]) -> None:
        self._run = run

    @property
    def summary(self) -> Summary:
        return self._run.summary

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (example.row for example in self._run if example.row)

    def to_dataset(self) -> Any:
        """A Hugging Face `Dataset`, ready for a trainer."""
        datasets = require_package("datasets")
        return datasets.Dataset.from_list(list(self._loadable()), on_mixed_types="use_json")

    def write(self, output: PathLike | None = None) -> Summary:
        if str(output).lower().removesuffix(".gz").endswith(PICK_SUFFIXES):
            raise InputError(f"{output}: training data is written as .jsonl or .json")
        check_output(output, picks=False)
        protect_inputs(output, self._run.dataset, *self._run.task.inputs)
        with claimed(output):
            write_rows(self._loadable(), output)
        return self.summary

    def _loadable(self) -> Iterator[dict[str, Any]]:
        """The examples, such that `datasets` types them rightly from the start of the file alone.

        It fails on a field that first turns up later, and casts calls' arguments to one type, unless it has seen that
        messages differ in their fields. So where any message is more than a role and a text, the first row shows it.
        """
        has_tools, is_plain = False, True
        with TemporaryFile() as spool:
            for row in self:
                spool.write(json_line(row))
                has_tools |= "tools" in row
                messages = (message for column in CHATS for message in row.get(column, ()))
                is_plain &= all(len(message) == 2 and isinstance(message["content"], str) for message in messages)
            spool.seek(0)
            for place, row in enumerate(map(from_json, spool)):
                if place == 0 and not is_plain:
                    for column in row.keys() & CHATS:
                        row[column][0]["_json"] = True
                yield row | {"tools": row.get("tools", "[]")} if has_tools else row
