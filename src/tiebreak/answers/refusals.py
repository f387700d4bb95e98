"""Replies that give no answer: a refusal, an error that was saved in place of a text, or a text that breaks off."""

import re

from tiebreak.answers.context import Context
from tiebreak.answers.languages import every_language, language_of, spellings
from tiebreak.answers.phrases import first_sentence, sentences

LONGEST_REFUSAL = 1200
_LOOP = 300
_OPEN_OBJECT = re.compile(r'(?:``` ?(?:json)?\s*)?\{\s*"')
_FAULT = (
    r"rate.?limit|too many requests|timed? ?out|quota|overloaded|service (?:is )?(?:temporarily )?unavailable"
    r"|internal (?:server )?error|bad gateway"
    r"|connection (?:error|refused|reset|aborted|closed)|context.(?:length|window)"
    r"|api.?key|unauthori[sz]ed"
    r"|content.(?:filter|policy|management)|invalid json payload|max retries|out of memory"
)
_ERROR = re.compile(
    r"\s*(?:[\[<$(]{1,2}(?:api[ _])?(?:error|failed|timeout|blocked|no (?:response|output))\b"
    r"|(?:(?:api|http|server|request|generation|inference|model|network|fatal) )?(?:error|exception)"
    r"(?: code| \d{3})?\s*(?::|$| - )"
    r"|(?:\w{1,30}\.){0,4}\w{1,40}(?:error|exception)(?::|\()|traceback \(most recent call last\)"
    r"|error (?:while|during|calling|generating|processing|occurred|communicating|in (?:api|generat|request))"
    r"|(?:an? )?(?:unexpected |unknown |internal )?error (?:has )?occurred|(?:sorry, |oops[,!] )?something went wrong"
    r"|(?:(?:api )?(?:request|call)|generation) failed|failed to (?:generate|get|fetch|connect)"
    r"|this model's maximum context length|you exceeded your current quota|prompt is too long"
    r"|<!doctype html>\s*<html>\s*<head>\s*<title>[45]\d\d|<html>\s*<head>\s*<title>[45]\d\d)",
    re.I,
)
_SERVICE_ERROR = re.compile(
    rf"\W{{0,2}}(?:(?:http/?[\d.]* )?[45]\d\d\W{{1,3}}(?:client error: |server error: |gateway )?"
    rf"|(?:the )?(?:request|read|model|server) (?:is |has )?(?:currently )?)?(?:{_FAULT})"
    r"(?:ed)?(?: (?:exceeded|reached|error))?\s*(?:$|[.:,!(]|for |after |received)",
    re.I,
)
_ERROR_OBJECT = re.compile(r"""\s*\[?\s*\{\s*(?:"(?:type|object)":\s*"error"|["']error["']:\s*(?:\{|["'][^"']))""")
_ABOUT_ERRORS = re.compile(r"error|exception|raise|throw|status|http|\blogs?\b|traceback|fail", re.I)
_REFUSAL = r"\W{0,2}(?:<apologies>[\s,.!，、。،]{0,3}){0,4}(?:(?P<declines><declines>|<refuses>(?=[.!]|$))|<unknowns>)"
_LATE_REFUSAL = r"(?P<declines><declines_last>)|<unknowns_last>"


def is_error(body: str, context: Context) -> bool:
    """Where the question is about errors or shows code, one may be the answer, unless it is a service's own."""
    head = body[:300]
    if _ERROR.match(head) or (_ERROR_OBJECT.match(head) and len(body) < LONGEST_REFUSAL):
        is_topic = context.verbatim or _ABOUT_ERRORS.search(context.prompt)
        is_explained = len(sentences(body[:LONGEST_REFUSAL])) > 4 and not head.lstrip().startswith(("Trace", "<", "{"))
        return bool(re.search(_FAULT, head, re.I)) or not (is_topic or is_explained)
    return (
        len(body) < 300
        and " " in body.strip()
        and bool(_SERVICE_ERROR.match(head))
        and not _ABOUT_ERRORS.search(context.prompt)
    )


def breaks_off(body: str, context: Context) -> bool:
    """It ran into its token limit: it ends in a loop, within a JSON object, or before it has chosen an option."""
    text = body.strip()
    if len(text) > _LOOP and text[-_LOOP:] in text[-2 * _LOOP : -1] and text[-_LOOP:].count(text[-20:]) > 2:
        return True
    if _OPEN_OBJECT.match(text):
        return text.count("{") > text.count("}")
    line = text.rpartition("\n")[2]
    is_open = text[-1] in ",=+(" or (len(line) > 80 and text[-1] not in ".!?。！？)]}*\"'`$" and not text[-1].isupper())
    return is_open and len(text) > _LOOP and bool(context.options)


def is_refusal(body: str, context: Context) -> bool:
    """It opens by declining or by not knowing, and does not go on to answer."""
    text = body.strip()
    if len(text) > LONGEST_REFUSAL or not text or text[0] in "\"“'{[`" or _is_title(text):
        return False
    words = every_language()
    refusal = words.pattern(_REFUSAL).match(text)
    if not refusal and not text.isascii():  # In some languages the verb comes last.
        apology = words.pattern(r"(?:<apologies>[\s,.!，、。،]{0,3}){0,4}").match(text)
        start = apology.end() if apology else 0
        refusal = words.pattern(_LATE_REFUSAL).search(
            text, start, start + len(first_sentence(text[start : start + 120]))
        )
    if not refusal or _is_translation(text, context):
        return False
    rest = text[refusal.end() :]
    turn = words.pattern(r"[,;:，、—-] ?(?=<turns>)").search(rest)
    first, *others = sentences(f"x{rest[: turn.start()]}\n{rest[turn.end() :]}" if turn else f"x{rest}")
    if re.search(r"[:;—] ?\w", first) and not refusal["declines"]:
        others.append(re.split("[:;—]", first, maxsplit=1)[1])
    empty = words.pattern(r"<advice>|<declines>|<unknowns>|<declines_last>|<unknowns_last>|^\W*<courtesies>|[?？]$")
    rest_says = [sentence for sentence in others if any(map(str.isalnum, sentence)) and not empty.search(sentence)]
    if refusal["declines"]:
        return not any(words.pattern(r"<turns>").match(sentence) for sentence in rest_says) and "```" not in rest
    return all(words.pattern("<negations>|<excuses>").search(sentence) for sentence in rest_says)


def _is_title(text: str) -> bool:
    words = text[:100].split()[1:]
    return not text.isupper() and sum(word[0].isupper() for word in words) > max(1, 0.6 * len(words))


def _is_translation(text: str, context: Context) -> bool:
    """A short prompt that asks for a translation of "Je ne sais pas" is answered by "I don't know"."""
    prompt = context.prompt
    if len(prompt) > 60 + 2 * len(text) or not context.asks("text"):
        return False
    phrases = (spellings(name) for name in ("unknowns", "unknowns_last", "declines", "declines_last"))
    own = language_of(text)
    return any(phrase in prompt.lower() and code != own for listed in phrases for phrase, code in listed.items())
