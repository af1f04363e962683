"""Until green: the agent is shown the visible tests' failures, until those tests pass."""

from loopyard import Trial


def run(trial: Trial) -> str:
    agent = trial.agent()
    last_words = agent.work(trial.instruction)
    if trial.test_command is None:
        return last_words

    for _ in range(trial.options.get("retries", 3)):
        tests = trial.run(trial.test_command)
        if tests.ok:
            break
        trial.end_round("retry", tests.output[-200:])
        last_words = agent.work(f"The tests fail. Fix the code.\n\n{tests.output[-8000:]}")
    return last_words
