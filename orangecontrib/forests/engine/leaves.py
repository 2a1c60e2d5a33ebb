"""Writing a leaf's entries. Each function returns how many it wrote."""

from typing import Any

from .coding import Array
from .jit import inlined, signed, unsigned
from .sample import Sample
from .scratch import Node, Scratch
from .trees import MORE


@inlined
def write_means(rows: Array, sample: Sample, entries: Array) -> int:
    """Targets are measured from the first, which keeps their resolution at any offset."""
    for response in range(len(sample.target)):
        target, weight, moment = sample.target[response], 0.0, 0.0
        for i in range(len(rows)):
            weight += sample.weights[rows[i]]
            moment += sample.weights[rows[i]] * (target[rows[i]] - target[rows[0]])
        more = MORE * (response + 1 < len(sample.target))
        _write(entries[response], target[rows[0]] + moment / weight, weight, response | more)
    return len(sample.target)


@inlined
def write_shares(node: Node, unit: float, majority: bool, scratch: Scratch, entries: Array) -> int:
    shares, total, count = scratch.totals, node.weight, unsigned(0)
    if majority:
        largest = total = 0.0
        for k in range(node.n_classes):
            largest = max(largest, shares[k])
        for k in range(node.n_classes):
            shares[k] = shares[k] == largest
            total += shares[k]
    for k in range(node.n_classes):
        if shares[k] > 0:
            _write(entries[count], shares[k] / total, node.weight * unit, scratch.channels[k] | MORE)
            count += unsigned(1)
    entries[count - unsigned(1)]["output"] &= MORE - 1
    return signed(count)


@inlined
def _write(entry: Any, value: float, weight: float, output: int) -> None:
    entry["value"] = value
    entry["weight"] = weight
    entry["output"] = output
