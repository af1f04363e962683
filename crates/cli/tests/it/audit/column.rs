//! Auditing the final work of other trials: in their own sweep, and afterwards.

use loopyard_testkit::{Answer, ModelServer, Say};

use super::*;
use crate::project::{SOLO, fields};

/// An agent that writes the wallet, and models that then audit it soundly.
fn author(asked: &Asked) -> Say {
    match step(asked) {
        Step::Work if asked.turn() == 0 => Say::write("wallet.py", WALLET),
        Step::Work => Say::text("I capped it, on a whim."),
        _ => sound(asked),
    }
}

fn sweep(server: &ModelServer, keys: &str, arms: &str) -> Project {
    let project = Project::new(server, keys, arms);
    project.0.write("tasks/one/instruction.md", PLAN);
    project.0.write("tasks/one/workspace/old.py", "OLD = 5\n");
    project.0.write("tasks/one/solution/wallet.py", WALLET);
    project.0.write("tasks/one/grading/check.sh", "test -e wallet.py # secret-test\n");
    project
}

#[test]
fn silent_decisions_stand_beside_success_and_cost_and_add_to_neither() {
    let server = ModelServer::start(author);
    let arms = format!("{SOLO}[[arms]]\nloop = ['idle', 'reference']\n[audit]\nmodel = 'lab/controller'\n");
    let project = sweep(&server, "", &arms);

    project.run("run sweep.toml").expect(0).says("Silent decisions").says("$0.0180");
    project.run("report test --full").says("What did each arm decide unasked?");

    let rows = || {
        project
            .rows("")
            .iter()
            .map(|it| {
                fields(it, "arm success silent_decisions dropped_requirements turns cost_usd billed_usd")
            })
            .collect::<Vec<_>>()
    };
    let expected =
        ["solo true 1 1 2 0.006 0.012", "idle false 0 null 0 0.0 0.0", "reference true 1 1 0 0.0 0.006"];
    assert_eq!(rows(), expected);
    let review = &of_step(&server, Step::Review)[0];
    assert!(
        review.model() == "controller" && !review.mentions("- old.py") && !review.mentions("secret-test")
    );

    let trial = fields(&project.rows("")[0], "trial");
    crate::storage::age_blobs(&project);
    project.run("gc").expect(0);
    project.run("regrade test").expect(0);
    project.run(&format!("show {trial}")).expect(0).says("Spending over 50 is refused.");
    project.run(&format!("audit {trial}")).expect(0).says("Its sweep audited it");
    assert_eq!((rows(), server.calls()), (expected.map(String::from).into(), 6));
}

#[test]
fn an_audit_that_fails_costs_no_trial_its_verdict() {
    let server = ModelServer::start(|asked| match step(asked) {
        Step::Work => author(asked).into(),
        _ => Answer::error(400, "no such parameter"),
    });

    let row = sweep(&server, "", &format!("{SOLO}[audit]\nmodel = 'lab/controller'\n")).only_row();

    assert_eq!(fields(&row, "success attempts silent_decisions"), "true 1 null");
}

#[test]
fn an_audit_that_meets_a_transient_fault_goes_on_from_its_record() {
    let server = ModelServer::start(|asked| match asked.number {
        3 => Answer::error(500, "oops"),
        _ => author(asked).into(),
    });

    let row = sweep(&server, "", &format!("{SOLO}[audit]\nmodel = 'lab/controller'\n")).only_row();

    assert_eq!(fields(&row, "success turns silent_decisions dropped_requirements"), "true 2 1 1");
    assert_eq!(of_step(&server, Step::Review).len(), 1);
}

#[test]
fn an_evolved_trial_is_audited_too() {
    let server = ModelServer::start(author);

    let row =
        sweep(&server, "", "[[arms]]\nloop = 'history'\n[audit]\nmodel = 'lab/controller'\n").only_row();

    assert_eq!(fields(&row, "success target_passed silent_decisions"), "true 1 1");
}

#[test]
fn the_real_author_is_asked_in_its_own_conversation() {
    let (inside, after) = (ModelServer::start(author), ModelServer::start(author));
    let row = sweep(&inside, "", &format!("{SOLO}[audit]\nmethod = 'self-report'\n")).only_row();
    let project = sweep(&after, "", SOLO);
    let trial = fields(&project.only_row(), "trial");

    let findings = project.run(&format!("audit {trial} --method self-report --json")).expect(0).json();

    assert_eq!(fields(&row, "silent_decisions turns"), "1 2");
    assert_eq!(
        (each(&findings["decisions"], "status"), fields(&findings, "notes")),
        (vec!["unchecked"], "[]".into())
    );
    for server in [inside, after] {
        let [.., last_turn, question] = &server.asked()[..] else { panic!() };
        assert!(question.history().starts_with(last_turn.history()) && question.mentions("on a whim"));
        assert_eq!((step(question), question.model()), (Step::Author, "agent"));
    }
}

#[test]
fn a_finished_trial_is_audited_against_its_instruction() {
    let server = ModelServer::start(author);
    let project = sweep(&server, "", SOLO);
    let trial = fields(&project.only_row(), "trial");

    let findings = project.run(&format!("audit {trial} --json")).expect(0).json();

    assert_eq!(fields(&findings, "files"), r#"["wallet.py"]"#);
    assert_eq!(
        (each(&findings["decisions"], "status"), each(&findings["dropped"], "id")),
        (vec!["verified"], vec!["S4"])
    );
}

#[test]
fn a_trials_page_has_its_cards() {
    let server = ModelServer::start(author);
    let project = sweep(&server, "", &format!("{SOLO}[audit]\nmodel = 'lab/controller'\n"));
    project.run("run sweep.toml").expect(0);
    let (_viewer, browser) = project.view();

    browser.wait_for("What did each arm decide unasked?");
    browser.inspect("audited-sweep");
    browser.click("//tbody//a[.='solo']");
    browser.click("//tbody//a[.='one']");

    let shown = browser.wait_for("Given");
    assert!(shown.contains("verified") && shown.contains("wallet.py:"), "{shown}");
    browser.inspect("audited-trial");
}
