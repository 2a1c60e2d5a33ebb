"""One tree of an ensemble, in the forms that Orange's Tree Viewer and Pythagorean widgets read."""

from contextlib import suppress
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from Orange.base import Model
from Orange.data import Domain, Table, Variable
from Orange.tree import Node, TreeModel
from scipy.special import softmax

from ..engine.coding import Array, Matrix, dense
from ..engine.errors import InputError
from ..engine.prediction import predict
from ..engine.trees import IN_SET, LOWEST_EDGE, MISSING_RIGHT, MORE
from .matching import read_variables
from .no_rows import LeafRows, NoRows, node_figures

if TYPE_CHECKING:
    from .model import EnsembleModel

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


class _Threshold:
    """Pythagorean Forest finds a node's rows by `values <= threshold`, which numpy leaves to this."""

    __array_ufunc__ = None

    def __init__(self, test: Test) -> None:
        self._test = test

    def __ge__(self, values: Matrix) -> Array:
        return ~self._test.goes_right(dense(values).ravel())


class _Figure(float):
    """Tree Viewer prints one decimal, which would show most steps of boosting as 0.0."""

    def __format__(self, _spec: str) -> str:
        return format(float(self), ",.0f" if abs(self) >= 1000 else ".3g")


class _Flat:
    """The tree as scikit-learn would hold it, with nodes numbered depth first. It is built when first read."""

    def __init__(self, view: "SingleTree") -> None:
        self._view = view

    @cached_property
    def max_depth(self) -> int:
        children, depth = self._view.tree.nodes["child"], 0
        level = np.zeros(min(len(children), 1), np.intp)
        while len(level):
            level, depth = children[level][children[level] >= 0], depth + 1
        return depth

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._arrays, name)

    @cached_property
    def _arrays(self) -> SimpleNamespace:
        nodes, waiting = [], [self._view.root]
        while waiting:
            nodes.append(waiting.pop())
            waiting.extend(reversed(nodes[-1].children))
        numbers = {id(node): number for number, node in enumerate(nodes)}
        left, right = np.array([[numbers[id(child)] for child in node.children] or [-1, -1] for node in nodes]).T
        width = None if self._view.domain.has_discrete_class else 1
        # Depth first, the leaves before a node are those to its left.
        first_leaves = np.cumsum(left < 0) - (left < 0)
        last_leaves = first_leaves.copy()
        for number in np.flatnonzero(left >= 0)[::-1]:
            last_leaves[number] = last_leaves[right[number]]
        tests = [_Threshold(node.test) if node.children else None for node in nodes]
        return SimpleNamespace(
            by_leaves=dict(zip(zip(first_leaves, last_leaves, strict=True), nodes, strict=True)),
            node_count=len(nodes),
            children_left=left,
            children_right=right,
            feature=np.array([node.attr_idx if node.children else -2 for node in nodes]),
            threshold=tests if self._view.has_rows else last_leaves[left],  # see LeafRows
            n_node_samples=np.array([max(len(node.subset), 1) for node in nodes]),
            value=np.array([[node.value[:width]] for node in nodes]),
        )


