import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from Orange.data import Table
from Orange.preprocess import Continuize, Discretize, Impute, Normalize, ProjectPCA

from orangecontrib.forests.analysis.confusion import confusion_of
from orangecontrib.forests.analysis.importance import importance
from orangecontrib.forests.analysis.predictions import predict_table
from orangecontrib.forests.analysis.summary import characteristics, summarise
from orangecontrib.forests.engine import InputError
from orangecontrib.forests.engine.work import Cancelled
from orangecontrib.forests.learners import BoostedLearner, ForestLearner, load_model, model_file
from tests.support import cancel_after

FIXTURES = Path(__file__).parents[1] / "fixtures"
HEART, HOUSING = Table("heart_disease"), Table("housing")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    for suffix in ("forest", "json"):
        ForestLearner(3, preprocessors=[])(HEART).save(folder / f"heart.{suffix}")
    return folder


@pytest.mark.parametrize("learner", [ForestLearner, BoostedLearner])
@pytest.mark.parametrize("preprocessors", [None, [], [Impute(), Normalize(), Continuize()], Discretize()])
@pytest.mark.parametrize("name", ["é =1+1.forest", "model.JSON"])
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_a_loaded_model_predicts_identically(tmp_path, learner, preprocessors, name):
    model = learner(5, preprocessors=preprocessors)(HEART)
    model.save(tmp_path / name, notes="<b>né</b>")
    loaded = load_model(tmp_path / name)
    np.testing.assert_array_equal(loaded(HEART, 1), model(HEART, 1))
    assert (loaded.notes, len(loaded.instances), loaded.params) == ("<b>né</b>", 0, model.params)
    assert characteristics(loaded) == characteristics(model)
    assert loaded.figures.keys() == model.figures.keys()
    for figure, values in model.figures.items():
        np.testing.assert_array_equal(loaded.figures[figure], values)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_another_process_gives_the_same_intervals(tmp_path):
    model = ForestLearner(30)(HOUSING)
    model.save(tmp_path / "m.forest")
    script = (
        "import sys; from Orange.data import Table; from orangecontrib.forests.learners import load_model;"
        "x = Table('housing').X; m = load_model(sys.argv[1]); print([m(x).tolist(), m.quantiles(x, [0.05]).tolist()])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.forest"])
    assert json.loads(printed) == [model(HOUSING).tolist(), model.quantiles(HOUSING.X, [0.05]).tolist()]


def test_a_loaded_forest_carries_its_summaries():
    model = ForestLearner(20)(HEART)
    model.attached_by_another_add_on = lambda: None
    stored = pickle.dumps(model)
    loaded = pickle.loads(stored)
    assert HEART.X[0].tobytes() not in stored and len(loaded.instances) == 0
    np.testing.assert_array_equal(confusion_of(loaded).counts, confusion_of(model).counts)
    np.testing.assert_array_equal(importance(loaded).scores, importance(model).scores)
    assert summarise(loaded).table.equals(summarise(model).table)


def test_a_preprocessor_that_cannot_be_expressed_is_refused_but_pickles(tmp_path):
    model = ForestLearner(3, preprocessors=ProjectPCA(2))(HOUSING)
    with pytest.raises(InputError, match="'PC1' is computed by"):
        model.save(tmp_path / "m.forest")
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(HOUSING), model(HOUSING))


@pytest.mark.parametrize("name", ["forest-v1.forest", "forest-v1.json", "boosted-v1.forest", "forest-v1.pkcls"])
def test_version_1_opens_for_good(name):
    path, expected = FIXTURES / name, json.loads((FIXTURES / "expected-v1.json").read_text())[name.partition("-")[0]]
    model = pickle.loads(path.read_bytes()) if path.suffix == ".pkcls" else load_model(path)
    x = model.read(HEART[:20]).x
    np.testing.assert_allclose(model.outputs(x)[:, 0], expected["predictions"], rtol=1e-12)
    np.testing.assert_allclose(model.quantiles(x, [0.05, 0.95]), expected["bounds"], rtol=1e-6)
    assert model.notes == "Kept for good."
    assert len(importance(model, method="impurity" if model.kind == "forest" else "gain").scores) == 12
    assert not summarise(model).table.empty


def test_a_failed_save_spares_the_old_file(tmp_path, monkeypatch):
    model, path = ForestLearner(3)(HEART), tmp_path / "m.forest"
    model.save(path)
    before = path.read_bytes()
    with pytest.raises(Cancelled):
        model.save(path, cancel_after(3))

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "writestr", full_disk)
    with pytest.raises(InputError, match=r"m\.forest: No space left"):
        model.save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.forest", None, "No such file"),
        ("empty.forest", b"", "not a .forest file"),
        ("pickle.forest", pickle.dumps([1]), "not a .forest file"),
        ("other.json", b'{"type": "FeatureCollection"}', "not a model of Orange3-Forests"),
        ("newer.json", b'{"format": "orange-forests", "version": 2}', "newer Orange3-Forests"),
        ("deep.json", b"[" * 100_000, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_foreign_files_are_refused_by_name(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load_model(tmp_path / name)


def test_the_size_limit_applies_before_unpacking(saved, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="the limit is"):
        load_model(saved / "heart.forest")


def refused_or_usable(path):
    try:
        model = load_model(path)
    except InputError as refusal:
        assert path.name in str(refusal)
        return
    assert model.outputs(np.zeros((40, len(model.variables)))).shape == (40, model.packed.n_outputs)
    characteristics(model), summarise(model)
    try:
        predict_table(model, HEART)
    except InputError as refusal:
        assert "'" in str(refusal)  # it names a variable


@settings(max_examples=200)
@given(st.sampled_from(["forest", "json"]), st.floats(0, 1, exclude_max=True), st.none() | st.integers(0, 255))
def test_cut_and_corrupted_bytes(saved, suffix, place, byte):
    raw = (saved / f"heart.{suffix}").read_bytes()
    at, path = int(place * len(raw)), saved / f"fuzzed.{suffix}"
    path.write_bytes(raw[:at] if byte is None else raw[:at] + bytes([byte]) + raw[at + 1 :])
    refused_or_usable(path)


@settings(max_examples=400)
@given(
    st.randoms(use_true_random=False),
    st.sampled_from([0, 1, -1, 7, 255, 2**15, 2**31 - 1, -(2**31), 1e300, None, "x", [], {}]),
)
@pytest.mark.filterwarnings("ignore")
def test_inconsistent_documents(saved, random, value):
    document = holder = json.loads((saved / "heart.json").read_text())
    key = "arrays" if random.random() < 0.7 else random.choice(list(document))
    while isinstance(holder[key], dict | list) and holder[key] and random.random() < 0.93:
        holder = holder[key]
        key = random.choice(
            [*holder, *["values"] * 8 * ("shape" in holder)] if isinstance(holder, dict) else range(len(holder))
        )
    holder[key] = value
    (saved / "edited.json").write_text(json.dumps(document))
    refused_or_usable(saved / "edited.json")


def test_a_pickled_tree_of_version_1_opens():
    tree, forest = pickle.loads((FIXTURES / "tree-v1.pkcls").read_bytes()), load_model(FIXTURES / "forest-v1.forest")
    x = forest.read(HEART).x
    np.testing.assert_array_equal(tree.predict(x), forest.trees[0].predict(x))
    assert tree.leaf_count() == len(forest.packed[0].nodes) + 1
