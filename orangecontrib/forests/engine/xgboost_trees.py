"""XGBoost's trees as packed trees."""

import re
from typing import Any

import numpy as np

from .coding import LOWEST_EDGE, Array, Codebook
from .single_precision import Narrowed
from .trees import IN_SET, LEAF, MISSING_LEFT, MISSING_RIGHT, NODE, Trees

# The header of a typed array in Universal Binary JSON, XGBoost's model format. Reading the arrays
# in place is many times faster than parsing the text form, which takes a third of a small fit.
_ARRAY = re.compile(rb"\[\$(.)#L(.{8})", re.DOTALL)
_TYPES = {b"U": "u1", b"i": "i1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_DTYPES = {marker: np.dtype(name) for marker, name in _TYPES.items()}


def _arrays(booster: Any) -> dict[str, list[Array]]:
    """Each of the trees' arrays by name, tree by tree."""
    raw, position = bytes(booster.save_raw("ubj")), 0
    found: dict[bytes, list[Array]] = {}
    while header := _ARRAY.search(raw, position):
        name = raw[position : header.start()].rpartition(b"\0")[2][1:]  # it follows its 8-byte length
        array = np.frombuffer(raw, _DTYPES[header[1]], int.from_bytes(header[2]), header.end())
        found.setdefault(name, []).append(array)
        position = header.end() + array.nbytes
    return {name.decode(): arrays for name, arrays in found.items()}


def convert(
    booster: Any, data: Narrowed, categorical: Array, outputs: Array, base: Array, unit: float
) -> tuple[Trees, dict[str, Array]]:
    """The trees and their importances. A round has one tree for each of `outputs`, in `unit`s."""
    arrays = _arrays(booster)
    sizes = np.array([len(tree) for tree in arrays["left_children"]])
    roots = np.cumsum(sizes) - sizes
    tree_of = np.repeat(np.arange(len(sizes)), sizes)
    left, right, features, conditions, default_left, gains, covers = (
        np.concatenate(arrays[name])
        for name in (
            "left_children",
            "right_children",
            "split_indices",
            "split_conditions",
            "default_left",
            "loss_changes",
            "sum_hessian",
        )
    )
    inner = np.flatnonzero(left >= 0)
    children = np.column_stack([left[inner], right[inner]]) + roots[tree_of[inner], None]
    in_use = np.zeros(len(left), np.bool_)  # pruning leaves dead nodes behind
    in_use[roots] = in_use[children] = True
    outer = np.flatnonzero(in_use & (left < 0))

    node_starts, leaf_starts = (np.searchsorted(which, np.append(roots, len(left))) for which in (inner, outer))
    references = np.zeros(len(left), np.int32)
    references[inner] = np.arange(len(inner)) - node_starts[tree_of[inner]]
    references[outer] = ~(np.arange(len(outer)) - leaf_starts[tree_of[outer]])

    leaves = np.empty(len(outer), LEAF)
    leaves["value"] = conditions[outer].astype(np.float64) * unit
    leaves["weight"] = covers[outer]
    leaves["output"] = outputs[tree_of[outer] % len(outputs)]

    nodes = np.empty(len(inner), NODE)
    nodes["feature"], nodes["child"] = features[inner], references[children]
    missing_right = default_left[inner] == 0
    book = _write_number_tests(nodes, conditions[inner], missing_right, data, categorical)
    sets = _write_category_tests(nodes, arrays, missing_right, book)

    def total(values: Array | None) -> Array:
        return np.bincount(nodes["feature"], values, len(categorical)).astype(np.float64)

    with np.errstate(over="ignore"):
        importances = {"gain": total(gains[inner]) * unit * unit, "weight": total(None), "cover": total(covers[inner])}
    return Trees(nodes, node_starts, leaves, leaf_starts, sets, book, base, averaged=False), importances


def _write_number_tests(
    nodes: Array, thresholds: Array, missing_right: Array, data: Narrowed, categorical: Array
) -> Codebook:
    edges = [np.zeros(0)] * len(categorical)
    order = np.argsort(nodes["feature"], kind="stable")
    tested, firsts = np.unique(nodes["feature"][order], return_index=True)
    for feature, testing in zip(tested, np.split(order, firsts[1:]), strict=False):
        if categorical[feature]:
            edges[feature] = data.ranked[feature]
            continue
        wanted = np.maximum(data.edges(feature, thresholds[testing]), LOWEST_EDGE)
        edges[feature], indices = np.unique(np.append(wanted, LOWEST_EDGE), return_inverse=True)
        nodes["test"][testing] = indices[:-1] << 2 | np.where(missing_right[testing], MISSING_RIGHT, MISSING_LEFT)
    return Codebook.of(edges, categorical)


def _write_category_tests(nodes: Array, arrays: dict[str, list[Array]], missing_right: Array, book: Codebook) -> Array:
    """XGBoost lists the categories that go right, node after node."""
    testing = np.flatnonzero(book.categorical[nodes["feature"]])
    n_bytes = book.sizes[nodes["feature"][testing]] // 8 + 1
    starts = np.cumsum(n_bytes) - n_bytes
    nodes["test"][testing] = starts << 2 | IN_SET
    bits = np.zeros(8 * n_bytes.sum(), np.bool_)
    if len(testing):
        owners = np.repeat(8 * starts, np.concatenate(arrays["categories_sizes"]))
        bits[owners + 1 + np.concatenate(arrays["categories"])] = True
        bits[8 * starts] = missing_right[testing]
    return np.packbits(bits, bitorder="little")
