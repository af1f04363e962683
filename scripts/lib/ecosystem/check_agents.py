"""Each preset, from its makers' own package, solves a task with no network, and every call is on the bill."""

import json

from scripted_model import APIS, KEY, ScriptedModel
from workbench import loopyard, require, rows, write

PRESETS = {
    "mini-swe-agent": list(APIS),
    "claude-code": ["anthropic"],
    "codex": ["openai-responses"],
    "opencode": list(APIS),
}

# It mends the task, and says which devices it has, and whether it can find the key.
COMMAND = f"echo mended > answer; grep -o '^ *[a-z0-9]*:' /proc/net/dev | tr -d ' \\n'; grep -lsa '{KEY[:-1]}[{KEY[-1]}]' /proc/*/environ /tmp -r; echo END"

# This holds the greatest cost of one call of any of them, and then a few dozen real ones.
BUDGET = 0.7


def sweep(name: str, program: str, model: str, loop: str, keys: str = "", status: int = 0) -> ScriptedModel:
    server = ScriptedModel(COMMAND)
    arm = f"[[arms]]\nloop = '{loop}'\nagent = '{model}'\nprogram = '{program}'\n"
    write(
        {
            "sweep.toml": f"name = '{name}'\ntasks = ['task']\nsandbox = 'local'\n{keys}\n{arm}{server.providers}"
        }
    )
    loopyard("run", "sweep.toml", status=status)
    return server


def is_billed(name: str, server: ScriptedModel) -> bool:
    return bool(abs(rows(name)[0]["billed_usd"] - float(server.tally)) < 1e-12)


write(
    {
        "task/task.toml": "[tests]\ncommand = 'grep -q mended answer'\n",
        "task/instruction.md": "Mend the answer.",
        "task/workspace/answer": "broken\n",
    }
)
for program, apis in PRESETS.items():
    for api in apis:
        name = f"{program}-{api}"
        server = sweep(name, program, f"{api}/scripted", "fixed")
        [row] = rows(name)
        require(
            row["success"] and row["rounds"] == 2,
            f"{program} solves the task on the API {api}, in two rounds of `fixed`",
            row,
        )
        require(
            is_billed(name, server) and row["turns"] == len(server.requests),
            f"  its {row['turns']} calls are billed ${server.tally}, as the server has it",
            row,
        )
        require("lo:END" in server.results[0], "  it has only loopback, and finds no key", server.results)

        transcript = json.loads(loopyard("show", row["trial"], "--json"))["transcript"]
        is_continued = program != "mini-swe-agent"
        require(
            len(transcript) == (1 if is_continued else 2)
            and ("conversation not continued" in row["exceptions"]) != is_continued,
            "  its conversation goes on"
            if is_continued
            else "  its second round is a new conversation, and the result says so",
            (len(transcript), row["exceptions"]),
        )

    server = sweep(
        f"{program}-capped", program, f"{apis[0]}/endless", "solo", f"budget_usd = {BUDGET}", status=3
    )
    calls = len(server.requests)
    require(
        calls > 2 and server.tally <= BUDGET and is_billed(f"{program}-capped", server),
        f"a budget of ${BUDGET} stops {program} after {calls} calls, at ${server.tally}",
    )

for model in ["gpt-5.6", "gpt-5.4-mini"]:
    server = ScriptedModel("true")
    arm = f"[[arms]]\nloop = 'solo'\nagent = 'openai-responses/{model}'\nprogram = 'codex'\n"
    write({"sweep.toml": f"name = '{model}'\ntasks = ['task']\nsandbox = 'local'\n{arm}{server.providers}"})
    loopyard("run", "sweep.toml")
    heading = json.loads(loopyard("show", rows(model)[0]["trial"], "--json"))["transcript"][0]["heading"]
    require(
        "apply_patch" in json.dumps(heading["tools"]),
        f"codex has its tool for patches with {model}",
        heading["tools"],
    )
