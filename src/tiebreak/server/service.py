"""Asks the lineages, and commits to one reply."""

import asyncio
import time
import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tiebreak.errors import InputError
from tiebreak.jobs.generating import candidate_of
from tiebreak.models.protocol import Decoding, Model
from tiebreak.models.remote.base import Answer
from tiebreak.models.remote.errors import RequestFailed
from tiebreak.models.remote.replies import completion_of
from tiebreak.records.openai import Body
from tiebreak.records.record import Candidate, Pick, Record
from tiebreak.selection.selector import Selector
from tiebreak.server.asking import Ask
from tiebreak.server.errors import ApiError, all_failed
from tiebreak.server.identities import Identities
from tiebreak.server.metrics import Metrics
from tiebreak.server.picking import Picker
from tiebreak.server.traffic import TrafficLog
from tiebreak.server.upstreams import upstream


@dataclass(frozen=True)
class Call:
    lineage: str
    result: tuple[Candidate, Answer] | RequestFailed


class Service:
    def __init__(
        self,
        selector: Selector,
        models: Mapping[str, Model],
        *,
        frugal: bool,
        timeout: float,
        traffic: TrafficLog | None,
    ) -> None:
        self.timeout, self.traffic = timeout, traffic
        self.metrics = Metrics()
        self._trained = Decoding.recorded(selector.decoding) if selector.decoding else None
        calls = selector.calls_for(models)
        self._rounds = [[name] for name in selector.plan_for(models)] if frugal else [calls]
        self._upstreams = {name: upstream(model) for name, model in models.items()}
        self._identities = Identities(models)
        self._picker = Picker(selector, self._upstreams, timeout, self.metrics)
        as_started = {"prompt": "", "generation": {"lineages": self._identities.now()}}
        self._picker.changed_lineages(Record.model_validate(as_started))

    async def select(self, record: Record, *, is_lone_survivor: bool = False) -> Pick:
        pick = await self._picker.pick(record)
        if is_lone_survivor and pick.reason == "unanimous":
            detail = "; ".join(filter(None, ["the only reply, as the other lineages were left out", pick.detail]))
            pick = pick.model_copy(update={"reason": "fallback", "detail": detail})
        self._picker.count(record, pick)
        return pick

    def check(self, request: Body) -> tuple[Ask, Record]:
        if not self._upstreams:
            raise ApiError(404, "no_lineages", "this server has no lineages; start it with --lineage NAME=MODEL")
        if not isinstance(request.get("messages"), list):
            raise InputError("field messages is missing; give a list of chat messages")
        row = {"id": f"chatcmpl-{uuid.uuid4().hex}", "prompt": request["messages"], "candidates": []}
        record = Record.parse(row, "messages")
        ask = Ask.of(request, self._trained)
        for name, kind in (("tools", list), ("functions", list), ("response_format", dict)):
            parts = value if isinstance(value := ask.fields.get(name, kind()), list) else [value]
            if not isinstance(value, kind) or not all(isinstance(part, dict) for part in parts):
                raise InputError(f"field {name} must be {'a list of objects' if kind is list else 'an object'}")
        functions = [{"type": "function", "function": function} for function in ask.fields.get("functions", ())]
        offered = {"tools": ask.fields.get("tools") or functions, "response_format": ask.fields.get("response_format")}
        return ask, record.model_copy(update={name: value for name, value in offered.items() if value})

    async def complete(self, request: Body, ask: Ask, record: Record) -> Body:
        calls: list[Call] = []
        asked = Counter[str]()
        for number, names in enumerate(self._rounds, 1):
            waiting = []
            for name in names:
                # Samples of one lineage would be copies under one seed.
                seed = {"seed": ask.fields["seed"] + asked[name]} if isinstance(ask.fields.get("seed"), int) else {}
                waiting.append(self._call(name, replace(ask, fields=ask.fields | seed)))
                asked[name] += 1
            calls += await asyncio.gather(*waiting)
            record = self._filled(record, ask, calls)
            if number < len(self._rounds) and await self._picker.can_stop(record):
                break
        answers = [(call.lineage, call.result[1]) for call in calls if isinstance(call.result, tuple)]
        failures = {call.lineage: call.result for call in calls if isinstance(call.result, RequestFailed)}
        if not answers:
            raise all_failed(failures)

        pick = await self.select(record, is_lone_survivor=len(answers) == 1 < len(calls))
        about = pick.model_dump(exclude={"id", "text", "index", "scores", "tool_calls"})
        about |= {"calls": len(calls), "ignored": ask.ignored}
        about["left_out"] = {name: str(error) for name, error in failures.items()}
        about["not_taken"] = {name: answer.left_out for name, answer in answers if answer.left_out}
        if self.traffic:
            self.traffic.add(record.to_dict() | {"pick": about | {"index": pick.index}})
        _, chosen = answers[pick.index or 0]
        choice = chosen.reply["choices"][0] | {"index": 0}
        if not ask.shows_logprobs or "logprobs" in chosen.left_out:
            choice["logprobs"] = None
        return {
            "id": record.id,
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request.get("model") or "tiebreak",
            "choices": [choice],
            "usage": _total_usage([answer.reply.get("usage") for _, answer in answers]),
            "tiebreak": about,
        }

    def _filled(self, record: Record, ask: Ask, calls: list[Call]) -> Record:
        """The row that `generate` would have written. A setting that was left to each lineage is not recorded."""
        settings = {name: ask.fields.get(name) for name in ("temperature", "top_p", "max_tokens", "logprobs")}
        decoding = {name: value for name, value in (settings | {"thinking": ask.thinking}).items() if value is not None}
        update: dict[str, Any] = {
            "candidates": [call.result[0] for call in calls if isinstance(call.result, tuple)],
            "generation": {"decoding": decoding, "lineages": self._identities.now()},
        }
        if errors := [
            {"lineage": call.lineage, "reason": "too_long" if error.is_too_long else "error", "detail": str(error)}
            for call in calls
            if isinstance(error := call.result, RequestFailed)
        ]:
            update["generation_errors"] = errors
        return record.model_copy(update=update)

    async def _call(self, name: str, ask: Ask) -> Call:
        start = time.monotonic()
        result: tuple[Candidate, Answer] | RequestFailed
        try:
            async with asyncio.timeout(self.timeout):
                answer = await self._upstreams[name](ask)
            result = candidate_of(name, completion_of(answer.reply, time.monotonic() - start)), answer
        except TimeoutError:
            result = RequestFailed(f"no reply in {self.timeout:g} s", code="timeout")
        except RequestFailed as error:
            result = error
        except Exception as error:  # Whatever one lineage does, the others can still answer.
            result = RequestFailed(f"an unexpected reply ({type(error).__name__})")
        outcome = "ok" if isinstance(result, tuple) else "timeout" if result.code == "timeout" else "error"
        self.metrics.calls.labels(name, outcome).inc()
        return Call(name, result)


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
