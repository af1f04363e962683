"""Loopyard and Harbor give the same rewards, for each task's solution and for doing nothing."""

import json
import os
from pathlib import Path

from harbor.viewer.scanner import JobScanner
from workbench import OFFLINE, ROOT, loopyard, require, rows, run, write

TASKS = ROOT / "crates/cli/tests/harbor"
AGENTS = {"reference": "oracle", "idle": "nop"}

os.environ["PYTHONPATH"] = str(Path(__file__).parent)
for agent in AGENTS.values():
    harbor = [*OFFLINE, "harbor", "run", "--quiet", "--yes", "--agent", agent, "--jobs-dir", "jobs"]
    run(
        *harbor, "--job-name", agent, "--path", TASKS, "--exclude-task-name", "offline", "--n-concurrent", "6"
    )
    run(
        *harbor,
        "--job-name",
        f"{agent}-offline",
        "--path",
        TASKS / "offline",
        "--env",
        "offline_docker:OfflineDocker",
    )

theirs = {}
for file in Path("jobs").glob("*/*/result.json"):
    trial = json.loads(file.read_text())
    theirs[trial["task_name"], trial["agent_info"]["name"]] = (trial["verifier_result"] or {}).get("rewards")

write({"own.toml": f"tasks = ['{TASKS}/*']\nkeep_unsound = true\n[[arms]]\nloop = ['reference', 'idle']\n"})
loopyard("run", "own.toml")
ours = {(row["task"], AGENTS[row["arm"]]): row for row in rows("own")}

require(
    ours.keys() == theirs.keys() and len(ours) >= 10, f"both ran the same {len(ours)} trials", theirs.keys()
)
for (task, agent), row in sorted(ours.items()):
    require(
        row["rewards"] == theirs[task, agent],
        f"{task}, {agent}: both give {row['rewards']}",
        theirs[task, agent],
    )

loopyard("import", "jobs", "--name", "theirs")
outcome = ("success", "verdict", "stop", "reward")
for row in rows("theirs"):
    own = ours[row["task"], row["arm"]]
    if [row[field] for field in outcome] != [own[field] for field in outcome]:
        require(False, "Harbor's trial is read as Loopyard's own ended", (row, own))
report = json.loads(loopyard("report", "jobs/oracle", "--json"))
job = json.loads(Path("jobs/oracle/result.json").read_text())
[metrics] = [each["metrics"][0] for each in job["stats"]["evals"].values()]
mean = report["arms"][0]["mean_reward"]["mean"]
require(
    abs(mean - metrics["reward"]) < 1e-9,
    f"`report` reads the job, and has its mean reward, {mean:.4f}",
    metrics,
)
print(loopyard("compare", "jobs/oracle", "jobs/nop"))

loopyard("export", "own", "--format", "harbor", "--out", "exported/own")
scanner = JobScanner(Path("exported"))
exported = [scanner.get_trial_result("own", name) for name in scanner.list_trials("own")]
require(
    {(trial.task_name, AGENTS[trial.agent_info.name]): trial.verifier_result.rewards for trial in exported}
    == theirs,
    "Harbor's viewer reads the same rewards from an exported job",
)
require(
    scanner.get_job_config("own") and scanner.get_job_result("own").n_total_trials == len(ours),
    "and the job's own files",
)
