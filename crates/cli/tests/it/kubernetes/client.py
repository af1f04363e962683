"""Submits sweep.toml to LOOPYARD_SERVER, follows it to its end, and prints what it saw as JSON."""

import json
import logging
import sys

import loopyard

# At this level, the package says when it has lost its server.
logging.basicConfig(level=logging.INFO)

sweep = loopyard.connect().submit("sweep.toml", budget_usd=5)

events = []
for event in sweep.events():
    print(f"saw a {event['kind']}", file=sys.stderr)
    if event["kind"] != "status":
        events.append(event)

seen = {"status": sweep.wait(), "events": events, "trials": list(sweep.trials()), "report": sweep.report()}
json.dump(seen, sys.stdout)
