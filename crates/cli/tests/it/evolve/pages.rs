//! Evolution in the dashboard.

use serde_json::json;

use super::*;
use crate::dashboard::{assert_text, markup};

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
    let crosses =
        || browser.evaluate("[...document.querySelectorAll('.wide .cross')].map(it => it.textContent)");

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
    assert_eq!(browser.texts(".test:has(.bad) .name"), ["suite::case_1", "suite::case_2", "suite::case_3"]);
    assert_eq!(browser.texts(".test .bad"), ["broke in round 2"; 3]);
    browser.inspect("evolved-round");
}

#[test]
fn an_edit_is_reviewed_on_its_trials_page_beside_its_requirements() {
    let server = ModelServer::start(|asked| match (role(asked), asked.turn()) {
        ("architect", _) => Say::text(format!(
            "<requirements><requirement><location>src</location><description>Say &quot;a &lt; b&quot;.</description>\
             <contract><![CDATA[{}]]></contract><acceptance>They do.</acceptance></requirement></requirements>",
            markup()
        )),
        (_, 0) => source(&passing(1, 15)),
        _ if asked.last().contains("Go further.") => source(&passing(1, 20)),
        _ => Say::text("Done."),
    });
    let project = project(&server, "", &format!("{EVOLVE}person_review = true"));
    project.run("run sweep.toml").expect(3);
    let (_viewer, browser) = project.view();
    let requirements = ["src", "Say \"a < b\".", markup(), "They do."];

    browser.click("//p[@id='reviews']/a");
    browser.wait_for("-le 15");
    assert_eq!(browser.texts("h1 .badge"), ["in review"]);
    assert_eq!(browser.texts("section > .reply dd"), requirements);
    assert_text(&browser, 1);
    browser.inspect("review");
    browser.fill("//textarea[@name='guidance']", "Go further.");
    browser.click("//button[.='Ask for a revision']");
    browser.wait_for("Nothing is running it.");

    project.run("resume test").expect(3);
    browser.wait_for("-le 20");
    browser.click("//button[.='Approve']");
    browser.wait_for("Nothing is running it.");
    project.run("resume test").expect(0);

    browser.click("//a[.='Round 1']");
    browser.wait_for("20/20");
    assert_eq!(browser.texts("main > .reply dd"), requirements);
}
