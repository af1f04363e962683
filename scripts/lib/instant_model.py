"""A model that answers at once, on Chat Completions: so many commands, and then it ends the trial."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

USAGE = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}


class InstantModel(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, commands: list[str]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.commands = commands
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/v1"

    def commands_of(self, request: dict[str, Any]) -> list[str]:
        return self.commands

    def reply(self, request: dict[str, Any]) -> dict[str, Any]:
        commands = self.commands_of(request)
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        if turn >= len(commands):
            return {"role": "assistant", "content": "Done."}

        arguments = json.dumps({"command": commands[turn]})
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

        finish = "tool_calls" if "tool_calls" in message else "stop"
        answer = {"choices": [{"index": 0, "delta": message, "finish_reason": finish}], "usage": USAGE}
        self.send("text/event-stream", f"data: {json.dumps(answer)}\n\ndata: [DONE]\n\n")

    def send(self, content_type: str, body: str, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
