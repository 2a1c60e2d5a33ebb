"""The search for a node's best split, among variables drawn at random."""

from typing import NamedTuple

from .bins import accumulate, sum_bins
from .categories import TOP_GRADE, grade_levels
from .chance import draw
from .coding import Array
from .direct import sum_thresholds
from .flags import load_flags, probe, sum_probes
from .gains import NO_SPLIT, Best, best_candidate
from .gathering import Span, complete_picked, gather, pick_above_lowest, place_missing, spread_picked
from .jit import inlined, signed, unsigned
from .lanes import LANES
from .ranking import Lists, Variables
from .sample import Sample
from .scratch import FEATURE_SHIFT, MISSING_SHIFT, TICKET_SHIFT, Node, Rules, Scratch
from .sparse import pick_entries


class Search(NamedTuple):
    variables: Variables
    sample: Sample
    node: Node
    focus: int  # the channel that orders the levels of a category
    rules: Rules
    scratch: Scratch


class Pool(NamedTuple):
    """Variables to draw: those known to be constant, the others without flags, and room for those with."""

    features: Array
    n_constant: int
    n_unflagged: int


class Coding(NamedTuple):
    span: Span
    trust: float  # 0 if the variable's levels differ no more than chance explains
    missing: int  # the code that stands in for missing values, or -1 if the node has none
    n_picked: int  # -1 if all rows have their codes; otherwise those of the lowest are left out


@inlined
def best_split(search: Search, lists: Lists | None, pool: Pool, random: Array) -> tuple[Best, int]:
    """Variables that cannot split the node do not count as tried. Also returns how many are known to be constant."""
    variables, sample, node, _, rules, scratch = search
    features, n_constant, first_flagged = pool
    plain_end = first_flagged
    flagged_end = first_flagged + load_flags(variables, sample.flags, node, features[first_flagged:], scratch)
    best, n_wanted = NO_SPLIT, 1 if node.n_rows == 2 else rules.n_tried  # any split of two rows is perfect
    while n_wanted and n_constant + first_flagged < plain_end + flagged_end:
        plain_before, flagged_before = plain_end, flagged_end
        for _ in range(min(n_wanted, rules.n_at_once, plain_end - n_constant + flagged_end - first_flagged)):
            # What is drawn moves behind the end of its own part. Branches here would be mispredicted.
            place = n_constant + draw(random, plain_end - n_constant + flagged_end - first_flagged)
            is_flagged = signed(place >= plain_end)
            place += (first_flagged - plain_end) & -is_flagged
            plain_end, flagged_end = plain_end - 1 + is_flagged, flagged_end - is_flagged
            _swap(features, place, plain_end + (flagged_end - plain_end & -is_flagged))

        for place in range(flagged_end, flagged_before):
            probe(variables, features[unsigned(place)], _name(features[unsigned(place)], random), scratch)
        n_wanted -= flagged_before - flagged_end
        end = LANES
        for place in range(plain_end, plain_before):
            start, feature = end, unsigned(features[unsigned(place)])
            end, trust = _sum_variable(search, lists, feature, _name(feature, random), start)
            n_wanted -= end > start
            if end == start and trust:
                _swap(features, place, plain_end)
                _swap(features, plain_end, n_constant)
                n_constant, plain_end = n_constant + 1, plain_end + 1
        best = best_candidate(sum_probes(end, node, scratch), best, node, rules, scratch)
    return best, n_constant


@inlined
def _swap(features: Array, one: int, other: int) -> None:
    features[unsigned(one)], features[unsigned(other)] = features[unsigned(other)], features[unsigned(one)]


@inlined
def _name(feature: int, random: Array) -> int:
    return draw(random, 2 ** (63 - TICKET_SHIFT)) << TICKET_SHIFT | signed(feature) << FEATURE_SHIFT


@inlined
def _sum_variable(search: Search, lists: Lists | None, feature: int, name: int, start: int) -> tuple[int, float]:
    """Add the variable's candidates from `start` on. Returns where they end, and the trust in them."""
    _, _, node, _, rules, scratch = search
    end, is_large = start, node.n_rows > rules.most_unbinned
    for missing_right in range(2):
        span, trust, missing, n_picked = load_codes(search, lists, feature, missing_right == 1, is_large)
        if span.low == span.high or not trust:
            break
        if n_picked < 0 and (not is_large or span.high - span.low <= LANES):
            end = sum_thresholds(span, name, end, node, scratch)
        else:
            rows, n_rows = (scratch.rows, node.n_rows) if n_picked < 0 else (scratch.picked, n_picked)
            first, end = end, sum_bins(rows, n_rows, span, name, end, rules.n_bins, scratch)
            accumulate(first, end, node, scratch)
        if missing < 0:
            break
        name |= 1 << MISSING_SHIFT
    for block in range(unsigned(start) // unsigned(LANES), unsigned(end) // unsigned(LANES)):
        scratch.trusts[block] = trust
    return end, trust


@inlined
def load_codes(search: Search, lists: Lists | None, feature: int, missing_right: bool, may_pick: bool) -> Coding:
    variables, sample, node, focus, _, scratch = search
    column, n_picked, common = variables.columns[feature], -1, 1
    if lists is not None and column < 0:
        n_picked, common = pick_entries(lists, signed(feature), node, scratch), signed(lists.zero_codes[feature])
    elif may_pick and variables.mostly_lowest[feature]:
        n_picked = pick_above_lowest(sample.codes[unsigned(column)], node, scratch.rows, scratch.picked)
    if n_picked < 0:
        span = gather(sample.codes[unsigned(column)], node, scratch.rows)
    else:
        span = complete_picked(n_picked, common, node, scratch.rows, scratch.picked)
        if lists is None or (may_pick and span.low == common):
            return Coding(span, 1.0, -1, n_picked)
        spread_picked(n_picked, common, node, scratch.rows, scratch.picked)

    if span.low < span.high and variables.categorical[feature]:
        n_values = variables.starts[feature + unsigned(1)] - variables.starts[feature]
        return Coding(Span(0, TOP_GRADE), grade_levels(n_values, focus, node, scratch), -1, -1)
    if 0 == span.low < span.high:
        span = place_missing(span, missing_right, node, scratch.rows.codes)
        return Coding(span, 1.0, span.high if missing_right else span.low, -1)
    return Coding(span, 1.0, -1, -1)
