//! From a leaderboard to the reason that a trial failed.

use loopyard_testkit::{Asked, Browser, ModelServer, Say};

use super::{HOSTILE, assert_text, markup};
use crate::project::{Project, Ran, diligent, fields};

/// Has 120 tests, and each one that fails gives its reason on its second line.
const RUNNER: &str = r#"
grep -q mended answer && is_mended=yes
{
    echo '<testsuite>'
    for i in $(seq 120); do
        echo "<testcase classname='suite' name='case_$i'>"
        [ -n "$is_mended" ] || printf '<failure message="AssertionError">AssertionError\nThe reason is number %s.</failure>' $i
        echo '</testcase>'
    done
    echo '</testsuite>'
} > "$1"
"#;

/// A model that writes a vast lock file, and hides one bad edit two thirds of the way through so many turns.
fn careless(asked: &Asked, turns: usize) -> Say {
    match asked.turn() + 1 {
        1 => Say::bash(r"seq 12000 > a.lock; printf '\033[31mred\033[0m words\n'"),
        2 => Say::write("notes", HOSTILE),
        turn if turn == turns * 2 / 3 => Say::bash("sed -i s/broken/ruined/ answer"),
        turn if turn == turns => Say::text("All the tests pass now."),
        _ => Say::call("read_file", r#"{"path": "answer"}"#),
    }
}

/// A finished sweep, in which one arm is careless for so many turns, one is right, and one is right but never stops.
fn sweep(turns: usize) -> Project {
    let model = ModelServer::start(move |asked| match asked.model() {
        "careless" => careless(asked, turns),
        "endless" if asked.turn() > 0 => Say::bash("true"),
        _ => diligent(asked),
    });
    let arms = [("careless", turns), ("endless", 2), ("agent", 2)].map(|(model, turns)| {
        format!("[[arms]]\nname = '{model}'\nloop = 'solo'\nagent = 'lab/{model}'\nlimits.turns = {turns}\n")
    });
    let project = Project::new(&model, "", &arms.concat());
    project.0.write("tasks/one/task.toml", "[tests]\ncommand = 'sh check.sh $LOOPYARD_JUNIT'\n");
    project.0.write("tasks/one/grading/check.sh", RUNNER);
    let mut run = project.start("run sweep.toml --label commit=abc123");
    run.wait_patiently();
    Ran::of(run).expect(0);
    project
}

/// Three clicks, from the leaderboard.
fn find_the_bad_edit(browser: &Browser, turn: usize) {
    browser.click("//tbody//a[.='careless']");
    browser.click("//tbody//a[.='one']");
    browser.click("//summary[starts-with(., 'answer')]//a");

    browser.wait_for("Transcript of");
    assert_eq!(browser.texts(".turn[open] .name"), [format!("Turn {turn}")]);
    assert!(browser.texts(".turn[open]")[0].contains("sed -i s/broken/ruined/ answer"));
    browser.wait_until("(top => top >= 0 && top < innerHeight)(document.querySelector(':target').getBoundingClientRect().top)");
}

#[test]
fn a_failure_is_followed_from_the_leaderboard_to_its_turn_its_diff_and_its_tests() {
    let project = sweep(150);
    let (_viewer, browser) = project.view();
    let leaderboard = browser.evaluate("location.href").as_str().unwrap().to_owned();
    browser.inspect("failures");

    find_the_bad_edit(&browser, 100);
    assert_eq!(browser.texts(".turn .name").len(), 150);
    assert!(browser.evaluate("document.body.scrollHeight").as_u64().unwrap() < 6000);
    assert_eq!(browser.texts("#turn-1 pre")[2], "red words\n[exit status 0]");
    assert_text(&browser, 1);

    browser.back();
    every_file_and_failure_is_on_a_page(&browser);
    browser.back();
    two_trials_are_side_by_side(&browser);

    // A trial that ran into a limit is a failure, though its tests passed.
    browser.open(&leaderboard);
    browser.click("//a[.='All trials']");
    browser.click("//option[.='failure']");
    browser.click("//button[.='Filter']");
    browser.wait_for("2 trials");
    assert_eq!(browser.texts("tbody td:nth-of-type(2)"), ["careless", "endless"]);
    browser.open(&leaderboard);
    browser.click(
        "//a[contains(@href, 'detail=turns')][normalize-space(.)='1'][contains(@href, 'arm=endless')]",
    );
    browser.wait_for("1 trial");
    assert_eq!(browser.texts("tbody td:nth-of-type(2)"), ["endless"]);

    browser.open(&leaderboard);
    browser.click("//a[.='commit=abc123']");
    assert!(browser.wait_for("1 sweep").contains("commit=abc123"));

    let report = project.0.write("report.html", project.run("report test --format html").expect(0).out);
    browser.open(&format!("file://{}", report.display()));
    let facts = browser.texts(".facts")[0].clone();
    let day = format!("from {:.10} ", fields(&project.run("list --json").json()[0], "started_at"));
    for fact in [day.as_str(), "commit = abc123", "1 task, with 1 repeat of each: one", "careless: 150 turns"]
    {
        assert!(facts.contains(fact), "{facts}");
    }
    browser.inspect("html-file");
}

/// It begins on the careless trial's page, and ends on the page of its tests.
fn every_file_and_failure_is_on_a_page(browser: &Browser) {
    browser.wait_for("3 files, +12002 −1");
    assert_eq!(
        browser.texts(".file > summary"),
        [
            "a.lock new, +12000 −0 Edited in turn 1",
            "answer +1 −1 Edited in turn 100",
            "notes new, +1 −0 Edited in turn 2"
        ]
    );
    assert_eq!(browser.texts(".file[open] .removed"), ["-broken"]);
    browser.inspect("failed-trial");
    browser.click("//a[.='As plain text']");
    browser.wait_for("+12000");
    assert_eq!(browser.evaluate("document.contentType"), "text/plain");
    browser.back();

    browser.click("//a[.='All 120 tests that did not pass']");
    browser.click("//summary[span='suite::case_99']");
    browser.wait_for("AssertionError\nThe reason is number 99.");
    let reasons = browser.texts(".test pre");
    assert!((1..=120).all(|case| reasons.contains(&format!("AssertionError\nThe reason is number {case}."))));
    browser.inspect("tests");
}

/// It begins on the careless trial's page.
fn two_trials_are_side_by_side(browser: &Browser) {
    browser.click("//a[.='Compare with another trial of this task']");
    browser.click("//tr[td='agent']//a[.='Side by side']");
    browser.wait_for("120 tests came out differently");
    assert!(browser.texts(".sides > :first-child .added").contains(&"+ruined".to_owned()));
    assert_eq!(browser.texts(".sides > :last-child .added"), ["+mended"]);
    assert!(browser.texts(".sides .added").iter().any(|line| line.contains(markup())));
    assert_text(browser, 2);
    browser.inspect("side-by-side");
}

#[test]
fn six_hundred_turns_are_paged_and_each_can_be_linked_to() {
    let project = sweep(600);
    let (_viewer, browser) = project.view();

    find_the_bad_edit(&browser, 400);
    browser.wait_for("201 to 400 of 600 turns");
    browser.inspect("long-transcript");

    browser.click("//a[.='Next page']");
    browser.click("//summary[span='Turn 600']");
    browser.click("//details[@id='turn-600']//a[.='Link to this turn']");
    browser.wait_until("location.hash == '#turn-600'");
    assert!(browser.texts(".turn[open]")[0].contains("All the tests pass now."));
}
