"""Set up a private environment in .venv, then run the add-on or its tests.

python start.py [EXAMPLE]     open the canvas on an example; with no display, print its results
python start.py test [ARGS]   run the tests
"""

import hashlib
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

_XCB = "cursor0 icccm4 image0 keysyms1 randr0 render-util0 shape0 shm0 sync1 xfixes0 xkb1"
DEBIAN_PACKAGES = [
    *["libegl1", "libgl1", "libglib2.0-0", "libdbus-1-3", "libfontconfig1", "libxkbcommon0", "libgssapi-krb5-2"],
    *["libx11-xcb1", "libxkbcommon-x11-0", "libexpat1", "fonts-dejavu-core"],
    *(f"libxcb-{name}" for name in _XCB.split()),
]


def run(*command: object) -> None:
    if status := subprocess.call([str(word) for word in command], cwd=ROOT):
        sys.exit(status)


def install_system_packages(testing: bool) -> None:
    """On Debian and Ubuntu: the libraries that Qt's wheels rely on, and Java for the Spark tests."""
    if not shutil.which("apt-get"):
        return
    wanted = list(DEBIAN_PACKAGES)
    if not find_spec("ensurepip"):
        wanted.append("python3-venv")
    if testing and not shutil.which("java"):
        wanted.append("default-jre-headless")
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    lines = subprocess.run(query, capture_output=True, text=True).stdout.replace(",", " ").splitlines()
    installed = {word for line in lines if line.startswith("installed ") for word in line.split()}
    if missing := [name for name in wanted if name not in installed]:
        print("Installing system packages:", *missing, flush=True)
        apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        install = [*apt, "install", "--yes", "--no-install-recommends", *missing]
        if can_ask := bool(shutil.which(apt[0])):
            subprocess.call([*apt, "update"])  # it fails if any one source does, which may not matter
        if not can_ask or subprocess.call(install):
            print("Going on without them. If Orange does not start, ask an administrator to install them.", flush=True)


def make_environment() -> None:
    """Anew if another Python made it, whose packages this one could not use."""
    settings = ENVIRONMENT / "pyvenv.cfg"
    ours = f"= {sys.version_info.major}.{sys.version_info.minor}."
    is_foreign = settings.exists() and ours not in settings.read_text("utf-8")
    run(sys.executable, "-m", "venv", *(["--clear"] if is_foreign else []), ENVIRONMENT)


def install_add_on(extras: str) -> None:
    """Again whenever the requirements or the manual change, or the folder has moved."""
    sources = [ROOT / "pyproject.toml", *sorted((ROOT / "doc").rglob("*.md"))]
    digest = hashlib.sha256(bytes(ROOT) + b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    stamp = ENVIRONMENT / f"installed-{extras}-{digest}"
    if stamp.exists():
        return
    print("Installing Orange and the add-on. The first time takes a few minutes.", flush=True)
    if sys.version_info >= (3, 14):
        print("Orange has no wheels for this Python. If compiling it fails, run this with Python 3.11 to 3.13.")
    make_environment()
    run(PYTHON, "-m", "pip", "install", "--quiet", "--use-pep517", "--editable", f".[{extras}]")
    stamp.touch()


def main(arguments: list[str]) -> None:
    testing = arguments[:1] == ["test"]
    install_system_packages(testing)
    install_add_on("test" if testing else "canvas")
    if testing:
        run(PYTHON, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *arguments[1:])
    else:
        files = [Path(word).resolve() if Path(word).exists() else word for word in arguments]
        run(PYTHON, "-m", "orangecontrib.forests.tutorials", *files)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Orange3-Forests needs Python 3.11 or newer.")
    main(sys.argv[1:])
