"""Plan, then execute: one model reads the code and writes a plan, and the agent carries it out."""

from loopyard import Trial

PLANNING = "Read the code and change nothing. Then reply with a plan for this task, as numbered steps."


def run(trial: Trial) -> str:
    untouched = trial.snapshot()
    plan = trial.agent("planner").work(f"{PLANNING}\n\n{trial.instruction}")
    trial.restore(untouched)
    trial.end_round("execute", plan)

    return trial.agent().work(f"{trial.instruction}\n\nFollow this plan:\n\n{plan}")
