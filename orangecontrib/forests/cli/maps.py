"""The commands' work on features, rasters and maps."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from Orange.data import Table, Variable

from ..engine.errors import InputError
from ..engine.work import Progress
from ..geo import marks
from ..geo.extraction import Extraction, extract
from ..geo.feature_files import is_table, read_features, read_layer
from ..geo.features import POLYGON_COLUMN, geometry_column, locate, texts_of
from ..geo.feeds import inputs_of
from ..geo.fields import assign_fields
from ..geo.map_job import WindowRunner
from ..geo.mapping import predict_map
from ..geo.raster_files import open_rasters
from ..geo.stack import RasterStack
from ..learners import EnsembleModel
from ..learners.matching import columns_of, folded
from ..learners.tables import GROUP_KEY
from .terminal import concerning, pairs, progress_bar, warn


def _split_layer(argument: str) -> tuple[str, str | None]:
    """FILE, or FILE:LAYER."""
    path, _, layer = argument.rpartition(":")
    return (path, layer) if not Path(argument).exists() and Path(path).suffix else (argument, None)


def _read_all(arguments: Sequence[str]) -> list[Table]:
    return [read_features(*_split_layer(argument)) for argument in arguments]


def input_files(options: Namespace) -> list[str]:
    return [*filter(None, [options.data]), *options.rasters, *(_split_layer(each)[0] for each in options.distance_to)]


def extracts(options: Namespace) -> bool:
    return bool(options.rasters or options.distance_to)


def rasters_of(options: Namespace) -> RasterStack:
    return open_rasters(options.rasters, crs=options.raster_crs)


def read_data(
    options: Namespace, as_text: Collection[str], needed: Collection[str] | None = None, placed: bool = False
) -> Table:
    """DATA as features if it has shapes or needs places, and otherwise as a plain table."""
    x, y = options.xy or (None, None)
    table = read_layer(options.data, options.layer, options.crs, as_text, options.decimal, needed)
    if not is_table(options.data):
        return table
    if placed or extracts(options) or options.xy or options.crs:
        return locate(table, options.crs, x, y)
    column = geometry_column(table)
    # A column named geometry may as well say "round" or "square".
    has_shapes = column is not None and any("(" in text for text in texts_of(table[:100], column))
    return locate(table) if has_shapes else table


def among(names: Sequence[str], available: Sequence[str]) -> list[str]:
    known = {folded(name) for name in available}
    return [name for name in names if folded(name) in known]


def with_categories(table: Table, names: Sequence[str]) -> Table:
    """A field that shares its name with a band has `_field` after it in the model."""
    names = [*names, *(name.removesuffix("_field") for name in names)]
    return assign_fields(table, categorical=among(names, [column.name for column in columns_of(table.domain)]))


def apply_to_bands(options: Namespace, table: Table, stack: RasterStack) -> tuple[RasterStack, list[str], list[str]]:
    """The bands after --categorical and --ignore, and the names in those two that are left for the fields.

    A name that both have makes both categorical, but ignores only the field.
    """
    fields = [column.name for column in columns_of(table.domain)]
    marked, ignored = (among(names, stack.names) for names in (options.categorical, options.ignore))
    dropped = {stack[name].name for name in ignored if not among([name], fields)}
    categorical, ignore = (
        [name for name in names if name not in of_bands or among([name], fields)]
        for names, of_bands in ((options.categorical, marked), (options.ignore, ignored))
    )
    return (
        stack.with_categorical(marked).select(name for name in stack.names if name not in dropped),
        categorical,
        ignore,
    )


def extract_for_training(options: Namespace, features: Table, stack: RasterStack, progress: Progress) -> Table:
    found = extract(
        features,
        stack,
        _read_all(options.distance_to),
        polygons=options.polygons,
        cell_size=options.cell_size,
        most_per_class=options.samples_per_class,
        fields=not options.no_fields,
        coordinates=options.coordinates,
        progress=progress,
    )
    return _reported(found)


def extract_for_model(options: Namespace, features: Table, model: EnsembleModel, progress: Progress) -> Table:
    """A row for each feature, with the bands read as they were for training."""
    stack, chosen, inputs = rasters_of(options), pairs(options.match, "--match"), inputs_of(model)
    wanted = {folded(chosen.get(v.name, v.attributes.get(marks.LAYER, v.name))): v for v in inputs}
    bands = [
        replace(band, categorical=wanted[folded(band.name)].is_discrete)
        for band in stack
        if folded(band.name) in wanted
    ]
    found = extract(
        features,
        RasterStack(bands),
        _read_all(options.distance_to),
        polygons="summary",
        coordinates=uses_coordinates(model),
        drop="none",
        progress=progress,
    )
    return _reported(found)


def uses_coordinates(model: EnsembleModel) -> bool:
    return any(variable.attributes.get(marks.SOURCE) in ("x", "y") for variable in inputs_of(model))


def blank_unsampled(table: Table, added: Sequence[Variable]) -> None:
    """A feature that no raster covers gets no prediction, as on a map."""
    sampled = [v for v in table.domain.attributes if v.attributes.get(marks.SOURCE) == "raster"]
    sampled = sampled or [v for v in table.domain.attributes if v.attributes.get(marks.SOURCE) == "distance"]
    if sampled:
        rows = np.isnan([table.get_column(variable) for variable in sampled]).all(axis=0)
        with table.unlocked(table.metas):
            table.metas[np.ix_(rows, [table.domain.metas.index(variable) for variable in added])] = np.nan


def _reported(found: Extraction) -> Table:
    warn(found.warnings)
    for note in found.notes:
        print(note)
    return found.table


def write_map(options: Namespace, model: EnsembleModel, run_windows: WindowRunner | None = None) -> None:
    if not extracts(options):
        raise InputError("Give DATA to predict for its rows, or --rasters to make a map.")
    stack, distances = rasters_of(options), _read_all(options.distance_to)
    with concerning(options.model), progress_bar("Predicting") as progress:
        result = predict_map(
            model,
            stack,
            options.output,
            distances,
            chosen=pairs(options.match, "--match"),
            constants=pairs(options.constant, "--constant"),
            cell_size=options.cell_size,
            area=_read_all([options.area])[0] if options.area else None,
            interval=options.interval,
            probabilities=options.probabilities,
            applicability=options.applicability or bool(options.training),
            threshold=options.threshold,
            training=_training_data(options.training, model) if options.training else None,
            run_windows=run_windows,
            progress=progress,
        )
    warn(result.warnings)
    files = dict.fromkeys(str(band.source.files[0]) for band in result.rasters)
    print(*result.notes, f"Wrote {result.n_cells:,} cells to {', '.join(files)}", sep="\n")


def _training_data(path: str, model: EnsembleModel) -> Table:
    categories = [variable.name for variable in (*inputs_of(model), *model.domain.class_vars) if variable.is_discrete]
    table = read_layer(*_split_layer(path), as_text=categories)
    table.attributes |= {GROUP_KEY: POLYGON_COLUMN} if POLYGON_COLUMN in table.domain else {}
    return table
