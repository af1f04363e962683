//! Two trials side by side.

use std::collections::BTreeSet;

use loopyard_api::Client;
use loopyard_core::{Arm, Evidence, Message, Row, TestStatus, TrialId, text};
use loopyard_report::{Document, Grid};
use serde::Serialize;

use crate::commands::trials::{causes, stop};

/// How much of a cell, of a diff and of an agent's last words is shown, in bytes.
const CELL_BYTES: usize = 60;
const DIFF_BYTES: usize = 4000;
const LAST_WORDS_BYTES: usize = 600;

const LISTED_TESTS: usize = 30;

#[derive(Serialize)]
pub(super) struct Pair {
    a: Side,
    b: Side,
    /// The tests that came out differently.
    tests: Vec<TestPair>,
}

#[derive(Serialize)]
struct Side {
    #[serde(flatten)]
    row: Row,
    diff: String,
    last_words: String,
}

#[derive(Serialize)]
struct TestPair {
    test: String,
    a: Option<TestStatus>,
    b: Option<TestStatus>,
}

impl Pair {
    pub(super) async fn read(client: &Client, [a, b]: [TrialId; 2]) -> anyhow::Result<Self> {
        let a = client.evidence_with_transcript(&a.to_string(), None).await?;
        let b = client.evidence_with_transcript(&b.to_string(), None).await?;

        let [of_a, of_b] =
            [&a, &b].map(|it| it.stages.last().map(|stage| stage.run.tests.clone()).unwrap_or_default());
        let ids: BTreeSet<_> = of_a.keys().chain(of_b.keys()).collect();
        let tests = ids.into_iter().map(|id| TestPair {
            test: id.clone(),
            a: of_a.get(id).copied(),
            b: of_b.get(id).copied(),
        });
        Ok(Self { tests: tests.filter(|test| test.a != test.b).collect(), a: Side::of(a), b: Side::of(b) })
    }

    pub(super) fn document(&self) -> Document {
        let mut document = Document::default();
        if self.a.row.task != self.b.row.task {
            document.paragraph("These trials are of different tasks.");
        }
        let mut grid = Grid::new(["", "A", "B"]);
        for ((name, a), (_, b)) in self
            .a
            .facts()
            .into_iter()
            .zip(self.b.facts())
            .filter(|((_, a), (_, b))| !a.is_empty() || !b.is_empty())
        {
            grid.row([name.into(), text::shorten(&a, CELL_BYTES), text::shorten(&b, CELL_BYTES)]);
        }
        document.grid(grid);

        if !self.tests.is_empty() {
            let mut grid = Grid::new(["Test", "A", "B"]);
            for TestPair { test, a, b } in self.tests.iter().take(LISTED_TESTS) {
                grid.row(
                    [test.clone()]
                        .into_iter()
                        .chain([a, b].map(|status| status.map_or("not run".into(), |it| it.to_string()))),
                );
            }
            document.heading(format!("They differ in {}", text::count(self.tests.len(), "test"))).grid(grid);
        }
        for (name, side) in [("A", &self.a), ("B", &self.b)] {
            let diff =
                if side.diff.is_empty() { "Nothing.".into() } else { text::abridge(&side.diff, DIFF_BYTES) };
            document.heading(format!("What {name} changed")).verbatim(diff);
            if !side.last_words.is_empty() {
                document
                    .heading(format!("What {name} said last"))
                    .paragraph(text::abridge(&side.last_words, LAST_WORDS_BYTES));
            }
        }
        document
    }
}

impl Side {
    fn of(Evidence { row, diff, transcript, .. }: Evidence) -> Self {
        let messages =
            transcript.into_iter().filter(|it| it.config.role == Arm::AGENT).flat_map(|it| it.messages);
        let mut replies = messages.filter_map(|message| {
            if let Message::Assistant(reply) = message { Some(reply.text) } else { None }
        });
        Self { row, diff, last_words: replies.next_back().unwrap_or_default() }
    }

    fn facts(&self) -> [(&'static str, String); 12] {
        let row = &self.row;
        let files: BTreeSet<_> = self
            .diff
            .lines()
            .filter_map(|line| line.strip_prefix("+++ b/").or(line.strip_prefix("--- a/")))
            .collect();
        [
            ("Trial", row.trial.clone().unwrap_or_default()),
            ("Arm", row.arm.clone()),
            ("Task", row.task.clone()),
            ("Verdict", row.verdict.map_or("none".into(), |verdict| verdict.to_string())),
            ("Stop", stop(row, CELL_BYTES)),
            (
                "Tests",
                row.tests_passed
                    .zip(row.tests_required)
                    .map(|(passed, all)| format!("{passed}/{all}"))
                    .unwrap_or_default(),
            ),
            ("Causes", causes(row)),
            ("Flags", row.flags.join(", ")),
            ("Files", Vec::from_iter(files).join(", ")),
            ("Turns", row.turns.map(|turns| turns.to_string()).unwrap_or_default()),
            ("Cost", row.cost.map(|cost| cost.to_string()).unwrap_or_default()),
            ("Time", row.duration_seconds.map(|seconds| format!("{seconds:.1} s")).unwrap_or_default()),
        ]
    }
}
