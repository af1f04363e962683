//! Answering cards, and the regression tests that come of it, run by the real frameworks.

use std::{fs, process::Command};

use loopyard_testkit::{ModelServer, Process, Say, output_of};
use serde_json::{Value, json};

use super::*;
use crate::project::Ran;

fn two_cards(asked: &Asked) -> Say {
    match step(asked) {
        Step::Review => Say::text(json!({"decisions": [limit(), negative()]})),
        _ => sound(asked),
    }
}

/// Answers the first card A and the second B, and returns the tests' paths.
fn answer_both(project: &Project, audit: &str) -> [String; 2] {
    let cards = project.run(&format!("{audit} --json")).expect(0).json();
    assert_eq!(each(&cards["decisions"], "status"), ["verified"; 2], "{cards}");
    let ids = each(&cards["decisions"], "id");
    project.0.write("answers", format!("{} = A\n{}: b  # Not so.\n", ids[0], ids[1]));

    let after = project.run("audit app --answers answers --by tester --json").expect(0).json();

    assert_eq!(after["decisions"], json!([]));
    [0, 1].map(|index| after["answered"][index]["test"].as_str().unwrap().to_owned())
}

fn run_in_app(project: &Project, line: &str) -> Ran {
    let mut command = Command::new("sh");
    Ran::of(Process::start(
        command.args(["-c", line]).current_dir(project.0.join("app")).env("PYTHONDONTWRITEBYTECODE", "1"),
    ))
}

#[test]
fn choice_a_passes_and_choice_b_fails_until_the_code_is_changed() {
    let server = ModelServer::start(two_cards);
    let project = wallet(&server);
    let before = files(&project.0.join("app"));

    let [a, b] = answer_both(&project, AUDIT);

    let mut after = files(&project.0.join("app"));
    after.retain(|(path, _)| *path != a && *path != b);
    assert_eq!(after, before);
    assert_eq!(server.calls(), 1);
    assert!(
        project
            .0
            .read(&format!("app/{b}"))
            .contains(&format!("Chosen: by tester, at {}", &jiff::Timestamp::now().to_string()[..3]))
    );

    let pytest =
        |test: &str| run_in_app(&project, &format!("/usr/bin/python3 -m pytest -p no:cacheprovider {test}"));
    pytest(&a).expect(0).says("1 passed");
    pytest(&b).expect(1).says("ValueError: negative");
    project.0.write("app/wallet.py", WALLET.replace("amount < 0", "False"));
    pytest(&b).expect(0).says("1 passed");
}

#[test]
fn a_project_with_no_tests_gets_them_for_unittest() {
    let server = ModelServer::start(two_cards);
    let project = wallet(&server);
    fs::remove_dir_all(project.0.join("app/tests")).unwrap();

    answer_both(&project, AUDIT);

    run_in_app(&project, "/usr/bin/python3 -m unittest discover tests")
        .expect(1)
        .says("Ran 2 tests")
        .says("FAILED (errors=1)");
}

#[test]
fn each_of_javascripts_frameworks_passes_choice_a_and_fails_choice_b() {
    let tools = loopyard_testkit::Folder::with(&[]);
    let install = "install --silent --no-audit --no-fund --no-update-notifier --ignore-scripts jest@29 mocha@10 vitest@2";
    output_of(Command::new("npm").args(install.split(' ')).arg("--prefix").arg(tools.path()));

    let typed =
        ("src/fee.ts", "export const fee = (amount: number) => Math.max(amount, 2);\n", "await import");
    let module = ("src/fee.js", "export const fee = (amount) => Math.max(amount, 2);\n", "await import");
    let common = ("src/fee.js", "exports.fee = (amount) => Math.max(amount, 2);\n", "require");
    for (runner, kind, (file, code, load)) in [
        ("node --test", "module", module),
        ("node --test", "commonjs", common),
        ("jest", "commonjs", common),
        ("jest", "commonjs", (common.0, common.1, "await import")),
        ("mocha", "module", module),
        ("vitest run", "module", typed),
    ] {
        let card = move |amount: u32| -> Value {
            let (test, twin) = (
                format!("assert.equal(fee({amount}), 2);"),
                format!("assert.equal(fee({amount}), {amount});"),
            );
            let mut card = scenario(&format!("The fee on {amount} is 2."), &test, &twin);
            (card["file"], card["setup"]) =
                (file.into(), format!("const {{ fee }} = {load}('./{file}');").into());
            card
        };
        let server = ModelServer::start(move |_| Say::text(json!({"decisions": [card(0), card(1)]})));
        let project = wallet(&server);
        project.0.write(&format!("app/{file}"), code);
        project.0.write("app/package.json", json!({"type": kind, "scripts": {"test": runner}}).to_string());
        std::os::unix::fs::symlink(tools.join("node_modules"), project.0.join("app/node_modules")).unwrap();

        let [a, b] = answer_both(&project, AUDIT);

        let run = |test: &str| run_in_app(&project, &format!("PATH=node_modules/.bin:$PATH {runner} {test}"));
        run(&a).expect(0);
        run(&b).expect(1).says("strictly");
    }
}

#[test]
fn an_answered_decision_is_not_asked_again_even_after_the_code_changes() {
    let server = ModelServer::start(two_cards);
    let project = wallet(&server);
    project.0.write("keys", "what?\na\n\n");
    let mut asking = project.command(&format!("{AUDIT} --ask"));
    let said = asking.stdin(fs::File::open(project.0.join("keys")).unwrap()).output().unwrap().stderr;
    assert_eq!(
        String::from_utf8_lossy(&said).matches("Wrote app/tests/test_decision_spending_over_50").count(),
        1
    );

    let stored = project.run(&format!("{AUDIT} --json")).expect(0).says("nothing is spent").json();
    project.0.write("app/wallet.py", format!("# A new first line.\n{WALLET}"));
    let fresh = project.run(&format!("{AUDIT} --json")).expect(0).says("wallet.py has changed since").json();

    for findings in [stored, fresh] {
        assert_eq!(each(&findings["decisions"], "description"), ["Spending -1 is an error."]);
    }
    let [first, second] = server.asked().try_into().unwrap();
    assert!(!first.mentions("S5") && second.mentions("S5: Spending over 50 is refused."));
}

#[test]
fn a_file_with_one_wrong_answer_writes_nothing() {
    let server = ModelServer::start(two_cards);
    let project = wallet(&server);
    let cards = project.run(&format!("{AUDIT} --json")).expect(0).json();
    let (id, before) = (each(&cards["decisions"], "id")[0], files(&project.0.join("app")));

    for (second, message) in [
        ("zzzzzz A".to_owned(), "answers:2: the audit has no card `zzzzzz`"),
        (format!("{id} C"), "is not followed by A or B"),
        (format!("{id} B"), "line 1 answers"),
    ] {
        project.0.write("answers", format!("{id} A\n{second}\n"));
        project.run(&format!("{AUDIT} --answers answers")).expect(2).says(message);
    }

    assert_eq!(files(&project.0.join("app")), before);
}
