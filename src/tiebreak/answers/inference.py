"""The answer of a reply that marks none. A number that a text merely ends on is not one."""

import re

from tiebreak.answers.answer import Answer
from tiebreak.answers.context import Context
from tiebreak.answers.languages import Vocabulary
from tiebreak.answers.markup import LONGEST_ANSWER, plain
from tiebreak.answers.options import labelled_option, mentioned_option
from tiebreak.answers.phrases import first_sentence, is_sentence, length, sentences
from tiebreak.answers.quantities import DIGITS, Quantity, parse_quantity
from tiebreak.answers.values import options_answer, quantity_answer, read_value

LONGEST_BARE = 6
"""The most words in a phrase that is a whole reply."""
ENDING = 600
"""How many characters at a reply's end are searched for its conclusion."""
_NUMBER = re.compile(
    rf"(?<![A-Za-z\d_.,:/^-])-?[$€£¥₹]?(?:\\frac\{{\d+\}}\{{\d+\}}|(?:\d+ (?=\d+/))?{DIGITS}(?:/\d+)?)(?![\d:]|[.,]\d)"
)
_OPENER = r"(?:#{1,3} (?=\d+$)|[*_]{0,2}<openers>[*_]{0,2} ?){1,2}(?:<fillers> )?(?!<negations>)(?=.)"
_BOLD = re.compile(r"\*\*([^*\n]{1,80})\*\*(?!:)")
_NOT_PLAIN_NUMBERS = re.compile(r"[\\^<>≤≥≠√π±]|\d ?[-+*×÷] ?\d|\d!")


def infer_answer(text: str, context: Context) -> Answer | None:
    whole = text.strip()
    found = _alone(whole, context) or (_called_right(whole, context) if context.options else None)
    if not found and context.wants_text:
        return None
    opening = found or _opening(whole, context)
    if found or (opening and opening.kind != "quantity"):
        return opening
    closing = conclusion(text, context) or _closing(text, context)
    return closing if closing and (not opening or closing.marker == "bare" or conclusion(text, context)) else opening


def _alone(whole: str, context: Context) -> Answer | None:
    """A reply that is only an answer, perhaps with a courtesy before or after it."""
    if len(whole) > (LONGEST_ANSWER if whole.startswith(("[", "{", "(", "$", "\\", "`")) else 300):
        return None
    words = context.words(whole)
    parts = [part for part in sentences(whole) if not _is_courtesy(part, words)] if len(whole) < 300 else []
    span = parts[0] if len(parts) == 1 else whole
    if tagged := re.fullmatch(r"<(final|solution|result|output|label|response)>\s*([^<>]+?)\s*</\1>", whole):
        span = tagged[2]
    if opener := words.pattern(_OPENER).match(span):
        span = span[opener.end() :]
    if words.words("endings"):
        span = words.pattern(r" ?<endings>[.。।]?\Z").sub("", span) or span
    if "\n" in span and not re.match(r"```|\$\$|\\\[|[\[{(]", span):
        return None
    answer = read_value(span, context)
    is_long = is_sentence(plain(span), words, LONGEST_BARE) or (span != first_sentence(span) and length(span) > 3)
    if answer.kind == "prose" or (answer.kind == "phrase" and is_long and answer.key not in ("yes", "no")):
        return None
    if answer.kind == "phrase" and (
        span.endswith((",", ":")) or (length(span) > 2 and not context.wants_text and within(span, context))
    ):
        return None
    if answer.kind == "options" and is_long and context.options and _goes_through_options(span, answer, context):
        return None
    is_remark = answer.kind == "phrase" and answer.key in ("yes", "no") and length(span) > 1.5
    return answer.placed("bare", 0, not is_remark)


def _goes_through_options(text: str, answer: Answer, context: Context) -> bool:
    """It opens with a label only because it weighs each option in turn."""
    words = context.words(text)
    if words.pattern(r".{0,12}<is_wrong>|\W{0,3}\w\W{0,3} (?!<is_right>)is .*, <turns>").match(text):
        return True
    lines = re.findall(r"^\W{0,4}(?:Option )?\(?([A-Za-z])[.):]", text[:LONGEST_ANSWER], re.M)
    return answer.key == "A" and [label.upper() for label in lines[:2]] == ["A", "B"]


def _is_courtesy(sentence: str, words: Vocabulary) -> bool:
    if not any(map(str.isalnum, sentence)):
        return sentence.strip("-*_= ") == "" or not sentence.isascii()
    courtesy = words.pattern(r"\W{0,3}<courtesies>").match(sentence)
    return courtesy is not None and not re.search(r"\d|, (?!please|let|feel|just)", sentence[courtesy.end() :])


