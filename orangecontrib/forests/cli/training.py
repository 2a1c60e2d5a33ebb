"""The commands `extract` and `train`."""

from argparse import Namespace
from collections.abc import Iterable

from Orange.data import Table

from ..analysis.frames import printable
from ..analysis.importance import PERMUTATION, importance
from ..analysis.intervals import cross_fit
from ..analysis.summary import Summary, boosted_summary, characteristics, summarise
from ..engine.errors import InputError, listed
from ..engine.work import Progress, stages
from ..geo import extraction
from ..geo.columns import find_column
from ..geo.feature_saving import check_features_name, save_features
from ..geo.fields import assign_fields, is_bookkeeping
from ..geo.stack import RasterStack
from ..learners import BoostedLearner, BoostedModel, EnsembleLearner, EnsembleModel, ForestLearner
from ..learners.matching import columns_of, folded
from ..learners.remarks import remarks
from .inputs import among, distances_of, has_layers, input_files, rasters_of, read_data, reported
from .terminal import check_output, concerning, parameters, progress_bar, warn


def learner_of(options: Namespace) -> EnsembleLearner:
    kind = BoostedLearner if options.boosted else ForestLearner
    return kind(**parameters(options.set, kind.declared()))


def extract(options: Namespace) -> None:
    check_output(options.output, input_files(options))
    check_features_name(options.output)
    if not _extracts(options):
        raise InputError("There is nothing to extract. Give --rasters or --distance-to.")
    with concerning(options.data), progress_bar("Extracting") as progress:
        table = _training_table(options, progress)
    warn(save_features(table, options.output))
    print(f"Wrote {len(table):,} rows to {options.output}")


def train(options: Namespace) -> None:
    learner = learner_of(options)
    check_output(options.output, input_files(options))
    with concerning(options.data), progress_bar("Training") as progress:
        on_table, on_fit, on_summary, on_cross_fit = stages(
            progress, [has_layers(options), 2, 2 if options.boosted else 0.5, 8 * options.cross_fit]
        )
        table = _training_table(options, on_table)
        about_data = remarks(table)
        warn(about_data.warnings)
        model = learner(table, on_fit)
        if isinstance(model, BoostedModel):
            summary = boosted_summary(model, learner, on_summary)
            model = cross_fit(model, on_cross_fit) if options.cross_fit else model
        else:
            summary = summarise(model, on_summary)
    with progress_bar("Saving") as progress:
        model.save(options.output, progress, options.notes)
    metas = [meta.name for meta in table.domain.metas if not meta.attributes.get("hidden")]
    print_diagnostics(model, summary, about_data.notes, metas)
    print(f"\nWrote {options.output}")


def _extracts(options: Namespace) -> bool:
    return has_layers(options) or options.coordinates


def _training_table(options: Namespace, progress: Progress) -> Table:
    table = read_data(options, options.categorical + options.ignore, _extracts(options))
    stack, categorical, ignore = _apply_to_bands(options, table, rasters_of(options))
    table = assign_fields(table, None, categorical, ignore, _roles(options, table))
    if not _extracts(options):
        return table
    found = extraction.extract(
        table,
        stack,
        distances_of(options),
        polygons=options.polygons,
        cell_size=options.cell_size,
        most_per_class=options.samples_per_class,
        fields=not options.no_fields,
        coordinates=options.coordinates,
        progress=progress,
    )
    return reported(found)


def _roles(options: Namespace, table: Table) -> dict[str, str]:
    """Those that differ from the default."""
    targets = [find_column(table.domain, name).name for name in options.target]
    replaced = [target.name for target in table.domain.class_vars] if targets else []  # a .tab file has its own
    planar = [v.name for v in table.domain.attributes if folded(v.name) in ("x", "y") and v.name not in targets]
    lone = planar if len(planar) == 1 and not among(planar, options.ignore) else []  # which is no coordinate
    return (
        dict.fromkeys(replaced, "meta")
        | dict.fromkeys(options.use + lone, "predictor")
        | dict.fromkeys(targets, "target")
    )


def _apply_to_bands(options: Namespace, table: Table, stack: RasterStack) -> tuple[RasterStack, list[str], list[str]]:
    """The bands after --categorical and --ignore, and the names in those two that are left for the fields.

    A name that both have makes both categorical, but ignores only the field.
    """
    fields = [column.name for column in columns_of(table.domain)]

    def is_only_a_band(name: str) -> bool:
        return bool(among([name], stack.names)) and not among([name], fields)

    dropped = {stack[name].name for name in options.ignore if is_only_a_band(name)}
    marked = stack.with_categorical(among(options.categorical, stack.names))
    return (
        marked.select(name for name in stack.names if name not in dropped),
        [name for name in options.categorical if not is_only_a_band(name)],
        [name for name in options.ignore if not is_only_a_band(name)],
    )


def print_diagnostics(model: EnsembleModel, summary: Summary, notes: list[str], unused: Iterable[str]) -> None:
    if left_out := [name for name in unused if is_bookkeeping(name)]:
        notes = [*notes, f"Ids and coordinates are left out (see --use): {listed(left_out)}."]
    print(*(f"{name}: {value}" for name, value in characteristics(model).items()), *notes, sep="\n")
    print(f"\n{summary.description}", *[printable(summary.table)] * (not summary.table.empty), sep="\n")
    method = (
        "gain" if isinstance(model, BoostedModel) else PERMUTATION if "permutation" in model.figures else "impurity"
    )
    found = importance(model, method=method)
    print(f"\n{found.unit}. {found.description}\n{printable(found.frame().dropna(axis=1).head(20))}")
