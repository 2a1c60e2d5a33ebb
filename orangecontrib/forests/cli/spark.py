"""`train` and `predict` with --spark, where DATA is a path that Spark reads."""

from argparse import Namespace
from pathlib import Path

from ..analysis.summary import summarise
from ..cluster import Connection, on_spark, open_source, open_table, predict_to_parquet
from ..cluster import train as train_on_spark
from ..cluster.connection import parse_settings
from ..cluster.table import default_predictors
from ..engine.errors import InputError, listed
from ..engine.work import part
from ..learners import load_model
from .arguments import given
from .inputs import input_files
from .predicting import FOR_MAPS, write_map
from .terminal import check_output, pairs, progress_bar, warn
from .training import learner_of, print_diagnostics

#: Options that only mean something for features and rasters, or for rows held in memory.
_FOR_FEATURES = ("layer", "crs", "xy", "rasters", "raster_crs", "distance_to", "no_fields", "coordinates")
_LOCAL_ONLY = (*_FOR_FEATURES, *FOR_MAPS, "cross_fit")


def is_asked_for(options: Namespace) -> bool:
    master = getattr(options, "spark", None)
    if master is None and any(getattr(options, name, None) is not None for name in ("spark_settings", "task_memory")):
        raise InputError("--spark-settings and --task-memory need --spark.")
    return master is not None


def connection_of(options: Namespace) -> Connection:
    if options.spark_settings is None:
        return Connection(options.spark)
    try:
        return Connection(options.spark, parse_settings(Path(options.spark_settings).read_text("utf-8-sig", "replace")))
    except OSError as error:
        raise InputError(f"Cannot read {options.spark_settings}: {error.strerror}.") from error


def _refuse_local_options(options: Namespace) -> None:
    if misplaced := given(options, _LOCAL_ONLY):
        raise InputError(f"A table on Spark cannot be used with {listed(misplaced)}.")


def train(options: Namespace) -> None:
    _refuse_local_options(options)
    if len(options.target) != 1:
        raise InputError("On Spark a model has one target.")
    learner = learner_of(options)
    check_output(options.output, input_files(options))
    with progress_bar("Training on Spark") as progress:
        source = open_source(options.data, connection_of(options), options.decimal, part(progress, 0, 0))
        table = open_table(
            source,
            options.target[0],
            columns=default_predictors(source, None) + options.use,
            ignore=options.ignore,
            categorical=options.categorical,
            progress=part(progress, 0, 0.15),
        )
        trained = train_on_spark(table, learner, options.task_memory, part(progress, 0.15, 1))
    warn(trained.warnings)
    trained.model.save(options.output, notes=options.notes)
    unused = [name for name in source.kinds if name not in table.domain]
    facts = [f"{name}: {value}" for name, value in trained.facts().items() if name.startswith(("Rows ", "Memory"))]
    print_diagnostics(trained.model, summarise(trained.model), facts + trained.notes, unused)
    print(f"\nWrote {options.output}")


def predict(options: Namespace) -> None:
    if options.data is None:
        write_map(options, on_spark(connection_of(options)))
        return
    _refuse_local_options(options)
    model = load_model(options.model)
    with progress_bar("Predicting on Spark") as progress:
        written = predict_to_parquet(
            model,
            open_source(options.data, connection_of(options), options.decimal, part(progress, 0, 0)),
            options.output,
            chosen=pairs(options.match, "--match"),
            probabilities=options.probabilities,
            interval=options.interval,
            threshold=options.threshold,
            progress=progress,
        )
    warn(written.warnings)
    print(*written.notes, f"Wrote {written.n_rows:,} rows to {written.path}", sep="\n")
