"""Cloud masks: which observations are clear."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..engine.coding import Array
from ..engine.errors import InputError, listed


class Coding(NamedTuple):
    label: str
    is_clear: Callable[[Array], Array]
    codes: tuple[int, ...] = ()  # all that can occur, unless it is made of bits


#: Water is clear. Snow is not, as in pyxccd.
CODINGS = {
    "fmask": Coding("Fmask: 0 land, 1 water", lambda codes: codes <= 1, (0, 1, 2, 3, 4, 255)),
    # Bits: 0 fill, 1 beside cloud, 3 cloud, 4 shadow, 5 snow.
    "qa_pixel": Coding("Landsat QA_PIXEL", lambda codes: (codes & 0b111011 == 0) & (codes > 0)),
    # Bits: 1 cloud, 2 beside cloud, 3 shadow, 4 snow.
    "hls": Coding("HLS Fmask bits", lambda codes: codes & 0b11110 == 0),
    # 4 vegetation, 5 bare, 6 water, 7 unclassified.
    "scl": Coding("Sentinel-2 SCL", lambda codes: (codes >= 4) & (codes <= 7), (*range(12), 255)),
    "zero": Coding("0 is clear", lambda codes: codes == 0),
    "nonzero": Coding("0 is not clear", lambda codes: codes != 0),
}


def is_mask_name(name: str) -> bool:
    return bool(re.search(r"mask|cloud|(?<![a-z])(qa|scl)(?![a-z])", name, re.IGNORECASE))


def looks_like_fmask(values: Array) -> bool:
    found = set(np.unique(values[~np.isnan(values)]).tolist())
    return bool(found) and found <= set(CODINGS["fmask"].codes)


def guess_coding(name: str, is_hls: bool, values: Array) -> str:
    """Only where the name or the values leave no doubt: the wrong coding would keep clouds and drop land."""
    name, found = name.casefold(), set(np.unique(values[~np.isnan(values)]).tolist()) - {255}
    if "qa_pixel" in name:
        return "qa_pixel"
    if "scl" in name:
        return "scl"
    if "fmask" in name and is_hls:
        return "hls"
    if found <= {0, 1, 2, 3, 4} and ("fmask" in name or 4 in found):
        return "fmask"
    if found <= {0} or (found <= {0, 1} and "cloud" in name and "free" not in name):
        return "zero"
    shown = listed((f"{value:g}" for value in sorted(found)), 8)
    raise InputError(f"Choose how the cloud mask '{name}' is coded. It has the values {shown}.")


def clear_cells(values: Array, coding: str) -> Array:
    """NoData is not clear."""
    known, (label, is_clear, allowed) = ~np.isnan(values), CODINGS[coding]
    codes = np.where(known, values, 0).astype(np.int64)
    if allowed and (wrong := ~np.isin(codes, allowed)).any():
        raise InputError(f"The cloud mask has the value {codes[wrong][0]}, so its coding is not '{label}'.")
    return known & is_clear(codes)
