"""Check the packages as users get them. It takes too long for .ci/run: use it before a release.

python .ci/packages.py wheels                            does every dependency have Windows and macOS wheels?
python .ci/packages.py install wheel|sdist|git [...]     install in a clean environment, and run tests against that
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PYTHONS = [line.split()[-1] for line in PROJECT["classifiers"] if line.startswith("Programming Language")]
PLATFORMS = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-apple-darwin"]
#: Orange needs these. They have no wheels, but neither do they need a compiler.
PURE_PYTHON = ["baycomp", "python-louvain", "serverfiles"]
#: All that the tests read. The package's own folder stays behind, so that they can only import the installed one.
TEST_FILES = ["tests", "benchmarks", "doc", "icons", "README.md", "CHANGELOG.md", "pyproject.toml"]
FOR_TESTING = ["hypothesis", "markdown", "pytest"]


def run(*command: object, cwd: Path | None = None) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if status := subprocess.call([str(word) for word in command], cwd=cwd, env=environment):
        sys.exit(status)


def new_environment(folder: Path, *requirements: str) -> Path:
    run(sys.executable, "-m", "venv", folder)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements)
    return python


def check_wheels(folder: Path) -> None:
    """uv reads the requirements as the other system would; `pip download --platform` reads them as this one."""
    python = new_environment(folder / "tools", "uv")
    os.environ.setdefault("MACOSX_DEPLOYMENT_TARGET", "14.0")
    for platform in PLATFORMS:
        for version in PYTHONS:
            target = [f"--python-platform={platform}", f"--python-version={version}", "--no-python-downloads"]
            wheels = ["--only-binary=:all:", *(f"--no-binary={name}" for name in PURE_PYTHON)]
            project = [
                ROOT / "pyproject.toml",
                "--extra=canvas",
                f"--output-file={folder / f'{platform}-{version}.txt'}",
            ]
            run(python, "-m", "uv", "--quiet", "pip", "compile", "--system-certs", *target, *wheels, *project)
            print(f"Python {version} on {platform}: there are wheels", flush=True)


def package(kind: str, folder: Path) -> str:
    """What to hand to pip. Like a release, it holds the last commit and no more."""
    clone = folder / "clone"
    run("git", "clone", "--quiet", ROOT, clone)
    if kind == "git":
        return f"git+{clone.as_uri()}"
    run(new_environment(folder / "tools", "build"), "-m", "build", "--quiet", f"--{kind}", clone)
    return str(next((clone / "dist").iterdir()))


def check_install(options: argparse.Namespace, folder: Path) -> None:
    oldest = [each.replace(">=", "==") for each in PROJECT["dependencies"]] if options.oldest else []
    source = package(options.kind, folder)
    python = new_environment(folder / "environment", source, *FOR_TESTING, *oldest, *options.beside)
    work = folder / "work"
    work.mkdir()
    for name in TEST_FILES:
        shutil.move(folder / "clone" / name, work)
    run(python, "-m", "pip", "check")
    run(python.with_name("orange-forests"), "--version")
    run(python, "-m", "pytest", *options.tests, cwd=work)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("wheels").set_defaults(keep=None)
    install = commands.add_parser("install", help="with the Python that runs this script")
    install.add_argument("kind", choices=["wheel", "sdist", "git"])
    install.add_argument("--beside", nargs="+", default=["PyQt6"], metavar="PACKAGE", help="a Qt binding, and others")
    install.add_argument("--oldest", action="store_true", help="the oldest release that we allow of each dependency")
    install.add_argument("--tests", nargs="+", default=["tests/test_examples.py", "tests/test_cli.py"])
    install.add_argument("--keep", type=Path, metavar="FOLDER", help="work there, and leave it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve() / "Forêts d'été"
        if options.command == "wheels":
            check_wheels(folder)
        else:
            check_install(options, folder)


if __name__ == "__main__":
    main()
