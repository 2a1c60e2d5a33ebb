"""Sparse variables, whose cost follows their entries and not the rows of the node."""

from .coding import Array
from .jit import inlined, signed, unsigned
from .ranking import Lists
from .scratch import Node, Scratch


@inlined
def note_places(node: Node, scratch: Scratch) -> None:
    for i in range(node.n_rows):
        scratch.row_places[scratch.rows.numbers[i]] = i


@inlined
def pick_entries(lists: Lists, feature: int, node: Node, scratch: Scratch) -> int:
    n_picked = unsigned(0)
    for entry in range(unsigned(lists.starts[feature]), unsigned(lists.starts[feature + 1])):
        place = scratch.row_places[lists.rows[entry]]
        scratch.picked.numbers[n_picked], scratch.picked.codes[n_picked] = place, lists.codes[entry]
        n_picked += unsigned((place < node.n_rows) & (scratch.rows.numbers[place] == lists.rows[entry]))
    return signed(n_picked)


@inlined
def has_few_entries(lists: Lists, node: Node) -> bool:
    """Whether most variables are zero throughout the node, so that drawing them would be wasted."""
    return node.n_rows * len(lists.row_variables) < len(lists.zero_codes) * len(lists.row_starts)


@inlined
def shorten_pool(lists: Lists, node: Node, scratch: Scratch) -> int:
    """List the variables that may vary in the node, and return their number."""
    pool: Array = scratch.short_pool
    size = unsigned(len(lists.unlisted))
    for place in range(len(lists.unlisted)):
        pool[place] = lists.unlisted[place]
    for row in scratch.rows.numbers[: node.n_rows]:
        for feature in lists.row_variables[lists.row_starts[row] : lists.row_starts[row + 1]]:
            place = unsigned(scratch.pool_places[feature])
            is_new = (place >= size) | (pool[place] != feature)
            pool[size], scratch.pool_places[feature] = feature, size if is_new else place
            size += unsigned(is_new)
    return signed(size)
