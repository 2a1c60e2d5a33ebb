"""What may have gone wrong in reading or preparing training data. Nothing here stops a fit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from Orange.data import Table, Variable

from ..engine.categories import MANY_LEVELS
from ..engine.coding import dense
from ..engine.errors import listed
from .labels import alike
from .tables import GROUP_KEY, commonest_shares, group_column

MOSTLY_SAME = 0.95

_NUMBER = re.compile(r"\s*[-+−<>]?\s*(\d[\d.,'\s]*|[.,]\d+)([eE][-+]?\d+)?\s*%?\s*")


@dataclass(frozen=True)
class Remarks:
    warnings: list[str]
    notes: list[str]


def remarks(table: Table) -> Remarks:
    domain, groups = table.domain, group_column(table)
    labels = {v: v.values for v in domain.variables if v.is_discrete}
    for meta in domain.metas:
        if meta.is_string and meta != groups and not meta.attributes.get("hidden"):
            labels[meta] = [str(text) for text in pd.unique(table.get_column(meta)[:2000])]
    shares = commonest_shares(table.X) if len(table) else np.ones(len(domain.attributes))
    n_unknown = np.isnan(dense(table.Y)).reshape(len(table), -1).any(axis=1).sum() if len(table) else 0
    found = remarks_on(labels, dict(zip(domain.attributes, shares, strict=True)), n_unknown)
    if GROUP_KEY in table.attributes and groups is None:
        found.warnings.append(
            f"The column '{table.attributes[GROUP_KEY]}', which keeps related rows together, has been removed. "
            "Held-out figures may be too good."
        )
    return found


def remarks_on(
    labels: Mapping[Variable, Sequence[str]], shares: Mapping[Variable, float], n_without_target: int
) -> Remarks:
    """From the labels of categorical and text columns, and the share of each predictor's commonest value."""
    warnings, notes = [], []
    for variable, own in labels.items():
        if (example := misread_number(own)) is not None:
            warnings.append(
                f"'{variable.name}' looks numeric, but was read as {'categories' if variable.is_discrete else 'text'} "
                f"because of values such as '{example}'. Correct the file, or its import options."
            )
        elif variable.is_discrete and (twins := alike(own)):
            warnings.append(f"'{variable.name}' has categories that may be one, typed differently: {listed(twins[0])}.")
    if many := [v.name for v in shares if v.is_discrete and len(v.values) > MANY_LEVELS]:
        warnings.append(f"Over {MANY_LEVELS} categories: {listed(many)}. An identifier should not be a predictor.")
    if flat := [v.name for v, share in shares.items() if share >= MOSTLY_SAME]:
        warnings.append(f"At least {MOSTLY_SAME:.0%} of the values are the same in {listed(flat)}.")
    if empty := [v.name for v, share in shares.items() if share == 0]:
        notes.append(f"Empty, and left out of the model: {listed(empty)}.")
    if texts := [v.name for v in labels if v.is_string]:
        notes.append(f"Text is left out of the model: {listed(texts)}.")
    if n_without_target:
        notes.append(f"Rows with no target are left out: {n_without_target:,}.")
    return Remarks(warnings, notes)


def misread_number(labels: Sequence[str]) -> str | None:
    """A label that kept a column of numbers from being read as numbers."""
    labels = [label for label in labels if label.strip()]
    numbers = [label for label in labels if _NUMBER.fullmatch(label)]
    if len(numbers) < max(3, 0.75 * len(labels)):
        return None
    return next((label for label in labels if pd.isna(pd.to_numeric(label, errors="coerce"))), None)
