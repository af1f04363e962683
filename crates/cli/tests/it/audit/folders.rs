//! Auditing a user's folder: what is read, what is refused, and how the findings are printed.

use std::{fs, process::Command};

use loopyard_testkit::{ModelServer, Say, output_of};
use serde_json::json;

use super::*;
use crate::project::fields;

fn git(project: &Project, line: &str) {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"];
    output_of(Command::new("git").args(identity).args(line.split(' ')).current_dir(project.0.path()));
}

#[test]
fn cards_are_printed_as_text_and_nothing_in_the_folder_changes() {
    let server = ModelServer::start(sound);
    let project = wallet(&server);
    project.0.write("app/broken.py", "x = 1\ndef f(:\n");
    project.0.write("app/main.go", "package main\n");
    let before = files(&project.0.join("app"));

    let ran = project.run(AUDIT).expect(0).says("Likely cost: $");

    insta::assert_snapshot!(ran.out);
    assert_eq!(files(&project.0.join("app")), before);
}

#[test]
fn what_cannot_be_audited_is_refused_by_its_cause() {
    let server = ModelServer::start(sound);
    let project = wallet(&server);
    project.0.write("empty.md", "# Plan\n\n");
    project.0.write("answers", "abc123 A");
    project.0.write("go/main.go", "package main\n");
    project.0.write("broken/a.py", "def f(:\n");
    project.0.write("prose/README.md", "Hello.");

    for (line, message) in [
        ("app --plan empty.md --method static", "empty.md: the plan is empty"),
        ("app --method static", "--plan FILE"),
        ("app --plan absent.md --method static", "absent.md: cannot read the file"),
        ("go --plan app/PLAN.md --method static", "main.go: it is in Go"),
        ("broken --plan app/PLAN.md --method static", "a.py: it does not parse as Python, at line 1"),
        ("prose --plan app/PLAN.md --method static", "no Python, JavaScript or TypeScript source"),
        ("absent --plan app/PLAN.md", "absent: there is no such folder"),
        ("app --answers answers", "no stored audit to answer"),
        ("app --plan app/PLAN.md", "the method verified needs a model"),
        ("app --plan app/PLAN.md --method static --since main", "--since needs a git repository"),
    ] {
        project.run(&format!("audit {line}")).expect(2).says(message);
    }
}

#[test]
fn the_census_and_a_dry_run_call_no_model() {
    let server = ModelServer::start(sound);
    let project = wallet(&server);

    let census = project.run("audit app --plan app/PLAN.md --method static --json").expect(0).json();
    let outline = project.run(&format!("{AUDIT} --dry-run --json")).expect(0).json();

    assert_eq!(
        fields(&census["decisions"][0], "description lines status"),
        "A literal: LIMIT = 50 [3] unchecked"
    );
    assert_eq!(
        fields(&outline, "files decision_points sentences calls_low calls_high"),
        r#"["wallet.py"] 7 4 1 2"#
    );
    assert!(outline["cost_low_usd"].as_f64() < outline["cost_high_usd"].as_f64());
    assert!(server.asked().is_empty());
}

#[test]
fn since_a_revision_only_what_is_new_is_a_finding() {
    let server = ModelServer::start(|_| Say::text(json!({"decisions": [limit(), negative()]})));
    let project = wallet(&server);
    project.0.write(".gitignore", "home\nlocal.py\n");
    project.0.write("app/wallet.py", WALLET.replace("LIMIT = 50", "LIMIT = 500"));
    project.0.write("app/other.py", "OLD = 5\n");
    ["init --quiet", "add .", "commit --quiet -m first"].into_iter().for_each(|line| git(&project, line));
    project.0.write("app/wallet.py", WALLET);
    project.0.write("app/local.py", "TOKEN = 'secret-token'\n");
    let before = files(&project.0.join(".git"));

    for method in ["verified", "review"] {
        let findings =
            project.run(&format!("{AUDIT} --since HEAD --method {method} --json")).expect(0).json();

        assert_eq!(each(&findings["decisions"], "description"), ["Spending over 50 is refused."]);
        assert_eq!(fields(&findings, "files decision_points"), r#"["wallet.py"] 1"#);
    }
    assert!(server.asked()[0].mentions("3+ LIMIT = 50") && !server.asked()[0].mentions("secret-token"));
    assert_eq!(files(&project.0.join(".git")), before);
    project.run(&format!("{AUDIT} --since nowhere")).expect(2).says("git knows no revision `nowhere`");
}

#[test]
fn a_large_project_is_split_and_what_no_scenario_covers_is_named() {
    let server = ModelServer::start(|asked| {
        let has_wallet = asked.last().contains("- wallet.py, lines");
        Say::text(json!({"decisions": if has_wallet { vec![limit()] } else { Vec::new() }}))
    });
    let project = wallet(&server);
    for file in 0..4 {
        project.0.write(
            &format!("app/rates{file}.py"),
            (0..50).map(|it| format!("RATE_{it} = 2\n")).collect::<String>(),
        );
    }

    project
        .run(AUDIT)
        .expect(0)
        .says("in 4 parts")
        .says("Not covered by any scenario: 204 of 207 decision points")
        .says("rates3.py:1-50");

    assert_eq!(server.calls(), 4);
}

#[test]
fn a_models_words_stay_words_in_every_format() {
    let server = ModelServer::start(|_| {
        let mut card = limit();
        card["description"] = "<b>[a](b)</b> \u{1b}[2J {0}".into();
        card["file"] = "my wallet.py".into();
        card["setup"] = "wallet = __import__('my wallet').Wallet()".into();
        Say::text(json!({"decisions": [card]}))
    });
    let project = wallet(&server);
    fs::copy(project.0.join("app/wallet.py"), project.0.join("app/my wallet.py")).unwrap();

    project.run(AUDIT).expect(0).says(r"<b>[a](b)</b> \u{1b}[2J");
    project.0.write("app/cards.json", project.run(&format!("{AUDIT} --json")).out);
    project.0.write("app/NOTES.md", "Saved beside the code, which changes nothing.");
    project.run(&format!("{AUDIT} --format md")).expect(0).says(r"\<b\>\[a\](b)\</b\>");
    let sarif = project.run(&format!("{AUDIT} --format sarif")).expect(0).json();

    let result = &sarif["runs"][0]["results"][0];
    assert!(result["message"]["text"].as_str().unwrap().starts_with("<b>\\[a\\](b)</b> \u{1b}\\[2J {{0}}"));
    let place = json!({"artifactLocation": {"uri": "app/my%20wallet.py"}, "region": {"startLine": 3}});
    assert_eq!(
        (&result["ruleId"], &result["locations"][0]["physicalLocation"]),
        (&json!("silent-decision"), &place)
    );
    assert_eq!(server.calls(), 1);
}
