"""An agent for Harbor that runs one shell command in each turn. It knows nothing of Loopyard."""

from typing import Any

import litellm
from harbor.agents.base import BaseAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

RULES = "Answer with one bash command and nothing else. You will get its output. When you have finished, answer DONE."


class ShellAgent(BaseAgent):  # type: ignore[misc]
    def __init__(self, *args: Any, max_turns: int = 50, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.max_turns = max_turns

    @staticmethod
    def name() -> str:
        return "shell-agent"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: BaseEnvironment) -> None:
        """It needs nothing but the shell."""

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        messages = [{"role": "system", "content": RULES}, {"role": "user", "content": instruction}]
        for _ in range(self.max_turns):
            response = await litellm.acompletion(model=self.model_name, messages=messages)
            command = (response.choices[0].message.content or "").strip()
            if command == "DONE":
                return

            result = await environment.exec(command)
            output = f"{result.stdout or ''}{result.stderr or ''}"[-10_000:]
            messages.append({"role": "assistant", "content": command})
            messages.append({"role": "user", "content": f"{output}\nIt exited with {result.return_code}."})
