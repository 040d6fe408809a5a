"""Parse the text of one date, given the order of its day, month and year."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from typing import Literal

type DateOrder = Literal["day-month-year", "month-day-year", "year-month-day"]

# Three numbers whose order depends on the locale, as in "01/02/2026" or "1.2.26".
NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([./ -]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")

_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:e\+?\d\d?)?", re.IGNORECASE)
_YEAR_MONTH = re.compile(r"(\d{4})[./-](\d\d?)")
_MINUTES_AND_SECONDS = re.compile(r"(?<=\d):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?")
# Forms that dateutil rejects or misreads, each with its replacement.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3 "),
        (r"(\d{4}) ?[年년] ?(\d\d?) ?[月월]", r"\1-\2-1"),
        (r"^(\d{4})\. ?(\d\d?)\. ?(\d\d?)\.?", r"\1-\2-\3"),
        (r"^([^\W\d]+)\.?[- ]'?(\d\d)$", r"1 \1 20\2"),  # Excel saves 2026-08 as "Aug-26".
        (r"(?:GMT|UTC)(?=[+-]\d)", ""),  # dateutil inverts this offset, as POSIX does.
        (r" ?(?:\([^()]*\)|\[[^][]*\])$", ""),  # a zone name after the offset
        (r"(?<=\d)\.(?= )|(?<=[^\W\d]{3})\.", " "),  # "3. Okt. 2026"
    )
]
_WORD = re.compile(r"[^\W\d_]+")
_MONTH_LOCALES = ("en", "de", "de_AT", "fr", "es", "pt", "it", "nl", "sv", "da", "pl", "tr", "ru")
_FILLER_WORDS = ("de", "del", "um", "uhr", "à", "às", "er", "г")

_UNIX_EPOCH = datetime(1970, 1, 1)
_EXCEL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_EXCEL_DAY_RANGE = (10_000, 80_000)  # 1927 to 2119
_UNIX_SECONDS_RANGE = (1e8, 5e9)  # 1973 to 2128
_UNIX_UNITS_PER_SECOND = (1, 10**3, 10**6, 10**9)
_COMPACT_FORMATS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_MISSING_YEAR = 4  # a leap year, which dateutil fills in if a text has no year


def convert_to_timestamp(value: date) -> float:
    """Return the seconds since 1970. A time without a zone is taken to be in UTC."""
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    return value.timestamp() if value.tzinfo else (value - _UNIX_EPOCH).total_seconds()


def parse_date_text(text: str, order: DateOrder) -> float | None:
    """Return the timestamp of text, or None if it is no date. order applies to NUMERIC_DATE."""
    if _NUMBER.fullmatch(text) and not _YEAR_MONTH.fullmatch(text):
        return _parse_number(text)
    with suppress(ValueError):
        return convert_to_timestamp(datetime.fromisoformat(text))

    # dateutil takes 50 microseconds for a text. Without its minutes and seconds, a text is one of
    # at most 24 for its day, so the cache answers for nearly all rows of a large column.
    seconds = 0.0
    if time_match := _MINUTES_AND_SECONDS.search(text):
        seconds = 60 * int(time_match[1]) + float((time_match[2] or "0").replace(",", "."))
        text = f"{text[: time_match.start()]}:00{text[time_match.end() :]}"
    timestamp = _parse_free_form(text, order)
    return None if timestamp is None else timestamp + seconds


def _parse_number(text: str) -> float | None:
    """Parse digits such as 20260801, a spreadsheet's day number, or a Unix time in any unit."""
    digits = text.removesuffix(".0")
    if digits.startswith(("19", "20")) and len(digits) in _COMPACT_FORMATS:
        with suppress(ValueError):
            return convert_to_timestamp(datetime.strptime(digits, _COMPACT_FORMATS[len(digits)]))
    number = float(text.replace(",", "."))
    if _EXCEL_DAY_RANGE[0] <= number < _EXCEL_DAY_RANGE[1]:
        return (_EXCEL_EPOCH + timedelta(days=number)).timestamp()
    for units_per_second in _UNIX_UNITS_PER_SECOND:
        if _UNIX_SECONDS_RANGE[0] <= number / units_per_second < _UNIX_SECONDS_RANGE[1]:
            return number / units_per_second
    return None


@lru_cache(maxsize=2**17)
def _parse_free_form(text: str, order: DateOrder) -> float | None:
    from dateutil import parser

    text = unicodedata.normalize("NFKC", text)
    if year_month := _YEAR_MONTH.fullmatch(text):
        text = f"{year_month[1]}-{year_month[2]}-1"
    text = NUMERIC_DATE.sub(lambda match: _format_year_first(match, order), text, count=1)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _WORD.sub(lambda word: _load_translations().get(word[0].lower(), word[0]), text)
    if _has_invalid_month(text):  # dateutil would swap the month and the day.
        return None
    try:
        # Zone abbreviations are ambiguous, so only a numeric offset counts.
        value = parser.parse(
            text, default=datetime(_MISSING_YEAR, 1, 1), tzinfos=lambda name, offset: offset or 0
        )
        return None if value.year == _MISSING_YEAR else convert_to_timestamp(value)
    except ValueError, ArithmeticError:
        return None


def _format_year_first(match: re.Match[str], order: DateOrder) -> str:
    fields = dict(zip(order.split("-"), match.group(1, 3, 4), strict=True))
    year = fields["year"]
    if len(year) == 2:  # the rule of strptime
        year = f"19{year}" if year >= "69" else f"20{year}"
    return f"{year}-{fields['month']}-{fields['day']}"


def _has_invalid_month(text: str) -> bool:
    year_month = _YEAR_MONTH.search(text)
    return year_month is not None and not 1 <= int(year_month[2]) <= 12


@cache
def _load_translations() -> dict[str, str]:
    """Return the English month for each lowercase month name, and "" for each filler word."""
    from icu4py.messageformat import MessageFormat

    translations = dict.fromkeys(_FILLER_WORDS, "")
    for month in range(1, 13):
        day = datetime(2000, month, 15)
        english_name = MessageFormat("{date,date,MMMM}", "en").format({"date": day})
        for locale in _MONTH_LOCALES:
            # The long and short names, as they are written within a date and on their own.
            names = MessageFormat("{date,date,MMMM MMM LLLL LLL}", locale).format({"date": day})
            for name in _WORD.findall(names.lower()):
                translations.setdefault(name, english_name)
    return translations
