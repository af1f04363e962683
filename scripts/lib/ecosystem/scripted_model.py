"""A scripted model on all three APIs, complete enough in its answers for the makers' own clients.

As an agent it runs one command and hands back, or under the id `endless`, never stops. It keeps a tally of what it charges.
"""

import json
import os
import threading
import time
from dataclasses import dataclass
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

APIS = {"openai": "chat/completions", "openai-responses": "responses", "anthropic": "messages"}

# In dollars a million tokens.
PRICE = {"input": Decimal(3), "cache_read": Decimal("0.3"), "output": Decimal(15)}

KEY = "the-real-key-0123456789"
DONE = "Goal complete."
SHELLS = ["bash", "Bash", "exec_command", "shell_command"]

REPORT = {
    "task_context_and_constraints": "The task.",
    "work_history_and_current_state": "Some work.",
    "verification_and_evidence": "See [E1].",
    "open_issues_and_uncertainty": "None.",
}
STOP: Json = {
    "action": "stop",
    "rationale": "Done.",
    "worker_instruction": None,
    "protected_invariants": [],
    "verification_acceptance_condition": "",
}
REQUIREMENTS = (
    "<requirements><requirement><location>answer</location><description>Mend it.</description>"
    "<contract>It is mended.</contract><acceptance>It passes.</acceptance></requirement></requirements>"
)


@dataclass
class Reply:
    text: str
    tool: str | None = None
    arguments: Json | None = None
    is_refusal: bool = False
    # It is an error, with this message.
    error: str | None = None
    # How long it takes, in seconds.
    seconds: float = 0


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, command: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.command = command
        self.lock = threading.Lock()
        self.requests: list[Json] = []
        self.results: list[str] = []
        self.tally = Decimal(0)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def providers(self) -> str:
        """A sweep file's tables for a provider named after each API, and for its models."""
        price = ", ".join(f"{kind} = {rate}" for kind, rate in PRICE.items())
        tables = ""
        for api in APIS:
            tables += f"[providers.{api}]\napi = '{api}'\nbase_url = 'http://127.0.0.1:{self.server_port}/v1'\napi_key_env = 'SCRIPTED_KEY'\n"
            for id in ["scripted", "endless", "gpt-5.6", "gpt-5.4-mini"]:
                tables += f"[models.'{api}/{id}']\nprice = {{ {price} }}\nmax_output_tokens = 4096\ncontext_window = 200_000\n"
        return tables

    def reply(self, request: Json) -> Reply:
        history, tools = history_of(request), tools_of(request)
        whole, result = json.dumps(request), tool_result(history)
        if result is not None:
            self.results.append(result)

        shell = next((name for name in SHELLS if name in tools), None)
        if shell is None:
            if "write_file" in tools and result is None:
                return Reply("", "write_file", {"path": "answer", "content": "mended\n"})
            roles = {
                "You are the architect": REQUIREMENTS,
                "task_context_and_constraints": json.dumps(REPORT if tools else STOP),
            }
            return Reply(next((text for sign, text in roles.items() if sign in whole), DONE))

        if result is None or request["model"] == "endless":
            return run_command(request, f"{self.command} # {len(history)}" if result else self.command)
        return hand_back(request)

    def charge(self, request: Json) -> dict[str, int]:
        number = len(self.requests)
        tokens = {"input": 900 + number, "cache_read": 70 * number, "output": 40 + number % 7}
        self.requests.append(request)
        self.tally += sum((count * PRICE[kind] for kind, count in tokens.items()), Decimal()) / 1_000_000
        return tokens


def history_of(request: Json) -> list[Json]:
    return [item for item in request.get("messages") or request["input"] if item.get("role") != "system"]


def tools_of(request: Json) -> dict[str, Json]:
    return {
        tool.get("function", tool).get("name"): tool.get("function", tool)
        for tool in request.get("tools", [])
    }


def run_command(request: Json, command: str, text: str = "On it.") -> Reply:
    shell, tool = next((name, tool) for name, tool in tools_of(request).items() if name in SHELLS)
    required = (tool.get("parameters") or tool["input_schema"])["required"]
    return Reply(text, shell, {name: command if name in ("command", "cmd") else "Work" for name in required})


def hand_back(request: Json) -> Reply:
    submit = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
    return run_command(request, f"echo {submit}", DONE) if submit in json.dumps(request) else Reply(DONE)


