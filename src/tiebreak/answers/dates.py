"""Dates and times of day, each in one spelling. A date such as 3/4/2020 could be either of two, and is left alone."""

import re

from tiebreak.answers.languages import Vocabulary

_MONTHS = "january february march april may june july august september october november december".split()
_DAY = r"(?<![\d.,])(\d{1,2})(?:st|nd|rd|th|er|o|\.)?"
_YEAR = r"(?:,? (?:of |de |del )?(\d{4})(?!\d))"
_DATE = (
    rf"{_DAY} ?(?:of |de )?(<months>)\.?{_YEAR}?|(<months>)\.? (?:the )?{_DAY}(?![\d:]){_YEAR}?|(<months>)\.?{_YEAR}"
)
_YEAR_FIRST = re.compile(
    r"(?<![\d-])(\d{4})[-/](\d\d)[-/](\d\d)(?![\d-])|(?:(\d{4}) ?[年년] ?)?(\d\d?) ?[月월] ?(\d\d?) ?[日号일]"
)
_TIME = re.compile(
    r"(?<![\d:.])(\d\d?)(?:[:.]([0-5]\d))? ?([ap])\.? ?m\b\.?|(?<![\d:])(0\d|1[3-9]|2[0-3]):([0-5]\d)(?![\d:])", re.I
)
CANONICAL = re.compile(rf"(?:\d\d? )?(?:{'|'.join(_MONTHS)})(?: \d{{4}})?|\d\d?:\d\d(?:[ap]m)?")


def with_standard_dates(text: str, words: Vocabulary) -> str:
    """Writes each date as "4 july 1776", and each time as "4:30pm"."""
    if not re.search(r"\d", text):
        return text

    def named(date: re.Match[str]) -> str:
        day, month, year = date[1] or date[5], date[2] or date[4] or date[7], date[3] or date[6] or date[8]
        return " ".join(filter(None, (day and str(int(day)), words.meaning("months", month), year)))

    return _TIME.sub(_time, _YEAR_FIRST.sub(_numbered, words.pattern(_DATE).sub(named, text)))


def _numbered(date: re.Match[str]) -> str:
    year, month, day = date.group(1, 2, 3) if date[1] else date.group(4, 5, 6)
    return f"{int(day)} {_MONTHS[int(month) - 1]} {year or ''}".strip() if 1 <= int(month) <= 12 else date[0]


def _time(time: re.Match[str]) -> str:
    if time[4]:
        return f"{int(time[4]) % 12}:{time[5]}{'pm' if int(time[4]) > 12 else ''}"
    return f"{int(time[1])}:{time[2] or '00'}{time[3].lower()}m"
