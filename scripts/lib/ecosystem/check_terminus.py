"""In a container, Terminus 2 sends the same conversation under Loopyard as under Harbor, and needs no tmux or Python there."""

import json
import os
import sys
from pathlib import Path

from scripted_model import KEY, Json
from scripted_terminus import OneCommand
from workbench import OFFLINE, ROOT, loopyard, require, rows, run, write

COMMAND = (
    "echo mended é > answer; cat answer; id -un; pwd; echo $TERM $WORD [$LOCPATH$LD_LIBRARY_PATH$LC_CTYPE]"
)

# The first stands in for the preset's `install_image`. It has tmux and Harbor's wheels, since the engine has no network.
IMAGES = r"""
source "$1/scripts/lib/install.sh"
source "$ROOT/scripts/lib/images.sh"

fill_bare() {
  copy_programs "$1" bash cat chmod chown cp env find grep id ls mkdir mv rm sleep sort tar
  copy_files "$1" /bin/bash
  install --directory "$1/etc" "$1/root"
  install --directory --mode 1777 "$1/tmp"
  install --directory --owner 1500 --group 1500 "$1/home/guest"
  printf '%s\n' root:x:0:0::/root:/bin/sh guest:x:1500:1500::/home/guest:/bin/sh >"$1/etc/passwd"
  # Debian's does the same.
  echo 'PATH=/usr/local/bin:/usr/bin:/bin' >"$1/etc/profile"
}

fill_with_tmux() {
  fill_bare "$1"
  copy_programs "$1" tmux
  copy_files "$1" /usr/lib/locale/C.utf8
}

fill_python() {
  fill_with_tmux "$1"
  copy_programs "$1" xargs
  copy_files "$1" /usr/bin/ldd /lib/*-linux-gnu/lib{dl.so.2,pthread.so.0,rt.so.1,util.so.1,gcc_s.so.1,stdc++.so.6,z.so.1}
  cp --archive "$CACHE/conda/python312" "$1/usr/local"
  cp --recursive wheels "$1/wheels"
}

path=(--change 'ENV PATH=/usr/local/bin:/usr/bin:/bin')
image_layer fill_python | docker import "${path[@]}" - python:3.12-slim
image_layer fill_with_tmux | docker import "${path[@]}" - localhost/with-tmux:1
image_layer fill_bare | docker import "${path[@]}" - localhost/bare:1
"""


def write_task(folder: str, image: str) -> None:
    write(
        {
            f"{folder}/task.toml": "[environment]\nnetwork_mode = 'no-network'\n",
            # Loopyard would drop a newline at its end, and Harbor would keep it.
            f"{folder}/instruction.md": "Mend the answer.",
            f"{folder}/environment/Dockerfile": f"FROM {image}\nENV WORD=word\nUSER guest\nWORKDIR /home/guest\n",
            f"{folder}/solution/solve.sh": "#!/bin/bash\necho mended > answer\n",
            f"{folder}/tests/test.sh": "#!/bin/bash\ngrep -c mended answer > /logs/verifier/reward.txt || echo 0 > /logs/verifier/reward.txt\n",
        }
    )


def in_harbor(api: str) -> OneCommand:
    server = OneCommand(COMMAND)
    address = f"http://127.0.0.1:{server.server_port}" + ("/v1" if api == "openai" else "")
    os.environ[f"{api.upper()}_API_KEY"] = KEY
    run(
        *["harbor", "run", "--quiet", "--yes", "--jobs-dir", "jobs", "--job-name", api, "--path", "theirs"],
        *["--env", "offline_docker:OfflineDocker", "--agent", "terminus-2", "--model", f"{api}/scripted"],
        *["--agent-kwarg", f"api_base={address}", "--agent-kwarg", "record_terminal_session=false"],
    )
    [result] = [json.loads(file.read_text()) for file in Path("jobs", api).glob("*/result.json")]
    require(
        (result["verifier_result"] or {}).get("rewards") == {"reward": 1},
        f"Harbor's own run on the API {api} earns 1",
        result,
    )
    return server


def in_loopyard(task: str, api: str, server: OneCommand) -> Json:
    name = f"{task}-{api}"
    arm = f"[[arms]]\nloop = 'solo'\nagent = '{api}/scripted'\nprogram = 'terminus-2'\n"
    write({"sweep.toml": f"name = '{name}'\ntasks = ['{task}']\nsandbox = 'docker'\n{arm}{server.providers}"})
    loopyard("run", "sweep.toml")
    [row] = rows(name)
    return row


def without_cap(requests: list[Json]) -> list[Json]:
    """The cap on a reply is the sweep's."""
    return [
        {field: value for field, value in request.items() if field != "max_tokens"} for request in requests
    ]


if not Path("wheels").exists():
    run("pip", "download", "--quiet", "--dest", "wheels", "harbor==0.26.0")
    script = 'ip link set lo up && exec "$@"'
    os.execvp(OFFLINE[0], [*OFFLINE, "sh", "-c", script, "-", sys.executable, __file__])

# Loopyard passes pip's settings on to `install`.
os.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS="/wheels")
os.environ["PYTHONPATH"] = str(Path(__file__).parent)
run("bash", "-euo", "pipefail", "-c", IMAGES, "-", ROOT)
write_task("theirs", "localhost/with-tmux:1")
write_task("ours", "localhost/bare:1")

for api in ["openai", "anthropic"]:
    theirs = in_harbor(api)
    ours = OneCommand(COMMAND)
    row = in_loopyard("ours", api, ours)
    require(
        row["success"] and abs(row["billed_usd"] - float(ours.tally)) < 1e-12,
        f"  Loopyard's succeeds in an image with no tmux and no Python, and is billed ${ours.tally}",
        row,
    )
    require(
        without_cap(ours.requests) == without_cap(theirs.requests),
        f"  both send the same {len(ours.requests)} requests",
        json.dumps([ours.requests, theirs.requests], indent=1),
    )

write(
    {
        "own/task.toml": "[environment]\nimage = 'localhost/bare:1'\nsetup = 'mkdir /env/bin; cp /usr/bin/cp /env/bin/mend'\n"
        "[tests]\ncommand = 'grep -q tmux answer'\n",
        "own/instruction.md": "Mend the answer.",
        "own/workspace/answer": "broken\n",
    }
)
server = OneCommand("tmux -V > /tmp/version && mend /tmp/version answer")
row = in_loopyard("own", "openai", server)
require(
    row["success"], "its login shell finds tmux, and what a task's `setup` installed", (row, server.results)
)
