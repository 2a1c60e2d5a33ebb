"""A model's versioned state: a JSON document and named arrays. Files and pickles both hold this."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from Orange.data import Domain, Variable

from ..engine.coding import Array, Codebook
from ..engine.errors import InputError
from ..engine.integrity import check_trees, require
from ..engine.parameters import declared_for
from ..engine.trees import LEAF, NODE, Trees
from . import stored_variables
from .figures import OF_OUT_OF_BAG, OF_QUANTILES, SHAPES, Figures
from .matching import lineage
from .targets import class_counts, output_slices

FORMAT, VERSION = "orange-forests", 1

Document = dict[str, Any]
Arrays = dict[str, Array]

_TREE_ARRAYS = {
    "node_feature": "<u4",
    "node_test": "<u4",
    "node_left": "<i4",
    "node_right": "<i4",
    "node_starts": "<i8",
    "leaf_value": "<f8",
    "leaf_weight": "<f4",
    "leaf_output": "<u2",
    "leaf_starts": "<i8",
    "sets": "|u1",
    "edges": "<f8",
    "edge_starts": "<i8",
    "base": "<f8",
}
_ALWAYS = {"n_rows", "target_variance", "ranges", "commonest_shares", "seen_levels"}
_TOGETHER = (
    {"impurity", "rows_used", "rows_left_out", "depth", "inner_nodes", "leaves"},
    {"gain", "weight", "cover"},
    {*OF_OUT_OF_BAG},
    {*OF_QUANTILES},
)


@dataclass(frozen=True)
class Contents:
    kind: str
    name: str
    notes: str
    domain: Domain
    variables: tuple[Variable, ...]
    params: dict[str, Any]
    preprocessing: list[str]
    trees: Trees
    figures: Figures


def describe_variables(domain: Domain, variables: tuple[Variable, ...]) -> Document:
    """Raises InputError, naming the step, if some preprocessing cannot be expressed."""
    described = {
        "targets": [stored_variables.describe(target, with_step=False) for target in domain.class_vars],
        "variables": [stored_variables.describe(variable) for variable in variables],
    }
    if variables != domain.attributes:
        described["columns"] = [stored_variables.describe(column) for column in domain.attributes]
    return described


def to_document(contents: Contents) -> tuple[Document, Arrays]:
    document, arrays = _without_variables(contents)
    return document | describe_variables(contents.domain, contents.variables), arrays


def from_document(document: Document, arrays: Arrays) -> Contents:
    """Raises InputError for another format or version, and other errors if it is malformed."""
    check_version(document)
    variables = stored_variables.rebuild_all(document["variables"])
    columns = stored_variables.rebuild_all(document["columns"]) if "columns" in document else variables
    require(
        [any(each in variables for each in lineage(column)) for column in set(columns) - set(variables)],
        "a column has no source",
    )
    return _with_variables(
        document, arrays, Domain(columns, stored_variables.rebuild_all(document["targets"])), variables
    )


def to_pickle(contents: Contents) -> dict[str, Any]:
    """Orange pickles the variables itself, so any preprocessor is kept."""
    document, arrays = _without_variables(contents)
    return {"document": document, "arrays": arrays, "domain": contents.domain, "variables": contents.variables}


def from_pickle(state: dict[str, Any]) -> Contents:
    check_version(state["document"])
    return _with_variables(**state)


def check_version(document: Any) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("it is not a model of Orange3-Forests")
    if type(document["version"]) is int and document["version"] > VERSION:
        raise InputError(
            f"it has format version {document['version']}, from a newer Orange3-Forests. Update the add-on"
        )
    require(document["version"] == VERSION, "its version is unknown")


def _without_variables(contents: Contents) -> tuple[Document, Arrays]:
    trees = contents.trees
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in contents.params.items()}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "kind": contents.kind,
        "name": contents.name,
        "notes": contents.notes,
        "parameters": {name: value if isinstance(value, int | float | str) else None for name, value in plain.items()},
        "preprocessing": contents.preprocessing,
    }
    arrays = {
        "node_feature": trees.nodes["feature"],
        "node_test": trees.nodes["test"],
        "node_left": trees.nodes["child"][:, 0],
        "node_right": trees.nodes["child"][:, 1],
        "node_starts": trees.node_starts,
        **{f"leaf_{field}": trees.leaves[field] for field in ("value", "weight", "output")},
        "leaf_starts": trees.leaf_starts,
        "sets": trees.sets,
        "edges": trees.codebook.edges,
        "edge_starts": trees.codebook.starts,
        "base": trees.base,
    }
    return document, arrays | contents.figures


def _with_variables(document: Document, arrays: Arrays, domain: Domain, variables: tuple[Variable, ...]) -> Contents:
    kind, texts = document["kind"], [document["name"], document["notes"], *document["preprocessing"]]
    require([isinstance(text, str) for text in texts], "a name or note is not text")
    declared = declared_for(kind)
    params = {name: document["parameters"].get(name, parameter.default) for name, parameter in declared.items()}
    require([parameter.allows(params[name]) for name, parameter in declared.items()], "a parameter is out of range")
    trees = _trees(arrays, domain, averaged=kind == "forest")
    figures = {name: array for name, array in arrays.items() if name in SHAPES}
    require(("impurity" if trees.averaged else "gain") in figures, "its importances are missing")
    _check_figures(figures, trees, domain, variables)
    return Contents(kind, texts[0], texts[1], domain, variables, params, texts[2:], trees, figures)


def _trees(arrays: Arrays, domain: Domain, averaged: bool) -> Trees:
    for name, dtype in _TREE_ARRAYS.items():
        require(arrays[name].ndim == 1 and arrays[name].dtype == dtype, f"{name} has the wrong type")
    nodes, leaves = np.empty(len(arrays["node_test"]), NODE), np.empty(len(arrays["leaf_value"]), LEAF)
    for name in _TREE_ARRAYS:
        if name.startswith(("node_", "leaf_")) and not name.endswith("_starts"):
            require(
                len(arrays[name]) == len(nodes if name.startswith("node_") else leaves), f"{name} has the wrong length"
            )
    nodes["feature"], nodes["test"] = arrays["node_feature"], arrays["node_test"]
    nodes["child"][:, 0], nodes["child"][:, 1] = arrays["node_left"], arrays["node_right"]
    for field in ("value", "weight", "output"):
        leaves[field] = arrays[f"leaf_{field}"]
    own = {
        name: np.array(arrays[name]) for name in ("node_starts", "leaf_starts", "sets", "base", "edges", "edge_starts")
    }
    book = Codebook(
        own.pop("edges"), own.pop("edge_starts"), np.array([v.is_discrete for v in domain.attributes], np.bool_)
    )
    trees = Trees(nodes=nodes, leaves=leaves, codebook=book, averaged=averaged, **own)
    check_trees(trees)
    targets = class_counts(domain.class_vars)
    require(targets and output_slices(targets)[-1].stop == trees.n_outputs, "the trees do not match the target")
    require(averaged or len(targets) == 1, "a boosted model has one target")
    return trees


def _check_figures(figures: Figures, trees: Trees, domain: Domain, variables: tuple[Variable, ...]) -> None:
    lengths = {
        "inputs": len(variables),
        "columns": len(domain.attributes),
        "levels": sum(len(variable.values) for variable in variables if variable.is_discrete),
        "classes": trees.n_outputs if domain.has_discrete_class else 0,
        "targets": len(domain.class_vars),
        "trees": len(trees),
        "entries": len(trees.leaves),
    }
    names = figures.keys()
    require(names >= _ALWAYS and all(names >= group or not names & group for group in _TOGETHER), "figures are missing")
    for name, array in figures.items():
        shape = [lengths[axis] if isinstance(axis, str) else axis for axis in SHAPES[name]]
        fits = array.ndim == len(shape) and all(
            length > 0 if wanted is None else length == wanted
            for length, wanted in zip(array.shape, shape, strict=False)
        )
        require(fits and array.dtype.kind in "buif", f"{name} has the wrong shape")
    require(figures["seen_levels"].dtype == np.bool_, "seen_levels has the wrong type")
    if "quantile_samples" in figures:
        samples = figures["quantile_samples"]
        require(
            samples.dtype == np.uint16 and samples.max() < len(figures["quantile_targets"]),
            "a leaf's sample is unknown",
        )
