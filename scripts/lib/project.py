"""A throwaway folder with one trivial task, for the scripts that measure Loopyard."""

import socket
from pathlib import Path


def write_task(folder: Path, instruction: str) -> None:
    files = {
        "task.toml": '[tests]\ncommand = "true"\n',
        "instruction.md": instruction,
        "workspace/answer.txt": "The answer is 42.\n",
    }
    for name, text in files.items():
        path = folder / "task" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
