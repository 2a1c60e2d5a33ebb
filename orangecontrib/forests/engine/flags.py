"""Splits on variables of two or three values, such as one-hot columns.

Each of their thresholds is a bit in a row's flags. One pass over the flags shows which of these
variables are constant in a node, and another sums eight thresholds at once.
"""

from typing import Any

import numpy as np

from .coding import Array
from .direct import sum_tests
from .jit import inlined, signed, trailing_zeros, unsigned
from .lanes import LANES, convert, load, repeat, store, take, union
from .ranking import Variables
from .scratch import Node, Scratch


@inlined
def load_flags(variables: Variables, all_flags: Array, node: Node, varying_variables: Array, scratch: Scratch) -> int:
    """Lists the variables that are not constant in the node, and returns their number."""
    count = unsigned(0)
    for word in range(len(all_flags)):
        column = all_flags[word]
        first, differences = column[scratch.rows.numbers[0]], repeat(np.int64(0))
        for i in range(0, node.n_padded, LANES):
            flags = take(column, scratch.rows.numbers, i)
            store(scratch.flags[word], i, flags)
            differences |= flags ^ first
        scratch.varying[word] = union(differences)
        varying, seconds = unsigned(scratch.varying[word]), unsigned(variables.second_flags[word])
        varying = varying & ~seconds | (varying & seconds) >> unsigned(1)
        while varying:
            varying_variables[count] = variables.flagged[unsigned(64 * word) + trailing_zeros(varying)]
            varying &= varying - unsigned(1)
            count += unsigned(1)
    return signed(count)


@inlined
def probe(variables: Variables, feature: int, name: int, scratch: Scratch) -> None:
    """Note the variable's thresholds for `sum_probes`."""
    word, bit = unsigned(variables.first_flag[feature] >> 6), 1 << (variables.first_flag[feature] & 63)
    count = unsigned(scratch.n_probes[word])
    for lowest_right, flag in ((2, bit), (3, bit << 1 & variables.second_flags[word])):
        scratch.probes[word, count], scratch.probe_names[word, count] = (
            flag & scratch.varying[word],
            name + lowest_right,
        )
        count += unsigned(flag & scratch.varying[word] != 0)
    scratch.n_probes[word] = count


@inlined
def sum_probes(first: int, node: Node, scratch: Scratch) -> int:
    """Make the noted thresholds candidates from `first` on. Returns where they end."""
    for word in range(len(scratch.flags)):
        for start in range(0, signed(scratch.n_probes[word]), LANES):
            sum_tests(_is_clear, scratch.flags[word], load(scratch.probes[word], start), first, node, scratch)
            store(scratch.names, first, load(scratch.probe_names[word], start))
            store(scratch.probes[word], start, 0)
            scratch.trusts[unsigned(first) // unsigned(LANES)] = 1.0
            first += LANES
        scratch.n_probes[word] = 0
    return first


@inlined
def _is_clear(flags: int, probes: Any) -> Any:
    return probes & flags == 0


@inlined
def codes_from_flags(variables: Variables, feature: int, node: Node, scratch: Scratch) -> None:
    """Fill in the rows' codes."""
    word, bit = unsigned(variables.first_flag[feature] >> 6), 1 << (variables.first_flag[feature] & 63)
    second = bit << 1 & variables.second_flags[word]
    for i in range(0, node.n_padded, LANES):
        flags = load(scratch.flags[word], i)
        below = convert(flags & bit != 0, np.int32) + convert(flags & second != 0, np.int32)
        store(scratch.rows.codes, i, repeat(np.int32(2 + (second != 0))) - below)
