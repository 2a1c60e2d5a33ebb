"""The manual's links and examples. Those of maps.md and spark.md run with the tests of their subjects."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from markdown.extensions.toc import slugify

from orangecontrib.forests.cli import main
from orangecontrib.forests.engine.parameters import declared_for
from orangecontrib.forests.geo import cold
from orangecontrib.forests.tutorials import EXAMPLES

DOC = Path(__file__).parents[1] / "doc"
PAGES = [DOC.parent / "README.md", *sorted(DOC.rglob("*.md"))]


def page_name(path):
    return path.relative_to(DOC.parent).as_posix()


def scripts(page, kinds="python"):
    """Blocks marked `py` need files or optional packages."""
    return "\n".join(re.findall(rf"^```(?:{kinds})\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))


def commands(page):
    return re.findall("^orange-forests (.*)", page.read_text("utf-8"), re.MULTILINE)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links(page):
    for link, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / link if link else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [slugify(heading, "-") for heading in headings]


@pytest.mark.parametrize("page", [page for page in PAGES if scripts(page)], ids=page_name)
def test_scripts(page):
    exec(scripts(page, "python|py" if cold.is_installed() else "python"), {})


def test_commands():
    plots = pd.DataFrame({"soil": [1, 2, 3] * 30, "depth": range(90)})
    plots.assign(zinc=100 * plots["soil"] + plots["depth"]).to_csv("plots.csv", index=False)
    plots[:5].to_csv("new_plots.csv", index=False)
    for line in commands(DOC / "command-line.md"):
        assert main(shlex.split(line)) == 0
    assert pd.read_csv("predicted.csv").eval("prediction_P05 < prediction_P95").tolist() == [True] * 5


@pytest.mark.parametrize(("kind", "name"), [("forest", "random-forest.md"), ("boosted", "boosted-trees.md")])
def test_every_parameter_is_on_its_page(kind, name):
    text = (DOC / "widgets" / name).read_text("utf-8")
    assert [key for key, each in declared_for(kind).items() if f"{each.label} | `{key}`" not in text] == []


def test_the_lessons_page_names_every_example():
    names = re.findall(r"\| `([\w-]+)` \|", (DOC / "lessons.md").read_text("utf-8"))
    assert {next(path for path in EXAMPLES if name in path.stem) for name in names} == set(EXAMPLES)
