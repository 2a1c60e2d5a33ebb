"""Variables, and the preprocessing that computes them, as JSON."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from Orange.data import ContinuousVariable, DiscreteVariable, TimeVariable, Variable
from Orange.preprocess import discretize, impute, transformation

from ..engine.errors import InputError

#: The steps that a file can hold: Orange's class, and its arguments after the source variable.
_STEPS: dict[str, tuple[type, tuple[str, ...]]] = {
    "copy": (transformation.Identity, ()),
    "indicator": (transformation.Indicator, ("value",)),
    "signed_indicator": (transformation.Indicator1, ("value",)),
    "rescale": (transformation.Normalizer, ("offset", "factor")),
    "lookup": (transformation.Lookup, ("lookup_table", "unknown")),
    "fill": (impute.ReplaceUnknowns, ("value",)),
    "is_present": (impute.IsDefined, ()),
    "discretise": (discretize.Discretizer, ("points",)),
}
_LISTS = {"lookup_table", "points"}


def describe(variable: Variable, with_step: bool = True) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": variable.name}
    if variable.is_discrete:
        entry |= {"type": "categorical", "values": list(variable.values)}
    elif variable.is_time:
        entry |= {"type": "time", "date": bool(variable.have_date), "time": bool(variable.have_time)}
    else:
        entry |= {"type": "numeric"}
    # Colours, and how a variable was extracted from maps, travel in its attributes.
    entry["attributes"] = json.loads(json.dumps(variable.attributes, default=_plain), parse_constant=str)
    step = variable.compute_value
    if not with_step or step is None or _is_new_formula(variable):
        return entry
    name = next((name for name, (kind, _) in _STEPS.items() if type(step) is kind), None)
    if name is None or not step.variable.is_primitive():
        raise InputError(
            f"'{variable.name}' is computed by {type(step).__name__}, which a model file cannot hold. "
            "Remove that step, or use Orange's Save Model widget."
        )
    arguments = {}
    for argument in _STEPS[name][1]:
        numbers = np.asarray(getattr(step, argument), np.float64)
        arguments[argument] = np.ma.masked_invalid(numbers).tolist()
    return entry | {"step": name, "arguments": arguments, "from": describe(step.variable)}


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _is_new_formula(variable: Variable) -> bool:
    """A Formula column with a name of its own can be found by that name in later data."""
    step = variable.compute_value
    return type(step).__name__ == "FeatureFunc" and all(source.name != variable.name for _, source in step.args)


def rebuild(entry: dict[str, Any]) -> Variable:
    """Raises KeyError, TypeError or ValueError if the entry is malformed."""
    name, step = _text(entry["name"]), None
    if "step" in entry:
        kind, wanted = _STEPS[entry["step"]]
        numbers = [np.array(entry["arguments"][each], np.float64) for each in wanted]
        arguments: list[Any] = [
            value.ravel() if each in _LISTS else float(value.item())
            for each, value in zip(wanted, numbers, strict=True)
        ]
        source = rebuild(entry["from"])
        if entry["step"] == "lookup" and len(arguments[0]) < len(source.values):
            raise ValueError("a lookup table is too short")
        step = kind(source, *([arguments[0].tolist()] if entry["step"] == "discretise" else arguments))
    match entry["type"]:
        case "categorical":
            variable = DiscreteVariable(name, [_text(label) for label in _list(entry["values"])], compute_value=step)
        case "time":
            variable = TimeVariable(
                name, compute_value=step, have_date=int(entry["date"]), have_time=int(entry["time"])
            )
        case "numeric":
            variable = ContinuousVariable(name, compute_value=step)
        case other:
            raise ValueError(f"unknown variable type {other!r}")
    variable.attributes.update(dict(entry["attributes"]))
    return variable


def rebuild_all(entries: Sequence[dict[str, Any]]) -> tuple[Variable, ...]:
    return tuple(rebuild(entry) for entry in _list(entries))


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.40} is not text")
    return value


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError(f"{value!r:.40} is not a list")
    return value
