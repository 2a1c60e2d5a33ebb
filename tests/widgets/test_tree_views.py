"""Our trees in Orange's own viewers."""

import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from Orange.classification import KNNLearner
from Orange.data import Domain, Table
from Orange.preprocess import Continuize, Impute
from Orange.widgets.tests.utils import simulate
from Orange.widgets.visualize.owpythagorastree import OWPythagorasTree
from Orange.widgets.visualize.owpythagoreanforest import OWPythagoreanForest
from Orange.widgets.visualize.owtreeviewer import OWTreeGraph
from Orange.widgets.visualize.utils.tree.skltreeadapter import SklTreeAdapter
from sklearn.tree import DecisionTreeRegressor

from orangecontrib.forests.engine.prediction import apply
from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from orangecontrib.forests.learners.single_tree import SingleTree
from orangecontrib.forests.widgets.owpicktree import OWPickTree
from tests.analysis.mixed import mixed_table
from tests.widgets import base

CART = {"n_estimators": 1, "max_features": "all", "bootstrap": False}


def leaves_of(node):
    return [leaf for child in node.children for leaf in leaves_of(child)] or [node]


@given(
    seed=st.integers(0, 1000),
    n_classes=st.sampled_from([0, 3]),
    learner=st.sampled_from([ForestLearner, BoostedLearner]),
    chain=st.sampled_from([None, [], [Impute(), Continuize()]]),
)
def test_drawn_leaves_hold_the_rows_that_reach_them(seed, n_classes, learner, chain):
    table = mixed_table(seed, n_classes)
    model = learner(n_estimators=2, preprocessors=chain)(table)
    tree, reached = SingleTree(model, 1, table), apply(model.packed, model.preprocess(table.X))[1]
    expected = sorted(np.flatnonzero(reached == leaf).tolist() for leaf in np.unique(reached))
    assert sorted(leaf.subset.tolist() for leaf in leaves_of(tree.root) if len(leaf.subset)) == expected
    adapter = SklTreeAdapter(model.trees[1])
    assert sorted(rows.tolist() for rows in adapter.get_samples_in_leaves() if len(rows)) == expected
    assert adapter.max_depth == model.trees[1].depth()
    if learner is ForestLearner:
        shown = {row: leaf.value for leaf in leaves_of(tree.root) for row in leaf.subset}
        values = np.array([shown[row] for row in range(len(table))])
        np.testing.assert_allclose(values.argmax(axis=1) if n_classes else values[:, 0], tree(table))


def test_one_tree_with_all_rows_and_variables_is_cart():
    table = Table("housing")
    tree = ForestLearner(**CART, max_depth=3, min_samples_leaf=5)(table).trees[0]
    expected = DecisionTreeRegressor(max_depth=3, min_samples_leaf=5, random_state=0).fit(table.X, table.Y)
    np.testing.assert_allclose(tree(table), expected.predict(table.X))
    np.testing.assert_allclose(tree.root.value, [table.Y.mean(), table.Y.var()])
    assert tree.rule(tree.root.children[0]) == ["RM < 6.941"]


def test_boosted_thresholds_read_as_values_of_the_data():
    table = Table("iris")
    tree = BoostedLearner(n_estimators=1)(table).trees[0]
    assert tree.rule(tree.root.children[1]) == ["petal length ≥ 3"]


def test_a_forests_tree_holds_its_own_sample():
    table = Table("iris").copy()
    with table.unlocked():
        table.Y[:5] = np.nan
    model = ForestLearner(n_estimators=2)(table)
    tree = model.trees[1]
    assert len(tree.root.subset) == model.figure("rows_used")[1]
    for leaf in leaves_of(tree.root):
        assert set(tree.get_instances([leaf]).Y) == set(np.flatnonzero(leaf.value))


