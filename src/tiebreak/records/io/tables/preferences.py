"""Comparisons: who won, and the prompt that two whole conversations share."""

import os
import re
from typing import Any

from tiebreak.records.io.cells import is_number, messages, text_of
from tiebreak.records.io.columns import fold
from tiebreak.records.record import prompt_text

_TIE = re.compile(r"tie|draw|both|neither|equal|same")
_SIDE_WORD = re.compile(r"^(model|response|answer|output|completion|assistant)_?")


def qualities(winner: Any, lineages: dict[str, str]) -> dict[str, float]:
    """1 for the side or lineage that is named and 0 for the others, or 0.5 each for a tie."""
    name = fold(text_of(winner))
    sides = list(lineages)
    won = [side for side in sides if _SIDE_WORD.sub("", name) == _SIDE_WORD.sub("", fold(side))]
    won = won or [side for side in sides if name == fold(lineages[side])]
    if not won and len(sides) == 2 and (place := _SIDE_WORD.sub("", name)) in ("a", "b", "left", "right"):
        won = [sides[place in ("b", "right")]]
    if len(won) == 1:
        return {side: float(side in won) for side in sides}
    if _TIE.match(name):
        return dict.fromkeys(sides, 0.5)
    if sides == ["1", "2"] and is_number(winner) and 1 <= (share := float(winner)) <= 2:  # as AlpacaEval writes it
        return {"1": 2 - share, "2": share - 1}
    raise ValueError(f"{str(winner)[:40]!r} does not name one of the answers; write {', '.join(sides)} or tie")


def split_conversations(replies: list[Any]) -> tuple[Any, list[Any]]:
    """The turns before the first reply that differs, and what each side has from there on."""
    chats = [chat for reply in replies if (chat := messages(reply))]
    if len(chats) < len(replies) or not chats:
        return None, replies
    shared = 0
    while all(
        len(chat) > shared + 1 and prompt_text([chat[shared]]) == prompt_text([chats[0][shared]]) for chat in chats
    ):
        shared += 1
    rests = [chat[shared] if len(chat) == shared + 1 else prompt_text(chat[shared:]) for chat in chats]
    return chats[0][:shared] or None, rests


def split_transcripts(replies: list[str]) -> tuple[str, list[str]]:
    """The same for texts that each start with the prompt."""
    start = os.path.commonprefix(replies)  # noqa: RUF071
    end = start.rindex("Assistant:") + len("Assistant:") if "Assistant:" in start else max(map(start.rfind, " \n"))
    return start[: max(end, 0)], [reply[max(end, 0) :] for reply in replies]