def _ending(whole: str, words: Vocabulary) -> list[str]:
    """Its last sentences, without closing courtesies."""
    ending = sentences(whole[-ENDING:])[len(whole) > ENDING :]
    while ending and _is_courtesy(ending[-1], words):
        ending.pop()
    return ending


def closing_sentences(text: str, context: Context) -> list[str]:
    """The last two, or none if the text breaks off."""
    ending = _ending(text.strip(), context.words(text[-ENDING:]))
    return ending[-2:] if ending and _is_finished(ending[-1]) else []


def _called_right(whole: str, context: Context) -> Answer | None:
    """As in "option B is correct"."""
    lead = r"(?:<option> ?\**\(?|\(|(?<![^\n.,，。*])\s?(?:<conclusions>,? )?)"
    pattern = lead + r"((?-i:[A-Z]))\)?\** ?(?:<option> ?)?<is_right>"
    found = list(context.words(whole).pattern(pattern).finditer(whole, max(0, len(whole) - ENDING)))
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
    if context.options and (reason := words.pattern(", ?<reasons>").search(first, 0, 300)) and " but " not in first:
        first = first[: reason.start()]
    answer = read_value(first[:300], context)
    if answer.kind == "options":
        is_list = context.asks("several") and (labels := _listed(whole, context))
        if is_list:
            return options_answer(labels, line).placed("bare", 0, True)
        is_label = context.options or not re.match(r"\s*\W{0,2}[A-Z][.)]", rest)
        return (
            answer.placed("bare", 0, True) if is_label and not _goes_through_options(whole, answer, context) else None
        )
    if answer.kind == "phrase" and answer.key in ("yes", "no"):
        return answer.placed("bare", 0, False)
    # A title also stands alone on a first line, but more than one paragraph follows it.
    is_label = answer.kind == "phrase" and length(first) <= 3 and "\n" not in rest.strip() and len(whole) < 500
    is_value = answer.kind == "quantity" and not re.match(r"\d+\.(?: |$)", line)
    is_set_apart = first == line.strip() and (rest.startswith(("\n", "\r")) or (is_value and not answer.unit))
    return answer.placed("bare", 0, False) if is_set_apart and (is_label or is_value) else None


def _listed(whole: str, context: Context) -> list[str]:
    answers = [read_value(line, context) for line in whole[:LONGEST_ANSWER].partition("\n\n")[0].splitlines()]
    return sorted({a for answer in answers for a in answer.value}) if all(a.kind == "options" for a in answers) else []


def conclusion(text: str, context: Context) -> Answer | None:
    """The value in a last sentence that opens with a word such as "therefore"."""
    words = context.words(text[-ENDING:])
    ending = _ending(text.strip(), words)
    if not ending or not _is_finished(ending[-1]):
        return None
    cue = words.pattern(r"(?:^\W{0,3}|[,，;] ?)<conclusions>(?! far\b)[,，:]? ?").search(ending[-1])
    answer = cue and within(ending[-1][cue.end() :], context, is_conclusion=True)
    return answer.placed("conclusion", text.rfind(ending[-1]), False) if answer else None


def _is_finished(sentence: str) -> bool:
    return sentence.rstrip("\"'”)").endswith((".", "!", "。", "！", "।", "**"))


def _closing(text: str, context: Context) -> Answer | None:
    """A value on a last line of its own, or in a last sentence where the question asks for one."""
    if not (ending := _ending(text.strip(), context.words(text))):
        return None
    last, start = ending[-1], text.rfind(ending[-1])
    if text[:start].rstrip(" ").endswith(("\n\n", ":\n", ".\n", "。\n")) and len(last) < 200:
        answer = read_value(last, context)
        is_label = answer.kind == "options" and (" " not in last or text[:start].rstrip("* \n").endswith(":"))
        is_set_off = answer.is_short and _BOLD.fullmatch(last) and text[:start].rstrip("* \n").endswith(":")
        if is_label or is_set_off or (answer.key in ("yes", "no") and len(last) < 10) or answer.kind == "quantity":
            return answer.placed("bare", start, False)
    is_short = len(ending) == 1 and len(text) < ENDING
    if context.options and not is_short:
        first = first_sentence(text.strip()[:ENDING])
        is_given = context.words(first).pattern(r"<links>[:：]? ?\**[(（]\w[)）]").search(first)
        for sentence in filter(_is_finished, (last, first if is_given else "")):
            if letter := labelled_option(_last_clause(sentence, context), context) or _bold_option(sentence, context):
                return options_answer(letter, letter).placed("conclusion", text.rfind(sentence), False)
    if (context.options and is_short) or (not context.options and context.wants_number):
        breaks_off = last[-1].isdigit() and not context.words(last).pattern(r"(?:=|<links>) ?\S+$").search(last)
        is_whole = _is_finished(last) or (not breaks_off and (is_short or last[-1].isdigit()))
        found = (within(last, context) or _only_new_number(text, context)) if is_whole else None
        return found.placed("conclusion", start, False) if found else None
    return None


