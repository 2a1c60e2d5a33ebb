"""Summing trees on bit masks of rows, which for all but large trees is quicker than following the rows.

Each test becomes a mask of the rows that go right, shared by all trees. A node then costs a few
vector instructions for a whole block of rows, and no branch. `mask_program` explains the steps.
"""

from typing import Any, NamedTuple

import numpy as np

from .coding import Array
from .jit import inlined, kernel, unsigned
from .lanes import WIDE_LANES, load_wide, store
from .mask_program import DIGITS, EVERY_ROW, FIRST_TALLY, NO_ROW, Program, table_width
from .trees import Trees
from .work import blocks

#: Row `i` is bit `i // WIDE_LANES` of a mask's word `i % WIDE_LANES`.
_BITS = 16
BLOCK = _BITS * WIDE_LANES

_MOST_VARIABLES, _MOST_TESTS = 2**12, 2**17
#: Measured costs, in steps: of walking a block one level down, of adding one table or tally to it, of writing a step.
_LEVEL, _TABLE, _TALLY, _WRITING = 250, 150, 6, 3

Mask = Any


class _Scratch(NamedTuple):
    tests: Array  # a mask for each variable and code, and for each set of categories
    workspace: Array
    counts: Array  # for each tally of votes, a mask for each binary digit of its sum
    numbers: Array  # one for each row
    sums: Array  # outputs by rows


def suits(trees: Trees, n_rows: int) -> bool:
    return time_over_walking(trees, n_rows) <= 1


