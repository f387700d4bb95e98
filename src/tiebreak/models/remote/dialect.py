"""Learns which settings a server takes from its refusals, so that no table of services is needed."""

import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace

from tiebreak.models.protocol import Chat, Fields, Thinking
from tiebreak.models.remote.errors import RequestFailed
from tiebreak.records.digest import digest
from tiebreak.records.openai import Body

NEUTRAL: Fields = {
    "top_k": -1,
    "min_p": 0,
    "repetition_penalty": 1,
    "repeat_penalty": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
}
"""What switches off each server's own sampling defaults."""
SWITCHES = ("reasoning", "thinking", "reasoning_effort", "chat_template_kwargs", "think")
"""The fields by which one service or another turns thinking on and off."""
OPTIONAL = (
    *NEUTRAL,
    *"""top_p temperature seed top_logprobs logprobs parallel_tool_calls verbosity prediction user safety_identifier
    prompt_cache_key service_tier store""".split(),
    *SWITCHES,
)
"""What a request can go without, in the order in which it is given up. A token limit is only ever renamed."""
THOUGHTS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
"""What a reply's message may carry of its thinking, and a client may send back."""

_REFUSED = re.compile(
    r"unknown|unrecogni[sz]ed|unexpected|unsupported|deprecated|forbidden|\bextra\b|cannot|\bonly\b"
    r"|(not|n't) (support|permit|allow|enable|available|accept)",
    re.I,
)
_WANTED_BACK = re.compile(r"missing|passed back|required", re.I)
# How services speak of a field when they do not use its name.
_OTHER_WORDS = {
    "chat_template_kwargs": "chat_template",
    "frequency_penalty": "penalty",
    "presence_penalty": "penalty",
    **dict.fromkeys(("reasoning", "thinking", "reasoning_effort", "think"), "think|thinking|reasoning|effort"),
}
_MOST_REMEMBERED = 256


def switches(thinking: Thinking) -> Fields:
    """Every service's way to say it. Each takes its own, and ignores or refuses the rest."""
    if thinking == "auto":
        return {}
    is_on, effort = thinking != "off", {"off": "none", "on": "medium"}.get(thinking, thinking)
    return {
        "reasoning_effort": effort,
        "chat_template_kwargs": {"enable_thinking": is_on, "thinking": is_on},
        "thinking": {"type": "enabled" if is_on else "disabled"},
        "reasoning": {"effort": effort},
    }


def layered(*layers: Fields, omit: Collection[str]) -> Fields:
    """A later layer's setting replaces an earlier one's. A chat template's variables add up."""
    settings: Fields = {}
    for layer in layers:
        if "max_completion_tokens" in layer:
            settings.pop("max_tokens", None)
        before, added = settings.get("chat_template_kwargs"), layer.get("chat_template_kwargs")
        settings |= layer
        if isinstance(before, dict) and isinstance(added, dict):
            settings["chat_template_kwargs"] = before | added
    return {name: value for name, value in settings.items() if name not in omit}


def mentions(error: RequestFailed, name: str) -> bool:
    """As a whole word, in snake or camel case."""
    return name == error.param or _has_word(error, name.replace("_", "_?"))


def _has_word(error: RequestFailed, pattern: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", error.message, re.I))


@dataclass(frozen=True)
class Changes:
    """How a request must differ for a server to take it."""

    dropped: frozenset[str] = frozenset()
    renames_limit: bool = False
    wants_thoughts: bool | None = None
    """Whether earlier replies must carry their reasoning or must not, if the server has said."""

    def settings(self, asked: Fields) -> Fields:
        names = {"max_tokens": "max_completion_tokens"} if self.renames_limit else {}
        return {names.get(name, name): value for name, value in asked.items() if name not in self.dropped}

    def messages(self, chat: Chat) -> Chat:
        def changed(message: Body) -> Body:
            if not self.wants_thoughts:
                return {name: value for name, value in message.items() if name not in THOUGHTS}
            return {**message, "reasoning_content": message.get("reasoning_content") or message.get("reasoning") or ""}

        if self.wants_thoughts is None:
            return chat
        return [changed(message) if message["role"] == "assistant" else message for message in chat]


class Dialect:
    def __init__(self) -> None:
        self._known: dict[str, Changes] = {}

    async def send(
        self,
        post: Callable[[Chat, Fields], Awaitable[Body]],
        chat: Chat,
        asked: Fields,
        *,
        ours: Collection[str],
        needed: Collection[str],
    ) -> tuple[Body, Fields]:
        """The reply, and the settings that got it. `ours` are those that no user asked for by name.

        A change is kept only once it has worked, and only for like requests: one setting can rule out another.
        """
        kind = digest({name: value if name in _DECIDING else None for name, value in sorted(asked.items())})
        changes = self._known.get(kind, Changes())
        while True:
            sent = changes.settings(asked)
            try:
                reply = await post(changes.messages(chat), sent)
            except RequestFailed as error:
                if not error.is_refusal or error.is_too_long:
                    raise
                spare = [name for name in OPTIONAL if name in sent and name not in needed]
                mended = _mend(changes, error, sent, spare, ours)
                if mended == changes and kind not in self._known and not _names_a_cause(error, sent):
                    mended = replace(changes, dropped=changes.dropped | set(spare).intersection(ours))
                if mended == changes:
                    raise
                changes = mended
            else:
                if len(self._known) >= _MOST_REMEMBERED:
                    self._known.clear()
                self._known[kind] = changes
                return reply, sent


_DECIDING = {*NEUTRAL, *SWITCHES, "temperature", "top_p", "top_logprobs"}


def _names_a_cause(error: RequestFailed, sent: Fields) -> bool:
    return any(mentions(error, name) for name in (*sent, "messages"))


def _mend(changes: Changes, error: RequestFailed, sent: Fields, spare: list[str], ours: Collection[str]) -> Changes:
    """A user's setting is given up only if the server says that it has no such thing, not that the value is wrong."""
    is_unsupported = bool(_REFUSED.search(error.message))
    is_in_messages = _has_word(error, "messages") and any(mentions(error, name) for name in THOUGHTS)
    if changes.wants_thoughts is None and (is_in_messages or mentions(error, "reasoning_content")):
        return replace(changes, wants_thoughts=bool(_WANTED_BACK.search(error.message)))
    if "max_tokens" in sent and mentions(error, "max_tokens") and is_unsupported:
        return replace(changes, renames_limit=True)
    spare = [name for name in spare if is_unsupported or name in ours]
    if sent.get("temperature") == 1:  # Where only one of the two is allowed, keep the one that does something.
        spare.sort(key=lambda name: name != "temperature" or sent.get("top_p") == 1)
    named = [name for name in spare if name == error.param] or [name for name in spare if mentions(error, name)]
    named = named or [name for name in spare if name in _OTHER_WORDS and _has_word(error, _OTHER_WORDS[name])]
    # A message may name a setting only to say what clashes with it, so the others go one at a time.
    dropped = [name for name in named if name in NEUTRAL] or named[:1]
    return replace(changes, dropped=changes.dropped | {*dropped, *(["top_logprobs"] if "logprobs" in dropped else [])})
