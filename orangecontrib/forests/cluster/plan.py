"""What training on a cluster starts from, and ends with."""

from dataclasses import dataclass
from typing import NamedTuple

from ..engine.coding import Array
from ..engine.trees import Trees
from ..learners.figures import Figures
from .coded import Coding
from .jobs import Broadcast, Cluster, Rdd

#: The rows, drawn from the whole table, for permutation importance, intervals and Evaluation Results.
CHECKED_ROWS = 20_000


@dataclass(frozen=True)
class Plan:
    """On the driver only. Tasks get `shared`, which holds `coding`."""

    cluster: Cluster
    blocks: Rdd
    coding: Coding
    shared: Broadcast
    class_sizes: Array
    target_values: Array
    target_variance: float
    target_mean: float
    budget: int  # bytes for each task
    seed: int

    @property
    def n_rows(self) -> int:
        return int(self.class_sizes.sum())


class Unseen(NamedTuple):
    """Rows that were predicted by trees that did not train on them."""

    n_rows: int
    matrix: Array  # of all of them, actual classes in rows
    actual: Array  # of a sample
    outputs: Array


class Outcome(NamedTuple):
    trees: Trees
    figures: Figures
    unseen: Unseen | None