class TestViewers(base.WidgetCase):
    def setUp(self):
        self.widget = self.create_widget(OWPickTree)

    def view(self, tree, kind=OWTreeGraph):
        viewer = self.create_widget(kind)
        self.send_signal(viewer.Inputs.tree, tree, widget=viewer)
        viewer.grab()
        return viewer

    def test_tree_viewer_names_variables_and_categories(self):
        table = Table("titanic")
        self.feed(model=ForestLearner(**CART)(table))
        viewer = self.view(self.output("tree"))
        assert viewer.root_node.toPlainText() == "sex"
        women = next(node for node in viewer.scene.nodes() if node.node_inst.description == "female")
        assert "sex: female" in viewer.node_tooltip(women)
        women.setSelected(True)
        selected = self.get_output(viewer.Outputs.selected_data, viewer)
        assert len(selected) == 470
        assert {row["sex"].value for row in selected} == {"female"}

    def test_a_boosted_tree_shows_its_steps(self):
        table = Table("housing")
        model = BoostedLearner(n_estimators=50, max_depth=1)(table)
        self.widget.tree_number = 50
        self.feed(model=model)
        steps = model.packed[49].leaves["value"]
        texts = " ".join(node.toPlainText() for node in self.view(self.output("tree")).scene.nodes())
        assert all(f"{step:.3g}" in texts for step in steps)
        self.widget.controls.tree_number.setValue(51)
        assert self.output("tree") is None
        assert "has 50" in self.messages()

    def test_deep_trees_are_cut_but_predict_whole(self):
        table = Table("housing")
        model = ForestLearner(n_estimators=1)(table)
        self.widget.most_levels = 2
        self.feed(model=model)
        assert self.output("tree").leaf_count() == 4
        np.testing.assert_allclose(self.output("tree")(table), model(table))
        assert "top 2 levels" in self.messages("Information")

    def test_the_first_of_several_targets(self):
        heart = Table("heart_disease")
        for targets in (heart.domain.attributes[:2], heart.domain.attributes[1::-1]):
            table = heart.transform(Domain(heart.domain.attributes[2:], targets))
            model = ForestLearner(n_estimators=1, max_depth=3)(table)
            self.feed(model=model)
            self.view(self.output("tree"))
            rows = heart.transform(Domain(table.domain.attributes))
            np.testing.assert_allclose(self.output("tree")(rows), model(rows)[:, 0])
            forest = self.create_widget(OWPythagoreanForest)
            self.send_signal(forest.Inputs.random_forest, model, widget=forest)
            assert forest.forest_model.data(forest.forest_model.index(0)).items()

    def test_refusals(self):
        table = Table("iris")
        self.feed(model=KNNLearner()(table))
        assert "Random Forest and Boosted Trees only" in self.messages()
        self.feed(model=pickle.loads(pickle.dumps(ForestLearner(n_estimators=2)(table))))
        assert "Connect data" in self.messages()
        self.feed(data=table[:20])
        assert len(self.view(self.output("tree")).tree_adapter.root.subset) == 20

    def test_a_saved_regression_model_is_coloured_by_its_nodes_means(self):
        table = Table("housing")
        saved = pickle.loads(pickle.dumps(ForestLearner(n_estimators=2, max_depth=3, bootstrap=False)(table)))
        forest = self.create_widget(OWPythagoreanForest)
        self.send_signal(forest.Inputs.random_forest, saved, widget=forest)
        for colours in (2, 1):
            simulate.combobox_activate_index(forest.ui_target_class_combo, colours)
            forest.grab()
        forest.list_view.setCurrentIndex(forest.forest_model.index(1))
        tree = self.get_output(forest.Outputs.tree, forest)
        viewer, with_rows = self.view(tree, OWPythagorasTree), SingleTree(saved, 1, table).root
        small = forest.forest_model._other_data[1]["tree"].root
        for root in (small, viewer.ptree.root):
            for shown, node in zip((root, *root.children), (with_rows, *with_rows.children), strict=True):
                assert f"Mean: {table.Y[node.subset].mean():.3f}" in shown.tooltip
            assert len({node.color.name() for node in (root, *root.children)}) == 3
        next(item for item in viewer.scene.items() if hasattr(item, "tree_node")).setSelected(True)
        assert len(pickle.loads(pickle.dumps(self.get_output(viewer.Outputs.selected_data, viewer)))) == 0
        graph = self.view(tree)
        for colours in (graph.COL_MEAN, graph.COL_VARIANCE):
            graph.regression_colors = colours
            graph.toggle_node_color_reg()

    def test_pythagorean_forest_and_its_trees(self):
        for n_classes in (0, 3):
            table = mixed_table(0, n_classes)
            for learner in (ForestLearner, BoostedLearner):
                fresh = learner(n_estimators=2, max_depth=3)(table)
                for model in (fresh, pickle.loads(pickle.dumps(fresh))):
                    forest = self.create_widget(OWPythagoreanForest)
                    self.send_signal(forest.Inputs.random_forest, model, widget=forest)
                    assert forest.ui_info.text() == f"Trees: {len(model.packed)}"
                    forest.grab()
                    if model is fresh:
                        forest.forest_model.update_target_class(1)
                    forest.list_view.setCurrentIndex(forest.forest_model.index(1))
                    tree = self.get_output(forest.Outputs.tree, forest)
                    assert self.view(tree).tree_adapter.num_nodes == 2 * len(model.packed[1].nodes) + 1
                    assert self.view(tree, OWPythagorasTree).ptree.root is not None
