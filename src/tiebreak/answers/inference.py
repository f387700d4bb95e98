"""The answer of a reply that marks none. A number that a text merely ends on is not one."""

import re

from tiebreak.answers.answer import Answer
from tiebreak.answers.context import Context
from tiebreak.answers.languages import Vocabulary
from tiebreak.answers.markup import LONGEST_ANSWER, plain
from tiebreak.answers.options import labelled_option
from tiebreak.answers.phrases import first_sentence, is_sentence, length, sentences
from tiebreak.answers.sentences import BOLD, NUMBER, given_numbers, last_clause, value_in
from tiebreak.answers.values import options_answer, read_value

LONGEST_BARE = 6
"""The most words in a phrase that is a whole reply."""
ENDING = 600
"""How many characters at a reply's end are searched for its conclusion."""
_ENCLOSED = re.compile(r"```|\$|\\|[\[{(`]")
_TAGGED = re.compile(r"<(final|solution|result|output|label|response)>([^<>]+)</\1>")
_OPENER = r"(?:#{1,3} (?=\d+$)|[*_]{0,2}<openers>[*_]{0,2} ?){1,2}(?:<fillers> )?(?!<negations>)(?=.)"
_CALLED_RIGHT = (
    r"(?:<option> ?\**\(?|\(|(?<![^\n.,，。*])\s?(?:<conclusions>,? )?)"
    r"((?-i:[A-Z]))\)?\** ?(?:<option> ?)?<is_right>"
)


def infer_answer(text: str, context: Context) -> Answer | None:
    whole = text.strip()
    if found := _alone(whole, context) or _called_right(whole, context):
        return found
    if context.wants_text:
        return None
    opening = _opening(whole, context)
    if opening and opening.kind != "quantity":
        return opening
    if not (ending := _ending(whole, context)):
        return opening
    closing = conclusion(text, context) or _last_line(text, ending[-1], context)
    return closing or opening or _last_sentence(text, ending, context)


def _alone(whole: str, context: Context) -> Answer | None:
    """A reply that is only an answer, perhaps with a courtesy before or after it."""
    if len(whole) > (LONGEST_ANSWER if _ENCLOSED.match(whole) else 300):
        return None
    words = context.words(whole)
    span = _without_framing(whole, words)
    if "\n" in span and not _ENCLOSED.match(span):
        return None
    answer = read_value(span, context)
    is_long = is_sentence(plain(span), words, LONGEST_BARE) or (span != first_sentence(span) and length(span) > 3)
    if answer.is_verdict:
        return answer.placed("bare", 0, length(span) <= 1.5)
    if answer.kind == "phrase":
        holds_value = length(span) > 2 and not context.wants_text and value_in(span, context)
        if is_long or holds_value or span.endswith((",", ":")):
            return None
    if answer.kind == "prose" or (is_long and _goes_through_options(span, answer, context)):
        return None
    return answer.placed("bare", 0, True)


def _without_framing(whole: str, words: Vocabulary) -> str:
    parts = [part for part in sentences(whole) if not _is_courtesy(part, words)] if len(whole) < 300 else []
    span = tagged[2].strip() if (tagged := _TAGGED.fullmatch(whole)) else parts[0] if len(parts) == 1 else whole
    if opener := words.pattern(_OPENER).match(span):
        span = span[opener.end() :]
    return words.pattern(r"(?<=.) ?<endings>[.。।]?\Z").sub("", span)


def _is_courtesy(sentence: str, words: Vocabulary) -> bool:
    if not any(map(str.isalnum, sentence)):  # A rule, or an emoji.
        return sentence.strip("-*_= ") == "" or not sentence.isascii()
    courtesy = words.pattern(r"\W{0,3}<courtesies>").match(sentence)
    return courtesy is not None and not re.search(r"\d|, (?!please|let|feel|just)", sentence[courtesy.end() :])


def _goes_through_options(text: str, answer: Answer, context: Context) -> bool:
    """It opens with a label only to weigh that option, or each in turn."""
    if answer.kind != "options":
        return False
    if context.words(text).pattern(r".{0,12}<is_wrong>|\W{0,3}\w\W{0,3} (?!<is_right>)is .*, <turns>").match(text):
        return True
    labels = re.findall(r"^\W{0,4}(?:Option )?\(?([A-Za-z])[.):]", text[:LONGEST_ANSWER], re.M)
    return answer.key == "A" and [label.upper() for label in labels[:2]] == ["A", "B"]


def _called_right(whole: str, context: Context) -> Answer | None:
    """As in "option B is correct"."""
    if not context.options:
        return None
    found = list(context.words(whole).pattern(_CALLED_RIGHT).finditer(whole, max(0, len(whole) - ENDING)))
    letters = sorted({match[1] for match in found if match[1] in context.options})
    if len(letters) == 1 or (letters and context.asks("several")):
        return options_answer(letters, ", ".join(letters)).placed("phrase", found[-1].start(), True)
    return None


