"""Best of n: several agents work at once, and a judge picks the work to keep."""

import re

from loopyard import Trial

QUESTION = "Which attempt does the task best? End your reply with its number."


def run(trial: Trial) -> None:
    agents = [trial.agent() for _ in range(trial.options.get("n", 3))]
    attempts = trial.work_in_parallel(agents, trial.instruction)
    trial.end_round("judge")

    shown = [f"Attempt {number}:\n{attempt.diff}" for number, attempt in enumerate(attempts, 1)]
    reply = trial.ask("judge", "\n\n".join([trial.instruction, *shown, QUESTION]))

    # A judge may not do as it is told. An exception would be an error, so the loop must allow for that.
    named = [int(word) for word in re.findall(r"\b\d{1,3}\b", reply) if 1 <= int(word) <= len(attempts)]
    best = attempts[named[-1] - 1] if named else attempts[0]
    trial.restore(best.snapshot)
