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
    seconds = [
        ((times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)).to_numpy(np.float64) for times in readings
    ]
    fewest = min(np.isnan(each).sum() for each in seconds)
    best = [each for each in seconds if np.isnan(each).sum() == fewest]
    return best[:1] if np.array_equal(best[0], best[-1], equal_nan=True) else best
