"""Harbor's own Terminus 2, and a user's subclasses, work through the gateway with no network, and end as other agents do."""

import json
import re
from itertools import count
from pathlib import Path

from scripted_model import APIS, KEY, Json, Reply, ScriptedModel, history_of
from scripted_terminus import NOTES, OneCommand, Overflowing, Refusing, Summarising, text_of
from workbench import ROOT, loopyard, require, rows, write

MEND = "echo mended > answer"

# It says which devices it has, whether it can find the key or a process named python, and which variables it has.
LOOK = (
    "grep -o '^ *[a-z0-9]*:' /proc/net/dev | tr -d ' \\n'; "
    f"grep -lsa '{KEY[:-1]}[{KEY[-1]}]' /proc/*/environ /tmp -r; grep -la 'pytho[n]' /proc/*/cmdline; echo END; env"
)

# None of these may be among a command's variables.
ADAPTERS_OWN = r"^(LOOPYARD|HARBOR|LITELLM|OPENAI|ANTHROPIC|HF|PYTHON|LD|LOCPATH|LC)\w*="

FILES = ["shell_agent.py", "harbor_subclasses.py", "requirements.txt"]

# The exit status of a sweep with a trial that has no verdict.
NO_VERDICT = 3

numbers = count()


class ShellModel(ScriptedModel):
    def reply(self, request: Json) -> Reply:
        history = history_of(request)
        self.results.append(text_of(history[-1]))
        return Reply(self.command if len(history) == 1 else "DONE")


def trial(
    server: ScriptedModel,
    *,
    model: str = "openai/scripted",
    loop: str = "solo",
    arm: str = "",
    program: str = "",
    window: str = "200_000",
    status: int = 0,
) -> Json:
    """Runs Terminus 2, or the program that has those keys."""
    name = f"sweep-{next(numbers)}"
    arm = (
        f"program = 'own'\n{arm}\n[programs.own]\n{program}" if program else f"program = 'terminus-2'\n{arm}"
    )
    head = f"name = '{name}'\ntasks = ['task']\nsandbox = 'local'\n"
    providers = server.providers.replace("200_000", window)
    write({"sweep.toml": f"{head}[[arms]]\nloop = '{loop}'\nagent = '{model}'\n{arm}\n{providers}"})
    loopyard("run", "sweep.toml", status=status)
    [row] = rows(name)
    return row


def subclass(path: str) -> str:
    return f"harbor_agent = '{path}'\nfiles = {FILES}\n"


def is_billed(row: Json, server: ScriptedModel) -> bool:
    return bool(abs(row["billed_usd"] - float(server.tally)) < 1e-12 and row["turns"] == len(server.requests))


def check_each_api() -> None:
    for api in APIS:
        server = OneCommand(f"{MEND}; {LOOK}")
        row = trial(server, model=f"{api}/scripted", loop="fixed")
        require(
            row["success"] and row["rounds"] == 2 and len(server.results) == 2,
            f"terminus-2 solves the task on the API {api}, in two rounds of `fixed`",
            row,
        )
        require(
            is_billed(row, server),
            f"  its {row['turns']} calls are billed ${server.tally}, as the server has it",
            row,
        )
        shown = server.results[0]
        require("lo:END" in shown.splitlines(), "  it has only loopback, and finds no key", shown)
        require(
            "\nPATH=/env/bin:" in shown and not re.search(ADAPTERS_OWN, shown, re.MULTILINE),
            "  its shell has the task's variables, and none of the adapter's",
            shown,
        )


def check_overflows() -> None:
    for api in APIS:
        server = Summarising(MEND, overflows=True)
        row = trial(server, model=f"{api}/scripted")
        require(
            row["success"] and is_billed(row, server),
            f"it summarises after an overflow on the API {api}, and all {row['turns']} calls are billed",
            row,
        )

    # LiteLLM has a far larger window for this model.
    server = Summarising(MEND, overflows=False)
    row = trial(server, model="openai/gpt-5.4-mini", window="8_500")
    require(
        row["success"] and NOTES in json.dumps(server.requests),
        "it summarises ahead of time, by the sweep's `context_window`",
        row,
    )

    for options in ["", "enable_summarize = false"]:
        row = trial(Overflowing(MEND), program=f"preset = 'terminus-2'\nharbor_options = {{ {options} }}")
        require(
            (row["stop"], row["verdict"]) == ("context", "passed"),
            f"a lasting overflow ends it as `context`, and the work is graded, with the options {{{options}}}",
            row,
        )


