"""Fails unless each file of copy/ has no prose, and has its original's names on its original's lines."""

import ast
import tokenize
from pathlib import Path


def read(path):
    with path.open("rb") as file:
        comments = [token for token in tokenize.tokenize(file.readline) if token.type == tokenize.COMMENT]
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    docstrings = [
        node for node in nodes if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    ]
    names = [(node.lineno, node.id) for node in nodes if isinstance(node, ast.Name)]
    return len(comments) + len(docstrings), names


removed = 0
for original in Path("original/sqlparse").rglob("*.py"):
    prose, names = read(original)
    assert read("copy" / original.relative_to("original")) == (0, names), original
    removed += prose
assert removed > 400, removed
