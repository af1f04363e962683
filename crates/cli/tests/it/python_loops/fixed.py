"""LoopArena's `fixed`, written again."""

import itertools


def run(trial):
    agent = trial.agent()
    for number in itertools.count(1):
        words = agent.work(f"{trial.instruction}\n\n{trial.options['restatement']}")
        if number > 1 and words.rstrip().splitlines()[-1].strip() == "Goal complete.":
            return words
        trial.end_round("restate", words)
