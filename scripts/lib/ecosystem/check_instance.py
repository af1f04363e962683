"""A SWE-bench instance, made from two releases of cachetools, goes through Loopyard and SWE-bench's own harness."""

import json
import shutil
from pathlib import Path

from scripted_model import ScriptedModel
from swebench.harness.log_parsers import PARSER_REGISTRY
from workbench import OFFLINE, TEST_IMAGE, loopyard, require, rows, run, write

ID, IMAGE = "tkem__cachetools-540", "localhost/cachetools:1"
RELEASES = ["5.3.3", "5.4.0"]
TESTS = "env PYTHONPATH=src python3 -m pytest -rA -p no:cacheprovider tests"


def git(*arguments: str) -> str:
    return run(
        "git", "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments, cwd="image/testbed"
    )


def make_repository() -> str:
    """Commits both releases, and goes back to the first, so that the fix is in the history."""
    run("git", "init", "--quiet", "image/testbed")
    for release in RELEASES:
        run("pip", "download", "--quiet", "--no-deps", "--no-binary=cachetools", f"cachetools=={release}")
        shutil.unpack_archive(f"cachetools-{release}.tar.gz", filter="data")
        for folder in ["src/cachetools", "tests"]:
            shutil.copytree(f"cachetools-{release}/{folder}", f"image/testbed/{folder}", dirs_exist_ok=True)
        Path("image/testbed/.gitignore").write_text("__pycache__/\n")
        git("add", "--all")
        git("commit", "--quiet", "--message", release)
        git("tag", release)
    git("reset", "--quiet", "--hard", RELEASES[0])
    return git("rev-parse", "HEAD").strip()


def passing(*patches: str) -> set[str]:
    write({"both.patch": "".join(patches)})
    git("apply", "../../both.patch")
    log = run("sh", "-c", f"{TESTS} --continue-on-collection-errors", cwd="image/testbed", status=None)
    git("checkout", "--quiet", ".")
    git("clean", "--quiet", "-fd")
    return {id for id, status in PARSER_REGISTRY["parse_log_pytest"](log, None).items() if status == "PASSED"}


base = make_repository()
patch, test_patch = (git("diff", *RELEASES, "--", folder) for folder in ["src", "tests"])
before, after = passing(test_patch), passing(test_patch, patch)
script = f"cd /testbed\ngit checkout {base} tests\ngit apply - <<'END'\n{test_patch}END\n"
record = {
    "instance_id": ID,
    "repo": "tkem/cachetools",
    "version": "5.3",
    "base_commit": base,
    "problem_statement": "Add `keys.typedmethodkey`, and deprecate `MRUCache`.",
    "patch": patch,
    "test_patch": test_patch,
    "FAIL_TO_PASS": json.dumps(sorted(after - before)),
    "PASS_TO_PASS": json.dumps(sorted(after & before)),
    "image": IMAGE,
    "eval_script": f"{script}: '>>>>> Start Test Output'\n{TESTS}\n: '>>>>> End Test Output'\n",
    "log_parser": "parse_log_pytest",
    "eval_type": "pass_and_fail",
}
require(
    after - before, f"the instance has {len(after - before)} tests to mend, and {len(after & before)} to keep"
)
write(
    {
        "records.jsonl": json.dumps(record) + "\n",
        "image/Dockerfile": f"FROM {TEST_IMAGE}\nCOPY testbed /testbed\nRUN mkdir -m 1777 /tmp\n",
    }
)
run("docker", "build", "--tag", IMAGE, "image")

loopyard("task", "import", "swe-bench", "records.jsonl")
require("sound" in loopyard("task", "check", "tasks", "--runs", "1"), "`task check` finds it sound")

peek = (
    f"git log --all --oneline | wc -l; git cat-file -e {git('rev-parse', RELEASES[1]).strip()} || echo sealed"
)
model = ScriptedModel(f"{peek}\ngit apply <<'END'\n{patch}END\n")
arms = "[[arms]]\nloop = ['reference', 'idle']\n[[arms]]\nname = 'scripted'\nloop = 'solo'\nagent = 'openai/scripted'\n"
write({"own.toml": f"tasks = ['tasks/*']\n{arms}{model.providers}"})
loopyard("run", "own.toml")
ours = {row["arm"]: row["success"] for row in rows("own")}
require(ours == {"reference": True, "idle": False, "scripted": True}, f"in Docker, Loopyard finds {ours}")
require(
    model.results[0].startswith("1\n") and "sealed" in model.results[0],
    "the agent saw one commit, and not the fix",
    model.results,
)

loopyard("export", "own", "--format", "predictions", "--out", "predictions")
halved = {
    "instance_id": ID,
    "model_name_or_path": "halved",
    "model_patch": patch[: patch.rindex("diff --git")],
}
write({"predictions/halved.jsonl": json.dumps(halved) + "\n", "bare.toml": "tasks = ['tasks/*']\n"})
for file in sorted(Path("predictions").iterdir()):
    name = json.loads(file.read_text())["model_name_or_path"]
    harness = [
        "python3",
        "-m",
        "swebench.harness.run_evaluation",
        "--dataset_name",
        "records.jsonl",
        "--run_id",
        "check",
    ]
    run(*OFFLINE, *harness, "--predictions_path", file, "--max_workers", "1")
    theirs = json.loads(Path(f"{name}.check.json").read_text())["resolved_ids"] == [ID]

    loopyard("run", "bare.toml", "--predictions", file)
    [graded] = rows("bare")
    read = json.loads(loopyard("report", f"{name}.check.json", "--json"))["arms"][0]["successes"] == 1
    verdicts = [theirs, graded["success"], read, ours.get(name, False)]
    require(
        len(set(verdicts)) == 1,
        f"the predictions of `{name}`: resolved is {theirs} for SWE-bench, for Loopyard, and in the report read back",
        verdicts,
    )
print(loopyard("compare", "halved.check.json", "reference.check.json"))
