"""Past each limit in doc/limits.md, the refusal comes before the memory is taken."""

import gzip
import zipfile

import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from Orange.data import ContinuousVariable, Domain, Table

from orangecontrib.forests.analysis.importance import correlated_groups
from orangecontrib.forests.analysis.proximity import distances, proximity
from orangecontrib.forests.analysis.search_space import GRID, QUICK, points
from orangecontrib.forests.analysis.splits import Scheme
from orangecontrib.forests.analysis.validation import validate
from orangecontrib.forests.engine import InputError, errors
from orangecontrib.forests.engine.training import Training
from orangecontrib.forests.geo.background import background_points
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners import BoostedLearner, ForestLearner, load_model
from orangecontrib.forests.learners.reading import read_table
from tests.geo.support import at, cell_box, features_of, write_raster
from tests.support import table_of

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces the cap")
ROOM = 1_500_000_000


@pytest.fixture(autouse=True)
def memory_cap():
    import xgboost  # noqa: F401 (its libraries take address space too)

    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + ROOM, before[1]))
    yield
    process.rlimit(psutil.RLIMIT_AS, before)


def numbers(n_rows):
    x = np.random.default_rng(0).random((2, n_rows))
    return table_of("y", a=x[0], y=x[1])


def classes(n_classes):
    return table_of("y", a=range(n_classes), y=[f"c{n}" for n in range(n_classes)])


def variables(count):
    return tuple(ContinuousVariable(f"v{n}") for n in range(count))


def huge_sparse():
    x = sp.eye(400_000, 20_000, format="csr")
    return Table.from_numpy(Domain(variables(20_000), ContinuousVariable("y")), x, np.arange(400_000.0))


def matrix_of(n_rows):
    table = numbers(n_rows)
    return distances(proximity(table, ForestLearner(2, n_jobs=1)(table)))


TABLES = {
    "classes": (lambda: ForestLearner()(classes(2_001)), "2,001 classes, and the limit is 2,000"),
    "boosted classes": (lambda: BoostedLearner()(classes(2_001)), "2,001 classes, and the limit is 2,000"),
    "trees": (lambda: ForestLearner(100_001)(numbers(9)), "100,000"),
    "boosted trees": (lambda: BoostedLearner(1_001)(classes(1_000)), "limit is 1,000,000 trees"),
    "a forest's size": (lambda: ForestLearner(100_000, n_jobs=1)(numbers(100_000)), "Not enough memory: a forest of"),
    "rows": (
        lambda: Training(None, np.broadcast_to(0.0, 250_000_001), 0, np.zeros(1, np.bool_)),
        "the limit is 250,000,000",
    ),
    "sparse cells": (lambda: BoostedLearner()(huge_sparse()), "Not enough memory"),
    "runs": (lambda: validate(numbers(99), ForestLearner(), Scheme(n_runs=1_001)), "1 to 1,000 runs"),
    "random trials": (lambda: points(ForestLearner(), {"max_depth": (1, 10**5, 1)}, QUICK, 10_001, 0), "10,000"),
    "grid trials": (
        lambda: points(ForestLearner(), {"max_depth": (1, 10**4, 1), "n_estimators": (1, 10**5, 1)}, GRID, 1, 0),
        "1,000,000,000 trials, and the limit is 10,000",
    ),
    "grouped variables": (lambda: correlated_groups(np.zeros((3, 10_001)), variables(10_001), 0.8), "among 10,000"),
    "matrix rows": (lambda: matrix_of(20_001), "20,001 rows"),
    "matrix memory": (lambda: matrix_of(15_000), "15,000 rows"),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_and_settings(name):
    work, message = TABLES[name]
    with pytest.raises(InputError, match=message):
        work()


def test_maps(tmp_path):
    stack = open_rasters(write_raster(tmp_path / "a.tif", np.arange(400.0).reshape(20, 20)))
    fields = features_of([cell_box(0, 0, 10, 20), cell_box(10, 0, 20, 20)], target="y", y=["oak", "ash"])
    with pytest.raises(InputError, match="2,000,000 × 2,000,000 cells"):
        predict_map(ForestLearner(2)(numbers(9)), stack, tmp_path / "map.tif", cell_size=1e-4)
    with pytest.raises(InputError, match="over 20,000,000 cells"):
        extract(fields, stack, polygons="cells", cell_size=0.01, most_per_class=0)
    with pytest.raises(InputError, match="1 to 1,000,000"):
        background_points(features_of(at([1], [1])), stack, 1_000_001)


def test_files(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as table, (tmp_path / "huge.json").open("wb") as model:
        table.truncate(ROOM // 4)
        model.truncate(10**9 + 1)
    (tmp_path / "packed.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**20) * 1_000)
    with (
        zipfile.ZipFile(tmp_path / "packed.xlsx", "w") as book,
        zipfile.ZipFile(tmp_path / "huge.forest", "w") as forest,
    ):
        for archive, name in ((book, "xl/worksheets/sheet1.xml"), (forest, "model.json"), (forest, "edges.bin")):
            archive.writestr(name, "{}")
        book.filelist[-1].file_size = forest.filelist[-1].file_size = 9 * 10**9  # as the directory tells it
    for name in ("huge.csv", "packed.csv.gz", "packed.xlsx"):
        with pytest.raises(InputError, match=f"Not enough memory: reading {name}"):
            read_table(tmp_path / name)
    for name, limit in (("huge.json", 1), ("huge.forest", 8)):
        with pytest.raises(InputError, match=f"{name}: it holds .* the limit is {limit} GB"):
            load_model(tmp_path / name)


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "_CONTAINER_LIMIT", limit := tmp_path / "memory.max")
    limit.write_text("max\n")
    errors.require_memory(2**28, "this")
    limit.write_text(f"{psutil.Process().memory_info().rss + 2**27}\n")
    with pytest.raises(InputError, match=r"this needs about 0\.3 GB, and 0\.1 GB is free"):
        errors.require_memory(2**28, "this")
