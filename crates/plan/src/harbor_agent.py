"""Runs one of Harbor's agents on an assignment, inside the task's sandbox. The preset `harbor` starts it.

Its arguments are the folder of skills and the folder of MCP settings, and either may be empty.
"""

import asyncio
import errno
import json
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

# The libraries read these as they are imported. The agent's commands never get them.
os.environ.update(
    {
        "HARBOR_TELEMETRY": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_OFFLINE": "1",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        # In any other mode, LiteLLM loads the task's `.env`.
        "LITELLM_MODE": "PRODUCTION",
        # In seconds. The gateway waits out rate limits, and answers in one piece.
        "REQUEST_TIMEOUT": "86400",
        # A task's proxy must not get the calls to the gateway.
        "no_proxy": "127.0.0.1," + os.environ.get("no_proxy", os.environ.get("NO_PROXY", "")),
    }
)

import litellm
from harbor.agents.base import BaseAgent
from harbor.agents.factory import AgentFactory
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.agents.terminus_2 import Terminus2
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.models.agent.context import AgentContext
from harbor.models.task.config import EnvironmentConfig, MCPServerConfig
from harbor.models.trial.config import AgentConfig
from harbor.models.trial.paths import TrialPaths

# Exit statuses. Loopyard grades the work of an agent that has crashed, and gives no verdict after a fault.
CRASHED = 1
FAULT = 70

# The user's own files, and a folder that holds only tmux.
AGENT_FOLDER = "/agent"
TMUX_FOLDER = "/agent/harbor-runtime/tmux"

# Where a task's `setup` leaves its programs.
SETUP_FOLDER = "/env/bin"

# Harbor's agents that do their work with no model, and the loops that do the same.
LOOPS = {"oracle": "reference", "nop": "idle"}

# A command cannot start for these reasons because of what the agent has done, such as removing its folder.
AGENTS_OWN_ERRORS = {errno.E2BIG, errno.EACCES, errno.EAGAIN, errno.ENOENT, errno.ENOEXEC, errno.ENOTDIR}

# A shell's status for a command that cannot be started.
CANNOT_START = 126

# A command's output is held in the task's own memory, so no more than this is kept.
MAX_OUTPUT_BYTES = 16 << 20

# A child in the background may hold a command's output open for ever. It is awaited only so long.
LAST_OUTPUT_SECONDS = 1

# In Harbor, Terminus 2 waits so long for its recorder, and by then its shell has drawn the prompt that the model sees.
FIRST_PROMPT_SECONDS = 1


class AdapterError(Exception):
    """The agent cannot be run here, for a reason that is not its model's."""


# The gateway answers whatever a model does with 200 or 400. LiteLLM raises these if it gets no answer that it can read.
FAULTS = (
    AdapterError,
    ImportError,
    litellm.APIConnectionError,
    litellm.AuthenticationError,
    litellm.InternalServerError,
    litellm.NotFoundError,
    litellm.Timeout,
)


class Output:
    """Reads what a command prints, for as long as anything prints it."""

    def __init__(self, pipe: int) -> None:
        self.kept = bytearray()
        self.is_cut = False
        self.reader = threading.Thread(target=self.read, args=[pipe], daemon=True)
        self.reader.start()

    def read(self, pipe: int) -> None:
        with open(pipe, "rb", buffering=0) as stream:
            while chunk := stream.read(1 << 16):
                if len(self.kept) < MAX_OUTPUT_BYTES:
                    self.kept += chunk
                else:
                    self.is_cut = True

    async def text(self) -> str:
        await asyncio.to_thread(self.reader.join, LAST_OUTPUT_SECONDS)
        ending = "\n[The rest of the output was dropped.]" if self.is_cut else ""
        return self.kept.decode(errors="replace") + ending


class Sandbox(BaseEnvironment):  # type: ignore[misc]
    """Harbor's environment, on the shell and files of the sandbox that this program is in."""

    def __init__(self, paths: TrialPaths, variables: dict[str, str]) -> None:
        self.workspace = os.getcwd()
        self.variables = variables
        super().__init__(
            environment_dir=paths.trial_dir,
            environment_name="task",
            session_id=paths.trial_dir.name,
            trial_paths=paths,
            task_env_config=EnvironmentConfig(workdir=self.workspace),
        )

    @staticmethod
    def type() -> str:
        return "loopyard"

    def _validate_definition(self) -> None:
        """Loopyard has read the task."""

    async def start(self, force_build: bool) -> None:
        """Loopyard starts the sandbox."""

    async def stop(self, delete: bool) -> None:
        """Loopyard stops the sandbox."""

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        """As in Harbor's Docker environment, both streams are in `stdout`, and a timeout is a RuntimeError."""
        variables = self.variables | (self._merge_env(env) or {})
        try:
            process, output = await start_shell(
                command, cwd or self.workspace, variables, self._resolve_user(user)
            )
        except OSError as error:
            if error.errno not in AGENTS_OWN_ERRORS:
                raise AdapterError(f"a command cannot be started: {error}") from error
            return ExecResult(stdout=str(error), return_code=CANNOT_START)

        try:
            status = await asyncio.wait_for(process.wait(), timeout_sec or None)
        except TimeoutError:
            raise RuntimeError(f"the command timed out after {timeout_sec} seconds") from None
        finally:
            if process.returncode is None:
                kill_group(process.pid)

        # A shell reports a signal as 128 and its number.
        return ExecResult(
            stdout=await output.text() or None, return_code=status if status >= 0 else 128 - status
        )

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        copy(Path(source_path), Path(self.workspace, target_path))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        copy(Path(source_dir), Path(self.workspace, target_dir))

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        copy(Path(self.workspace, source_path), Path(target_path))

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        copy(Path(self.workspace, source_dir), Path(target_dir))