def tool_result(history: list[Json]) -> str | None:
    """What the last call printed, if that is what is to be answered."""
    last = history[-1]
    blocks = last["content"] if isinstance(last.get("content"), list) else []
    for item in [last, *blocks]:
        if item.get("role") == "tool" or item.get("type") in ("tool_result", "function_call_output"):
            return str(item.get("content") or item.get("output") or "")
    return None


def chat(reply: Reply, id: str, tokens: dict[str, int]) -> tuple[Json, list[Json]]:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.tool:
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        message["tool_calls"] = [{"index": 0, "id": f"call_{id}", "type": "function", "function": function}]
    prompt = tokens["input"] + tokens["cache_read"]
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": tokens["output"],
        "total_tokens": prompt + tokens["output"],
        "prompt_tokens_details": {"cached_tokens": tokens["cache_read"]},
    }
    head = {"id": id, "created": 0, "model": "scripted", "usage": usage}
    choice = {
        "index": 0,
        "finish_reason": "content_filter" if reply.is_refusal else "tool_calls" if reply.tool else "stop",
    }
    chunk = {**head, "object": "chat.completion.chunk", "choices": [{**choice, "delta": message}]}
    return {**head, "object": "chat.completion", "choices": [{**choice, "message": message}]}, [chunk]


def responses(reply: Reply, id: str, tokens: dict[str, int]) -> tuple[Json, list[Json]]:
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    output: list[Json] = [
        {"type": "message", "id": f"msg_{id}", "role": "assistant", "status": "completed", "content": content}
    ]
    if reply.tool:
        call = {"call_id": f"call_{id}", "name": reply.tool, "arguments": json.dumps(reply.arguments)}
        output.append({"type": "function_call", "id": f"fc_{id}", "status": "completed", **call})
    prompt = tokens["input"] + tokens["cache_read"]
    usage = {
        "input_tokens": prompt,
        "output_tokens": tokens["output"],
        "total_tokens": prompt + tokens["output"],
        "input_tokens_details": {"cached_tokens": tokens["cache_read"]},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    head = {"id": f"resp_{id}", "object": "response", "created_at": 0, "model": "scripted"}
    whole = {**head, "status": "completed", "output": output, "usage": usage}

    events: list[Json] = [{"type": "response.created", "response": head}]
    for index, item in enumerate(output):
        events.append({"type": "response.output_item.added", "output_index": index, "item": item})
        if item["type"] == "message":
            events.append({"type": "response.output_text.delta", "item_id": item["id"], "delta": reply.text})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    if reply.is_refusal:
        whole |= {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}
    return whole, [*events, {"type": f"response.{whole['status']}", "response": whole}]


def messages(reply: Reply, id: str, tokens: dict[str, int]) -> tuple[Json, list[Json]]:
    blocks: list[Json] = [{"type": "text", "text": reply.text}]
    streamed = [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text})]
    if reply.tool:
        call: Json = {"type": "tool_use", "id": f"toolu_{id}", "name": reply.tool, "input": {}}
        blocks.append({**call, "input": reply.arguments})
        streamed.append((call, {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}))
    usage = {
        "input_tokens": tokens["input"],
        "cache_read_input_tokens": tokens["cache_read"],
        "output_tokens": tokens["output"],
    }
    head = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "scripted", "usage": usage}
    ending = {
        "stop_reason": "refusal" if reply.is_refusal else "tool_use" if reply.tool else "end_turn",
        "stop_sequence": None,
    }

    events: list[Json] = [{"type": "message_start", "message": {**head, "content": []}}]
    for index, (start, delta) in enumerate(streamed):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return {**head, **ending, "content": blocks}, events


class Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if KEY not in f"{self.headers['authorization']} {self.headers['x-api-key']}":
            return self.send_error(401)
        render = {"chat/completions": chat, "responses": responses, "messages": messages}[
            self.path.removeprefix("/v1/")
        ]
        with self.server.lock:
            reply = self.server.reply(request)
            if reply.error:
                return self.send(400, "application/json", json.dumps({"error": {"message": reply.error}}))
            whole, events = render(reply, str(len(self.server.requests)), self.server.charge(request))
        time.sleep(reply.seconds)

        stream = "".join(
            f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in events
        )
        stream += "data: [DONE]\n\n" if render is chat else ""
        if request.get("stream"):
            return self.send(200, "text/event-stream", stream)
        return self.send(200, "application/json", json.dumps(whole))

    def send(self, status: int, kind: str, body: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


os.environ["SCRIPTED_KEY"] = KEY
