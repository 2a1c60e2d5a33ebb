"""Dates in names and as people type them. A day is Python's ordinal, as in pyxccd."""

import calendar
import re
from collections.abc import Sequence
from datetime import date

from ..engine.errors import InputError

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_YEAR = r"(?P<year>(?:19[5-9]|20\d)\d)"
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*"
#: The least ambiguous first.
_FORMS = [
    re.compile(rf"(?<!\d){form}(?!\d)", re.IGNORECASE)
    for form in (
        rf"L[CEMOT]\d{{7}}{_YEAR}(?P<of_year>\d{{3}})",  # a Landsat scene id
        rf"{_YEAR}(?P<mark>[-_./])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\d{{4}}|\d{{6}})?",
        rf"{_YEAR}(?P<of_year>\d{{3}})",
        rf"(?P<either>\d\d?)(?P<mark>[-_./]) ?(?P<other>\d\d?)(?P=mark) ?{_YEAR}",
        rf"(?P<day>\d\d?)[-_. ]*{_MONTH_NAME}[-_., ]*{_YEAR}",
        rf"(?<![a-z]){_MONTH_NAME}[-_. ]*(?P<day>\d\d?)[-_., ]+{_YEAR}",
        rf"{_YEAR}[-_.](?P<of_year>\d{{3}})",
        rf"{_YEAR}[-_./](?P<month>\d\d)",
        rf"(?<![a-z]){_MONTH_NAME}[-_. ]*{_YEAR}",
    )
]


def iso(day: float) -> str:
    return date.fromordinal(int(day)).isoformat()


def decimal_year(day: float) -> float:
    """Of the day's middle, so that the whole part is the year even in single precision."""
    when = date.fromordinal(int(day))
    return when.year + (when.timetuple().tm_yday - 0.5) / (365 + calendar.isleap(when.year))


def _day(year: int, month: int, day: int) -> int | None:
    try:
        return date(year, month, day).toordinal()
    except ValueError:
        return None


def _readings(text: str) -> tuple[int | None, int | None]:
    """The first date in a text, if days come before months and if they come after."""
    for match in (match for form in _FORMS for match in form.finditer(text)):
        parts, year = match.groupdict(), int(match["year"])
        if "either" in parts:
            either, other = int(match["either"]), int(match["other"])
            found = _day(year, other, either), _day(year, either, other)
        elif "of_year" in parts:
            is_valid = 1 <= int(match["of_year"]) <= 365 + calendar.isleap(year)
            found = (date(year, 1, 1).toordinal() + int(match["of_year"]) - 1 if is_valid else None,) * 2
        else:
            month = int(match["month"]) if match["month"].isdigit() else _MONTHS.index(match["month"].lower()) + 1
            found = (_day(year, month, int(parts.get("day", 15))),) * 2
        if any(found) or "mark" in parts:  # 2021-02-30 is a mistake, and not February
            return found
    return (date(int(text), 7, 1).toordinal(),) * 2 if re.fullmatch(_YEAR, text.strip()) else (None, None)


def days_in(texts: Sequence[str]) -> list[int | None]:
    """The date in each text. A month stands for its 15th, and a bare year for 1 July.

    01/02/2024 has a date only where the other texts show which number is the month.
    """
    readings = [_readings(text) for text in texts]
    orders = {first is None for first, second in readings if (first is None) != (second is None)}
    if len(orders) == 1:
        return [pair[True in orders] for pair in readings]
    return [first if first == second else None for first, second in readings]


def typed_days(texts: Sequence[str], where: str) -> list[int]:
    """As `days_in`, for texts that must each be a date."""
    days = days_in(texts)
    for text, day in zip(texts, days, strict=True):
        if day is None:
            problem = "does not tell the day from the month" if any(_readings(text)) else "is not a date"
            raise InputError(f"'{text:.40}' {where} {problem}. Write the year first, as in 2015-06-30.")
    return [day for day in days if day is not None]


def without_dates(text: str) -> str:
    for form in _FORMS:
        text = form.sub("", text)
    return re.sub(r"[\W_]+", "_", text).strip("_")
