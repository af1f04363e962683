"""Installed from `cargo package`'s output, and from git, the binary runs a sweep with all sources out of sight."""

import os
import shutil
from pathlib import Path

from workbench import ROOT, require, run

HERE = Path.cwd()
TARGET = Path(os.environ["CARGO_TARGET_DIR"])
CARGO_HOME = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))


def try_out(name: str, *source: str | Path) -> None:
    # Optimising changes nothing that is checked here, and would take twenty minutes more.
    run(
        "cargo", "install", "--quiet", "--debug", "--target-dir", TARGET / "installs", "--root", name, *source
    )
    [binary] = (HERE / name / "bin").iterdir()

    hidden = [
        word for folder in (ROOT, TARGET, CARGO_HOME, HERE / "crates") for word in ("--tmpfs", str(folder))
    ]
    alone = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        *hidden,
        "--setenv",
        "LOOPYARD_HOME",
        str(HERE / name / "home"),
        str(binary),
    ]
    run(*alone, "init", "demo", cwd=name)
    report = run(*alone, "run", "demo/sweep.toml", cwd=name)
    require(
        binary.name == "loopyard" and "100.00%" in report,
        f"from {name}, `init` and `run` print a report",
        report,
    )


run(
    "cargo",
    "package",
    "--quiet",
    "--locked",
    "--no-verify",
    "--allow-dirty",
    "--workspace",
    *(f"--exclude=loopyard-{unpublished}" for unpublished in ("bench", "fuzz", "testkit")),
    "--target-dir",
    HERE,
    cwd=ROOT,
)
for crate in Path("package").glob("*.crate"):
    shutil.unpack_archive(crate, "crates", "gztar", filter="data")
folders = {folder.name.rpartition("-")[0]: folder for folder in (HERE / "crates").iterdir()}

# The libraries are taken from their packages, as they would be from a registry.
binarys = folders.pop("loopyard")
patches = [f"--config=patch.crates-io.{name}.path='{folder}'" for name, folder in folders.items()]
try_out("packages", "--path", binarys, *patches)
try_out(
    "git",
    "--locked",
    "--git",
    ROOT.as_uri(),
    "--rev",
    run("git", "rev-parse", "HEAD", cwd=ROOT).strip(),
    "loopyard",
)
