"""A model that answers at once, on Chat Completions: so many commands, and then it ends the trial."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

USAGE = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}


class InstantModel(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, commands: list[str], last_command: str | None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.commands = commands
        self.last_command = last_command
        self.lock = threading.Lock()
        self.turns = 0
        # What each trial's final tool call printed.
        self.last_outputs: list[str] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/v1"

    def reply(self, request: dict[str, Any]) -> dict[str, Any]:
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        is_last = turn >= len(self.commands)
        with self.lock:
            self.turns += 1
            if is_last:
                self.last_outputs.append(request["messages"][-1]["content"])

        command = self.last_command if is_last else self.commands[turn]
        if command is None:
            return {"role": "assistant", "content": "Done."}

        tool = next(tool["function"] for tool in request["tools"] if tool["function"]["name"] == "bash")
        arguments = json.dumps({tool["parameters"]["required"][0]: command})
        function = {"name": "bash", "arguments": arguments}
        call = {"index": 0, "id": f"call_{turn}", "type": "function", "function": function}
        return {"role": "assistant", "content": "", "tool_calls": [call]}


class Handler(BaseHTTPRequestHandler):
    server: InstantModel
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        message = self.server.reply(request)

        is_streamed = request.get("stream")
        finish = "tool_calls" if "tool_calls" in message else "stop"
        choice = {"index": 0, "delta" if is_streamed else "message": message, "finish_reason": finish}
        kind = "chat.completion.chunk" if is_streamed else "chat.completion"
        answer = {
            "id": "1",
            "object": kind,
            "created": 0,
            "model": "instant",
            "choices": [choice],
            "usage": USAGE,
        }

        if is_streamed:
            self.send("text/event-stream", f"data: {json.dumps(answer)}\n\ndata: [DONE]\n\n")
        else:
            self.send("application/json", json.dumps(answer))

    def send(self, content_type: str, body: str, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
