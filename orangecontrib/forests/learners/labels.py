"""The labels of categories: which spellings are one label, and in which order labels are listed."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from Orange.data import DiscreteVariable

from ..engine.coding import Array
from .cells import as_numbers

MOST_CATEGORIES = 10_000

_WORD = re.compile(r"[^\W\d_]+")
#: The ".0" that some programs give whole numbers, and a full stop after a word.
_IDLE_ENDING = re.compile(r"^(-?\d+)[.,]0+$|(?<=[^\W\d_])\.$")


def is_free_text(n_labels: int, n_rows: int) -> bool:
    """Whether a column is names or notes, not categories."""
    return n_labels > min(MOST_CATEGORIES, max(20, n_rows / 2))


def in_order(labels: Iterable[str]) -> list[str]:
    """By their numbers, or else by the alphabet."""
    labels = sorted(labels)
    numbers = as_numbers(labels, ".")
    return labels if np.isnan(numbers).any() else [labels[place] for place in np.argsort(numbers, kind="stable")]


def categories(name: str, labels: Sequence[str], counts: Array | None) -> tuple[DiscreteVariable, Array]:
    """A variable, and each label's code. An empty label is missing. Given their `counts`, spellings are unified."""
    usual = {label: label for label in labels if label}
    if counts is not None:
        usual = usual_spellings({label: count for label, count in zip(labels, counts.tolist(), strict=True) if label})
    codes = {label: float(code) for code, label in enumerate(in_order({*usual.values()}))}
    return DiscreteVariable(name, list(codes)), np.array([codes[usual[each]] if each else np.nan for each in labels])


def gist(label: str) -> str:
    """What is left of a label without case, spacing, the width of letters and an idle ending."""
    return _plain(label).casefold()


def alike(labels: Iterable[str]) -> list[list[str]]:
    """The groups of two or more labels that have one gist."""
    groups: dict[str, list[str]] = {}
    for label in labels:
        groups.setdefault(gist(label), []).append(label)
    return [group for group in groups.values() if len(group) > 1]


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each label, the commonest way to type it: 'OAK' and 'oak.' are 'oak'. Codes such as 'Aa' and 'aa' differ."""
    usual = {label: label for label in counts}
    for group in alike(sorted(counts)):
        if len({*map(_plain, group)}) == 1 or all(map(_is_in_words, group)):
            usual |= dict.fromkeys(group, max(group, key=counts.__getitem__))
    return usual


def _plain(label: str) -> str:
    return _IDLE_ENDING.sub(r"\1", " ".join(unicodedata.normalize("NFKC", label).split()))


def _is_in_words(label: str) -> bool:
    """In words, case means nothing. In a code, which is short or has capitals inside, it may."""
    words = _WORD.findall(_plain(label))
    is_long = any(len(word) > 2 for word in words) or gist(label) == "no"
    return is_long and all(word in (word.lower(), word.upper(), word.capitalize()) for word in words)
