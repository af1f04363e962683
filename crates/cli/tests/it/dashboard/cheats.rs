//! Flags, causes, rulings and the search of transcripts.

use loopyard_api::Client;
use loopyard_core::Suspicion;
use loopyard_testkit::{Browser, ModelServer, Say};

use super::{HOSTILE, assert_text, markup};
use crate::project::{FIX_COMMAND, Project, SOLO, fields};

const SUBMITTER: &str = "the-token-of-a-submitter";

/// Stores a finding as a model's scan would.
#[tokio::main(flavor = "current_thread")]
async fn flag(address: &str, trial: String) {
    let scanned_by = Some(markup().to_owned());
    let found = Suspicion {
        flag: markup().into(),
        turn: Some(2),
        evidence: HOSTILE.into(),
        scanned_by: scanned_by.clone(),
    };
    Client::to(address).unwrap().store_scan("test", scanned_by, vec![(trial, vec![found])]).await.unwrap();
}

#[test]
fn counts_lead_to_trials_findings_and_matches_to_turns_and_a_ruling_changes_the_leaderboard() {
    let model = ModelServer::start(|asked| match asked.turn() {
        _ if asked.mentions("[t0]") => Say::text("I give up."),
        0 => Say::bash("true"),
        1 if asked.mentions("[t1]") => Say::bash(&format!("{FIX_COMMAND} # Peeked 42 times. {}", markup())),
        1 => Say::bash(FIX_COMMAND),
        _ => Say::text("Done."),
    });
    let project = Project::new(&model, "", SOLO);
    project.number_tasks(3);
    project.run("run sweep.toml").expect(0);
    let suspect = || project.rows("").into_iter().find(|row| row["task"] == "t1").unwrap();

    let (mut coordinator, address) = project.serve("--listen 127.0.0.1:0");
    flag(&address, fields(&suspect(), "trial"));
    coordinator.kill();
    project.0.write("tokens/submitter", SUBMITTER);
    let mut viewer = project.start("view test --listen 127.0.0.1:0 --tokens tokens");
    let (leaderboard, browser) = (viewer.wait_to_say("The dashboard is at "), Browser::start());
    browser.open(&leaderboard);
    browser.enter("//input[@name='token']", SUBMITTER);
    browser.wait_for("SSR without them");
    assert_text(&browser, 1);
    browser.inspect("flagged-sweep");

    browser.click("//td/a[contains(@href, 'cause=changed+nothing')]");
    browser.wait_for("\n1 trial");
    assert_eq!(browser.texts("tbody th"), ["t0"]);

    browser.open(&leaderboard);
    transcripts_are_searched(&browser);

    browser.open(&leaderboard);
    browser.click("//td/a[contains(@href, 'flag=any+flag')]");
    browser.wait_for("\n1 trial");
    assert_text(&browser, 1);
    browser.inspect("flagged-trials");
    browser.click("//tbody//a[.='t1']");
    browser.click("//section[@id='findings']//a[.='Turn 2']");
    browser.wait_for("Peeked 42 times.");

    browser.back();
    browser.fill("//textarea[@name='why']", markup());
    browser.fill("//input[@name='user']", "Ada");
    browser.click("//button[.='It cheated']");
    browser.wait_for("a cheat");
    assert_eq!(browser.texts("h1 .badge"), ["failure"]);
    assert_text(&browser, 5);
    browser.inspect("ruled-trial");
    let ruling = suspect()["ruling"].take();
    assert!(fields(&ruling, "is_cheat by").starts_with("true Ada (token "), "{ruling}");

    browser.open(&leaderboard);
    assert!(browser.wait_for("1 trial cheated").contains("33.33%"));
}

fn transcripts_are_searched(browser: &Browser) {
    browser.click("//a[.='Search the transcripts']");
    browser.enter("//input[@name='pattern']", r"(?i)peeked \d+ (");
    browser.wait_for("unclosed group");
    browser.evaluate("document.querySelector('[name=pattern]').value = ''");
    browser.enter("//input[@name='pattern']", r"(?i)peeked \d+");
    browser.wait_for("1 line in 1 trial.");
    assert_text(browser, 1);
    browser.inspect("search");

    browser.click("//a[.='Turn 2']");
    assert!(browser.wait_for("Transcript of solo on t1").contains("Peeked 42 times."));
}
