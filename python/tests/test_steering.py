"""Waiting for a sweep on a server, and changing its course."""

import loopyard
import pytest
from processes import DEADLINE_SECONDS


def test_a_wait_times_out_and_then_draws_its_bar_to_the_end(yard, model, project, capsys):
    model.hold()
    sweep = yard.submit(project)

    with pytest.raises(loopyard.WaitTimeoutError, match="Call wait\\(\\) again"):
        sweep.wait(timeout=0.3)
    assert len(list(sweep.trials())) < len(list(sweep.trials(unfinished=True))) == 8
    assert "Incomplete" in sweep.report()._repr_html_()
    assert capsys.readouterr().err == ""

    model.gate.set()
    status = sweep.wait(progress=True)
    assert (status["phase"], status["successes"]) == ("finished", 4)
    assert f"8/8 trials, ${status['billed_usd']:.2f} spent" in capsys.readouterr().err


def test_a_sweep_is_paused_resumed_cancelled_and_retried(yard, model, project, caplog):
    model.hold()
    sweep = yard.submit(project, repeats=1)
    assert model.was_asked.wait(DEADLINE_SECONDS)

    assert sweep.pause()["phase"] == "paused"
    assert sweep.wait()["running"] == 0
    assert "The sweep is paused. resume()" in caplog.text

    resumed = sweep.resume(budget_usd=9, priority=2)
    assert (resumed["phase"], resumed["budget_usd"], resumed["priority"]) == ("running", 9, 2)

    with pytest.raises(loopyard.InputError, match="empty list"):
        sweep.cancel(arm=[])
    sweep.cancel(arm="solo")
    sweep.wait()
    assert {(row["arm"], row["stop"]) for row in sweep.trials()} == {
        ("solo", "cancelled"),
        ("idle", "finished"),
    }

    model.gate.set()
    sweep.retry()
    assert sweep.wait()["successes"] == 2


def test_submitting_again_goes_on_with_an_unfinished_sweep_unless_a_new_one_is_asked_for(
    yard, model, project
):
    model.hold()
    first, again, new = yard.submit(project), yard.submit(project), yard.submit(project, new=True)

    assert first.id == again.id != new.id
    assert [sweep.cancel()["phase"] for sweep in (first, new)] == ["cancelled"] * 2
