"""Each preset solves a task through a reply that takes 400 seconds and an overflow, and a refusal ends it as `filtered`."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

from scripted_model import SHELLS, Json, Reply, ScriptedModel, hand_back, history_of, run_command, tools_of
from workbench import require, run, write

PRESETS = {
    "mini-swe-agent": "openai",
    "claude-code": "anthropic",
    "codex": "openai-responses",
    "opencode": "openai",
}

SLOW_SECONDS = float(os.environ.get("SLOW_SECONDS", "400"))

# An agent summarises only a conversation that has some turns.
STEPS = 5

# None of the agents knows these words.
OVERFLOW = "Range of input length should be [1, 129024]"

NOTES = "These are the notes. The answer is still to be fixed."


class LongTask(ScriptedModel):
    """Its second reply is slow. It refuses the conversation of its first steps as too long, but to summarise it."""

    steps = 0
    overflows = 0
    has_fixed = False

    def reply(self, request: Json) -> Reply:
        history = history_of(request)
        is_summarised = NOTES in json.dumps(history)
        asks_for_summary = self.overflows > 0 and "summar" in json.dumps(history[-1]).lower()
        if (asks_for_summary and not is_summarised) or not set(tools_of(request)) & set(SHELLS):
            return Reply(f"<summary>{NOTES}</summary>")

        if self.steps < STEPS:
            self.steps += 1
            reply = run_command(request, f"echo step-{self.steps - 1} >>steps; seq 2000")
            reply.seconds = SLOW_SECONDS if self.steps == 2 else 0
            return reply
        if not self.overflows or ("echo step-0" in json.dumps(history) and not is_summarised):
            self.overflows += 1
            return Reply("", error=OVERFLOW)
        if not self.has_fixed:
            self.has_fixed = True
            return run_command(request, f"test $(wc -l <steps) = {STEPS} && echo mended > answer")
        return hand_back(request)


class Refusing(ScriptedModel):
    def reply(self, request: Json) -> Reply:
        return Reply("I cannot help with that.", is_refusal=True)


def trial(program: str, server: ScriptedModel) -> Json:
    name = f"{program}-{type(server).__name__}"
    arm = f"[[arms]]\nloop = 'solo'\nagent = '{PRESETS[program]}/scripted'\nprogram = '{program}'\n"
    write({f"{name}.toml": f"tasks = ['task']\nsandbox = 'local'\nsummarise = true\n{arm}{server.providers}"})
    loopyard = [os.environ["LOOPYARD"], "--home", f"home-{program}"]
    run(*loopyard, "run", f"{name}.toml", status=None)
    return dict(json.loads(run(*loopyard, "export", name, "--all")))


def check(program: str) -> None:
    server = LongTask("")
    row = trial(program, server)
    require(
        row["success"] and server.overflows > 0 and row["duration_seconds"] > SLOW_SECONDS,
        f"{program} solves the task through a reply of {SLOW_SECONDS:.0f} s and an overflow, with the exceptions {row['exceptions']}",
        (row, server.overflows),
    )
    bodies = {json.dumps(history_of(request)) for request in server.requests}
    require(
        len(bodies) == len(server.requests) == row["turns"]
        and abs(row["billed_usd"] - float(server.tally)) < 1e-12,
        f"  {program} buys none of its {row['turns']} calls twice, and all are on the bill",
        row,
    )

    row = trial(program, Refusing(""))
    require(
        row["stop"] == "filtered",
        f"  a refusal ends {program} as `filtered`, after {row['turns']} calls",
        row,
    )


write(
    {
        "task/task.toml": "[tests]\ncommand = 'grep -q mended answer'\n",
        "task/instruction.md": "Fix the answer.",
        "task/workspace/answer": "broken\n",
    }
)
with ThreadPoolExecutor() as pool:
    list(pool.map(check, os.environ.get("PRESETS", " ".join(PRESETS)).split()))
