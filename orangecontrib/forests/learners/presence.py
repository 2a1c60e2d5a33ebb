"""Targets of presence against background: from which probability a species counts as present.

Such a probability depends on how much background was drawn, so 0.5 means nothing. The threshold is the one
with the highest sum of sensitivity and specificity on rows that the trees did not train on.
"""

from typing import NamedTuple

import numpy as np
from Orange.base import Model
from Orange.data import Table

from ..engine.coding import Array
from ..engine.errors import InputError

BACKGROUND, PRESENCE = "background", "presence"


class Threshold(NamedTuple):
    value: float
    sensitivity: float
    specificity: float

    def describe(self) -> str:
        return (
            f"{describe_threshold(self.value)} On held-out rows that finds "
            f"{self.sensitivity:.0%} of the presences and leaves out {self.specificity:.0%} of the background."
        )


def describe_threshold(value: float) -> str:
    return f"Presence is predicted from a probability of {value:.3f}."


def presence_class(subject: Model | Table) -> int | None:
    """Which class is presence, if the target is presence against background."""
    target = subject.domain.class_var
    is_presence = target is not None and target.is_discrete and set(target.values) == {BACKGROUND, PRESENCE}
    return target.values.index(PRESENCE) if is_presence else None


def best_threshold(present: Array, scores: Array) -> Threshold:
    from sklearn.metrics import roc_curve

    if present.all() or not present.any():
        raise InputError("A threshold needs held-out predictions for both presences and background.")
    false_alarms, hits, cuts = roc_curve(present, scores, drop_intermediate=False)
    best = 1 + np.argmax((hits - false_alarms)[1:])  # the first cut is infinite
    return Threshold(float(cuts[best]), float(hits[best]), float(1 - false_alarms[best]))
