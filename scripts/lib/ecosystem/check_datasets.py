"""Loopyard gets from a registry and from a stand-in for Hugging Face what Harbor's and Hugging Face's own clients get."""

import hashlib
import json
import os
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
from workbench import ROOT, loopyard, require, run

SET = "SWE-bench/SWE-bench_Verified"
SHARDS = ["data/test-00000-of-00002.parquet", "data/test-00001-of-00002.parquet"]
COMMIT = "c0ffee" * 6 + "c0de"
FILES: dict[str, bytes] = {}


class Site(BaseHTTPRequestHandler):
    """The registry's file, and the two kinds of address that Hugging Face's client asks for."""

    def do_GET(self) -> None:
        path = self.path.split("?")[0]
        if path == "/registry.json":
            self.send(200, Path("registry.json").read_bytes())
        elif path.startswith(f"/api/datasets/{SET}"):
            is_known = path.split("/")[-1] in ("main", COMMIT, SET.split("/")[1])
            self.send(
                *((200, listing(), {}) if is_known else (404, b"{}", {"X-Error-Code": "RevisionNotFound"}))
            )
        elif path.startswith(f"/datasets/{SET}/resolve/"):
            name = path.split("/", 6)[-1]
            etag = f'"{hashlib.sha256(FILES[name]).hexdigest()}"'
            self.send(200, FILES[name], {"X-Repo-Commit": COMMIT, "ETag": etag})
        else:
            self.send(401, b"{}", {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def send(self, status: int, body: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def listing() -> bytes:
    siblings = [
        {
            "rfilename": name,
            "lfs": {"size": len(data), "sha256": hashlib.sha256(data).hexdigest(), "pointerSize": 130},
        }
        for name, data in FILES.items()
    ]
    card = {"configs": [{"config_name": "default", "data_files": [{"split": "test", "path": "data/test-*"}]}]}
    return json.dumps({"id": SET, "sha": COMMIT, "siblings": siblings, "cardData": card}).encode()


def shard(number: int) -> bytes:
    record = {
        "instance_id": f"sympy__sympy-{number}",
        "repo": "sympy/sympy",
        "version": "1.12",
        "base_commit": COMMIT,
        "problem_statement": f"Problem {number}.",
        "patch": "",
        "test_patch": "diff --git a/test_a.py b/test_a.py\n",
        "FAIL_TO_PASS": '["test_one"]',
        "PASS_TO_PASS": "[]",
    }
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record]), "shard.parquet")
    return Path("shard.parquet").read_bytes()


def publish_tasks(port: int) -> None:
    run("mkdir", "set")
    run("cp", "-R", ROOT / "crates/cli/tests/harbor", "set/tasks")
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in [
        ["init"],
        ["config", "uploadpack.allowFilter", "true"],
        ["add", "-f", "."],
        [*identity, "commit", "-m", "Tasks"],
    ]:
        run("git", *command, cwd="set")
    place = {
        "git_url": f"git://127.0.0.1:{port}/set",
        "git_commit_id": run("git", "rev-parse", "HEAD", cwd="set").strip(),
    }

    def version(number: str, names: list[str]) -> dict[str, Any]:
        tasks = [{"name": name, "path": f"tasks/{name}", **place} for name in names]
        return {"name": "own", "version": number, "description": "", "tasks": tasks}

    Path("registry.json").write_text(
        json.dumps([version("1.10", ["service", "users"]), version("1.9", ["users"])])
    )


def check_registry(address: str) -> None:
    os.environ["LOOPYARD_DATASET_REGISTRY"] = address
    for name in ["own", "own@1.9"]:
        run(
            "harbor",
            "datasets",
            "download",
            name,
            "--registry-url",
            address,
            "--output-dir",
            f"theirs/{name}",
        )
        theirs = {file.parent.name: file.parent for file in Path(f"theirs/{name}").rglob("task.toml")}
        ours = {task["task"]: task["folder"] for task in json.loads(loopyard("datasets", name, "--json"))}
        require(ours.keys() == theirs.keys(), f"`{name}` is {sorted(ours)} in both", theirs)
        for task, folder in ours.items():
            run("diff", "-r", folder, theirs[task])
    print("ok: and their files are the same")


def check_hub(address: str) -> None:
    os.environ.update(HF_ENDPOINT=address, HF_HUB_OFFLINE="0", HF_HOME="hub", HF_HUB_DISABLE_TELEMETRY="1")
    # It reads those variables when it is imported.
    import huggingface_hub

    info = huggingface_hub.dataset_info(SET, revision="main", files_metadata=True)
    files = [
        huggingface_hub.hf_hub_download(SET, name, repo_type="dataset", revision=info.sha) for name in SHARDS
    ]
    theirs = [record for file in files for record in pyarrow.parquet.read_table(file).to_pylist()]
    ours = json.loads(loopyard("datasets", "swe-bench-verified", "--json"))
    statements = {task["task"]: Path(task["folder"], "instruction.md").read_text() for task in ours}
    require(
        statements == {record["instance_id"]: record["problem_statement"] for record in theirs}
        and len(ours) == 2,
        "both read the same records of the split",
        statements,
    )
    require(str(info.sha)[:12] in ours[0]["dataset"], "at the same commit", ours)


FILES.update(
    {name: shard(number) for number, name in enumerate([*SHARDS, "data/dev-00000-of-00001.parquet"])}
)
site = ThreadingHTTPServer(("127.0.0.1", 0), Site)
threading.Thread(target=site.serve_forever, daemon=True).start()
with socket.create_server(("127.0.0.1", 0)) as free:
    git_port = free.getsockname()[1]
git_daemon = Path(run("git", "--exec-path").strip(), "git-daemon")
daemon = subprocess.Popen(
    [git_daemon, "--export-all", "--base-path=.", "--listen=127.0.0.1", f"--port={git_port}"]
)
try:
    publish_tasks(git_port)
    check_registry(f"http://127.0.0.1:{site.server_port}/registry.json")
    check_hub(f"http://127.0.0.1:{site.server_port}")
finally:
    daemon.kill()
