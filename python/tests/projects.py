"""A user's folder with quick tasks, and the scripted model that works on them."""

import threading

from scripted_model import Handler, ScriptedModel

SOLO = {"name": "solo", "loop": "solo", "agent": "openai/scripted"}

SWEEP = """\
name = "{name}"
tasks = ["tasks/*"]
repeats = 2
labels.team = "red"

[[arms]]
name = "solo"
loop = "solo"
agent = "openai/scripted"

[[arms]]
name = "idle"
loop = "idle"
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write_task(folder):
    write(
        folder,
        {
            "task.toml": "[tests]\ncommand = 'sh check.sh'\n",
            "instruction.md": "Fix the answer.",
            "workspace/answer": "broken\n",
            "solution/answer": "fixed\n",
            "grading/check.sh": "grep -q fixed answer\n",
        },
    )


def write_project(folder, name):
    """Two arms on two tasks, twice. Returns the sweep's file."""
    for task in ("one", "two"):
        write_task(folder / "tasks" / task)
    write(folder, {"sweep.toml": SWEEP.format(name=name)})
    return folder / "sweep.toml"


class Model(ScriptedModel):
    """It fixes each task. While `gate` is clear, its answers wait."""

    def __init__(self):
        super().__init__("echo 'fixed é' > answer")
        self.RequestHandlerClass = GatedHandler
        self.gate = threading.Event()
        self.gate.set()
        self.was_asked = threading.Event()

    def hold(self):
        self.gate.clear()
        self.was_asked.clear()

    def handle_error(self, request, client_address):
        """A trial that is paused or cancelled hangs up."""


class GatedHandler(Handler):
    def do_POST(self):
        self.server.was_asked.set()
        self.server.gate.wait()
        super().do_POST()
