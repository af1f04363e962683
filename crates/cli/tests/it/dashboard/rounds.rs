//! The reports and contracts of a controlled trial.

use loopyard_testkit::{ModelServer, Say};

use super::{HOSTILE, assert_text};
use crate::project::{CONTROLLED, FIX_COMMAND, Project, role};

#[test]
fn a_report_is_laid_out_a_citation_leads_to_its_turn_and_an_invalid_contract_has_its_reason() {
    let model = ModelServer::start(|asked| match (role(asked), asked.turn()) {
        ("controller", 0) => Say::contract("advance", "Go on from [E2]."),
        ("controller", _) => Say::contract("advance", " "),
        ("reporter", _) => Say::report(&format!("It is mended [E1-E2]. {HOSTILE}")),
        (_, 0) => Say::bash("true"),
        (_, 1) => Say::bash(FIX_COMMAND),
        _ => Say::text("Handing back."),
    });
    let project = Project::new(&model, "", CONTROLLED);
    project.run("run sweep.toml").expect(0);
    let (_viewer, browser) = project.view();
    browser.click("//a[.='All trials']");
    browser.click("//tbody//a[.='one']");

    browser.wait_for("The whole transcript");
    let tiles = browser.texts(".tiles > div");
    assert!(
        tiles.contains(&"Agent's turns4".into()) && tiles.contains(&"Turns, in all roles8".into()),
        "{tiles:?}"
    );
    assert_eq!(browser.texts("thead th")[3], "Agent's turns");

    browser.click("//a[.='Round 2']");
    browser.wait_for("This is not valid: the goal is blank.");
    assert_eq!(browser.texts(".turn .name"), ["Turn 4", "Turn 7", "Turn 8"]);
    assert!(browser.texts("main > .facts > dt").contains(&"verification and evidence".to_owned()));
    assert_text(&browser, 1);
    browser.inspect("invalid-contract");

    browser.click("//a[.='Previous round']");
    browser.click("//dd[.='Go on from [E2].']/a");
    browser.wait_for("Transcript of");
    assert_eq!(browser.texts(".turn[open] > summary > :not(.gist)"), ["Turn 2", "E2"]);
    assert!(browser.texts(".turn[open]")[0].contains(FIX_COMMAND));
    browser.inspect("controlled-transcript");
}
