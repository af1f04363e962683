"""The least of outside agents: it runs the commands that its model asks for, on Chat Completions, and keeps its conversation."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {}}}]
saved = Path(os.environ["LOOPYARD_STATE"], "conversation.json")


def ask(**fields):
    body = json.dumps({"model": os.environ["LOOPYARD_MODEL"], **fields}).encode()
    headers = {"authorization": f"Bearer {os.environ['OWN_KEY']}"}
    request = urllib.request.Request(os.environ["OWN_URL"] + "/chat/completions", body, headers)
    try:
        lines = urllib.request.urlopen(request).read().decode().splitlines()
    except urllib.error.HTTPError as error:
        sys.exit(error.read().decode())

    text, calls = "", {}
    for line in lines:
        for choice in json.loads(line[6:])["choices"] if line.startswith("data: {") else []:
            text += choice["delta"].get("content", "")
            for piece in choice["delta"].get("tool_calls", []):
                call = calls.setdefault(
                    piece["index"], {"id": piece.get("id"), "function": {"arguments": ""}}
                )
                call["function"]["arguments"] += piece["function"].get("arguments", "")
    return {"role": "assistant", "content": text, "tool_calls": list(calls.values())}


messages = (
    json.loads(saved.read_text())
    if "--continue" in sys.argv
    else [{"role": "system", "content": "Own prompt."}]
)
messages.append({"role": "user", "content": Path(os.environ["LOOPYARD_ASSIGNMENT"]).read_text()})
while True:
    messages.append(ask(messages=messages, tools=TOOLS, stream=True))
    for call in (calls := messages[-1]["tool_calls"]):
        command = json.loads(call["function"]["arguments"])["command"]
        output = subprocess.run(command, shell=True, check=False, capture_output=True, text=True).stdout
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    if not calls:
        break

saved.write_text(json.dumps(messages))
if "--title" in sys.argv:
    ask(messages=[{"role": "user", "content": "Think of a title."}], stream=True)