class SingleTree(TreeModel):
    """Tree `number`, counted from 0. It predicts as an ensemble of this one tree would.

    Its nodes hold the rows of `data`, or else the training rows that the tree was grown on. They
    are cut off below `most_levels`. Of several targets, the first is shown.
    """

    def __init__(
        self, model: "EnsembleModel", number: int, data: Table | None = None, most_levels: int | None = None
    ) -> None:
        if not 0 <= number < len(model.packed):
            raise InputError(f"There is no tree {number + 1:,}: the model has {len(model.packed):,}.")
        self.instances = model.instances if data is None else data
        domain, own = Domain(model.domain.attributes, model.domain.class_vars[:1]), self.instances.domain
        is_same = own.attributes == domain.attributes and own.class_vars == domain.class_vars and data is None
        Model.__init__(self, own if is_same else domain, model.original_domain)  # nodes are built when first read
        self.ensemble, self.number, self.tree = model, number, model.packed[number]
        self.name = f"{model.name}, tree {number + 1}"
        self.skl_model = SimpleNamespace(tree_=_Flat(self))
        self.is_cut = False
        self.most_levels, self._on_training, self.has_rows = most_levels, data is None, len(self.instances) > 0

    def data_to_model_domain(self, data: Table, progress_callback: Any = None) -> Table:
        x = self.ensemble.preprocess(self.ensemble.read(data).x)
        return Table.from_numpy(Domain(self.domain.attributes), x, ids=data.ids)

    def predict(self, X: Matrix) -> Array:
        outputs, target = predict(self.ensemble.packed.between(self.number, self.number + 1), X), self.domain.class_var
        return outputs[:, : len(target.values)] if target.is_discrete else outputs[:, 0]

    def for_pythagorean_forest(self) -> "SingleTree":
        """That widget puts the model's `instances` back before it sends a tree on."""
        if not self.has_rows and self.domain.has_continuous_class:
            flat = self.skl_model.tree_
            self.instances = LeafRows(self.instances, len(self.domain.attributes), lambda: flat.by_leaves)
        return self

    def get_instances(self, nodes: list[Node]) -> Table | None:
        if self.has_rows or len(nodes) != 1 or not self.domain.has_continuous_class:
            return super().get_instances(nodes)
        return NoRows.summed_up(self.instances.domain, lambda: node_figures(nodes[0]))

    def get_indices(self, nodes: list[Node]) -> Any:
        return super().get_indices(nodes) if self.has_rows else np.zeros(0, np.intp)

    def rule(self, node: Node) -> list[str]:
        steps = [each for each in self.climb(node) if each.parent is not None]
        return [f"{each.parent.attr.name}{each.condition}" for each in reversed(steps)]

    @cached_property
    def root(self) -> Node:
        return _Builder(self).build()

    def describe(self) -> str:
        text = (
            f"Tree {self.number + 1:,} of {len(self.ensemble.packed):,}: {len(self.tree.nodes) + 1:,} leaves, "
            f"{self.skl_model.tree_.max_depth} levels, {len(self.root.subset):,} rows."
        )
        if self.ensemble.packed.averaged:
            return text
        if not self.domain.has_discrete_class:
            return f"{text} Its values are steps that it adds to the prediction of the trees before it."
        label = self.domain.class_var.values[self.tree.leaves["output"][0]]
        return f"{text} Nodes show the rows' classes. The figure in brackets is added to the score of {label}."

    def rows_grown_on(self) -> Array:
        source, everyone = self.ensemble.source, np.arange(len(self.instances))
        if source is None or not self._on_training:
            return everyone
        if source.fit.sampler is not None:
            used = source.fit.sampler.draw(self.number)[0] > 0
        else:
            used = np.ones(len(source.table), np.bool_) if source.fit.held_out is None else ~source.fit.held_out
        is_aligned = len(source.table) == len(self.instances)
        return everyone[used if is_aligned else np.isin(self.instances.ids, source.table.ids[used])]

    def test_of(self, node: int) -> Test:
        feature, test = int(self.tree.nodes["feature"][node]), int(self.tree.nodes["test"][node])
        edges, index = self.ensemble.packed.codebook.edges_of(feature), test >> 2
        if test & 3 != IN_SET:
            return Test(edges[index], None, edges, test & 3 == MISSING_RIGHT)
        bits = np.unpackbits(self.tree.sets[index : index + len(edges) // 8 + 1], bitorder="little").astype(np.bool_)
        return Test(np.nan, edges[bits[1 : len(edges) + 1]], edges, bool(bits[0]))


class _Builder:
    """Makes Orange's nodes from a packed tree and the rows that pass through it."""

    def __init__(self, view: SingleTree) -> None:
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
