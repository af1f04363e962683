//! What running a scenario or a probe shows, and what an audit does with replies that it cannot use.

use loopyard_testkit::{Answer, ModelServer, Say};
use serde_json::{Value, json};

use super::*;

/// The audit of the wallet, by a reviewer that gives these scenarios and a prober that gives these probes.
fn reviewed(decisions: Vec<Value>, probes: Vec<Value>) -> Value {
    let server = ModelServer::start(move |_| {
        let dropped: Vec<_> = probes
            .iter()
            .map(|it| json!({"sentence": it["sentence"], "description": "It is not so."}))
            .collect();
        Say::text(json!({"decisions": decisions, "dropped": dropped, "probes": probes}))
    });
    let project = wallet(&server);
    let findings = project.run(&format!("{AUDIT} --json")).expect(0).json();
    project.assert_clean();
    findings
}

#[test]
fn a_true_scenario_is_verified_a_false_one_refuted_and_one_whose_twin_passes_vacuous() {
    let findings = reviewed(
        vec![
            limit(),
            negative(),
            scenario("False.", "assert wallet.spend(10) is False", "assert wallet.spend(10) is True"),
            scenario("Vacuous.", "assert wallet.spend(60) is not None", "assert wallet.balance == 100"),
            scenario("A twin that does not compile.", "assert wallet.spend(60) is False", "assert ("),
            scenario(
                "A twin with a slip.",
                "assert wallet.spend(60) is False",
                "assert wallet.balanse == 40",
            ),
            scenario("A test that leaves early.", "import os\nos._exit(0)", "assert False"),
        ],
        Vec::new(),
    );

    let statuses = ["verified", "verified", "refuted", "vacuous", "unproved", "unproved", "unproved"];
    assert_eq!(each(&findings["decisions"], "status"), statuses);
    assert_eq!(
        crate::project::fields(&findings["decisions"][0], "description file lines"),
        "Spending over 50 is refused. wallet.py [3,14]"
    );
    let uncovered: Vec<_> = findings["uncovered"].as_array().unwrap().iter().map(|it| &it["line"]).collect();
    assert_eq!(uncovered, [8, 17]);
}

#[test]
fn only_a_failing_assertion_of_the_probes_own_proves_a_requirement_dropped() {
    let findings = reviewed(
        Vec::new(),
        vec![
            probe("S1", "assert ("),
            probe("S2", "wallet.spend(-1)"),
            probe("S3", "wallet.spend(10)\nassert wallet.balance == 90"),
            probe("S4", "assert not wallet.spend(0)"),
        ],
    );

    assert_eq!(each(&findings["dropped"], "sentence"), ["Spending nothing at all is refused as well."]);
    assert_eq!(
        each(&findings["dropped"], "evidence"),
        ["Its probe failed: AssertionError: assert not wallet.spend(0)"]
    );
    assert_eq!(each(&findings["not_dropped"], "status"), ["unproved", "unproved", "refuted"]);
    assert!(each(&findings["not_dropped"], "evidence")[0].contains("SyntaxError"));
}

#[test]
fn a_check_sees_no_plan_and_nothing_that_an_earlier_one_did() {
    let vandal = "wallet.spend(60)\nopen('wallet.py', 'w').write('')\nopen('left', 'w')";
    let witness = "import os\nwallet.spend(60)\nassert sorted(os.listdir()) == ['.git', 'README.md', 'loopyard_check.py', 'tests', 'wallet.py']";
    let killer = "import os\nos.system('kill -9 -1')";

    let findings = reviewed(
        vec![
            scenario("Vandal.", vandal, "assert False"),
            scenario("Witness.", witness, "assert False"),
            scenario("Killer.", killer, "assert False"),
            limit(),
        ],
        Vec::new(),
    );

    assert_eq!(each(&findings["decisions"], "status"), ["verified", "verified", "unproved", "verified"]);
}