def check_other_endings() -> None:
    for api in APIS:
        server = Refusing("")
        row = trial(server, model=f"{api}/scripted")
        require(
            row["stop"] == "filtered" and is_billed(row, server),
            f"a refusal on the API {api} ends it as `filtered`, after {row['turns']} calls",
            row,
        )

    row = trial(OneCommand(MEND), model="openai/endless", arm="limits.turns = 3")
    require(
        (row["stop"], row["turns"], row["verdict"]) == ("limit", 3, "passed"),
        "a limit stops it, and the work is graded",
        row,
    )


def check_additions() -> None:
    write({"skill/SKILL.md": "---\nname: mending\ndescription: How to mend an answer.\n---\nMend it.\n"})
    server = OneCommand(MEND)
    arm = "skills = 'skill'\nmcp = 'notes'\n[mcp_servers.notes]\ncommand = 'cat'\nargs = ['-u']"
    trial(server, arm=arm)
    prompt = text_of(history_of(server.requests[0])[0])
    require(
        "<name>mending</name>" in prompt
        and prompt.count("How to mend") == 1
        and "notes: stdio transport, command: cat -u" in prompt,
        "it lists a skill and an MCP server in its own words",
        prompt,
    )


def check_subclasses() -> None:
    for api in APIS:
        server: ScriptedModel = ShellModel(f"{MEND}; echo said >&2")
        row = trial(server, model=f"{api}/scripted", program=subclass("shell_agent:ShellAgent"))
        require(
            row["success"] and is_billed(row, server) and server.results[1].startswith("said\n"),
            f"the example's subclass of BaseAgent solves the task on the API {api}",
            (row, server.results),
        )

    server = OneCommand(MEND)
    row = trial(server, program=subclass("harbor_subclasses:Prefixed") + "harbor_options.temperature = 0.25")
    first = server.requests[0]
    require(
        row["success"] and "Be Brief. Mend" in json.dumps(first) and first["temperature"] == 0.25,
        "a subclass of Terminus 2 gets its options and its requirements",
        (row, first),
    )

    row = trial(ShellModel(MEND), program=subclass("harbor_subclasses:Probing"))
    require(row["success"], "commands, timeouts and copies act as Harbor's interface says", row)

    row = trial(ShellModel(MEND), program=subclass("harbor_subclasses:Crashing"))
    require(
        (row["stop"], row["verdict"]) == ("violation", "passed") and "has crashed" in row["stop_detail"],
        "an agent that crashes is a violation, and the work is graded",
        row,
    )


def check_errors() -> None:
    for what, program, words, calls in [
        ("an installed agent", "harbor_agent = 'aider'", "one of Harbor's installed agents", 0),
        ("a missing module", "harbor_agent = 'missing:Agent'", "No module named 'missing'", 0),
        ("an unknown option", "preset = 'terminus-2'\nharbor_options.colour = 1", "option 'colour'", 0),
        ("the adapter's fault after a call", subclass("harbor_subclasses:Starved"), "Too many open files", 1),
    ]:
        server = ShellModel(MEND)
        row = trial(server, program=program, status=NO_VERDICT)
        require(
            row["stop"] == "error"
            and row["verdict"] is None
            and words in row["stop_detail"]
            and len(server.requests) == calls,
            f"{what} is an error that says so, with no verdict",
            row,
        )


write(
    {
        "task/task.toml": "[tests]\ncommand = 'grep -q mended answer'\n",
        "task/instruction.md": "Mend the answer.",
        "task/workspace/answer": "broken\n",
        "shell_agent.py": (ROOT / "examples/harbor-agent/shell_agent.py").read_text(),
        "harbor_subclasses.py": Path(__file__).with_name("harbor_subclasses.py").read_text(),
        "requirements.txt": "inflection==0.5.1\n",
    }
)
check_each_api()
check_overflows()
check_other_endings()
check_additions()
check_subclasses()
check_errors()
