"""One tree of an ensemble, in the forms that Orange's Tree Viewer and Pythagorean widgets read."""

from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from Orange.base import Model
from Orange.data import Domain, Table
from Orange.tree import Node, TreeModel

from ..engine.coding import Array, Matrix, dense
from ..engine.errors import InputError
from ..engine.prediction import predict
from ..engine.trees import IN_SET, MISSING_RIGHT
from .no_rows import LeafRows, NoRows, node_figures
from .tree_nodes import NodeBuilder, Test, _Figure  # noqa: F401 (pickled trees look for it here)

if TYPE_CHECKING:
    from .model import EnsembleModel


class _Threshold:
    """Pythagorean Forest finds a node's rows by `values <= threshold`, which numpy leaves to this."""

    __array_ufunc__ = None

    def __init__(self, test: Test) -> None:
        self._test = test

    def __ge__(self, values: Matrix) -> Array:
        return ~self._test.goes_right(dense(values).ravel())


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
        return NodeBuilder(self).build()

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