async def start_shell(
    command: str, folder: str, variables: dict[str, str], user: str | int | None
) -> tuple[asyncio.subprocess.Process, Output]:
    identity: dict[str, Any] = {}
    # Only root can act for another user. Terminus 2 asks for root even to see whether tmux is there.
    if user not in (None, "root", "0", 0) and os.geteuid() == 0:
        account = pwd.getpwuid(int(user)) if str(user).isdigit() else pwd.getpwnam(str(user))
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        variables = variables | {"HOME": account.pw_dir}

    reader, writer = os.pipe()
    output = Output(reader)
    try:
        process = await asyncio.create_subprocess_exec(
            "bash",
            "-c",
            command,
            executable=shutil.which("bash"),
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=writer,
            stderr=writer,
            start_new_session=True,
            **identity,
        )
    finally:
        os.close(writer)
    return process, output


def kill_group(leader: int) -> None:
    try:
        os.killpg(leader, signal.SIGKILL)
    except ProcessLookupError:
        pass  # It has just ended.


def copy(source: Path, target: Path) -> None:
    if target.exists() and target.samefile(source):
        return
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def task_variables(folder: Path) -> dict[str, str]:
    """The variables of the agent's commands: those that this program was started with, less its own."""
    # Python and the libraries have added to `os.environ` since then.
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    pairs = (entry.split("=", 1) for entry in entries if "=" in entry)
    variables = {name: value for name, value in pairs if not name.startswith(("LOOPYARD_", "HARBOR_AGENT"))}

    # Terminus 2 opens a login shell, and Debian's profile resets PATH. The first prompt puts these folders back.
    path = variables.get("PATH", os.defpath)
    repairs = []
    if SETUP_FOLDER in path.split(":") and Path(SETUP_FOLDER).is_dir():
        repairs.append(f"[[ :$PATH: = *:{SETUP_FOLDER}:* ]] || PATH={SETUP_FOLDER}:$PATH")
    if not shutil.which("tmux", path=path):
        variables["PATH"] = f"{path}:{TMUX_FOLDER}"
        repairs.append(f"[[ :$PATH: = *:{TMUX_FOLDER}:* ]] || PATH=$PATH:{TMUX_FOLDER}")
    if repairs:
        variables["PROMPT_COMMAND"] = "; ".join([*repairs, "unset PROMPT_COMMAND"])

    # An earlier assignment's terminal goes on, for the servers in it, and it has the name that this one needs.
    if any(other != folder for other in folder.parent.parent.glob("loopyard-agent-*/harbor-*")):
        variables["TMUX_TMPDIR"] = str(folder)
    return variables


def connect_model() -> str:
    """Points LiteLLM and the providers' own clients at the gateway, and gives LiteLLM's name for the model."""
    gateway = os.environ["LOOPYARD_GATEWAY"]
    for provider, address in {"OPENAI": f"{gateway}/v1", "ANTHROPIC": gateway}.items():
        os.environ[f"{provider}_API_KEY"] = os.environ["LOOPYARD_KEY"]
        os.environ[f"{provider}_API_BASE"] = address
        os.environ[f"{provider}_BASE_URL"] = address

    # In the mode `responses`, LiteLLM sends the whole conversation each time, as the gateway requires.
    api = os.environ["LOOPYARD_API"]
    provider = "anthropic" if api == "anthropic" else "openai"
    facts: dict[str, str | int] = {
        "litellm_provider": provider,
        "mode": "responses" if api == "openai-responses" else "chat",
    }
    if window := os.environ.get("LOOPYARD_CONTEXT_WINDOW"):
        facts["max_input_tokens"] = int(window)
    if cap := os.environ.get("LOOPYARD_MAX_OUTPUT_TOKENS"):
        facts["max_output_tokens"] = int(cap)

    name = f"{provider}/{os.environ['LOOPYARD_MODEL']}"
    litellm.register_model({name: facts})
    return name


