"""Moving each numeric test to the gap between training values that holds the midpoint of its two sides.

In a large table every step of such a search misses the cache. So it is left until the tree is grown,
when many nodes can take their steps together.
"""

from typing import NamedTuple

import numpy as np

from .coding import Array
from .jit import inlined, unsigned
from .ranking import Variables

_CHUNK = 256


class Gaps(NamedTuple):
    widths: Array  # for each node, how many edges lie between its sides. Its test is on the first.
    searching: Array  # nodes of the chunk
    middles: Array


def make_gaps(n_rows: int) -> Gaps:
    return Gaps(np.empty(n_rows, np.uint32), np.empty(_CHUNK, np.uint32), np.empty(_CHUNK))


@inlined
def centre_tests(all_nodes: Array, variables: Variables, gaps: Gaps) -> None:
    values, searching = variables.values, gaps.searching
    for start in range(0, len(all_nodes), _CHUNK):
        nodes, widths, count = all_nodes[start : start + _CHUNK], gaps.widths[start:], unsigned(0)
        for i in range(len(nodes)):
            searching[count] = i
            count += unsigned(widths[i] > 1)
        for i in searching[:count]:
            below = _value_below(nodes[i], variables)
            gaps.middles[i] = values[below] / 2 + values[below + widths[i]] / 2
        while count:
            going_on, count = searching[:count], unsigned(0)
            for i in going_on:
                half = widths[i] >> 1
                is_short = values[_value_below(nodes[i], variables) + unsigned(half)] <= gaps.middles[i]
                nodes[i]["test"] += (half << 2) * is_short
                widths[i], searching[count] = widths[i] - half, i
                count += unsigned(widths[i] > 1)


@inlined
def _value_below(node: Array, variables: Variables) -> int:
    return unsigned(variables.starts[node["feature"]] + (node["test"] >> 2) - 1)
