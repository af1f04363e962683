"""Measures the memory, disk and time that many large tasks take.

Each task is one of Django's releases with a fault of its own in one module, so no two workspaces are the same. Their
files are hard links, to spare the disk, and Loopyard reads each one as it would a copy.
"""

import hashlib
import html
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import urllib.parse
import urllib.request
from dataclasses import dataclass
from pathlib import Path

RELEASES = ["3.2", "4.0", "4.1", "4.2", "4.2.16", "5.0", "5.0.9", "5.1", "5.1.4", "5.2"]
SIZES = [50, 500]

TARGET_MB = 500.0
TARGET_GROWTH = 2.0
TARGET_DISK_RATIO = 2.0
TARGET_SECOND_PLAN = 0.1

MODULE = "django/utils/version.py"
PATCH = "--- a/{path}\n+++ b/{path}\n@@ -1,2 +1 @@\n-{fault}\n {first}\n"
SWEEP = 'tasks = ["tasks/*"]\nsandbox = "local"\n[[arms]]\nloop = "reference"\n'


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU), {self.megabytes:.0f} MB"


def download(cache: Path) -> list[Path]:
    """Unpacks each release's source distribution, from the index that pip uses."""
    index = os.environ.get("PIP_INDEX_URL") or pips_index()
    for release in RELEASES:
        if not (cache / release).exists():
            with urllib.request.urlopen(f"{index.rstrip('/')}/django/") as page:
                links = re.findall(
                    rf'(?i)href="([^"]*django-{re.escape(release)}\.tar\.gz)', page.read().decode()
                )
                address = urllib.parse.urljoin(page.url, html.unescape(links[0]))
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                with (
                    urllib.request.urlopen(address) as archive,
                    tarfile.open(fileobj=archive, mode="r|gz") as tar,
                ):
                    tar.extractall(scratch, filter="data")
                next(Path(scratch).iterdir()).rename(cache / release)
    return [cache / release for release in RELEASES]


def pips_index() -> str:
    pip = [sys.executable, "-m", "pip"]
    told = subprocess.check_output([*pip, "config", "list"], text=True)
    told += subprocess.check_output(
        [*pip, "download", "--help"], text=True, env=os.environ | {"COLUMNS": "500"}
    )
    return str(re.findall(r"(?:index-url='|--index-url <url>[^(]*\(default\s+)([^')]+)", told)[0])


def write_task(folder: Path, release: Path, number: int) -> None:
    (folder / "grading").mkdir(parents=True)
    subprocess.run(["cp", "-al", release, folder / "workspace"], check=True)

    module = folder / "workspace" / MODULE
    source = module.read_text()
    fault = f"raise RuntimeError('fault {number}')"
    module.unlink()
    module.write_text(f"{fault}\n{source}")

    (folder / "solution.patch").write_text(
        PATCH.format(path=MODULE, fault=fault, first=source.splitlines()[0])
    )
    (folder / "grading/check.py").write_text(f"import runpy\nrunpy.run_path({MODULE!r})\n")
    (folder / "instruction.md").write_text("Make Django importable.")
    (folder / "task.toml").write_text('[tests]\ncommand = "python3 check.py"\n')


def measure(loopyard: str, command: str, folder: Path, home: str) -> Cost:
    """The time of a command, and the peak resident memory of the largest of its processes."""
    start = time.monotonic()
    process = subprocess.Popen(
        [loopyard, command, "sweep.toml", "--home", home], cwd=folder, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"`{command}` failed")
    return Cost(time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def distinct_megabytes(releases: list[Path], scratch: Path) -> float:
    """The size of the releases' distinct files, each compressed alone by `zstd -3`."""
    files = (path for release in releases for path in release.rglob("*") if path.is_file())
    distinct = {hashlib.sha256(path.read_bytes()).hexdigest(): path for path in files}
    scratch.mkdir()
    for digest, path in distinct.items():
        os.link(path, scratch / digest)
    with subprocess.Popen(["zstd", "-3", "-qrc", scratch], stdout=subprocess.PIPE) as zstd:
        return len(zstd.communicate()[0]) / 1e6


def disk_megabytes(folder: Path) -> float:
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*")) / 1e6


def main() -> None:
    loopyard, cache = sys.argv[1], Path(sys.argv[2])
    sizes = [int(size) for size in sys.argv[3:]] or SIZES
    releases = download(cache)
    folder = Path(tempfile.mkdtemp(dir=cache))
    (folder / "sweep.toml").write_text(SWEEP)
    distinct = distinct_megabytes(releases, folder / "distinct")

    checks: list[tuple[str, float, float]] = []
    peaks: list[tuple[float, float]] = []
    for written, size in zip([0, *sizes], sizes, strict=False):
        for number in range(written, size):
            write_task(folder / f"tasks/django-{number}", releases[number % len(releases)], number)
        # A file that was changed a moment ago is read again, in case it has changed twice.
        time.sleep(3)

        home = f"home-{size}"
        first, second = measure(loopyard, "plan", folder, home), measure(loopyard, "plan", folder, home)
        print(f"{size} tasks. First plan: {first}. Second plan: {second}.", flush=True)
        run = measure(loopyard, "run", folder, home)
        disk = disk_megabytes(folder / home)
        print(
            f"{size} tasks. Run: {run}. Home: {disk:.0f} MB, for {distinct:.0f} MB of distinct content.",
            flush=True,
        )

        peaks.append((first.megabytes, run.megabytes))
        checks += [
            (f"Peak memory with {size} tasks, in MB", max(peaks[-1]), TARGET_MB),
            (f"The home with {size} tasks, over the distinct content", disk / distinct, TARGET_DISK_RATIO),
            (
                f"The second plan of {size} tasks, over the first",
                second.seconds / first.seconds,
                TARGET_SECOND_PLAN,
            ),
        ]
    for command, fewest, most in zip(["plan", "run"], peaks[0], peaks[-1], strict=True):
        checks.append(
            (f"The memory of `{command}`, with the most tasks over the fewest", most / fewest, TARGET_GROWTH)
        )

    shutil.rmtree(folder)
    for what, found, target in checks:
        print(f"{what}: {found:.3g}, against {target:g}: {'met' if found < target else 'MISSED'}")
    sys.exit(any(found >= target for _, found, target in checks))


main()
