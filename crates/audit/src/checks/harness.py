"""Runs one check, and writes down how it ended."""

import json
import os
import runpy
import sys
import traceback

MESSAGE_CHARACTERS = 400


def describe(error: BaseException, check: str) -> str:
    """The exception, or for a bare assertion, its line."""
    message = f"{type(error).__name__}: {error}"
    last = traceback.extract_tb(error.__traceback__)[-1]
    if not str(error) and last.filename == check:
        message += last.line or ""
    return message[:MESSAGE_CHARACTERS].encode(errors="replace").decode()


def run(check: str) -> object:
    try:
        function = runpy.run_path(check)["check"]
    except BaseException as error:  # noqa: BLE001 - Any end of a check is a result.
        return {"broken": describe(error, check)}

    try:
        if function() is not None:
            return {"broken": "it returned or yielded before its end"}
    except BaseException as error:  # noqa: BLE001 - Any end of a check is a result.
        is_its_own = traceback.extract_tb(error.__traceback__)[-1].filename == check
        # An attribute that None lacks is a result that was not there. Any other is a slip of the check's.
        is_slip = isinstance(error, (NameError, AttributeError)) and "'NoneType'" not in str(error)
        if isinstance(error, ModuleNotFoundError):
            kind = "lacking"
        elif isinstance(error, (ImportError, SyntaxError)) or (is_its_own and is_slip):
            kind = "broken"
        else:
            kind = "failed" if is_its_own and isinstance(error, AssertionError) else "raised"
        return {kind: describe(error, check)}
    return "passed"


def main() -> None:
    check, outcome = map(os.path.abspath, sys.argv[1:])
    del sys.argv[1:]
    sys.path[:1] = map(os.path.abspath, json.loads(os.environ["LOOPYARD_ROOTS"]))

    ended = run(check)
    with open(outcome, "w") as file:
        json.dump(ended, file)
    # A thread that the project left running must not hold up the end.
    os._exit(0)


main()
