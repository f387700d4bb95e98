"""Asks the lineages, and commits to one reply."""

import asyncio
import os
import time
import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiebreak.answers.question import Question
from tiebreak.errors import InputError, first_line
from tiebreak.models.protocol import Failure, Model
from tiebreak.progress import log
from tiebreak.records.io.writing import json_line
from tiebreak.records.record import Candidate, Pick, Record, content_text
from tiebreak.selection.commit import Decision
from tiebreak.selection.selector import Selector, as_pick, failed
from tiebreak.server.batching import Batcher
from tiebreak.server.errors import ApiError
from tiebreak.server.metrics import Metrics
from tiebreak.server.upstreams import FORWARDED, Body, UpstreamError, caller


@dataclass(frozen=True)
class Call:
    lineage: str
    result: tuple[Candidate, Body] | UpstreamError


class Service:
    def __init__(
        self, selector: Selector, models: Mapping[str, Model], *, frugal: bool, timeout: float, traffic: Path | None
    ) -> None:
        self.selector, self.timeout, self.traffic = selector, timeout, traffic
        self.metrics = Metrics()
        calls = selector.calls_for(models)
        self._rounds = [[name] for name in selector.plan_for(models)] if frugal else [calls]
        self._callers = {name: caller(model) for name, model in models.items()}
        self._decide: Batcher[Question, Decision] = Batcher(selector.decide, selector.batch_size)
        self._has_enough: Batcher[Question, bool] = Batcher(selector.has_enough, selector.batch_size)
        selector.warm_up()
        if traffic:
            self._append(b"")

    async def select(self, record: Record) -> Pick:
        question = Question.of(record)
        try:
            decision = await asyncio.wait_for(self._decide(question), self.timeout)
        except Exception as error:
            log.warning("The selector failed (%s), so the default's reply was given", type(error).__name__)
            decision = failed(
                question, Failure("error", f"the selector failed: {first_line(error)}"), self.selector.policy
            )
        pick = as_pick(record, decision)
        self.metrics.picks.labels(pick.lineage if pick.lineage in self._callers else "other", pick.reason).inc()
        return pick

    def check(self, request: Body) -> Record:
        if not self._callers:
            raise ApiError(404, "no_lineages", "this server has no lineages; start it with --lineage NAME=MODEL")
        if request.get("n") not in (None, 1):
            raise ApiError(400, "unsupported_n", "n must be 1: tiebreak gives one reply")
        if not isinstance(request.get("messages"), list):
            raise InputError("field messages is missing; give a list of chat messages")
        return Record.parse(
            {"id": f"chatcmpl-{uuid.uuid4().hex}", "prompt": request["messages"], "candidates": []}, "messages"
        )

    async def complete(self, request: Body, record: Record) -> Body:
        body = {name: request[name] for name in FORWARDED if request.get(name) is not None}
        calls: list[Call] = []
        asked = Counter[str]()
        for number, names in enumerate(self._rounds, 1):
            waiting = []
            for name in names:
                # Samples of one lineage would be copies under one seed.
                seed = {"seed": body["seed"] + asked[name]} if isinstance(body.get("seed"), int) else {}
                waiting.append(self._call(name, body | seed))
                asked[name] += 1
            calls += await asyncio.gather(*waiting)
            answered = [call.result for call in calls if isinstance(call.result, tuple)]
            record.candidates = [candidate for candidate, _ in answered]
            if number < len(self._rounds) and await self._can_stop(record):
                break
        failures = {call.lineage: call.result for call in calls if isinstance(call.result, UpstreamError)}
        if not answered:
            causes = "; ".join(f"{name}: {error}" for name, error in failures.items())
            refused = all(error.refused for error in failures.values())
            raise ApiError(400 if refused else 502, "refused_by_lineages" if refused else "all_lineages_failed", causes)

        pick = await self.select(record)
        about = pick.model_dump(include={"lineage", "reason", "p_correct", "risk", "detail"})
        about |= {"calls": len(calls), "left_out": {name: str(error) for name, error in failures.items()}}
        if self.traffic:
            self._log(record.to_dict() | {"pick": about | {"index": pick.index}})
        return {
            "id": record.id,
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request.get("model") or "tiebreak",
            "choices": [answered[pick.index or 0][1]["choices"][0] | {"index": 0}],
            "usage": _total_usage([completion.get("usage") for _, completion in answered]),
            "tiebreak": about,
        }

    async def _can_stop(self, record: Record) -> bool:
        try:
            return await asyncio.wait_for(self._has_enough(Question.of(record)), self.timeout)
        except Exception:  # A selector that cannot say will fail again at the pick, where that is counted.
            return bool(record.candidates)

    async def _call(self, name: str, body: Body) -> Call:
        start = time.monotonic()
        result: tuple[Candidate, Body] | UpstreamError
        try:
            async with asyncio.timeout(self.timeout):
                completion = await self._callers[name](body)
            result, outcome = (_candidate(name, completion, time.monotonic() - start), completion), "ok"
        except TimeoutError:
            result, outcome = UpstreamError(f"no reply in {self.timeout:g} s"), "timeout"
        except UpstreamError as error:
            result, outcome = error, "error"
        except Exception as error:  # Whatever one lineage does, the others can still answer.
            result, outcome = UpstreamError(f"an unexpected reply ({type(error).__name__})"), "error"
        self.metrics.calls.labels(name, outcome).inc()
        return Call(name, result)

    def _log(self, row: Body) -> None:
        try:
            self._append(json_line(row))
        except OSError as error:
            log.warning("A request could not be logged: %s", error)

    def _append(self, line: bytes) -> None:
        """Readable by its owner alone. A line that does not fit the disk is taken back, so the log stays valid."""
        assert self.traffic is not None
        with open(self.traffic, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            end = file.tell()
            if file.write(line) != len(line):
                file.truncate(end)
                raise OSError("the disk is full")


def _candidate(lineage: str, completion: Body, seconds: float) -> Candidate:
    choice, usage = completion["choices"][0], completion.get("usage") or {}
    fields = {
        "finish_reason": choice.get("finish_reason"),
        "tool_calls": choice["message"].get("tool_calls") or None,
        **{name: usage.get(name) for name in ("prompt_tokens", "completion_tokens")},
        "seconds": round(seconds, 4),
    }
    known = {name: value for name, value in fields.items() if value is not None}
    return Candidate(lineage=lineage, text=content_text(choice["message"].get("content")), **known)


def _total_usage(usages: list[Any]) -> Body:
    def add(total: Body, usage: Any) -> Body:
        for name, value in usage.items() if isinstance(usage, dict) else ():
            if isinstance(value, dict):
                total[name] = add(total.get(name) or {}, value)
            elif isinstance(value, int | float):
                total[name] = total.get(name, 0) + value
        return total

    total: Body = {"prompt_tokens": 0, "completion_tokens": 0}
    for usage in usages:
        add(total, usage)
    return total | {"total_tokens": total["prompt_tokens"] + total["completion_tokens"]}
