"""A map for each of several dates."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from Orange.base import Model
from Orange.data import Table

from ..engine.errors import InputError
from ..engine.work import Progress, nth_part, silent
from ..learners.files import PathLike
from .dated import describe_span, on_day, span_of
from .dates import iso, typed_days
from .mapping import MapResult, predict_map
from .stack import RasterStack


def chosen_days(dates: str | Sequence[object], span: tuple[int, int]) -> list[int]:
    """Dates in a list, or typed between commas or spaces. None stands for the last day of the series."""
    texts = re.findall(r"[^\s,;]+", dates) if isinstance(dates, str) else [str(each) for each in dates]
    days = list(dict.fromkeys(typed_days(texts, "among the dates to map"))) or [span[1]]
    for day in days:
        if not span[0] <= day <= span[1]:
            raise InputError(f"{iso(day)} cannot be mapped: the series runs from {describe_span(span)}.")
    return days


def predict_dated_maps(
    model: Model,
    rasters: RasterStack | None,
    path: PathLike,
    distances: Sequence[Table] | Mapping[str, Table] = (),
    *,
    dates: str | Sequence[object] = (),
    progress: Progress = silent,
    **options: Any,
) -> MapResult:
    """As `predict_map`. Rasters that depend on a date give a map for each date, which ends its name."""
    if rasters is None or (span := span_of(rasters)) is None:
        return predict_map(model, rasters, path, distances, progress=progress, **options)
    days, path, maps = chosen_days(dates, span), Path(path), {}
    for done, day in enumerate(days):
        target, step = path.with_stem(f"{path.stem}_{iso(day)}"), nth_part(progress, done, len(days))
        maps[iso(day)] = predict_map(model, on_day(rasters, day), target, distances, progress=step, **options)
    return MapResult(
        RasterStack(replace(band, name=f"{band.name} {day}") for day, each in maps.items() for band in each.rasters),
        sum(each.n_cells for each in maps.values()),
        [f"{day}: {text}" for day, each in maps.items() for text in each.warnings],
        [f"{day}: {text}" for day, each in maps.items() for text in each.notes],
    )
