//! Evolution in the dashboard.

use serde_json::json;

use super::*;

#[test]
fn curves_mark_regressions_and_lead_to_the_round_that_caused_one() {
    let server = ModelServer::start(|asked| match (role(asked), asked.turn()) {
        ("architect", _) => requirements(asked),
        (_, 0) if asked.model() == "agent" => {
            source(&[passing(1, 17), passing(4, 18), passing(3, 18), passing(3, 18)][round(asked) - 1])
        }
        (_, 0) => source(&passing(1, [11, 12, 18, 20][round(asked) - 1])),
        _ => Say::text("Done."),
    });
    let project = project(
        &server,
        "limits.rounds = 4",
        &EVOLVE.replace("'lab/agent'", "['lab/agent', 'lab/controller']"),
    );
    project.run("run sweep.toml").expect(0);
    let (_viewer, browser) = project.view();
    let crosses = || browser.evaluate("[...document.querySelectorAll('.cross')].map(it => it.textContent)");

    browser.wait_for("lab/agent has the highest EvoScore");
    assert_eq!(crosses(), json!(["1 trial had a regression in round 2"]));
    browser.inspect("evolution");

    browser.evaluate("document.querySelector('[name=gamma]').value = ''");
    browser.enter("//input[@name='gamma']", "3");
    browser.wait_for("lab/controller has the highest EvoScore");

    browser.click("//tbody//a[contains(., 'lab/agent')]");
    browser.click("//tbody//a[.='range']");
    browser.wait_for("3 regressions");
    assert_eq!(crosses().as_array().unwrap().len(), 1);
    browser.inspect("evolved-trial");

    browser.click("//tr[th='suite::case_1']//a");
    let shown = browser.wait_for("Round 2: widen it.");
    assert!(
        shown.contains(&format!("-{}", passing(1, 17).trim()))
            && shown.contains(&format!("+{}", passing(4, 18).trim()))
    );
    browser.inspect("evolved-round");
}
