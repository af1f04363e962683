"""Running with no server, through the binary."""

import signal
import subprocess
import sys

import loopyard
import pytest
import tomlkit
from processes import DEADLINE_SECONDS, command, json_lines
from projects import SOLO


def test_run_ignores_the_server_and_draws_a_bar(project, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setenv("LOOPYARD_SERVER", "http://127.0.0.1:0")
        sweep = loopyard.run(project, home=tmp_path / "home", progress=True, arms=[{"loop": "reference"}])

    assert isinstance(sweep, loopyard.Sweep) and sweep.wait()["successes"] == 4
    assert "4/4 trials" in capsys.readouterr().err
    assert list(sweep.trials()) == json_lines(command("--home", tmp_path / "home", "export", sweep.id))


def test_a_dictionary_that_ran_out_of_budget_is_resumed_with_its_own_providers(project, model, caplog):
    plan = {"tasks": ["tasks/*"], "arms": [SOLO], **tomlkit.parse(model.providers).unwrap()}

    sweep = loopyard.run(plan, folder=project.parent, budget_usd=0.0001)
    assert sweep.status()["phase"] == "paused"
    assert "resume(budget_usd=N)" in caplog.text

    assert sweep.resume(budget_usd=50)["successes"] == 2
    assert sorted(path.name for path in project.parent.iterdir()) == ["sweep.toml", "tasks"]


def test_an_interrupt_stops_the_binary_and_the_same_call_goes_on(project, model, tmp_path):
    project.write_text(project.read_text() + model.providers)
    home = tmp_path / "home"
    model.hold()

    # A shell that starts the tests in the background has them ignore the signal.
    script = "import loopyard, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    script += f"loopyard.run({str(project)!r}, home={str(home)!r}, progress=True)"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as python:
        assert model.was_asked.wait(DEADLINE_SECONDS)
        running = loopyard.local(home).sweep(loopyard.local(home).sweeps()[0]["sweep"])
        with pytest.raises(loopyard.WaitTimeoutError):
            running.wait(timeout=0.3)

        python.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in python.communicate(timeout=DEADLINE_SECONDS)[1]
    assert running.wait()["phase"] == "interrupted"

    model.gate.set()
    again = loopyard.run(project, home=home)
    assert (again.id, again.status()["graded"]) == (running.id, 8)


def test_a_missing_binary_says_how_to_get_one(project, monkeypatch):
    monkeypatch.delenv("LOOPYARD_BINARY")
    monkeypatch.setenv("PATH", "")

    with pytest.raises(loopyard.LoopyardError, match="put the binary on PATH"):
        loopyard.run(project)
