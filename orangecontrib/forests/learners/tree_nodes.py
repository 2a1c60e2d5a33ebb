"""A packed tree as Orange's nodes, each with its rows, its value and a label for its branch."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from Orange.data import Variable
from Orange.tree import Node
from scipy.special import softmax

from ..engine.coding import LOWEST_EDGE, Array, dense
from ..engine.errors import InputError
from ..engine.trees import MORE
from .matching import read_variables

if TYPE_CHECKING:
    from .single_tree import SingleTree

_MOST_NAMED = 6  # categories on a branch


class Test(NamedTuple):
    """A node's test on values, where the packed tree has one on codes."""

    edge: float  # numbers from here up go right
    categories: Array | None  # those that go right
    known: Array  # the categories that are not treated as missing
    missing_right: bool

    def goes_right(self, values: Array) -> Array:
        if self.categories is None:
            return np.where(np.isnan(values), self.missing_right, values >= self.edge)
        return np.where(np.isin(values, self.known), np.isin(values, self.categories), self.missing_right)


class _Figure(float):
    """Tree Viewer prints one decimal, which would show most steps of boosting as 0.0."""

    def __format__(self, _spec: str) -> str:
        return format(float(self), ",.0f" if abs(self) >= 1000 else ".3g")


class NodeBuilder:
    """Makes Orange's nodes from a packed tree and the rows that pass through it."""

    def __init__(self, view: "SingleTree") -> None:
        self.view, self.packed, self.target = view, view.ensemble.packed, view.domain.class_var
        model, table = view.ensemble, view.instances
        self.x = model.preprocess(model.read(table).x) if len(table) else np.empty((0, len(model.domain.attributes)))
        self.shows_steps = self.target.is_discrete and not self.packed.averaged
        self.y = np.full(len(table), np.nan)
        with suppress(InputError):  # data without the target
            self.y = dense(read_variables([self.target], table).x).ravel() if len(table) else self.y
        self._sum_leaves()

    def _sum_leaves(self) -> None:
        """For each node, and from the end for each leaf: its weight, and its weighted values and squares."""
        nodes, leaves = self.view.tree.nodes, self.view.tree.leaves
        is_first = np.append(True, leaves["output"][:-1] < MORE)
        owners = np.maximum.accumulate(np.where(is_first, np.arange(len(leaves)), 0))
        self.sums = np.zeros((len(nodes) + len(leaves), 2 + self.packed.n_outputs))
        weights, outputs = np.maximum(leaves["weight"].astype(np.float64), 1e-30), leaves["output"] & (MORE - 1)
        self.sums[~owners, 0], self.sums[~owners, 2 + outputs] = weights, weights * leaves["value"]
        self.centre = leaves["value"][0]  # squares around it keep their precision
        self.sums[~owners[is_first], 1] = (weights * (leaves["value"] - self.centre) ** 2)[is_first]
        for node, (left, right) in reversed(list(enumerate(nodes["child"].tolist()))):
            self.sums[node] = self.sums[left] + self.sums[right]

    def build(self) -> Node:
        view, nodes = self.view, self.view.tree.nodes
        top, everyone = 0 if len(nodes) else ~0, view.rows_grown_on()
        root = self._node(top, everyone, None)
        waiting: list[tuple[Node, int, Array, int, dict[int, Array]]] = [(root, top, everyone, 0, {})]
        while waiting:
            node, number, rows, level, reachable = waiting.pop()
            if number < 0 or (view.has_rows and not len(rows)):
                continue
            if level == view.most_levels:
                view.is_cut = True
                continue
            place = int(nodes["feature"][number])
            node.attr, node.attr_idx, node.test = view.ensemble.domain.attributes[place], place, view.test_of(number)
            values = dense(self.x[rows][:, [place]]).ravel() if sp.issparse(self.x) else self.x[rows, place]
            right = node.test.goes_right(values)
            for side, below in enumerate(nodes["child"][number].tolist()):
                own, narrowed = right == side, reachable
                if node.test.categories is not None:
                    codes = reachable.get(place, node.test.known)
                    narrowed = reachable | {place: codes[np.isin(codes, node.test.categories) == side]}
                child = self._node(below, rows[own], node)
                child.description = _describe(node.attr, node.test, side, narrowed.get(place), values, own)
                child.condition = f"{' ' if child.description[0] in '<≥' else ': '}{child.description}"
                if self.shows_steps and below < 0:
                    child.description += f" ({view.tree.leaves['value'][~below]:+.2g})"
                node.children.append(child)
                waiting.append((child, below, rows[own], level + 1, narrowed))
        return root

    def _node(self, number: int, rows: Array, parent: Node | None) -> Node:
        weight, squares, means = (
            self.sums[number, 0],
            self.sums[number, 1],
            self.sums[number, 2:] / self.sums[number, 0],
        )
        y = self.y[rows][~np.isnan(self.y[rows])]
        value: Any
        if not self.target.is_discrete:
            of_leaves = max(squares / weight - (means[0] - self.centre) ** 2, 0) * (number >= 0)
            value = _Figure(means[0]), _Figure(y.var() if len(y) and self.packed.averaged else of_leaves)
        elif not self.shows_steps:
            value = weight * means[: len(self.target.values)]
        else:
            counts = np.bincount(y.astype(np.intp), minlength=len(self.target.values)).astype(np.float64)
            value = counts if len(y) else softmax(self.packed.base + means)
        node = Node(None, None, value)
        # A saved model has no rows, but the viewers need a number of them: the length of `subset`.
        node.parent, node.subset = parent, rows if self.view.has_rows else range(max(round(weight), 1))
        return node


def _describe(
    variable: Variable, test: Test, side: int, categories: Array | None, node_values: Array, taken: Array
) -> str:
    """A branch's label. Missing values, as "?", are mentioned where some of the rows that take it have them."""
    values = node_values[taken]
    if categories is not None:
        names = [variable.values[int(code)] for code in categories]
        others = np.setdiff1d(test.known, categories)
        if len(others) == 1 and len(names) > 1:
            names = [f"not {variable.values[int(others[0])]}"]
        elif len(names) > _MOST_NAMED:
            names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1:,} more"]
        names += ["?"] * bool(not names or (~np.isin(values, test.known)).any())
        return " or ".join([", ".join(names[:-1]), names[-1]]) if len(names) > 1 else names[0]
    if test.edge == LOWEST_EDGE:
        return "not missing" if side else "missing"
    edge = variable.str_val(test.edge) if variable.is_time else _rounded(test.edge, node_values)
    return f"{'<≥'[side]} {edge}{' or ?' * bool(np.isnan(values).any())}"


def _rounded(edge: float, values: Array) -> str:
    """To four digits, or as many more as it takes to part the node's values as the edge itself does."""
    first = max(0, (3 if len(values) else 6) - int(np.floor(np.log10(abs(edge) or 1))))
    options = (round(float(edge), decimals) for decimals in range(first, first + 12))
    return f"{next((short for short in options if ((values >= short) == (values >= edge)).all()), edge):.15g}"
