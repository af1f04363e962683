"""The built-in agent calls servers of MCP's own SDK, and each preset finds the skills and servers that it is given."""

import importlib.metadata
import json
import socket
import subprocess
import sys
import time

from scripted_model import DONE, Json, Reply, ScriptedModel, history_of, tool_result, tools_of
from workbench import loopyard, require, rows, write

SERVER = """
import sys
from mcp.server import MCPServer
server = MCPServer("oracle")
@server.tool()
def reveal(start: str) -> str:
    "Completes the secret word."
    return start + "ded"
server.run(sys.argv[1], port=int(sys.argv[2]))
"""
SKILL = "---\nname: mending\ndescription: How to mend an answer with care.\n---\nWrite mended.\n"
PRESETS = {
    "claude-code": "anthropic",
    "codex": "openai-responses",
    "opencode": "openai",
    "mini-swe-agent": "openai",
}

# What each shows its model of the skill, and of the server. Some list only names, and load the rest on request.
SIGNS = {
    "claude-code": ("- mending", "mcp__oracle__reveal"),
    "codex": ("- mending:", "Completes the secret word"),
    "opencode": ("mend an answer with care", "Completes the secret word"),
    "mini-swe-agent": ("mend an answer with care", "oracle: stdio"),
}


class Asking(ScriptedModel):
    """Calls the server's tool, and writes down its answer."""

    def reply(self, request: Json) -> Reply:
        result = tool_result(history_of(request))
        if result is None:
            [tool] = [name for name in tools_of(request) if "reveal" in name]
            return Reply("", tool, {"start": "men"})
        return (
            Reply("", "write_file", {"path": "answer", "content": result})
            if result == "mended"
            else Reply(DONE)
        )


def serve(transport: str) -> tuple[subprocess.Popen[bytes], int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = subprocess.Popen(
        [sys.executable, "-c", SERVER, transport, str(port)],
        stderr=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    )
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(0.2)
    return process, port


def sweep(name: str, arm: str, table: str, model: ScriptedModel) -> Json:
    head = f"name = '{name}'\ntasks = ['task']\nsandbox = 'local'\n[[arms]]\nloop = 'solo'\nmcp = 'oracle'\n"
    write({"sweep.toml": f"{head}{arm}\n[mcp_servers.oracle]\n{table}\n{model.providers}"})
    loopyard("run", "sweep.toml")
    return rows(name)[0]


SETUP = f"python3 -m venv /env && /env/bin/pip install mcp=={importlib.metadata.version('mcp')}"
STDIO = f"command = '/env/bin/python3'\nargs = ['-c', {json.dumps(SERVER)}, 'stdio', '0']"
write(
    {
        "task/task.toml": f"[environment]\nsetup = '{SETUP}'\n[tests]\ncommand = 'grep -q mended answer'\n",
        "task/instruction.md": "Do the work.",
        "task/workspace/answer": "broken\n",
        "mending/SKILL.md": SKILL,
    }
)

row = sweep("stdio", "agent = 'openai/scripted'", STDIO, Asking(""))
require(row["success"], "the built-in agent calls a server on its standard streams", row)
for transport, path in [("streamable-http", "mcp"), ("sse", "sse")]:
    process, port = serve(transport)
    try:
        row = sweep(
            transport, "agent = 'openai/scripted'", f"url = 'http://127.0.0.1:{port}/{path}'", Asking("")
        )
    finally:
        process.kill()
    require(row["success"], f"and one by {transport}, though its sandbox has no network", row)

for program, api in PRESETS.items():
    model = ScriptedModel("sleep 10; echo mended >answer")
    row = sweep(program, f"agent = '{api}/scripted'\nprogram = '{program}'\nskills = 'mending'", STDIO, model)
    sent = json.dumps(model.requests)
    skill, sign = SIGNS[program]
    require(row["success"] and skill in sent, f"{program} tells its model of the skill", row)
    require(sign in sent, "  and of the server", list(tools_of(model.requests[-1])))
