"""Numbers and dates, as people type them into spreadsheets."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ..engine.coding import Array

MISSING = {"", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "<na>"}
MISSING_NUMBER = MISSING | {"-", "--", "–", "—", ".", "none", "nd", "n.d.", "nil", "missing", "unknown"}


def _number_pattern(decimal: str, other: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’\u00a0\u202f]\d{{3}})+)"
    return re.compile(
        rf"[-+−]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII
    )


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_ONLY_PLAIN = re.compile(r"[-+\d.eE\n]*", re.ASCII)
_DATE = re.compile(
    r"(\d{1,4}([-/.]) ?\d{1,2}\2 ?\d{2,4}|\d{1,2}[- ][a-z]{3,9}\.?[- ]\d{2,4}"
    r"|[a-z]{3,9}\.? \d{1,2},? \d{4})([ T]\d.*)?",
    re.IGNORECASE,
)
_MARKED = re.compile(r"\([\d.,' ]+\)|[<>≤≥~$€£]=? ?[-−]?[\d.,' ]+|[-−]?[\d.,' ]*\d ?[-%‰$€£]")
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datetime|datum|fecha|timestamp)(?![a-z]))|[a-z]Date")
#: Spreadsheets count days from 1900. In these years, other programs' counts are far from theirs.
_DAY_1970, _DAY_1980, _DAY_2040 = 25_569, 29_221, 51_136


def is_missing(label: str) -> bool:
    """Among categories. Na is sodium, and Nan a name."""
    return label.lower() in MISSING and label not in ("Na", "Nan")


def as_numbers(texts: list[str], decimal: str) -> Array:
    """With the given decimal mark. What is not a number is NaN."""
    if decimal == "." and _ONLY_PLAIN.fullmatch("\n".join(texts)):
        try:
            return np.array(texts, np.float64)
        except ValueError:  # such as "1.2.3"; the slow way finds which
            pass
    to_plain = str.maketrans({**dict.fromkeys(".,'’ \u00a0\u202f"), decimal: ".", "−": "-"})
    return np.array(
        [float(text.translate(to_plain)) if _NUMBERS[decimal].fullmatch(text) else np.nan for text in texts]
    )


def is_marked_number(text: str) -> bool:
    """Such as (3.1), 3.1-, <0.5, 12% or $5: meant as a number, but which is not for us to say."""
    return bool(_MARKED.fullmatch(text))


def may_mark_thousands(text: str, separator: str) -> bool:
    """For a text such as 1,234 or 1.234. Only files with semicolons use points for thousands."""
    return separator == ";" or "," in text


def are_numbered_dates(name: str, numbers: Array) -> bool:
    """Whether a column is named as dates, and holds a spreadsheet's day numbers or the likes of 20241231."""
    numbers = numbers[~np.isnan(numbers)]
    if not _DATE_NAME.search(name) or not len(numbers):
        return False
    are_days = _DAY_1980 <= np.median(numbers) <= _DAY_2040 and numbers.max() < 100_000
    return bool(are_days or numbers.min() > 10**7) and not np.isnan(numbered_dates(numbers)).any()


def numbered_dates(numbers: Array) -> Array:
    """As seconds since 1970. What is no date is NaN."""
    seconds = np.where((numbers > 0) & (numbers < 100_000), np.round((numbers - _DAY_1970) * 86_400), np.nan)
    packed = (numbers > 10**7) & (numbers < 10**8) & (np.trunc(numbers) == numbers)
    texts = numbers[packed].astype(np.int64).astype(str)
    seconds[packed] = as_seconds(pd.to_datetime(texts, format="%Y%m%d", utc=True, errors="coerce"))
    return seconds


def as_seconds(times: pd.DatetimeIndex) -> Array:
    return ((times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)).to_numpy(np.float64)


def looks_like_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def as_times(texts: list[str]) -> list[Array]:
    """Every way to read the dates, as seconds since 1970: two, if day and month could be swapped."""
    with warnings.catch_warnings(action="ignore"):
        if all(text[:4].isdigit() for text in texts):
            forms = [("ISO8601", False), ("mixed", False)]
        else:  # dates with dots put the day first everywhere
            orders = [True] if texts[0].count(".") >= 2 else [True, False]
            forms = [(guess_datetime_format(texts[0], dayfirst=first) or "mixed", first) for first in orders]
        readings = [
            pd.to_datetime(texts, format=form, dayfirst=first, utc=True, errors="coerce") for form, first in forms
        ]
    seconds = [as_seconds(times) for times in readings]
    fewest = min(np.isnan(each).sum() for each in seconds)
    best = [each for each in seconds if np.isnan(each).sum() == fewest]
    return best[:1] if np.array_equal(best[0], best[-1], equal_nan=True) else best
