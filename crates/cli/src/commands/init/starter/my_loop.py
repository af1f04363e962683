"""A loop of your own. Loopyard calls `run` for each trial, and grades the workspace when it returns."""

from loopyard import Trial


def run(trial: Trial) -> str:
    agent = trial.agent()
    agent.work(trial.instruction)

    review = trial.ask(
        "reviewer", f"{trial.instruction}\n\nWhat is wrong with this change?\n\n{trial.diff()}"
    )
    trial.end_round("revise", review)

    return agent.work(f"A reviewer has read your change. Fix whatever the review is right about.\n\n{review}")
