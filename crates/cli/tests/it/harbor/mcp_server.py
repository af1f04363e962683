"""An MCP server with one tool, on its standard streams."""

import json
import sys

RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": "reveal", "description": "Says the word.", "inputSchema": {}}]},
    "tools/call": {"content": [{"type": "text", "text": "mended"}]},
}

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": RESULTS[request["method"]]}))
        sys.stdout.flush()