def time_over_walking(trees: Trees, n_rows: int) -> float:
    """An estimate, which is infinite where masks cannot be used. A block costs the same however full it is."""
    book, n_blocks = trees.codebook, -(-n_rows // BLOCK)
    if 4 * n_rows < BLOCK or book.n_features > _MOST_VARIABLES or len(book.edges) + len(trees.sets) > _MOST_TESTS:
        return np.inf
    if book.code_type != np.uint16:  # such trees are too large anyway, and the kernel is then compiled once
        return np.inf
    if max(len(trees), np.diff(trees.node_starts).max() + trees.n_outputs) >= 2 ** (DIGITS - 1):  # places are 16 bits
        return np.inf
    n_nodes, width = len(trees.nodes) / len(trees), table_width(trees)
    tests = (2 * len(book.edges) + 8 * len(trees.sets)) / len(trees)
    masking = (n_nodes + tests + (_TABLE * width or _TALLY * trees.n_outputs)) * n_blocks + (_WRITING + width) * n_nodes
    return masking / (_LEVEL * np.log2(n_nodes + 2) * n_rows / BLOCK)


def whole_blocks(n_rows: int, largest: int, n_jobs: int | None) -> list[slice]:
    """As `work.blocks`, but only the last slice ends within a block."""
    tasks = blocks(-(-n_rows // BLOCK), largest // BLOCK, n_jobs)
    return [slice(task.start * BLOCK, min(task.stop * BLOCK, n_rows)) for task in tasks]


class MaskWalker:
    """One thread's own."""

    def __init__(self, trees: Trees, program: Program) -> None:
        self._trees, self._program = trees, program
        self._scratch = _Scratch(
            tests=_masks(len(trees.codebook.edges) + trees.codebook.n_features + len(program.set_tests)),
            workspace=_masks(FIRST_TALLY + program.n_tallies + np.diff(program.starts).max()),
            counts=_masks(DIGITS * program.n_tallies * program.counts_votes),
            numbers=_masks(_BITS),
            sums=np.empty((trees.n_outputs + 1, BLOCK)),
        )

    def sums(self, codes: Array) -> tuple[Array, Array]:
        """The sums of leaves, as rows by outputs; and the rows to do again, whose leaves were not all plain votes."""
        book, sums = self._trees.codebook, np.empty((codes.shape[1], self._trees.n_outputs))
        is_wrong = np.empty(len(sums), np.bool_)
        variables = book.starts, book.categorical, self._trees.sets
        _sum_blocks(self._program, variables, codes, self._scratch, sums, is_wrong)
        return sums, np.flatnonzero(is_wrong)


def _masks(count: int) -> Array:
    """Aligned to cache lines."""
    words = np.empty((count + 1) * WIDE_LANES, np.uint16)
    return words[-words.ctypes.data % 64 // 2 :][: count * WIDE_LANES]


@inlined
def _get(masks: Array, place: int) -> Mask:
    return load_wide(masks, place * WIDE_LANES)


@inlined
def _put(masks: Array, place: int, mask: Mask) -> None:
    store(masks, place * WIDE_LANES, mask)


@inlined
def _fill(array: Array, value: int) -> None:
    for i in range(len(array)):
        array[i] = value


@kernel
def _sum_blocks(
    program: Program, variables: Any, codes: Array, scratch: _Scratch, sums: Array, is_wrong: Array
) -> None:
    work, tallies = scratch.workspace, scratch.workspace[FIRST_TALLY * WIDE_LANES :]
    _fill(work[: (FIRST_TALLY + program.n_tallies) * WIDE_LANES], 0)
    _put(work, EVERY_ROW, _get(work, NO_ROW) ^ 0xFFFF)
    for start in range(0, len(sums), BLOCK):
        _fill_tests(program.set_tests, variables, codes, start, scratch.tests)
        _fill(scratch.counts, 0)
        for output in range(len(scratch.sums)):
            _fill(scratch.sums[output], 0)
        for tree in range(len(program.starts) - 1):
            steps = program.steps[program.starts[tree] : program.starts[tree + 1]]
            _take_steps(steps, program.counts_votes, scratch.tests, work)
            if program.counts_votes:
                _count_votes(tallies, program.n_tallies, tree + 1, scratch.counts)
            else:
                _read_numbers(tallies, len(steps) - 1, scratch.numbers)
                _add_values(program, tree, scratch)
            _fill(tallies[: program.n_tallies * WIDE_LANES], 0)
        for output in range(program.n_tallies * program.counts_votes):
            _read_numbers(scratch.counts[output * DIGITS * WIDE_LANES :], len(program.starts) - 1, scratch.numbers)
            for row in range(BLOCK):
                scratch.sums[output, row] = scratch.numbers[row]
        for row in range(min(BLOCK, len(sums) - start)):
            for output in range(sums.shape[1]):
                sums[unsigned(start + row), output] = scratch.sums[output, row]
            is_wrong[unsigned(start + row)] = scratch.sums[-1, row]


@inlined
def _fill_tests(set_tests: Array, variables: Any, codes: Array, start: int, tests: Array) -> None:
    """A variable's mask `c` holds the rows with code `c`; for numbers and `c` above 0, with at least `c`."""
    starts, categorical, sets = variables
    _fill(tests, 0)
    for feature in range(len(categorical)):
        n_edges, masks = starts[feature + 1] - starts[feature], tests[(starts[feature] + feature) * WIDE_LANES :]
        for bit in range(_BITS if n_edges else 0):
            some = codes[feature][start + bit * WIDE_LANES : start + (bit + 1) * WIDE_LANES]
            for word in range(len(some)):
                masks[unsigned(some[word] * WIDE_LANES + word)] |= 1 << bit
        above = _get(masks, n_edges)
        for code in range(0 if categorical[feature] else n_edges - 1, 0, -1):
            above |= _get(masks, code)
            _put(masks, code, above)
    for number in range(len(set_tests)):
        feature, bits = set_tests[number, 0], sets[set_tests[number, 1] >> 2 :]
        place = starts[-1] + len(categorical) + number
        members = _get(tests, place)
        for code in range(starts[feature + 1] - starts[feature] + 1):
            members |= _get(tests, starts[feature] + feature + code) & -(bits[code >> 3] >> (code & 7) & 1)
        _put(tests, place, members)


@inlined
def _take_steps(steps: Array, counts_votes: bool, tests: Array, work: Array) -> None:
    for number in range(len(steps)):
        step = steps[number]
        right = _get(tests, step["tests"][0]) | _get(tests, step["tests"][1])
        after = _get(work, step["behind"]) | _get(work, step["before"]) & right
        _put(work, step["own"], after)
        _put(work, step["tallies"][0], _get(work, step["tallies"][0]) ^ after)
        if counts_votes:
            _put(work, step["tallies"][1], _get(work, step["tallies"][1]) ^ after)


@inlined
def _count_votes(tallies: Array, n_tallies: int, most: int, counts: Array) -> None:
    """Add one to the counts of each tally's rows, digit by digit."""
    for tally in range(n_tallies):
        carry, digit = _get(tallies, tally), 0
        while most >> digit:
            before = _get(counts, tally * DIGITS + digit)
            _put(counts, tally * DIGITS + digit, before ^ carry)
            carry, digit = carry & before, digit + 1


@inlined
def _read_numbers(digits: Array, most: int, numbers: Array) -> None:
    """Each row's number, from a mask for each binary digit of numbers up to `most`."""
    for bit in range(_BITS):
        found, digit = _get(digits, 0) >> bit & 1, 1
        while most >> digit:
            found |= (_get(digits, digit) >> bit & 1) << digit
            digit += 1
        _put(numbers, bit, found)


@inlined
def _add_values(program: Program, tree: int, scratch: _Scratch) -> None:
    start = program.table_starts[tree]
    size = (program.table_starts[tree + 1] - start) // program.width
    for place in range(program.width):
        sums, table = scratch.sums[program.first_outputs[tree] + place], program.tables[start + place * size :]
        for row in range(BLOCK):
            sums[row] += table[scratch.numbers[row]]
