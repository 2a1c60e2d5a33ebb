"""The files that a command reads: its data, rasters and further features."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from pathlib import Path

from Orange.data import Table

from ..geo.columns import texts_of
from ..geo.extraction import Extraction
from ..geo.feature_files import is_table, read_layer
from ..geo.features import geometry_column, locate
from ..geo.raster_files import open_rasters
from ..geo.stack import RasterStack
from ..learners.matching import folded
from .terminal import concerning, warn


def split_layer(argument: str) -> tuple[str, str | None]:
    """FILE, or FILE:LAYER."""
    path, _, layer = argument.rpartition(":")
    return (path, layer) if not Path(argument).exists() and Path(path).suffix else (argument, None)


def input_files(options: Namespace) -> list[str]:
    single = [getattr(options, name, None) for name in ("model", "data", "area", "training", "spark_settings")]
    return [split_layer(each)[0] for each in (*single, *options.rasters, *options.distance_to) if each]


def has_layers(options: Namespace) -> bool:
    """Whether there are rasters or distances to sample."""
    return bool(options.rasters or options.distance_to)


def rasters_of(options: Namespace) -> RasterStack:
    return open_rasters(options.rasters, crs=options.raster_crs)


def distances_of(options: Namespace) -> list[Table]:
    return [read_shapes(argument, options.decimal) for argument in options.distance_to]


def read_shapes(argument: str, decimal: str | None) -> Table:
    """Features of which only the places matter, so that no other column can be refused."""
    path, layer = split_layer(argument)
    table = read_layer(path, layer, decimal=decimal, needed=[])
    with concerning(path):
        return locate(table) if is_table(path) else table


def read_data(
    options: Namespace,
    as_text: Collection[str],
    needs_places: bool,
    needed: Collection[str] | None = None,
    as_number: Collection[str] = (),
) -> Table:
    """DATA as features if it has shapes or needs places, and otherwise as a plain table."""
    table = read_layer(options.data, options.layer, options.crs, as_text, options.decimal, needed, as_number)
    if not is_table(options.data):
        return table
    if needs_places or options.xy or options.crs:
        return locate(table, options.crs, *(options.xy or ()))
    column = geometry_column(table)
    # A column named geometry may as well say "round" or "square".
    has_shapes = column is not None and any("(" in text for text in texts_of(table[:100], column))
    return locate(table) if has_shapes else table


def among(names: Sequence[str], available: Sequence[str]) -> list[str]:
    known = {folded(name) for name in available}
    return [name for name in names if folded(name) in known]


def reported(found: Extraction) -> Table:
    warn(found.warnings)
    for note in found.notes:
        print(note)
    return found.table
