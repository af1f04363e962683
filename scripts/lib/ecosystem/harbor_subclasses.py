"""Subclasses of Harbor's agents, as a user would ship them. They run in a trial's sandbox."""

import os
import resource
from pathlib import Path

import litellm
from harbor.agents.terminus_2 import Terminus2
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from shell_agent import ShellAgent  # type: ignore[import-not-found]


class Prefixed(Terminus2):  # type: ignore[misc]
    """Terminus 2 with other words, from a package in the user's requirements."""

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        from inflection import titleize  # type: ignore[import-not-found]

        await super().run(f"{titleize('be_brief')}. {instruction}", environment, context)


class Crashing(ShellAgent):  # type: ignore[misc]
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        await super().run(instruction, environment, context)
        raise ValueError("the agent has crashed")


class Starved(ShellAgent):  # type: ignore[misc]
    """Once its model has answered, the adapter can open no more files."""

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        await litellm.acompletion(model=self.model_name, messages=[{"role": "user", "content": instruction}])
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        await environment.exec("true")


class Probing(ShellAgent):  # type: ignore[misc]
    """It uses the rest of the environment's interface before it works."""

    async def setup(self, environment: BaseEnvironment) -> None:
        result = await environment.exec("pwd; echo $WORD >&2; exit 3", cwd="/tmp", env={"WORD": "word"})
        assert (result.stdout, result.return_code) == ("/tmp\nword\n", 3), result
        assert (await environment.exec("kill -9 $$")).return_code == 137
        assert (await environment.exec("true", cwd="/missing")).return_code == 126
        assert (await environment.exec("sleep 600 & echo left", timeout_sec=60)).stdout == "left\n"
        assert len((await environment.exec("yes | head -c 100M")).stdout) < 17 << 20

        try:
            await environment.exec("echo $$ >/tmp/slow; sleep 600", timeout_sec=2)
        except RuntimeError:
            await environment.exec("while kill -0 $(cat /tmp/slow); do sleep 0.1; done", timeout_sec=60)
        else:
            raise AssertionError("a slow command did not time out")

        await environment.upload_file(__file__, "/tmp/up/file")
        await environment.upload_dir("/tmp/up", "/tmp/again")
        await environment.download_dir("/tmp/again", self.logs_dir / "down")
        await environment.download_file("answer", self.logs_dir / "answer")
        assert (self.logs_dir / "down/file").read_text() == Path(__file__).read_text()
        assert (self.logs_dir / "answer").read_text() == "broken\n"
        assert os.access(self.environment_logs_dir, os.W_OK)
