"""The kernel that grows a forest's trees, each depth first."""

from typing import NamedTuple

import numpy as np

from .chance import draw
from .coding import Array
from .dividing import divide
from .gains import NO_SPLIT, gain_of
from .jit import inlined, kernel, signed, unsigned
from .lanes import LANES
from .leaves import write_means, write_shares
from .loading import load_node
from .ranking import Lists, Ranks, Variables
from .sample import Sample, bring_near, list_drawn, make_samples, weigh
from .scratch import Node, Rules, Scratch, make_scratch
from .sparse import has_few_entries, note_places, shorten_pool
from .splitting import Pool, Search, best_split
from .thresholds import Gaps, centre_tests, make_gaps


class Workspace(NamedTuple):
    """One thread's own."""

    samples: tuple[Sample, ...]  # all rows, and copies of ever smaller subtrees' rows
    sample_ends: Array  # where in `rows` each of those subtrees ends
    scratch: Scratch
    gaps: Gaps
    rows: Array  # each node's are together
    pool: Array
    pending: Array  # a stack of nodes to visit
    random: Array  # the generator's state


class Draws(NamedTuple):
    order: Array  # sorts the rows by class
    weight_per_draw: Array
    counts: Array  # trees by rows
    seeds: Array


class Harvest(NamedTuple):
    """What the kernel writes, one tree after another."""

    nodes: Array
    leaves: Array
    sets: Array
    gains: Array  # of each variable, over all the trees
    sizes: Array  # for each tree: its nodes, leaf entries, set bytes, rows and depth


def make_workspace(ranks: Ranks, target: Array, rules: Rules) -> Workspace:
    samples, n_rows = make_samples(ranks, target, rules.n_tried), target.shape[1]
    return Workspace(
        samples=samples,
        sample_ends=np.full(len(samples), n_rows),
        scratch=make_scratch(ranks, rules),
        gaps=make_gaps(n_rows),
        rows=np.zeros(n_rows + LANES, np.uint32),
        pool=np.empty(len(ranks.variables.columns), np.uint32),
        pending=np.empty((n_rows + 1, 5), np.int64),
        random=np.zeros(1, np.uint64),
    )


@kernel
def grow_trees(
    variables: Variables, lists: Lists | None, draws: Draws, rules: Rules, work: Workspace, out: Harvest, stop: Array
) -> bool:
    """Returns whether `out.sets` was large enough.

    The loop over a tree's nodes is no function of its own: numba would compile all that it calls once more.
    """
    n_unflagged, scratch = len(variables.unflagged), work.scratch
    for tree in range(len(draws.seeds)):
        work.random[0], counts = draws.seeds[tree], draws.counts[tree]
        total_weight, unit = weigh(counts, draws.weight_per_draw, rules.n_classes > 0, work.samples[0])
        n_rows = list_drawn(counts, draws.order, work.rows)
        for place in range(n_unflagged):
            work.pool[place] = variables.unflagged[place]
        n_nodes = n_entries = n_set_bytes = deepest = 0
        level = signed(0)
        n_pending = _push(work.pending, 0, 0, n_rows, 0, 0, -1)
        while n_pending and not stop[0]:
            n_pending -= 1
            top = work.pending[unsigned(n_pending)]
            start, end, depth, n_constant, branch = top[0], top[1], top[2], top[3], top[4]
            rows = work.rows[unsigned(start) : unsigned(end)]
            n_reads = (rules.max_depth - depth) * rules.n_tried
            level = _nearest_sample(level, rows, end, work.pool[n_constant:n_unflagged], n_reads, work)
            sample = work.samples[level]

            may_split = depth < rules.max_depth and len(rows) >= rules.min_split
            is_read = may_split or rules.n_classes > 0
            node = load_node(rows, sample, rules, scratch) if is_read else Node(0, 0, 0, 0, 0.0, 0.0, 0.0)
            search, best = Search(variables, sample, node, _focus(work.random, node, scratch), rules, scratch), NO_SPLIT
            if may_split and node.gain_unit:
                pool, is_short = Pool(work.pool, n_constant, n_unflagged), False
                if lists is not None and len(lists.rows):
                    note_places(node, scratch)
                    is_short = has_few_entries(lists, node)
                    if is_short:
                        pool = Pool(scratch.short_pool, 0, shorten_pool(lists, node, scratch))
                best, n_found = best_split(search, lists, pool, work.random)
                n_constant = n_constant if is_short else n_found
            if branch >= 0:
                out.nodes[unsigned(branch >> 1)]["child"][branch & 1] = n_nodes if best.key >= 0 else ~n_entries
            if best.key < 0:
                entries = out.leaves[unsigned(n_entries) :]
                if rules.n_classes:
                    n_entries += write_shares(node, unit, rules.majority, scratch, entries)
                else:
                    n_entries += write_means(rows, sample, entries)
                deepest = max(deepest, depth)
                continue

            feature, test, width, n_left, n_set_bytes = divide(search, lists, best.name, rows, out.sets, n_set_bytes)
            if n_set_bytes > len(out.sets):
                return False
            out.nodes[unsigned(n_nodes)]["feature"] = feature
            out.nodes[unsigned(n_nodes)]["test"] = test
            work.gaps.widths[unsigned(n_nodes)] = width
            out.gains[unsigned(feature)] += gain_of(best) * node.gain_unit * (unit / total_weight)
            n_pending = _push(work.pending, n_pending, start + n_left, end, depth + 1, n_constant, 2 * n_nodes + 1)
            n_pending = _push(work.pending, n_pending, start, start + n_left, depth + 1, n_constant, 2 * n_nodes)
            n_nodes += 1
        centre_tests(out.nodes[:n_nodes], variables, work.gaps)
        sizes = out.sizes[tree]
        sizes[0], sizes[1], sizes[2], sizes[3], sizes[4] = n_nodes, n_entries, n_set_bytes, n_rows, deepest
        out = Harvest(out.nodes[n_nodes:], out.leaves[n_entries:], out.sets[n_set_bytes:], out.gains, out.sizes)
    return True


@inlined
def _nearest_sample(level: int, rows: Array, end: int, features: Array, n_reads: int, work: Workspace) -> int:
    """The smallest sample that has these rows. They are copied to a smaller one if enough reads are to come."""
    while end > work.sample_ends[unsigned(level)]:
        level -= 1
    fits = level + 1 < len(work.samples) and LANES < len(rows) <= len(work.samples[level + 1].marks)
    if fits and n_reads > 2 * len(features):
        bring_near(rows, features, work.samples[level], work.samples[level + 1])
        level += 1
        work.sample_ends[level] = end
    return level


@inlined
def _push(pending: Array, count: int, start: int, end: int, depth: int, n_constant: int, branch: int) -> int:
    top = pending[unsigned(count)]
    top[0], top[1], top[2], top[3], top[4] = start, end, depth, n_constant, branch
    return count + 1


@inlined
def _focus(random: Array, node: Node, scratch: Scratch) -> int:
    """A random row's class, or a random response."""
    drawn = draw(random, node.n_rows if node.n_classes else node.n_channels - 1)
    return signed(scratch.labels[unsigned(drawn)]) if node.n_classes else 1 + drawn
