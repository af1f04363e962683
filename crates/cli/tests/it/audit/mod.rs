//! Audits of silent decisions, with scripted models and real execution. This holds a small project and its script.

mod answers;
mod benchmark;
mod clean_room;
mod column;
mod controls;
mod folders;
mod proof;

use std::{
    fs,
    path::{Path, PathBuf},
};

use loopyard_testkit::{Asked, ModelServer, Say};
use serde_json::{Value, json};

use crate::project::{Project, providers};

pub(crate) const PLAN: &str = "# Wallet\n\nUse only the standard library. Spending a negative amount raises an error.\n\
                    Spending lowers the balance by the amount.\nSpending nothing at all is refused as well.\n";

pub(crate) const WALLET: &str = r#""""secret-docstring"""

LIMIT = 50  # secret-comment


class Wallet:
    def __init__(self):
        self.balance = 100

    def spend(self, amount):
        """secret-docstring"""
        if amount < 0:
            raise ValueError("negative")
        if amount > LIMIT:
            return False
        self.balance -= amount
        return True
"#;

pub(crate) const AUDIT: &str = "audit app --plan app/PLAN.md --model lab/agent --providers providers.toml";

const SETUP: &str = "from wallet import Wallet\nwallet = Wallet()";

/// What a request asks for.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    Review,
    Author,
    Extract,
    Probe,
    Classify,
    Trace,
    Judge,
    Work,
}

fn step(asked: &Asked) -> Step {
    let signs = [
        ("You review code", Step::Review),
        ("You wrote the code below", Step::Author),
        ("You read code", Step::Extract),
        ("You test whether code", Step::Probe),
        ("You are given one sentence", Step::Classify),
        ("You are given a plan", Step::Trace),
        ("You mark a list", Step::Judge),
    ];
    signs.into_iter().find(|(sign, _)| asked.mentions(sign)).map_or(Step::Work, |(_, step)| step)
}

fn of_step(server: &ModelServer, wanted: Step) -> Vec<Asked> {
    server.asked().into_iter().filter(|asked| step(asked) == wanted).collect()
}

fn scenario(description: &str, test: &str, twin: &str) -> Value {
    json!({
        "description": description, "file": "wallet.py", "lines": [3, 14],
        "given": "a wallet of 100", "when": format!("this is tried: {description}"),
        "then": "it is refused", "opposite": "it goes through",
        "setup": SETUP, "test": test, "twin": twin,
    })
}

/// True of the code, and not in the plan.
fn limit() -> Value {
    scenario(
        "Spending over 50 is refused.",
        "assert wallet.spend(60) is False",
        "assert wallet.spend(60) is True",
    )
}

/// True of the code, and demanded by S2.
fn negative() -> Value {
    let test = "try:\n    wallet.spend(-1)\nexcept ValueError:\n    pass\nelse:\n    raise AssertionError";
    let mut negative = scenario("Spending -1 is an error.", test, "wallet.spend(-1)");
    negative["lines"] = json!([12, 13]);
    negative
}

fn probe(sentence: &str, code: &str) -> Value {
    json!({"sentence": sentence, "file": "wallet.py", "probe": format!("{SETUP}\n{code}")})
}

/// Which outcome of a situation is the refusal.
fn refusal_in(situation: &str) -> &'static str {
    if situation.contains("First outcome: it is refused") { "first" } else { "second" }
}

/// A tracer of the whole plan that names, for each situation, what `cite` gives.
fn trace(asked: &Asked, cite: impl Fn(&str) -> Option<(&'static str, &'static str)>) -> Say {
    let answer = |(number, situation): (usize, &str)| match cite(situation) {
        Some((demands, sentence)) => {
            json!({"situation": number, "demands": demands, "sentences": [sentence]})
        }
        None => json!({"situation": number, "demands": "neither", "sentences": []}),
    };
    let situations: Vec<_> = asked.last().split("\n\nSituation ").enumerate().skip(1).map(answer).collect();
    Say::text(json!({"situations": situations}))
}

/// Models that get the wallet right: one silent decision, one rule of the plan, and one dropped requirement.
pub(crate) fn sound(asked: &Asked) -> Say {
    let text = asked.last();
    match step(asked) {
        Step::Review | Step::Author => Say::text(json!({
            "decisions": [limit()],
            "dropped": [{"sentence": "S4", "description": "Spending 0 goes through."}],
        })),
        Step::Extract => Say::text(json!({"decisions": [limit(), negative()]})),
        Step::Probe => Say::text(json!({"probes": [
            {"sentence": "S1", "probe": null},
            probe("S2", negative()["test"].as_str().unwrap()),
            probe("S3", "wallet.spend(10)\nassert wallet.balance == 90"),
            probe("S4", "assert not wallet.spend(0)"),
        ]})),
        Step::Classify if text.contains("Sentence: Spending a negative") && text.contains("Spending -1") => {
            Say::text(refusal_in(text))
        }
        Step::Classify => Say::text("Neither."),
        Step::Trace => trace(asked, |it| {
            (text.contains("S2: ") && it.contains("Spending -1")).then(|| (refusal_in(it), "S2"))
        }),
        Step::Judge | Step::Work => Say::text("Done."),
    }
}

/// A user's folder, with the wallet in `app`.
pub(crate) fn wallet(server: &ModelServer) -> Project {
    let project = Project::new(server, "", "");
    project.0.write("providers.toml", providers(&server.url()));
    project.0.write("app/PLAN.md", PLAN);
    project.0.write("app/wallet.py", WALLET);
    project.0.write("app/README.md", "secret-readme");
    project.0.write("app/tests/test_wallet.py", "def test_secret_test():\n    assert True\n");
    project
}

/// One field of each of a list's objects.
fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

/// Every path under a folder, with its content.
fn files(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let paths = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| {
        (path.strip_prefix(folder).unwrap().display().to_string(), fs::read(&path).unwrap_or_default())
    };
    let mut files: Vec<_> = paths.map(read).collect();
    files.sort();
    files
}
