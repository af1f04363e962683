"""Runs a peer harness against a model server, with no container.

Usage: peers.py mini-swe-agent|inspect URL TRIALS CONCURRENCY
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor


def mini_swe_agent(url: str, trials: int, concurrency: int) -> None:
    # These keep it from fetching a price list, and from refusing a model that is not on one.
    os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_COST_TRACKING": "ignore_errors"}
    os.environ |= {"MSWEA_SILENT_STARTUP": "1", "MSWEA_GLOBAL_CONFIG_DIR": os.getcwd()}

    import litellm.cost_calculator  # noqa: F401  # Threads that import it at the same time deadlock.
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.environments.local import LocalEnvironment
    from minisweagent.models.litellm_model import LitellmModel

    def trial(_: int) -> None:
        model = LitellmModel(model_name="openai/instant", model_kwargs={"api_base": url, "api_key": "none"})
        settings = {"system_template": "Work.", "instance_template": "{{task}}", "cost_limit": 0}
        DefaultAgent(model, LocalEnvironment(), **settings).run("Run the commands.")

    with ThreadPoolExecutor(concurrency) as pool:
        list(pool.map(trial, range(trials)))


def inspect(url: str, trials: int, concurrency: int) -> None:
    # It runs each command in a login shell, which the user's own profile would slow.
    os.environ |= {"INSTANT_BASE_URL": url, "INSTANT_API_KEY": "none", "HOME": os.getcwd()}

    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import bash

    samples = [Sample(input="Run the commands.") for _ in range(trials)]
    task = Task(dataset=samples, solver=[use_tools(bash()), generate()], sandbox="local")
    # By default it would cut each command's output, and so send less than the others.
    settings = {"display": "none", "max_connections": concurrency, "max_tool_output": 1 << 20}
    eval(task, model="openai-api/instant/instant", **settings)


if __name__ == "__main__":
    name, url, trials, concurrency = sys.argv[1:]
    {"mini-swe-agent": mini_swe_agent, "inspect": inspect}[name](url, int(trials), int(concurrency))
