"""Which bands of a stack are the same band on different dates."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from ..engine.errors import InputError, listed
from .dates import days_in, typed_days, without_dates
from .stack import Band, RasterStack, by_source

#: The name of the band that comes from a separate stack of masks.
MASK = "cloud mask"

_KNOWN = re.compile(
    r"(?<![a-z0-9])(?:b(?:and)?_?0?(\d\d?a?)|(blue|green|red(?:_?edge_?\d?)?|nir\d*|swir_?\d*|thermal|ndvi|evi2?|nbr2?"
    r"|nd[mw]i|c?fmask|qa_pixel|scl|vv|vh))(?![a-z0-9])",
    re.IGNORECASE,
)
_COLOURS = ("blue", "green", "red", "nir", "swir1", "swir2", "thermal")
#: Sensors number their bands differently: B4 is near infrared on Landsat 7 and red on Landsat 8.
_SENSORS = {
    r"(?<![a-z])L[TE]0?[457]": ("1", "2", "3", "4", "5", "7", "6"),
    r"(?<![a-z])L[CO]0?[89]|HLS.L30": ("2", "3", "4", "5", "6", "7", "10"),
    r"HLS.S30": ("2", "3", "4", "8a", "11", "12", ""),
}


class Entry(NamedTuple):
    """What has one date: a file, or a band where a file holds many dates."""

    name: str
    day: int | None
    bands: list[Band]
    is_mask: bool = False


class Scene(NamedTuple):
    day: int
    bands: dict[str, Band]  # by what they are, such as "red"


@dataclass(frozen=True)
class Series:
    scenes: list[Scene]  # in order of date; overlapping images can share one
    warnings: list[str]

    @property
    def band_names(self) -> list[str]:
        return list(dict.fromkeys(name for scene in self.scenes for name in scene.bands))

    @property
    def common_names(self) -> list[str]:
        """The bands that nearly every image has."""
        counts = Counter(name for scene in self.scenes for name in scene.bands)
        return [name for name, uses in counts.items() if uses >= 0.9 * max(counts.values())]


def date_entries(
    images: RasterStack, masks: RasterStack | None = None, corrections: Mapping[str, str] | None = None
) -> list[Entry]:
    """Dates come from band names, else from file names. `corrections` has others by name; a blank one is none."""
    entries = _entries(images) + [each._replace(is_mask=True) for each in _entries(masks or RasterStack())]
    names = {entry.name for entry in entries}
    typed = {name: str(text).strip() for name, text in (corrections or {}).items() if name in names}
    days = {name: typed_days([text], f"for '{name}'")[0] if text else None for name, text in typed.items()}
    return [entry._replace(day=days.get(entry.name, entry.day)) for entry in entries]


def _entries(stack: RasterStack) -> list[Entry]:
    sources = [[stack.bands[place] for place in places] for _, places in by_source(stack)]
    paths = [bands[0].source.files[0] if bands[0].source.files else None for bands in sources]
    band_days = dict(zip(stack.names, days_in(stack.names), strict=True))
    file_days = days_in([path.stem if path else "" for path in paths])
    folder_days = days_in([path.parent.name if path else "" for path in paths])
    uses, entries = Counter(path.name for path in paths if path), []
    for bands, path, file_day, folder_day in zip(sources, paths, file_days, folder_days, strict=True):
        own = {band_days[band.name] for band in bands}
        if path is None or len(own) > 1 or len(sources) == 1:
            entries += [Entry(band.name, band_days[band.name], [band]) for band in bands]
        elif uses[path.name] > 1:  # a folder for each date
            entries.append(Entry(f"{path.parent.name}/{path.name}", own.pop() or file_day or folder_day, bands))
        else:
            entries.append(Entry(path.name, own.pop() or file_day, bands))
    return entries


def _role(band: Band, is_alone: bool, stems: Mapping[str, set[int]]) -> str:
    """A band's name without what belongs to its date."""
    stem = band.source.files[0].stem if band.source.files else ""
    if not is_alone and band.name.startswith(stem) and re.fullmatch(r"_b\d+(_\d+)?", band.name[len(stem) :]):
        return f"b{band.index + 1}"
    # The stack numbers names that repeat: red, red_2, red_3.
    shorter = re.sub(r"_\d+$", "", band.name)
    name = shorter if len(stems[shorter]) > 1 and days_in([shorter]) == days_in([band.name]) else band.name
    if not (known := _KNOWN.findall(name)):
        return without_dates(name) or "value"
    number, word = known[-1]
    for sensor, numbers in _SENSORS.items():
        if number.lower() in numbers and number and re.search(sensor, f"{name} {stem * is_alone}"):
            return _COLOURS[numbers.index(number.lower())]
    return word.lower() or f"b{number.lower()}"


def _aligned(roles: list[list[str]], images: Sequence[Entry]) -> list[list[str]]:
    """Where names do not tell which bands belong together, their order does."""
    counts, sizes = Counter(role for own in roles for role in own), {len(own) for own in roles}
    if max(counts.values()) == 1 and len(sizes) == 1:
        numbers: dict[int | None, Iterator[int]] = defaultdict(lambda: count(1))
        return [[f"b{next(numbers[entry.day])}" for _ in entry.bands] for entry in images]
    named_days = {(entry.day, own[0]) for entry, own in zip(images, roles, strict=True)}
    if sizes == {1} and len(named_days) == len({entry.day for entry in images}):  # one band for each date
        return [[counts.most_common(1)[0][0]] for _ in images]
    return roles


def find_series(entries: Sequence[Entry]) -> Series:
    dated = [entry for entry in entries if entry.day is not None]
    images = [entry for entry in dated if not entry.is_mask]
    if not images:
        raise InputError("No date was found in the names of the files or bands. Give dates such as 2015-06-30.")
    stems: dict[str, set[int]] = defaultdict(set)
    for band in (band for entry in images for band in entry.bands):
        for stem in (band.name, re.sub(r"_\d+$", "", band.name)):
            stems[stem].add(id(band.source))
    roles = [[_role(band, len(entry.bands) == 1, stems) for band in entry.bands] for entry in images]
    roles = _aligned(roles, images)
    if any(len(entry.bands) > 1 for entry in dated if entry.is_mask):
        raise InputError("The cloud masks must have one band for each date. Untick the others in Rasters.")

    by_day: dict[int, list[dict[str, Band]]] = defaultdict(list)
    masks = [(entry, [MASK]) for entry in dated if entry.is_mask]
    for entry, own in [*zip(images, roles, strict=True), *masks]:
        for role, band in zip(own, entry.bands, strict=True):
            scenes = by_day[entry.day or 0]
            if all(role in scene for scene in scenes):
                scenes.append({})
            next(scene for scene in scenes if role not in scene)[role] = band
    undated = [entry.name for entry in entries if entry.day is None]
    return Series(
        [Scene(day, bands) for day in sorted(by_day) for bands in by_day[day] if set(bands) != {MASK}],
        [f"Left out for want of a date: {listed(undated, 3)}."] * bool(undated),
    )