def _opening(whole: str, context: Context) -> Answer | None:
    """A reply that gives its answer first, and then explains it."""
    words = context.words(whole)
    line, _, rest = whole[:LONGEST_ANSWER].partition("\n")
    if line.startswith("#") or line.rstrip("* ").endswith((":", "：", ",", "?")) or _is_courtesy(line, words):
        return None
    first = first_sentence(line).strip()
    if context.options and " but " not in first and (reason := words.pattern(", ?<reasons>").search(first, 0, 300)):
        first = first[: reason.start()]
    answer = read_value(first[:300], context)
    if answer.kind == "options":
        return _opening_options(whole, answer, context)
    is_alone = first == line.strip()
    is_set_apart = is_alone and rest.startswith(("\n", "\r"))
    if answer.kind == "quantity":
        is_given = (is_set_apart or (is_alone and not answer.unit)) and not re.match(r"\d+\.(?: |$)", line)
    else:  # A title also stands apart on a first line, but more than one paragraph follows it.
        is_label = answer.kind == "phrase" and length(first) <= 3 and "\n" not in rest.strip() and len(whole) < 500
        is_given = answer.is_verdict or (is_set_apart and is_label)
    return answer.placed("bare", 0, False) if is_given else None


def _opening_options(whole: str, first: Answer, context: Context) -> Answer | None:
    paragraph = whole[:LONGEST_ANSWER].partition("\n\n")[0]
    lines = [read_value(line, context) for line in paragraph.splitlines()] if context.asks("several") else []
    if lines and all(line.kind == "options" for line in lines):
        letters = sorted({letter for line in lines for letter in line.value})
        return options_answer(letters, paragraph).placed("bare", 0, True)
    is_outline = not context.options and re.search(r"\n\W{0,2}[A-Z][.)]", whole)
    return None if is_outline or _goes_through_options(whole, first, context) else first.placed("bare", 0, True)


def _ending(whole: str, context: Context) -> list[str]:
    """Its last sentences, without closing courtesies."""
    ending, words = sentences(whole[-ENDING:])[len(whole) > ENDING :], context.words(whole[-ENDING:])
    while ending and _is_courtesy(ending[-1], words):
        ending.pop()
    return ending


def _is_finished(sentence: str) -> bool:
    return sentence.rstrip("\"'”)").endswith((".", "!", "。", "！", "।", "**"))


def closing_sentences(text: str, context: Context) -> list[str]:
    """The last two, or none if the text breaks off."""
    ending = _ending(text.strip(), context)
    return ending[-2:] if ending and _is_finished(ending[-1]) else []


def conclusion(text: str, context: Context) -> Answer | None:
    """The value in a last sentence that opens with a word such as "therefore"."""
    last = "".join(closing_sentences(text, context)[-1:])
    cue = context.words(last).pattern(r"(?:^\W{0,3}|[,，;] ?)<conclusions>(?! far\b)[,，:]? ?").search(last)
    answer = cue and value_in(last[cue.end() :], context, is_conclusion=True)
    return answer.placed("conclusion", text.rfind(last), False) if answer else None


def _last_line(text: str, last: str, context: Context) -> Answer | None:
    """A value on a line of its own."""
    start = text.rfind(last)
    if len(last) >= 200 or not text[:start].rstrip(" ").endswith(("\n\n", ":\n", ".\n", "。\n")):
        return None
    answer, is_announced = read_value(last, context), text[:start].rstrip("* \n").endswith(":")
    if answer.kind == "options" or answer.is_verdict:
        is_given = is_announced or " " not in last
    else:
        is_given = answer.kind == "quantity" or (is_announced and answer.is_short and bool(BOLD.fullmatch(last)))
    return answer.placed("bare", start, False) if is_given else None


def _last_sentence(text: str, ending: list[str], context: Context) -> Answer | None:
    """The value in a last sentence, where the question asks for an option or a number."""
    last, is_short = ending[-1], len(ending) == 1 and len(text) < ENDING
    if context.options and not is_short:
        return _labelled(text, last, context)
    if not (context.options or context.wants_number):
        return None
    # With no full stop, a text that ends on a number may only have been cut off there.
    is_result = last[-1].isdigit() and context.words(last).pattern(r"(?:=|<links>) ?\S+$").search(last)
    if not (_is_finished(last) or is_result or (is_short and not last[-1].isdigit())):
        return None
    found = value_in(last, context) or _only_new_number(text.strip(), context)
    return found and found.placed("conclusion", text.rfind(last), False)


def _labelled(text: str, last: str, context: Context) -> Answer | None:
    """In a longer reply an option's words may come up in passing, so only its label, or bold type, counts."""
    first = first_sentence(text.strip()[:ENDING])
    is_given = context.words(first).pattern(r"<links>[:：]? ?\**[(（]\w[)）]").search(first)
    for sentence in filter(_is_finished, [last, first] if is_given else [last]):
        letter = labelled_option(last_clause(sentence, context), context)
        found = options_answer(letter, letter) if letter else BOLD.search(sentence) and value_in(sentence, context)
        if found:
            return found.placed("conclusion", text.rfind(sentence), False)
    return None


def _only_new_number(whole: str, context: Context) -> Answer | None:
    """A short reply may give its number first, and explain it with the question's own."""
    if context.options or len(whole) > ENDING:
        return None
    first, given = first_sentence(whole), given_numbers(context)
    found = value_in(first, context) if given.issuperset(NUMBER.findall(whole[len(first) :])) else None
    return found if found and found.kind == "quantity" and given.isdisjoint(NUMBER.findall(found.text)) else None
