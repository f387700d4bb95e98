"""Tokenises many texts at once, and what they have in common only once."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tiebreak.engine.tree import Tokens

_CUT = re.compile(r"(?<=[a-z]{2})(?=[.:?]?\n)")
"""After a line's last word. Most tokenizers end a token there, whatever comes before or after."""
_PROBE = "Is it so?\n\nIt is:\nyes\n  and that's all.\n\n\nThe end\n"


class BatchTokenizer:
    """Gives exactly the ids that the tokenizer gives for each text whole."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.cuts = self._can_cut()

    def __call__(self, texts: Sequence[str]) -> list[Tokens]:
        pieces = [_CUT.split(text) if self.cuts else [text] for text in texts]
        distinct = list(dict.fromkeys(piece for parts in pieces for piece in parts))
        known = dict(zip(distinct, self._encode(distinct), strict=True))
        return [np.concatenate([known[piece] for piece in parts]) for parts in pieces]

    def _encode(self, texts: list[str]) -> list[Tokens]:
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        return [np.array(row, dtype=np.int64) for row in self.tokenizer(texts, **options)["input_ids"]] if texts else []

    def _can_cut(self) -> bool:
        """No token spans a boundary of the pre-tokenizer's, unless it was added to the vocabulary by hand."""
        splitter = getattr(getattr(self.tokenizer, "backend_tokenizer", None), "pre_tokenizer", None)
        if splitter is None or any(_CUT.search(token + "\n") for token in self.tokenizer.get_added_vocab()):
            return False
        boundaries = {start for _, (start, _) in splitter.pre_tokenize_str(_PROBE)}
        whole, *pieces = self._encode([_PROBE, *_CUT.split(_PROBE)])
        cuts = {cut.start() for cut in _CUT.finditer(_PROBE)}
        return cuts <= boundaries and np.array_equal(whole, np.concatenate(pieces))
