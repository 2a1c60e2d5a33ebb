"""Which value and which colour each class has on a map."""

import colorsys
import re
from itertools import count

import numpy as np
from Orange.data import Variable

from ..engine.coding import Array
from . import marks

_PALETTE = "4e9bd1 e4572e 59a14f f2c14e 8e6bbf 9c755f 5fc9c0 e377c2 8c8c8c b5cf4b 274b8f a32638".split()  # noqa: SIM905
#: By place in the palette, the classes that readers of a map expect in that colour.
_BY_WORD = {
    0: "water|lake|river|sea$",
    1: "urban|built|developed",
    2: "forest|wood|tree",
    3: "crop|agri|arable",
    9: "grass|herb|pasture",
}


def cell_values(variable: Variable) -> Array:
    """What each class is on a map: its class value or its own number, if all have one; else 1, 2, ..."""
    known = marks.cell_values_of(variable)
    values = np.array([known.get(label, np.nan) for label in variable.values])
    with np.errstate(invalid="ignore"):
        usable = (values % 1 == 0) & (np.abs(values) < 2**31 - 1)
    if marks.CELL_VALUES in variable.attributes and usable.any():  # a class without a value gets a new one
        values[~usable] = values[usable].max() + 1 + np.arange((~usable).sum())
    elif not usable.all():
        return np.arange(1, len(values) + 1)
    return values.astype(np.int64) if len(set(values)) == len(values) else np.arange(1, len(values) + 1)


def default_colour(number: int) -> tuple[int, int, int]:
    if number < len(_PALETTE):
        red, green, blue = bytes.fromhex(_PALETTE[number])
    else:
        red, green, blue = (
            int(255 * each) for each in colorsys.hsv_to_rgb(number * 0.618 % 1, 0.6, 0.95 - number % 3 * 0.2)
        )
    return red, green, blue


def class_colours(variable: Variable) -> list[tuple[int, int, int]]:
    """As set in Orange's Color widget or by the training samples, else the default ones."""
    given = variable.attributes.get(marks.COLOURS)
    given = dict(zip(variable.values, given, strict=False)) if isinstance(given, list) else given
    numbers: dict[str, int] = {}
    for number, words in _BY_WORD.items():
        fitting = [label for label in variable.values if re.match(words, label.casefold()) and label not in numbers]
        numbers |= dict.fromkeys(fitting[:1], number)
    spare = (number for number in count() if number not in numbers.values())
    colours = [default_colour(numbers[label] if label in numbers else next(spare)) for label in variable.values]
    for place, label in enumerate(variable.values):
        if isinstance(given, dict) and re.fullmatch("#[0-9a-fA-F]{6}", str(given.get(label))):
            red, green, blue = bytes.fromhex(given[label][1:])
            colours[place] = red, green, blue
    return colours
