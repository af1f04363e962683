"""The Python package installs with no Rust: as a wheel that carries the binary, and as the client alone, from git."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench import ROOT, require, run

HERE = Path.cwd()


def environment(name: str, *requirements: str | Path) -> Path:
    """Makes a virtual environment, and returns its folder of programs."""
    run(sys.executable, "-m", "venv", name)
    run(HERE / name / "bin/pip", "install", "--quiet", *requirements)
    return HERE / name / "bin"


def check_tag(wheel: Path) -> None:
    symbols = run("objdump", "--dynamic-syms", os.environ["LOOPYARD"])
    needed = max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", symbols))
    promised = min(int(minor) for minor in re.findall(r"manylinux_2_(\d+)", wheel.name))
    require(
        needed <= promised, f"{wheel.name} is tagged for a glibc that has all that the binary needs", needed
    )


def check_notebook(programs: Path, where: str, *variables: str) -> None:
    folder = HERE / where.replace(" ", "-")
    folder.mkdir()
    shutil.copy(ROOT / "examples/notebook.ipynb", folder)
    convert = ["-m", "nbconvert", "--to", "notebook", "--execute", "--inplace", "notebook.ipynb"]
    run("env", *variables, programs / "python", *convert, cwd=folder)

    cells = json.loads((folder / "notebook.ipynb").read_text())["cells"]
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    printed = "".join("".join(output.get("text", "")) for output in outputs)
    pages = "".join("".join(output.get("data", {}).get("text/html", "")) for output in outputs)
    require(
        "24/24 trials" in printed and "<td>100.0%</td>" in pages and "image/png" in outputs[-1]["data"],
        f"{where}, the notebook draws a bar, a report and a plot",
        printed,
    )


@contextmanager
def running(*command: str | Path) -> Iterator[Iterable[str]]:
    """Gives the lines of a service's log, and stops the service afterwards."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr or []
        finally:
            process.terminate()


def check_notebook_on_a_server(programs: Path) -> None:
    binary = programs / "loopyard"
    with running(binary, "--home", "server", "serve", "--listen", "127.0.0.1:0") as log:
        address = next(line for line in log if "listening on " in line).split()[-1]
        with running(binary, "--home", "worker", "worker", "--server", address):
            check_notebook(programs, "on a server", f"LOOPYARD_SERVER={address}")

        listed = json.loads(run(binary, "list", "--json", "--server", address))
        require([it["graded"] for it in listed] == [24], "that server ran its trials", listed)


def check_uvx(programs: Path, wheel: Path) -> None:
    # uv does not read pip's settings, so pip fetches the dependencies for it.
    run(programs / "pip", "download", "--quiet", "--dest", "wheels", wheel)
    offline = ["--offline", "--no-cache", "--no-config", "--no-index", "--find-links", "wheels"]
    run(programs / "uvx", *offline, "--python", programs / "python", "loopyard", "init", "by-uvx")
    require(Path("by-uvx/sweep.toml").is_file(), "`uvx loopyard init` writes a sweep")


def check_client_alone() -> None:
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    sources = {"a folder": str(ROOT / "python"), "git": f"git+{ROOT.as_uri()}@{commit}#subdirectory=python"}
    for origin, source in sources.items():
        programs = environment(origin.replace(" ", "-"), source)
        script = "import loopyard.server.backend; print(len(loopyard.local().sweeps()))"
        found = run("env", f"LOOPYARD_BINARY={os.environ['LOOPYARD']}", programs / "python", "-c", script)
        require(int(found) > 0 and not (programs / "loopyard").exists(), f"the client installs from {origin}")


run(ROOT / "scripts/wheel", os.environ["LOOPYARD"], "dist")
[wheel] = (HERE / "dist").iterdir()
check_tag(wheel)

for name in ("LOOPYARD_SERVER", "LOOPYARD_TOKEN", "LOOPYARD_REDIS", "LOOPYARD_BINARY", "PYTHONPATH"):
    os.environ.pop(name, None)
os.environ |= {
    "PATH": "/usr/bin:/bin",
    "LOOPYARD_HOME": str(HERE / "home"),
    "JUPYTER_DATA_DIR": str(HERE / "jupyter"),
}
require(not shutil.which("cargo") and not shutil.which("rustc"), "there is no Rust on the path")

programs = environment("whole", f"{wheel}[pandas]", "matplotlib", "nbconvert", "ipykernel", "uv")
run(programs / "loopyard", "init", "demo")
report = run(programs / "loopyard", "run", "demo/sweep.toml")
require("100.00%" in report, "from the wheel, `init` and `run` print a report", report)
require(
    run(programs / "python", "-m", "loopyard", "list").count("starter") == 1, "`python -m loopyard` runs it"
)

check_notebook(programs, "with no server")
check_notebook_on_a_server(programs)
check_uvx(programs, wheel)
check_client_alone()
