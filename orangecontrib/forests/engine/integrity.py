"""Checking trees from outside. Kernels do not check bounds, so nothing unsound may reach them."""

from typing import Any

import numpy as np

from .coding import LOWEST_EDGE, Array
from .trees import IN_SET, MORE, Trees


def require(condition: Any, problem: str) -> None:
    if not np.all(condition):
        raise ValueError(problem)


def check_trees(trees: Trees) -> None:
    """Raises ValueError, saying what is wrong."""
    _check_starts(trees.node_starts, len(trees.nodes), "nodes")
    _check_starts(trees.leaf_starts, len(trees.leaves), "leaves")
    require(len(trees.node_starts) == len(trees.leaf_starts) > 1, "it has no trees")
    _check_codebook(trees)
    _check_leaves(trees)
    _check_tests(trees)
    _check_branches(trees)


def _check_starts(starts: Array, total: int, what: str) -> None:
    require(len(starts) > 0 and starts[0] == 0 and starts[-1] == total, f"the {what} do not add up")
    require(starts[1:] >= starts[:-1], f"the {what} are out of order")


def _check_codebook(trees: Trees) -> None:
    book = trees.codebook
    _check_starts(book.starts, len(book.edges), "thresholds")
    require(len(book.starts) - 1 == book.n_features > 0, "the thresholds do not match the variables")
    require(np.isfinite(book.edges), "a threshold is not a number")
    is_first = np.isin(np.arange(len(book.edges)), book.starts)
    require((book.edges[1:] > book.edges[:-1]) | is_first[1:], "the thresholds are out of order")
    require(
        book.edges[book.starts[:-1][(book.sizes > 0) & ~book.categorical]] == LOWEST_EDGE, "a first threshold is wrong"
    )


def _check_leaves(trees: Trees) -> None:
    leaves = trees.leaves
    require(np.diff(trees.leaf_starts) > 0, "a tree has no leaves")
    require(trees.n_outputs > 0 and np.isfinite(trees.base).all(), "the intercept is not a number")
    require(np.isfinite(leaves["value"]), "a leaf's value is not a number")
    require(np.isfinite(leaves["weight"]) & (leaves["weight"] >= 0), "a leaf's weight is not a number")
    require(leaves["output"] & (MORE - 1) < trees.n_outputs, "a leaf names an unknown class")
    require(leaves["output"][trees.leaf_starts[1:] - 1] < MORE, "a leaf runs past its tree")


def _check_tests(trees: Trees) -> None:
    book, features = trees.codebook, trees.nodes["feature"]
    require(features < book.n_features, "a split names an unknown variable")
    kinds, indices, sizes = trees.nodes["test"] & 3, trees.nodes["test"] >> 2, book.sizes[features]
    is_sound = np.where(
        book.categorical[features],
        (kinds == IN_SET) & (sizes > 0) & (indices + sizes // 8 < len(trees.sets)),
        (kinds < IN_SET) & (indices < sizes),
    )
    require(is_sound, "a split names an unknown threshold")


def _check_branches(trees: Trees) -> None:
    """Every node but a root, and every leaf of a tree with nodes, has one parent, earlier in its tree."""
    n_nodes, n_entries = np.diff(trees.node_starts), np.diff(trees.leaf_starts)
    tree_of = np.repeat(np.arange(len(trees)), n_nodes)[:, None]
    children, own_start = trees.nodes["child"].astype(np.int64), trees.node_starts[tree_of]
    inner, numbers = children >= 0, np.arange(len(trees.nodes))[:, None] - own_start
    is_sound = np.where(inner, (children > numbers) & (children < n_nodes[tree_of]), ~children < n_entries[tree_of])
    require(is_sound, "a branch leads outside its tree")
    roots = trees.node_starts[:-1][n_nodes > 0]
    require(np.bincount(np.append((own_start + children)[inner], roots), minlength=len(children)) == 1, "branches join")
    reached = np.append((trees.leaf_starts[tree_of] + ~children)[~inner], trees.leaf_starts[:-1][n_nodes == 0])
    begins_leaf = np.append(True, trees.leaves["output"][:-1] < MORE)
    require(np.bincount(reached, minlength=len(trees.leaves)) == begins_leaf, "branches and leaves do not match")
