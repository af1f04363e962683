"""Coordinators that die or vanish, and connections that break."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import DEADLINE_SECONDS, Cluster, eventually, json_lines


@pytest.fixture
def cluster(tmp_path, model):
    """Each test gets its own, to break."""
    with Cluster(tmp_path, model.providers) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture
def background():
    # A test that fails must not wait for its threads, which end when the yard is closed.
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def of_trials(events):
    return [event for event in events if event["kind"] != "status"]


def test_a_sweep_is_followed_with_no_gap_or_repeat_when_its_leader_vanishes(
    cluster, yard, model, project, background
):
    model.hold()
    sweep = yard.submit(project)
    events = []
    following = background(events.extend, sweep.events())
    waiting = background(sweep.wait)
    eventually("a result has come", lambda: any(event["kind"] == "result" for event in list(events)))

    # A frozen leader closes no connection, so the client must notice its silence.
    cluster.leader.send_signal(signal.SIGSTOP)
    cluster.elect()
    model.gate.set()

    following.result(DEADLINE_SECONDS)
    assert waiting.result(DEADLINE_SECONDS)["graded"] == 8
    history = json_lines(cluster.command("watch", sweep.id, "--from-start", "--json"))
    assert of_trials(events) == of_trials(history)
    assert events[-1] == history[-1]
    assert list(sweep.trials()) == json_lines(cluster.command("export", sweep.id))


def test_a_submit_whose_answer_died_with_the_leader_starts_one_sweep(cluster, yard, project, background):
    def listed():
        return [status["sweep"] for status in json.loads(cluster.command("list", "--json"))]

    cluster.relay.loses_answers = True
    submitting = background(yard.submit, project, new=True)
    [accepted] = eventually("the leader has accepted the sweep", listed)

    cluster.leader.kill()
    cluster.leader.wait()
    assert not submitting.done()
    cluster.relay.loses_answers = False
    cluster.elect()

    assert [submitting.result(DEADLINE_SECONDS).id] == listed() == [accepted]


def test_an_export_goes_on_from_where_it_was_cut(cluster, yard, tmp_path):
    rows = ({"arm": f"arm-{n % 3}", "task": f"task-{n // 3}", "success": n % 5 == 0} for n in range(9000))
    (tmp_path / "many.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cluster.command("import", tmp_path / "many.jsonl")
    expected = json_lines(cluster.command("export", "many"))

    # The whole export takes several times as much.
    cluster.relay.cut_after = 3 << 20

    assert list(yard.sweep("many").trials()) == expected
    assert len(expected) == 9000 and cluster.relay.cuts >= 2
