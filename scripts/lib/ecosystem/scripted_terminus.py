"""Scripted models that answer in Terminus 2's format."""

import json

from scripted_model import DONE, Json, Reply, ScriptedModel, history_of

NOTES = "These are the notes."

# No agent knows these words.
OVERFLOW = "Range of input length should be [1, 129024]"


def text_of(message: Json) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def keys(*lines: str) -> Reply:
    """Types the lines, or with none, says that the task is complete."""
    commands = [{"keystrokes": f"{line}\n", "duration": 2} for line in lines]
    answer = json.dumps(
        {"analysis": "Fine.", "plan": "Go.", "commands": commands, "task_complete": not lines}
    )
    return Reply(answer if lines else f"{answer}\n{DONE}")


class OneCommand(ScriptedModel):
    """It types one command in each conversation, and keeps what the terminal then shows."""

    def reply(self, request: Json) -> Reply:
        history = history_of(request)
        if len(history) == 1 or request["model"] == "endless":
            return keys(self.command)
        if len(history) == 3:
            self.results.append(text_of(history[-1]))
        return keys()


class Summarising(ScriptedModel):
    """It types its command only once Terminus 2 has summarised. It may refuse the second call as too long."""

    def __init__(self, command: str, overflows: bool) -> None:
        super().__init__(command)
        self.overflows = overflows
        self.has_typed = False

    def reply(self, request: Json) -> Reply:
        history = history_of(request)
        last = text_of(history[-1])
        if not self.requests:
            return keys("true")
        if last.startswith("Here are the answers") and not self.has_typed:
            self.has_typed = True
            return keys(self.command)
        if last.startswith(("You are about to hand off", "You are picking up", "The next agent")):
            return Reply(NOTES)
        if self.overflows and not self.has_typed:
            return Reply("", error=OVERFLOW)
        return keys()


class Overflowing(ScriptedModel):
    def reply(self, request: Json) -> Reply:
        return Reply("", error=OVERFLOW) if self.requests else keys(self.command)


class Refusing(ScriptedModel):
    def reply(self, request: Json) -> Reply:
        return Reply("I cannot help with that.", is_refusal=True)
