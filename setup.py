"""The metadata is in pyproject.toml. This adds one build step: the manual becomes offline help."""

import runpy
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent


class BuildWithHelp(build_py):
    def run(self) -> None:
        super().run()
        packages = ROOT if self.editable_mode else Path(self.build_lib)
        runpy.run_path(str(ROOT / "doc" / "build_help.py"))["build"](packages / "orangecontrib" / "forests" / "help")


setup(cmdclass={"build_py": BuildWithHelp})