def read_servers(folder: str) -> list[MCPServerConfig]:
    servers = json.loads(Path(folder, "claude.json").read_text())["mcpServers"]
    configs = []
    for name, server in servers.items():
        config = MCPServerConfig(
            name=name,
            transport=server.get("type", "stdio"),
            url=server.get("url"),
            command=server.get("command"),
            args=server.get("args") or [],
        )
        # Harbor would refuse a header whose secret has been filled in.
        configs.append(config.model_copy(update={"headers": server.get("headers", {})}))
    return configs


def require_runnable(config: AgentConfig, skills: str, servers: str) -> None:
    name = config.name
    if name in LOOPS:
        raise AdapterError(f"`{name}` calls no model. Use the loop `{LOOPS[name]}`")

    kind = AgentFactory.get_agent_class_from_config(config)
    if issubclass(kind, BaseInstalledAgent):
        raise AdapterError(
            f"`{name}` is one of Harbor's installed agents, which download themselves into the sandbox, "
            "and it has no network. Use one of Loopyard's presets, or describe the agent with `install` and `start`"
        )
    if skills and not kind.capabilities.skills:
        raise AdapterError(f"`{name}` does not declare `capabilities.skills`, and the trial has skills")
    if servers and not kind.capabilities.mcp_servers:
        raise AdapterError(f"`{name}` does not declare `capabilities.mcp_servers`, and the trial has servers")
    if issubclass(kind, Terminus2) and config.kwargs.get("use_responses_api"):
        raise AdapterError(
            "`use_responses_api` leaves the conversation with the provider, which the gateway refuses. "
            "Remove it: the provider's `api` chooses the API"
        )


def build_agent(paths: TrialPaths, skills: str, servers: str) -> BaseAgent:
    if "HARBOR_AGENT" not in os.environ:
        raise AdapterError("the program names no agent. Give it a `harbor_agent`")
    options = json.loads(os.environ.get("HARBOR_AGENT_OPTIONS", "{}"))
    config = AgentConfig(name=os.environ["HARBOR_AGENT"], model_name=connect_model(), kwargs=options)
    require_runnable(config, skills, servers)

    additions: dict[str, Any] = {}
    if skills:
        additions["skills_dir"] = skills
    if servers:
        additions["mcp_servers"] = read_servers(servers)
    agent = AgentFactory.create_agent_from_config(config, logs_dir=paths.agent_dir, **additions)
    agent.session_id = paths.trial_dir.name

    # Only a Harbor task has Harbor's usual folder for them.
    if not os.access(agent.environment_logs_dir, os.W_OK):
        agent.environment_logs_dir = PurePosixPath(paths.agent_dir)

    # To record its terminal, Terminus 2 would download asciinema.
    if isinstance(agent, Terminus2) and "record_terminal_session" not in options:
        agent.options = agent.options.model_copy(update={"record_terminal_session": False})
    return agent


async def set_up(skills: str, servers: str) -> tuple[BaseAgent, Sandbox]:
    paths = TrialPaths(Path(tempfile.mkdtemp(prefix="harbor-", dir=os.environ["LOOPYARD_STATE"])))
    paths.agent_dir.mkdir()
    sandbox = Sandbox(paths, task_variables(paths.trial_dir))
    agent = build_agent(paths, skills, servers)

    if not shutil.which("bash"):
        raise AdapterError("Harbor's agents need bash, and the task's image has none")
    # Terminus 2 would try to download another.
    if isinstance(agent, Terminus2) and (tmux := await sandbox.exec("tmux -V")).return_code != 0:
        raise AdapterError(f"tmux does not run in the task's image: {tmux.stdout}")

    with sandbox.scoped_exec_env(agent.extra_env):
        await asyncio.wait_for(agent.setup(environment=sandbox), agent.DEFAULT_SETUP_TIMEOUT_SEC)
    if isinstance(agent, Terminus2):
        await asyncio.sleep(FIRST_PROMPT_SECONDS)
    return agent, sandbox


async def main(skills: str, servers: str) -> NoReturn:
    sys.path.insert(0, AGENT_FOLDER)
    try:
        instruction = Path(os.environ["LOOPYARD_ASSIGNMENT"]).read_text()
        agent, sandbox = await set_up(skills, servers)
    except Exception as error:  # noqa: BLE001
        fail(FAULT, error)

    try:
        with sandbox.scoped_exec_env(agent.extra_env):
            await agent.run(instruction=instruction, environment=sandbox, context=AgentContext())
    except Exception as error:  # noqa: BLE001
        fail(FAULT if isinstance(error, FAULTS) else CRASHED, error)
    leave(0)


def fail(status: int, error: Exception) -> NoReturn:
    if isinstance(error, AdapterError):
        print(error, file=sys.stderr)
    else:
        traceback.print_exception(error)
    leave(status)


def leave(status: int) -> NoReturn:
    """Exits at once. A thread or a task that the agent has left behind would use up the agent's time."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
