"""Finding the final answer in a text, and the key that equivalent answers share."""

from tiebreak.answers.canonical import Context, answer_key
from tiebreak.answers.finding import Found, find_answer

__all__ = ["Context", "Found", "answer_key", "find_answer"]
