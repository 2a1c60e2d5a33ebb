"""What Orange's tree viewers get in place of the training rows, which a saved model does not have.

They colour a node by `np.mean(rows.Y)` and the like, so the target here has no values, but knows those figures.
"""

from collections.abc import Callable, Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from Orange.data import Domain, Table

from ..engine.coding import Array


class _EmptyTarget(np.ndarray):
    figures: Mapping[str, float] = {}

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__.removeprefix("nan")
        return self.figures[name] if name in self.figures else super().__array_function__(function, types, args, kwargs)


class NoRows(Table):
    """An empty table. The Pythagorean widgets fail on None, and Tree Viewer on a table that is false."""

    _figures: Callable[[], Mapping[str, float]] | None = None

    @classmethod
    def summed_up(cls, domain: Domain, figures: Callable[[], Mapping[str, float]]) -> "NoRows":
        """`figures` gives some of the target's "min", "max", "mean" and "std"."""
        table = cls.from_domain(domain)
        table._figures = cache(figures)
        return table

    @Table.Y.getter
    def Y(self) -> Array:
        if self._figures is None:
            return self._Y
        target = self._Y.view(_EmptyTarget)
        target.figures = self._figures()
        return target

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_figures"}


class LeafRows:
    """For the small pictures in Pythagorean Forest, which pass rows down a tree to find a node's.

    There is one row for each leaf, from left to right, and every variable holds that leaf's number.
    """

    def __init__(self, whole: NoRows, n_columns: int, nodes: Callable[[], Mapping[tuple[int, int], Any]]) -> None:
        """`nodes` gives each node by the numbers of its first and last leaf."""
        self.domain, self._whole, self._n_columns, self._nodes = whole.domain, whole, n_columns, nodes

    @property
    def X(self) -> Array:
        n_leaves = (len(self._nodes()) + 1) // 2
        return np.broadcast_to(np.arange(n_leaves)[:, None], (n_leaves, self._n_columns))

    @property
    def Y(self) -> Array:
        return self._whole.Y

    def __len__(self) -> int:
        return 0

    def transform(self, _domain: Domain) -> "LeafRows":
        return self

    def __getitem__(self, leaves: Array) -> Any:
        target = np.zeros(0).view(_EmptyTarget)
        target.figures = node_figures(self._nodes()[leaves[0], leaves[-1]])
        return SimpleNamespace(Y=target)


def node_figures(node: Any) -> dict[str, float]:
    mean, variance = map(float, node.value)
    return {"mean": mean, "var": variance, "std": variance**0.5}
