"""Harbor's own validator accepts the trajectory of every loop."""

import json
from pathlib import Path

from scripted_model import ScriptedModel
from workbench import OFFLINE, ROOT, loopyard, require, run, write

MODEL = "'openai/scripted'"

# A sweep cannot mix audits with other arms, and its baselines evolve if any of its arms does.
SWEEPS = {
    "tested": f"""tasks = ['task']
        [[arms]]\nloop = ['solo', 'fixed']\nagent = {MODEL}
        [[arms]]\nloop = 'controlled'\nagent = {MODEL}\ncontroller = {MODEL}
        [[arms]]\nloop = ['idle', 'reference']
        [[arms]]\nloop = 'predictions'\nfile = 'predictions.jsonl'\n""",
    "evolving": f"tasks = ['task']\n[[arms]]\nloop = 'evolve'\nagent = {MODEL}\n[[arms]]\nloop = 'history'\n",
    "audited": f"""tasks = ['{ROOT}/examples/audit/tasks/loans']
        [[arms]]\nloop = 'audit'\nmethod = 'review'\nagent = {MODEL}\njudge = 'openai/endless'\n""",
}

write(
    {
        "task/task.toml": "[tests]\ncommand = 'grep -q mended answer'\n",
        "task/instruction.md": "Mend the answer.",
        "task/workspace/answer": "broken\n",
        "task/solution/answer": "mended\n",
        "predictions.jsonl": '{"instance_id": "task", "model_patch": ""}\n',
    }
)
server = ScriptedModel("echo mended > answer")
for name, sweep in SWEEPS.items():
    write({f"{name}.toml": sweep + server.providers})
    loopyard("run", f"{name}.toml")
    loopyard("export", name, "--format", "atif", "--out", "trajectories")

inner = {}
for file in sorted(Path("trajectories").iterdir()):
    run(*OFFLINE, "python3", "-m", "harbor.utils.trajectory_validator", file)
    trajectory = json.loads(file.read_text())
    loop = trajectory["extra"]["loopyard"]["loop"]
    inner[loop] = [each["agent"]["extra"]["role"] for each in trajectory.get("subagent_trajectories", [])]
    print(f"ok: {loop}: accepted, with {len(trajectory['steps'])} steps, and inside it {inner[loop]}")

loops = json.loads(loopyard("schema", "sweep"))["properties"]["arms"]["items"]["properties"]["loop"]["anyOf"][
    0
]["enum"]
require(sorted(inner) == sorted(loops), "that is every loop", loops)
require(
    inner["controlled"] == ["reporter", "controller"],
    "the reporter's and the controller's conversations are inside",
)

write({"spoilt.json": json.dumps({**trajectory, "steps": []})})
run(*OFFLINE, "python3", "-m", "harbor.utils.trajectory_validator", "spoilt.json", status=1)
print("ok: the validator refuses one with no steps")
