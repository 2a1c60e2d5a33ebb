"""Each parameter, declared once. Estimators, learners, controls, reports and `--set` read it here."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from numbers import Integral
from typing import Any

import numpy as np

from .errors import InputError


@dataclass(frozen=True)
class Parameter:
    label: str
    default: Any
    tooltip: str
    #: Numbers from the first to the second are allowed; whole ones if these are ints.
    bounds: tuple[float, float] | None = None
    #: Other allowed values, with their labels.
    choices: Mapping[Any, str] = field(default_factory=dict)
    #: Further forms that scripts may use, as in scikit-learn.
    also: Callable[[Any], bool] = lambda _value: False
    #: The number that a control first offers, where the default is not one.
    suggested: float | None = None
    #: Where tuning searches unless told otherwise: lowest, highest, step.
    search: tuple[float, float, float] | None = None
    percent: bool = False
    basic: bool = False

    @property
    def is_whole(self) -> bool:
        return self.bounds is not None and isinstance(self.bounds[0], int)

    @property
    def is_switch(self) -> bool:
        return self.bounds is None and set(self.choices.values()) == {"No", "Yes"}

    def names(self, value: Any) -> bool:
        return any(value is choice or (isinstance(value, type(choice)) and value == choice) for choice in self.choices)

    def allows(self, value: Any) -> bool:
        value = value.item() if isinstance(value, np.generic) else value
        if self.names(value) or self.also(value):
            return True
        if self.bounds is None or isinstance(value, bool):
            return False
        return isinstance(value, int if self.is_whole else int | float) and self.bounds[0] <= value <= self.bounds[1]

    def describe(self, value: Any) -> str:
        if self.names(value):
            return self.choices[value]
        return f"{100 * value:g} %" if self.percent and isinstance(value, float) else str(value)

    def parse(self, text: str) -> Any:
        """A value as typed: a choice or its label, a number, or a percentage. Other text is returned as it is."""
        word = text.strip().lower()
        for choice, label in self.choices.items():
            if word in (str(choice).lower(), label.lower()):
                return choice
        try:
            number = float(word.removesuffix("%")) / (100 if word.endswith("%") else 1)
        except ValueError:
            return text
        return int(number) if self.is_whole and number.is_integer() and not word.endswith("%") else number

    def check(self, name: str, value: Any) -> None:
        if self.allows(value):
            return
        allowed = [repr(choice) for choice in self.choices]
        if self.bounds is not None:
            kind = "a whole number" if self.is_whole else "a number"
            allowed.insert(0, f"{kind} from {self.bounds[0]:,} to {self.bounds[1]:,}")
        raise InputError(f"{self.label} ({name}) must be {' or '.join(allowed)}, not {value!r}.")


def _declare(label: str, default: Any, tooltip: str, **details: Any) -> Any:
    return field(default=default, metadata={"parameter": Parameter(label, default, tooltip, **details)})


def parameters_of(settings: type) -> dict[str, Parameter]:
    return {each.name: each.metadata["parameter"] for each in fields(settings) if each.metadata}


def _is_share(value: Any) -> bool:
    return isinstance(value, float) and 0 < value <= 1


MAX_TREES = 100_000
_MANY = 1_000_000_000
_SWITCH = {False: "No", True: "Yes"}


@dataclass(eq=False, repr=False)
class Settings:
    """What forests and boosting share."""

    n_estimators: int = _declare(
        "Number of trees",
        100,
        "More trees take longer. The error curve shows when they stop helping.",
        bounds=(1, MAX_TREES),
        search=(100, 300, 100),
        basic=True,
    )
    _: KW_ONLY
    random_state: Any = _declare(
        "Seed",
        0,
        "With a seed, the same data and settings always give the same model.",
        bounds=(0, 2**31 - 1),
        choices={None: "Not replicable"},
        also=lambda value: isinstance(value, np.random.RandomState) or (type(value) is int and 0 <= value < 2**32),
    )
    n_jobs: int | None = _declare(
        "Threads",
        -1,
        "How many processor cores to use. The model is the same for any number.",
        bounds=(1, 1024),
        choices={-1: "All cores"},
        also=lambda value: value is None or (type(value) is int and value < 0),
    )

    def check_settings(self) -> None:
        for name, parameter in parameters_of(type(self)).items():
            parameter.check(name, getattr(self, name))

    def draw_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int((self.random_state or np.random.RandomState()).randint(2**31))


@dataclass(eq=False, repr=False, kw_only=True)
class ClassSettings:
    class_weight: Any = _declare(
        "Balance classes",
        None,
        "Weigh each class inversely to its frequency, so that rare classes count as much as common ones.",
        choices={None: "No", "balanced": "Yes"},
        also=lambda value: isinstance(value, dict),
        basic=True,
    )


@dataclass(eq=False, repr=False, kw_only=True)
class ForestSettings(Settings):
    max_features: Any = _declare(
        "Variables per split",
        "auto",
        "How many variables, drawn at random, compete for each split. Automatic is the square root "
        "of their number for classes, and a third for a numeric target.",
        bounds=(1, _MANY),
        choices={"auto": "Automatic", "sqrt": "Square root", "third": "A third", "all": "All"},
        also=lambda value: value is None or _is_share(value),
        search=(1, 10, 1),
        basic=True,
    )
    max_depth: int | None = _declare(
        "Maximum depth",
        None,
        "The most splits from a tree's root to a leaf. Forests rarely need a limit.",
        bounds=(1, 10_000),
        choices={None: "No limit"},
        suggested=10,
        search=(5, 30, 5),
        basic=True,
    )
    min_samples_leaf: int | None = _declare(
        "Minimum leaf size",
        None,
        "The fewest different rows in a leaf. Automatic is 1 for classes and 5 for a numeric target.",
        bounds=(1, _MANY),
        choices={None: "Automatic"},
        suggested=5,
        search=(1, 9, 2),
    )
    min_samples_split: int = _declare(
        "Minimum size to split", 2, "A node with fewer different rows is not split.", bounds=(2, _MANY)
    )
    max_samples: Any = _declare(
        "Rows per tree",
        1.0,
        "How many rows are drawn for each tree, as a share of all rows.",
        bounds=(0.0001, 1.0),
        also=lambda value: value is None or _is_share(value) or (type(value) is int and value > 0),
        search=(0.4, 1.0, 0.2),
        percent=True,
    )
    bootstrap: bool = _declare(
        "Draw with replacement",
        True,
        "A row can be drawn several times, which leaves about a third of the rows out of each tree.",
        choices=_SWITCH,
    )


@dataclass(eq=False, repr=False, kw_only=True)
class ForestClassSettings(ClassSettings, ForestSettings):
    criterion: str = _declare(
        "Split criterion",
        "gini",
        "How the purity of classes is measured.",
        choices={"gini": "Gini", "entropy": "Information gain"},
    )
    voting: str = _declare(
        "Voting",
        "mean",
        "Average the class shares of the trees' leaves, or give each tree one vote.",
        choices={"mean": "Mean of shares", "majority": "Majority"},
    )
    max_samples_per_class: Any = _declare(
        "Rows per class",
        None,
        "The most rows of any one class in a tree. Capping at the smallest class makes rare classes "
        "as likely to be predicted as common ones.",
        bounds=(1, _MANY),
        choices={None: "No limit", "smallest": "As smallest class"},
        suggested=1000,
    )
    every_class: bool = _declare(
        "Every class in every tree",
        False,
        "Compensate for sparse classes: a tree whose sample misses a class gets one of its rows.",
        choices=_SWITCH,
    )


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedSettings(Settings):
    learning_rate: float = _declare(
        "Learning rate (eta)",
        0.3,
        "How much of its correction each tree applies. Lower rates need more trees and overfit less.",
        bounds=(0.0001, 1.0),
        search=(0.05, 0.3, 0.05),
        basic=True,
    )
    max_depth: int = _declare(
        "Maximum depth",
        6,
        "The most splits from a tree's root to a leaf.",
        bounds=(1, 30),
        search=(2, 8, 2),
        basic=True,
    )
    early_stopping_rounds: int | None = _declare(
        "Stop early after",
        None,
        "Set some rows aside, and stop once their loss has not improved for this many trees.",
        bounds=(1, MAX_TREES),
        choices={None: "Never"},
        suggested=10,
        basic=True,
    )
    validation_fraction: float = _declare(
        "Rows set aside",
        0.1,
        "The share of rows that early stopping watches instead of training on.",
        bounds=(0.01, 0.5),
        percent=True,
    )
    min_child_weight: float = _declare(
        "Minimum leaf weight",
        1.0,
        "The smallest sum of hessians in a leaf. For a numeric target that is its number of rows. "
        "For classes a row counts at most 0.5, and less the more certain it is.",
        bounds=(0.0, float(_MANY)),
        search=(1.0, 9.0, 2.0),
    )
    reg_lambda: float = _declare(
        "L2 regularisation (lambda)",
        1.0,
        "Shrinks the values of small leaves. Larger is more cautious.",
        bounds=(0.0, float(_MANY)),
        search=(0.0, 10.0, 2.0),
    )
    gamma: float = _declare(
        "Minimum gain (gamma)",
        0.0,
        "A split must reduce the loss by more than this.",
        bounds=(0.0, 1e18),
        search=(0.0, 5.0, 1.0),
    )
    max_bin: int = _declare(
        "Bins",
        256,
        "How many thresholds are tried for each variable. Exact tries them all, is slower, "
        "and cannot split categories natively.",
        bounds=(2, 65_535),
        choices={0: "Exact"},
        search=(64, 512, 64),
    )
    subsample: float = _declare(
        "Rows per tree",
        1.0,
        "The share of rows, drawn at random, that each tree learns from.",
        bounds=(0.01, 1.0),
        search=(0.6, 1.0, 0.2),
        percent=True,
    )
    colsample_bytree: float = _declare(
        "Variables per tree",
        1.0,
        "The share of variables, drawn at random, that each tree may use.",
        bounds=(0.0001, 1.0),
        search=(0.6, 1.0, 0.2),
        percent=True,
    )


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedClassSettings(ClassSettings, BoostedSettings):
    pass


def declared_for(kind: str, classifies: bool = True) -> dict[str, Parameter]:
    """The parameters of a "forest" or "boosted" model that matter for its kind of target."""
    for_numbers, for_classes = {
        "forest": (ForestSettings, ForestClassSettings),
        "boosted": (BoostedSettings, BoostedClassSettings),
    }[kind]
    return parameters_of(for_classes if classifies else for_numbers)


def balances_classes(settings: Mapping[str, Any]) -> bool:
    """Such a model gives up plain accuracy to find rare classes, so it is judged by balanced accuracy."""
    return settings["class_weight"] == "balanced" or settings.get("max_samples_per_class") is not None
