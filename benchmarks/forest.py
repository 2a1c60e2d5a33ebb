"""The forest's fit and prediction beside other forests."""

from . import peers
from .data import FIELD, Arrays
from .harness import Report, chosen


def run() -> None:
    rivals = peers.installed()
    found = {
        name: {"ours": peers.ours(data := Arrays.of(name))} | {peer: measure(data) for peer, measure in rivals.items()}
        for name in chosen(FIELD)
    }
    for place, title in enumerate(["Forest fit, seconds (test score)", "Forest prediction of 200,000 rows, seconds"]):
        with Report(title, "table", "ours", *rivals, "over the fastest ×") as report:
            for name, results in found.items():
                cells = [f"{result[place]:.3g}" + f" ({result[2]:.3f})" * (place == 0) for result in results.values()]
                report.add(name, *cells, min(results[peer][place] for peer in rivals) / results["ours"][place])
