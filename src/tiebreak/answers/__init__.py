"""A reply's parts, its typed final answer, and the key that equal answers share."""

from tiebreak.answers.answer import Answer, Extractor
from tiebreak.answers.comparing import similarity
from tiebreak.answers.context import Context
from tiebreak.answers.reading import read_answer

__all__ = ["Answer", "Context", "Extractor", "read_answer", "similarity"]
