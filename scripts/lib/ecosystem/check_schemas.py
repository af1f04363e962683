"""The JSON Schemas accept every example, and refuse what Loopyard does."""

import json
import tomllib
from pathlib import Path

from jsonschema import Draft7Validator
from workbench import ROOT, loopyard, require

MISTAKES = {
    "sweep": [
        "repeets = 3",
        "repeats = 0",
        "settings = ['whole']",
        "sandbox = 'none'",
        "[[arms]]\nagent = 'a/b'",
        "[[arms]]\nloop = 'sollo'",
        "[[arms]]\nloop = 'solo'\nagnet = 'a/b'",
        "[[arms]]\nloop = 'solo'\nsummarise = 'yes'",
        "[programs.own]\nstrat = 'run'",
        "[models.'a/b']\nprice = { input = -1, output = 1 }",
    ],
    "task": [
        "[tests]\ntimeout = '1m'",
        "[environment]\nnetwork = 'no'",
        "[tests]\ncommand = 'true'\npolicy = 'most'",
    ],
}

loopyard("init", "starter")
files = [*Path("starter").rglob("*.toml"), *(ROOT / "examples").rglob("*.toml")]
examples = {
    "sweep": [file for file in files if "arms" in tomllib.loads(file.read_text())],
    "task": [file for file in files if file.name == "task.toml"],
}
for kind, mistakes in MISTAKES.items():
    schema = json.loads(loopyard("schema", kind))
    Draft7Validator.check_schema(schema)
    validator = Draft7Validator(schema)

    errors = [
        (file, error.message)
        for file in examples[kind]
        for error in validator.iter_errors(tomllib.loads(file.read_text()))
    ]
    require(
        examples[kind] and not errors,
        f"the schema of a {kind} accepts {len(examples[kind])} examples",
        errors,
    )
    accepted = [text for text in mistakes if validator.is_valid(tomllib.loads(text))]
    require(not accepted, f"it refuses {len(mistakes)} mistakes", accepted)