def _only_new_number(text: str, context: Context) -> Answer | None:
    """A short reply may give its number first, and explain it with the question's own."""
    if context.options or len(text) > ENDING:
        return None
    first, given = first_sentence(text.strip()), set(_NUMBER.findall(context.stem[-LONGEST_ANSWER:]))
    found = within(first, context) if set(_NUMBER.findall(text.strip()[len(first) :])) <= given else None
    return found if found and found.kind == "quantity" and not given & set(_NUMBER.findall(found.text)) else None


def _bold_option(sentence: str, context: Context) -> str | None:
    found = within(sentence, context) if "**" in sentence else None
    return found.key if found and len(found.value) == 1 and _BOLD.search(sentence) else None


def _last_clause(sentence: str, context: Context) -> str:
    """What follows "but", if that holds a value."""
    clause = context.words(sentence).pattern(r"[,，;] ?<turns>").split(sentence)[-1]
    return clause if re.search(r"\d|\*\*|\([A-Z]\)", clause) else sentence


def within(sentence: str, context: Context, is_conclusion: bool = False) -> Answer | None:
    """The one value that a sentence gives: an option, something in bold, or a number."""
    if len(sentence) > ENDING or sentence.endswith(("?", "？")):
        return None
    sentence = _last_clause(sentence, context)
    bold = _BOLD.findall(sentence)
    if context.options:
        named = read_value(bold[-1] if len(bold) == 1 else re.split(r" (?:is|be):? ", sentence)[-1], context)
        letter = mentioned_option(sentence, context)
        is_denied = context.words(sentence).pattern("<negations>").search(sentence)
        return (
            options_answer(letter, letter) if letter else named if named.kind == "options" and not is_denied else None
        )
    words = context.words(sentence)
    if words.pattern("<negations>").search(sentence):
        return None
    if len(bold) == 1 and not words.pattern(r"<bounds> ?\*\*").search(sentence):
        answer = read_value(bold[0], context)
        if answer.kind == "quantity" or (is_conclusion and answer.is_short and not re.search(r"\d", bold[0])):
            return answer if answer.core or answer.kind != "quantity" else _number(sentence, context, answer) or answer
    return _number(sentence, context) if is_conclusion or context.wants_number else None


def _number(sentence: str, context: Context, wanted: Answer | None = None) -> Answer | None:
    words = context.words(sentence)
    text = plain(sentence).rpartition("=")[2].strip()
    if _NOT_PLAIN_NUMBERS.search(text.replace("\\frac", "")):
        return None
    numbers = list(_NUMBER.finditer(text))
    if not numbers and text.isascii():  # "One" is as often a pronoun.
        spelt = words.pattern(r"<numbers>(?:[ -](?:<numbers>|<scales>))*").finditer(text)
        numbers = [number for number in spelt if words.numerals.get(number[0].lower()) != 1 and number[0].islower()]
    if wanted:
        numbers = [
            number
            for number in numbers
            if (read := parse_quantity(number[0], words)) and read.value == wanted.value.value
        ]
    elif len(numbers) > 1:  # The question's own numbers are only repeated.
        given = set(_NUMBER.findall(plain(context.stem[-LONGEST_ANSWER:])))
        is_last = (
            words.pattern(r"<links> \Z").search(text, 0, numbers[-1].start()) and len(text) - numbers[-1].end() < 12
        )
        numbers = numbers[-1:] if is_last else [number for number in numbers if number[0] not in given]
    if len(numbers) != 1:
        return None
    before, after = text[: numbers[0].start()], text[numbers[0].end() :]
    if words.pattern(r"(?:<bounds>|<or>|<operators>|<months>) ?\Z").search(before[-30:]):
        return None
    if words.pattern(r" ?(?:<or>|<operators>|<months>|<bounds_after>)|(?!<units>)[a-z]|-\d").match(after):
        return None
    tail = words.pattern(r"(?: ?<scales>)*(?: ?(?:<units>)(?: <units>|\^\d)?)?").match(after)
    assert tail
    quantity = parse_quantity(numbers[0][0] + tail[0], words) or parse_quantity(numbers[0][0], words)
    if quantity is None:
        return None
    trend = {name for name in ("rises", "falls") if words.pattern(f"<{name}>").search(text)}
    return quantity_answer(Quantity(quantity.value, quantity.unit | trend), numbers[0][0] + tail[0])