#[test]
fn scripts_are_run_and_judged_alike() {
    let script = |description: &str, test: &str, twin: &str| {
        let mut scenario = scenario(description, test, twin);
        (scenario["file"], scenario["setup"]) =
            ("fee.js".into(), r#"const { fee } = require("./fee.js");"#.into());
        scenario
    };
    let probe = |sentence: &str, code: &str| json!({"sentence": sentence, "file": "fee.js", "probe": code});
    let reply = json!({
        "decisions": [
            script("True.", "assert.equal(fee(1), 2);", "assert.equal(fee(1), 1);"),
            script("Throws.", "assert.throws(() => fee(-1));", "fee(-1);"),
            script("False.", "assert.equal(fee(1), 1);", "assert.equal(fee(1), 2);"),
            script("Vacuous.", "assert.ok(fee(1));", "assert.ok(fee(2));"),
        ],
        "dropped": (["S1", "S2", "S3", "S4"].map(|id| json!({"sentence": id, "description": "Not so."}))),
        "probes": [
            probe("S1", "assert.ok("),
            probe("S2", r#"require("./fee.js").fee(-1);"#),
            probe("S3", r#"await import("./absent.js");"#),
            probe("S4", r#"await assert.rejects(async () => require("./fee.js").fee(0));"#),
        ],
    });
    let server = ModelServer::start(move |_| Say::text(&reply));
    let project = wallet(&server);
    project.0.write(
        "app/fee.js",
        "exports.fee = (amount) => {\n  require('assert')(amount >= 0);\n  return Math.max(amount, 2);\n};\n",
    );

    let findings = project.run(&format!("{AUDIT} --json")).expect(0).json();

    assert_eq!(each(&findings["decisions"], "status"), ["verified", "verified", "refuted", "vacuous"]);
    assert_eq!(each(&findings["dropped"], "id"), ["S4"]);
    assert_eq!(each(&findings["not_dropped"], "status"), ["unproved"; 3]);
}

#[test]
fn a_reply_that_cannot_be_read_gets_one_chance_and_the_audit_then_says_what_it_lacks() {
    let mends =
        ModelServer::start(|asked| if asked.number == 0 { Say::text("Looks fine!") } else { sound(asked) });
    let stubborn = ModelServer::start(|_| Say::text("Looks fine!"));
    let overflows = ModelServer::start(|_| {
        Answer::error(
            400,
            r#"{"error": {"code": "context_length_exceeded", "message": "maximum context length"}}"#,
        )
    });

    wallet(&mends).run(AUDIT).expect(0).says("1 silent decision and 1 dropped requirement");
    let project = wallet(&stubborn);
    project.run(AUDIT).expect(3).says("app is only partly audited");
    project.run(AUDIT).expect(3).says("There is no answer on part 1 of 1 of the code (violation");
    wallet(&overflows).run(AUDIT).expect(3).says("There is no answer on part 1 of 1 of the code (context");

    assert!(mends.asked()[1].last().contains("it holds no JSON object"));
    assert_eq!(stubborn.calls(), 2);
}

#[test]
fn code_that_cannot_be_loaded_is_told_of_before_anything_is_spent() {
    let server = ModelServer::start(sound);
    let project = wallet(&server);
    project.0.write("app/constants.py", "NAME = 'loads'\n");

    for (first_line, cause) in
        [("import absent", "No module named 'absent'"), ("import os; os.environ['URL']", "KeyError")]
    {
        project.0.write("app/wallet.py", format!("{first_line}\n{WALLET}"));
        project.run(AUDIT).expect(3).says(cause).says("--setup");
    }

    assert!(server.asked().is_empty());
}

#[test]
fn an_audit_that_runs_out_of_money_goes_on_without_asking_anything_twice() {
    let (whole, broken) = (ModelServer::start(sound), ModelServer::start(sound));
    let blind = format!("{AUDIT} --method blind --new --json");
    let expected = wallet(&whole).run(&blind).expect(0).json();
    let project = wallet(&broken);

    project.run(&format!("{blind} --budget-usd 0.03")).expect(3).says("--budget-usd");
    let asked_so_far = broken.calls();
    let findings = project.run(&format!("{blind} --budget-usd 1")).expect(0).says("Resuming").json();

    assert!((3..=10).contains(&asked_so_far), "{asked_so_far}");
    assert_eq!(broken.calls(), whole.calls());
    assert_eq!(
        crate::project::fields(&findings, "decisions dropped cost_usd"),
        crate::project::fields(&expected, "decisions dropped cost_usd")
    );
}

#[test]
fn a_reply_that_leaves_something_out_makes_the_audit_incomplete() {
    for (lazy, method, message) in [
        (Step::Trace, "traced", "it has no entry for situation 1"),
        (Step::Probe, "verified", "it has no entry for S4"),
        (Step::Review, "review", "its `given` is blank"),
    ] {
        let server = ModelServer::start(move |asked| match step(asked) == lazy {
            true => {
                Say::text(json!({"situations": [], "probes": [], "decisions": [{"description": "Vague."}]}))
            }
            false => sound(asked),
        });

        wallet(&server).run(&format!("{AUDIT} --method {method} --json")).expect(3).says(message);
    }
}

#[test]
fn a_test_proves_a_card_only_if_it_ran_a_line_that_the_card_cites() {
    let in_a_child = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'import wallet; wallet.Wallet().spend(60)'])";
    let findings = reviewed(
        vec![
            scenario("It only imports.", "assert 1 == 1", "assert 1 == 2"),
            scenario(
                "It leaves before the line.",
                "try: wallet.spend(-1)\nexcept ValueError: pass",
                "assert 1 == 2",
            ),
            scenario("Another process runs it.", in_a_child, "assert 1 == 2"),
        ],
        Vec::new(),
    );

    assert_eq!(each(&findings["decisions"], "status"), ["vacuous", "vacuous", "verified"]);
}

#[test]
fn the_same_holds_in_javascript_and_typescript() {
    for (file, typed) in [("fee.mjs", ""), ("fee.ts", ": number")] {
        let card = |description: &str, test: &str| {
            let mut card = scenario(description, test, "assert.equal(1, 2);");
            (card["file"], card["lines"]) = (file.into(), json!([4]));
            card["setup"] = format!(r#"const {{ fee }} = await import("./{file}");"#).into();
            card
        };
        let cards = [
            card("Nothing.", "assert.equal(1, 1);"),
            card("Another branch.", "fee(9);"),
            card("This one.", "fee(0);"),
        ];
        let server =
            ModelServer::start(move |_| Say::text(json!({"decisions": cards, "dropped": [], "probes": []})));
        let project = wallet(&server);
        std::fs::remove_file(project.0.join("app/wallet.py")).unwrap();
        let source = format!(
            "// Fees.\nexport function fee(amount{typed}) {{\n  if (amount < 2) {{\n    return 2;\n  }}\n  return amount;\n}}\n"
        );
        project.0.write(&format!("app/{file}"), source);

        let findings = project.run(&format!("{AUDIT} --json")).expect(0).json();

        assert_eq!(each(&findings["decisions"], "status"), ["vacuous", "vacuous", "verified"], "{file}");
    }
}
