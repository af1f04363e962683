"""What goes to a server with a sweep, and what stays behind."""

import io
import json
import os
import tarfile

import loopyard
import pytest
from loopyard.server import archive
from loopyard.sweep_file import SweepFile
from processes import json_lines
from projects import SOLO, write, write_task

SCATTERED = """\
name = "scattered"
tasks = ["../suite/*", "{top}/far/away"]

[[arms]]
loop = "solo"
agent = "openai/scripted"
prompts.agent = "{top}/prompts/terse.md"
skills = [["none", "../skills/testing"]]
instructions = "notes/../rules.md"
"""


def packed(sweep, **options):
    content = archive.pack(SweepFile.of(sweep, options.get("folder"), {})).content
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        return {member.name for member in tar if not member.isdir()}


def test_a_sweep_with_paths_outside_its_folder_is_the_one_that_the_command_submits(
    cluster, yard, model, tmp_path
):
    for task in ("suite/one", "far/away", "stored/linked"):
        write_task(tmp_path / task)
    write(
        tmp_path,
        {
            "project/sweep.toml": SCATTERED.format(top=tmp_path),
            "project/rules.md": "Keep to the house rules.",
            "project/notes/unrelated.md": "",
            "prompts/terse.md": "Be very terse.",
            "skills/testing/SKILL.md": "---\nname: testing\ndescription: How to test here.\n---\n",
            "suite/one/workspace/.hidden": "It is part of the task.",
            "suite/one/workspace/tool": "#!/bin/sh",
            "suite/one/workspace/.git/config": "It is not.",
        },
    )
    (tmp_path / "suite/one/workspace/tool").chmod(0o755)
    (tmp_path / "suite/one/workspace/link").symlink_to("answer")
    (tmp_path / "suite/two").symlink_to(tmp_path / "stored/linked")
    (tmp_path / "far/away/grading").rename(tmp_path / "shared-tests")
    (tmp_path / "far/away/grading").symlink_to(tmp_path / "shared-tests")

    sweep = yard.submit(tmp_path / "project/sweep.toml")
    assert sweep.wait()["successes"] == 3
    request = json.dumps(model.requests[-1])
    assert all(text in request for text in ("Be very terse.", "house rules", "How to test here."))

    theirs = cluster.command("run", tmp_path / "project/sweep.toml", "--detach", "--reuse").strip()
    keys = [(row["task"], row["task_hash"], row["trial_key"]) for row in sweep.trials()]
    assert keys == [
        (row["task"], row["task_hash"], row["trial_key"])
        for row in json_lines(cluster.command("export", theirs))
    ]


def test_a_loop_and_a_programs_files_reach_their_sandboxes(yard, project, tmp_path):
    write(
        tmp_path,
        {
            "loops/mine.py": "def run(trial):\n    trial.run('echo fixed by the loop > answer')\n",
            "agents/main.sh": "cat /agent/data/words\n",
            "agents/data/words": "shipped words\n",
        },
    )
    program = {"files": ["../agents/main.sh", tmp_path / "agents/data"], "start": "sh /agent/main.sh"}
    arms = [
        SOLO | {"name": "loop", "loop": "../loops/mine.py"},
        SOLO | {"name": "program", "program": "mine"},
    ]

    sweep = yard.submit(project, tasks=["tasks/one"], repeats=1, programs={"mine": program}, arms=arms)

    sweep.wait()
    rows = {row["arm"]: row for row in sweep.trials()}
    assert "+fixed by the loop" in sweep.diff(rows["loop"])
    # A program that calls no model is an error, which quotes its output.
    assert "shipped words" in rows["program"]["stop_detail"]


def test_only_what_the_sweep_names_is_sent(project):
    before = packed(project)
    unrelated = [".env", ".git/config", "home/journal.sqlite", "data.csv", "tasks/README.md", "idle", "none"]
    in_a_task = [".env", ".git/config", "workspace/.git/config", "home/journal.sqlite", "venv/pyvenv.cfg"]
    write(project.parent, dict.fromkeys(unrelated, "private"))
    write(project.parent / "tasks/one", dict.fromkeys(in_a_task, "private"))
    write(project.parent, {"tasks/no-task/key": "private"})
    os.mkfifo(project.parent / "tasks/one/pipe")

    assert packed(project) == before
    assert "tasks/two/grading/check.sh" in before and len(before) == 11


def test_every_kind_of_path_is_sent(tmp_path):
    named = [
        "loops/a.py",
        "b.py",
        "agent/main.py",
        "run.sh",
        "patches.jsonl",
        "asked/a.jsonl",
        "more-1.jsonl",
    ]
    harbor = ["harbor/task.toml", "harbor/environment/repo/.git/HEAD", "harbor/steps/a/instruction.md"]
    write(tmp_path, dict.fromkeys([*named, *harbor, "asked/notes.txt", "agent/.git/HEAD", "loops/c.py"], ""))
    sweep = {
        "tasks": ["harbor"],
        "questions": ["asked", "more-*.jsonl"],
        "programs": {"mine": {"files": ["agent", tmp_path / "run.sh"]}},
        "arms": [{"loop": ["loops/a.py", "b.py", "solo"]}, {"loop": "predictions", "file": "patches.jsonl"}],
    }

    assert packed(sweep, folder=tmp_path) == {".sweep.toml", *named, *harbor}


def test_a_missing_file_is_reported_with_its_line(yard, project):
    project.write_text(project.read_text().replace('scripted"', 'scripted"\nprompts.agent = "../absent.md"'))

    with pytest.raises(loopyard.InputError) as refusal:
        yard.submit(project)
    assert str(refusal.value).startswith(f"{project}:10: ") and "absent.md" in str(refusal.value)
    assert "leads out" not in str(refusal.value)


def test_too_large_a_sweep_names_its_largest_file(yard, project, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 1 << 20)
    (project.parent / "tasks/one/workspace/weights").write_bytes(os.urandom(2 << 20))

    with pytest.raises(
        loopyard.InputError, match="largest is .*weights. Submit it with `loopyard run --server"
    ):
        yard.submit(project)


def test_a_sweep_that_is_no_toml_is_refused(yard, project):
    with pytest.raises(loopyard.InputError, match="cannot be written as TOML"):
        yard.submit({"arms": [SOLO | {"agent": object()}]})

    project.write_text("name = 'a'\ntasks = [")
    with pytest.raises(loopyard.InputError, match="is not valid TOML: .* line 2"):
        yard.submit(project)
