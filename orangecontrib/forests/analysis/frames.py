"""Small results travel as pandas frames. Here they become Orange tables and text."""

from typing import Any

import numpy as np
import pandas as pd
from Orange.data import ContinuousVariable, Domain, StringVariable, Table
from Orange.data.util import get_unique_names_duplicates

NO_YES = ("no", "yes")


def as_table(frame: pd.DataFrame, name: str) -> Table:
    """Numeric columns become attributes; text columns and a named index become metas."""
    frame = frame.reset_index(allow_duplicates=True) if frame.index.name else frame
    names = np.array(get_unique_names_duplicates([str(column) or "?" for column in frame.columns]), object)
    numeric = np.array([pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes], np.bool_)
    domain = Domain(
        [ContinuousVariable(each) for each in names[numeric]], None, [StringVariable(each) for each in names[~numeric]]
    )
    texts = frame.loc[:, ~numeric].map(as_text).to_numpy(object)
    table = Table.from_numpy(domain, frame.loc[:, numeric].to_numpy(np.float64, copy=True), metas=texts)
    table.name = name
    return table


def as_text(value: Any, among_fractions: bool = False) -> str:
    """A value as users read it: numbers to about four digits, and nothing for a missing one.

    A whole number gets decimals only `among_fractions`, so that a column lines up.
    """
    if value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else ""
    if not isinstance(value, int | float | np.number):
        return "" if value is None else str(value)
    number = float(value)
    if np.isnan(number):
        return ""
    if abs(number) < 1e15 and ((number.is_integer() and not among_fractions) or abs(number) >= 1000):
        return f"{number:,.0f}"
    if abs(number) >= 1e15:
        return f"{number:.4g}"
    if abs(number) >= 10:
        return f"{number:#.4g}".rstrip(".")
    return f"{number:.3f}" if abs(number) >= 0.01 or not number else f"{number:.2g}"


def printable(frame: pd.DataFrame) -> str:
    return frame.astype(object).map(as_text).to_string(index=frame.index.name is not None)
