"""On a server and in a home, results are those that the command line prints."""

import json
from datetime import date, datetime, timedelta, timezone

import loopyard
import pytest
from processes import json_lines
from projects import SOLO


def test_trials_and_rounds_are_the_lines_of_export(place):
    sweep = place.sweep
    trials = sweep.trials()

    assert list(trials) == json_lines(place.command("export", sweep.id))
    assert [row["success"] for row in trials if row["arm"] == "solo"] == [True] * 4
    assert [row["arm"] for row in sweep.trials(arm="idle")] == ["idle"] * 4
    assert list(sweep.rounds()) == json_lines(place.command("export", sweep.id, "--rounds"))
    assert len(list(sweep.rounds())) == 8


def test_a_frame_has_a_column_for_each_field(place):
    for rows in (place.sweep.trials(), place.sweep.rounds()):
        frame, expected = rows.to_pandas(), list(rows)

        assert list(frame.columns) == list(expected[0])
        for name in ("trial", "arm", "cost_usd", "tests_passed"):
            assert frame[name].tolist() == [row[name] for row in expected]
    assert place.sweep.report().to_pandas()[["arm", "ssr"]].values.tolist() == [["solo", 1], ["idle", 0]]


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({}, ""),
        ({"arm": "solo", "task": ["one"], "detect": 20}, "--arm solo --task one --detect 20"),
        ({"by": ["loop", "task"], "label": {"team": "red"}}, "--by loop,task --label team=red"),
        ({"model": "openai/scripted", "as_released": True}, "--model openai/scripted --as-released"),
        ({"loop": "idle", "since": date(2020, 1, 1)}, "--loop idle --since 2020-01-01"),
    ],
)
def test_a_report_is_what_the_command_prints(place, keywords, flags):
    printed = place.command("report", place.sweep.id, "--json", *flags.split())

    assert place.sweep.report(**keywords) == json.loads(printed)


def test_times_are_compared_in_their_own_zones(place):
    # By the clock's face it is still to come, and in truth it is past.
    past = (datetime.now(timezone.utc) - timedelta(hours=1)).astimezone(timezone(timedelta(hours=9)))

    assert place.sweep.report(since=past)["tasks"] == 2
    with pytest.raises(loopyard.NotFoundError):
        place.sweep.report(until=past)


def test_sweeps_are_listed_found_pooled_and_compared(place, project):
    yard = place.yard
    worse = yard.submit(
        {"name": "worse", "tasks": ["tasks/*"], "arms": [{"name": "solo", "loop": "idle"}]},
        folder=project.parent,
    )
    status = worse.wait()

    assert yard.sweeps()[0] == status == json.loads(place.command("list", "--json"))[0]
    assert yard.sweep("worse").id == yard.sweep(worse.id[:8]).id == worse.id
    assert yard.report("finished", worse) == json.loads(
        place.command("report", "finished", worse.id, "--json")
    )

    comparison = yard.compare(place.sweep, "worse")
    assert comparison == json.loads(place.command("compare", place.sweep.id, "worse", "--json"))
    assert "-100.0%" in comparison._repr_html_()


def test_events_are_the_lines_of_watch(place):
    events = list(place.sweep.events())

    assert events == json_lines(place.command("watch", place.sweep.id, "--from-start", "--json"))
    assert sorted(event["kind"] for event in events) == ["result"] * 8 + ["round"] * 8 + ["status"]
    assert [event["kind"] for event in place.sweep.events(from_start=False)] == ["status"]


def test_transcripts_and_diffs_are_those_of_show(place):
    sweep = place.sweep
    row = next(iter(sweep.trials(arm="solo")))
    shown = json.loads(place.command("show", row["trial"], "--json"))

    assert sweep.transcript(row) == sweep.transcript(row["trial"], round=1) == shown["transcript"]
    assert "Fix the answer." in json.dumps(shown["transcript"])
    assert sweep.diff(row) == sweep.diff(row["trial"], round=1) == shown["diff"]
    assert "-broken\n+fixed é\n" in shown["diff"]


def test_a_report_draws_itself_with_its_names_escaped(place, project):
    arms = [{"name": "<img src=x>", "loop": "reference"}, {"loop": "idle"}]
    sweep = place.yard.submit(project, name="<script>$a$", arms=arms, repeats=1)
    sweep.wait()

    for figures in (sweep.report(), place.yard.compare(sweep.name, sweep.name)):
        html = figures._repr_html_()
        assert "<td>&lt;img src=x&gt;</td>" in html and "<td>100.0%</td>" in html
        assert "&lt;script&gt;" in html
        assert "<img" not in html and "<script" not in html


def test_mistakes_say_what_to_do(place, project):
    yard, sweep = place.yard, place.sweep

    with pytest.raises(loopyard.NotFoundError, match="no sweep `absent`. Give an id"):
        yard.sweep("absent")
    with pytest.raises(loopyard.NotFoundError, match="only the trials 0 to 7"):
        sweep.diff(f"{sweep.id}-99")
    with pytest.raises(loopyard.InputError, match="no arm `sool`"):
        list(sweep.trials(arm="sool"))
    with pytest.raises(loopyard.InputError, match="no filter `arms`. The choices are: arm,"):
        sweep.report(arms="solo")
    with pytest.raises(loopyard.InputError, match="no table `headline`. The choices are: .*pairs"):
        sweep.report().to_pandas("headline")
    with pytest.raises(loopyard.InputError, match="not a time"):
        sweep.report(since="yesterday")
    with pytest.raises(loopyard.InputError, match="cannot read .*absent.toml"):
        yard.submit(project.with_name("absent.toml"))


def test_a_mistake_in_a_sweep_is_shown_where_the_user_wrote_it(place, project):
    with pytest.raises(loopyard.InputError, match='^in the sweep, at `loop = "sool"`: unknown loop'):
        place.yard.submit({"tasks": ["tasks/*"], "arms": [SOLO | {"loop": "sool"}]}, folder=project.parent)

    project.write_text(project.read_text().replace('loop = "idle"', 'loop = "idol"'))
    with pytest.raises(loopyard.InputError) as refusal:
        place.yard.submit(project)
    assert str(refusal.value).startswith(f"{project}:13: unknown loop `idol`")
    assert sorted(path.name for path in project.parent.iterdir()) == ["sweep.toml", "tasks"]
