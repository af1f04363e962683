"""Notes whether any Python process of a check runs a line that its card cites.

It stands on PYTHONPATH as sitecustomize, so a program that the check starts loads it too.
"""

from __future__ import annotations

import dis
import inspect
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

FILE, LINES, MARK = json.loads(os.environ.get("LOOPYARD_CITED", '["", [], ""]'))
PATH = os.path.realpath(FILE)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def is_function(code: CodeType) -> bool:
    """A comprehension or a lambda is part of the statement that holds it."""
    return bool(code.co_flags & inspect.CO_OPTIMIZED) and not code.co_name.startswith("<")


def wanted() -> tuple[set[int], bool]:
    """The cited lines that can be run, and whether some are a function's, which an import does not run."""
    with open(PATH, "rb") as source:
        codes = list(codes_in(compile(source.read(), PATH, "exec")))

    def cited(chosen: list[CodeType]) -> set[int]:
        return {line for code in chosen for _, line in dis.findlinestarts(code) if line and line in LINES}

    functions = [inner for code in codes if is_function(code) for inner in codes_in(code)]
    first_lines = {code.co_firstlineno for code in functions if code.co_firstlineno in LINES}
    in_functions = cited(functions) | first_lines
    return in_functions or cited(codes), bool(in_functions)


def trace(frame: FrameType, event: str, _: object) -> Callable[..., Any] | None:
    code = frame.f_code
    if event == "call" and not (
        code.co_filename.endswith(NAME) and os.path.realpath(code.co_filename) == PATH
    ):
        return None
    if IN_FUNCTIONS and not code.co_flags & inspect.CO_OPTIMIZED:
        return None
    if frame.f_lineno in WANTED or not WANTED:
        sys.settrace(None)
        with open(MARK, "w"):
            return None
    return trace


if LINES:
    NAME = os.path.basename(PATH)
    WANTED, IN_FUNCTIONS = wanted()
    threading.settrace(trace)
    sys.settrace(trace)
