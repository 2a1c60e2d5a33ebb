"""Our trees as the shap package takes them, so that both explain the very same model."""

import numpy as np

from orangecontrib.forests.engine.trees import MISSING_RIGHT, MORE, Trees


def tree_explainer(trees: Trees):
    """The trees may test numbers only."""
    import shap

    converted = []
    for tree in trees:
        nodes, leaves, firsts = tree.nodes, tree.leaves, np.append(True, tree.leaves["output"][:-1] < MORE)
        place = len(nodes) + np.cumsum(firsts) - 1  # of each entry's leaf
        size = place[-1] + 1
        children = np.full((size, 2), -1)
        children[: len(nodes)] = np.where(nodes["child"] < 0, place[np.maximum(~nodes["child"], 0)], nodes["child"])
        values, weights = np.zeros((size, trees.n_outputs)), np.zeros(size)
        values[place, leaves["output"] & (MORE - 1)] = leaves["value"] / (len(trees) if trees.averaged else 1)
        weights[place] = leaves["weight"]
        for node in reversed(range(len(nodes))):
            weights[node] = weights[children[node]].sum()
            values[node] = weights[children[node]] @ values[children[node]] / weights[node]
        edges = trees.codebook.edges[trees.codebook.starts[nodes["feature"]] + (nodes["test"] >> 2)]
        missing = np.where(nodes["test"] & 3 == MISSING_RIGHT, children[: len(nodes), 1], children[: len(nodes), 0])
        padding = np.full(size - len(nodes), -1)
        converted.append(
            {
                "children_left": children[:, 0],
                "children_right": children[:, 1],
                "children_default": np.append(missing, padding),
                "features": np.append(nodes["feature"], padding),
                "thresholds": np.append(np.nextafter(edges, -np.inf), padding),
                "values": values,
                "node_sample_weight": weights,
            }
        )
    model = {"trees": converted, "base_offset": trees.base, "input_dtype": np.float64, "internal_dtype": np.float64}
    return shap.TreeExplainer(model, feature_perturbation="tree_path_dependent")
