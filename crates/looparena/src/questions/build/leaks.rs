//! Checks that what a model will see holds no solution, no hidden test or its output, and no later event.
//!
//! A leak is a telling piece of one of those that has no innocent source. This finds copies, and cannot find a
//! paraphrase.

use std::collections::BTreeMap;

use aho_corasick::AhoCorasick;
use loopyard_core::{Arm, Digest, Image, Message, Record, Stage, Task, TestRun, Transcript, Tree, text};
use loopyard_store::{BlobError, Blobs};
use serde_json::{Value, json};

use super::Frozen;

/// A shorter line could be anyone's, and a longer one is sought by its start. Both are in bytes.
const SHORTEST_LINE_BYTES: usize = 30;
const SOUGHT_BYTES: usize = 120;

/// A test's name tells something from this many bytes up.
const SHORTEST_NAME_BYTES: usize = 16;

/// Where a piece that may not be shown is from.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Solution,
    Test,
    Output,
    LaterTurn,
}

/// The pieces that are sought.
#[derive(Default)]
struct Secrets(BTreeMap<String, Kind>);

/// What there was at the control point.
struct Known {
    /// The task as the agent got it.
    given: Vec<String>,
    /// The agent's conversations in order, each text with whether the agent itself wrote it.
    said: Vec<(String, bool)>,
    /// The other conversations, and the workspace.
    rest: Vec<String>,
}

/// The first leak in a question, in words. `last` is the record that its trial ended with.
pub(super) async fn leak_in(
    question: &Frozen,
    task: &Task,
    last: Digest,
    blobs: &Blobs,
) -> Result<Option<String>, BlobError> {
    let (then, last) =
        (blobs.get_record(question.recorded.point.record).await?, blobs.get_record(last).await?);
    let secrets = Secrets::gather(task, &last, blobs).await?;

    let mut shown = strings_in(&serde_json::from_str(&question.recorded.packet).unwrap_or_default());
    shown.extend(question.candidates.iter().flat_map(|(contract, _)| strings_in(&json!(contract))));
    let found = secrets.found_in(&shown.join("\n")).map_err(|error| BlobError::Unfit(error.to_string()))?;
    if found.is_empty() {
        return Ok(None);
    }

    let known = Known::at(&then, task, question, blobs).await?;
    let leak = found.into_iter().find(|(piece, kind)| !known.excuses(piece, *kind));
    Ok(leak.map(|(piece, kind)| format!("it holds this from {}: {}", kind.words(), text::shorten(piece, 60))))
}

impl Kind {
    fn words(self) -> &'static str {
        match self {
            Self::Solution => "a solution",
            Self::Test => "a hidden test",
            Self::Output => "the hidden tests' output",
            Self::LaterTurn => "a later turn",
        }
    }
}

impl Known {
    async fn at(record: &Record, task: &Task, question: &Frozen, blobs: &Blobs) -> Result<Self, BlobError> {
        let transcript = blobs.get_transcript(record).await?;
        let mut given = texts_of_tree(&blobs.get_tree([record.start]).await?);
        given.extend(stages(task).map(|stage| stage.instruction.clone()));

        let said = messages(&transcript, true).flat_map(|message| {
            texts_of(message).into_iter().map(move |text| (text, matches!(message, Message::Assistant(_))))
        });
        let mut rest: Vec<_> = messages(&transcript, false).flat_map(texts_of).collect();
        rest.extend(texts_of_tree(&blobs.get_tree(record.layers()).await?));
        rest.extend(strings_in(&json!(question.recorded.contract)));
        Ok(Self { given, said: said.collect(), rest })
    }

    /// An agent may arrive at a line of the solution or of a test by itself. One that it was first shown by
    /// a tool, it may have fetched. Output and later turns repeat much that was there before.
    fn excuses(&self, piece: &str, kind: Kind) -> bool {
        let is_in = |texts: &[String]| texts.iter().any(|text| text.contains(piece));
        let first = self.said.iter().find(|(text, _)| text.contains(piece));
        is_in(&self.given)
            || match kind {
                Kind::Solution | Kind::Test => first.is_some_and(|(_, is_own)| *is_own),
                Kind::Output | Kind::LaterTurn => first.is_some() || is_in(&self.rest),
            }
    }
}

impl Secrets {
    async fn gather(task: &Task, last: &Record, blobs: &Blobs) -> Result<Self, BlobError> {
        let mut secrets = Self::default();
        for stage in stages(task) {
            secrets.add_lines(
                &texts_of_tree(&blobs.get_tree(stage.solution.map(|it| it.blob)).await?),
                Kind::Solution,
            );
            secrets.add_lines(&texts_of_tree(&blobs.get_tree([stage.grading.blob]).await?), Kind::Test);
        }

        for grade in last.stages.iter().flat_map(|stage| &stage.grade) {
            let TestRun { tests, log, .. } = blobs.get_json(grade.run).await?;
            let names = tests.keys().filter_map(|id| id.split('[').next()?.rsplit("::").next());
            let telling = names.filter(|name| name.len() >= SHORTEST_NAME_BYTES);
            secrets.0.extend(telling.map(|name| (name.to_owned(), Kind::Test)));
            secrets.add_lines(&[log], Kind::Output);
        }

        // Another controller may well word a contract as a later one did, so only the work itself counts.
        let transcript = blobs.get_transcript(last).await?;
        let work = messages(&transcript, true).filter(|message| !matches!(message, Message::User(_)));
        secrets.add_lines(&work.flat_map(texts_of).collect::<Vec<_>>(), Kind::LaterTurn);
        Ok(secrets)
    }

    fn add_lines(&mut self, texts: &[String], kind: Kind) {
        let lines = texts.iter().flat_map(|text| text.lines()).map(str::trim);
        for line in lines.filter(|line| line.len() >= SHORTEST_LINE_BYTES) {
            self.0.entry(line[..line.floor_char_boundary(SOUGHT_BYTES)].to_owned()).or_insert(kind);
        }
    }

    fn found_in(&self, text: &str) -> Result<BTreeMap<&str, Kind>, aho_corasick::BuildError> {
        let pieces: Vec<_> = self.0.iter().map(|(piece, kind)| (piece.as_str(), *kind)).collect();
        let finder = AhoCorasick::new(pieces.iter().map(|(piece, _)| piece))?;
        Ok(finder.find_overlapping_iter(text).map(|found| pieces[found.pattern()]).collect())
    }
}

fn strings_in(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(fields) => fields.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

fn texts_of_tree(tree: &Tree) -> Vec<String> {
    tree.iter().filter_map(|(_, node)| String::from_utf8(node.content()?.to_vec()).ok()).collect()
}

fn stages(task: &Task) -> impl Iterator<Item = &Stage> {
    task.stages.iter().chain(task.slice.iter().map(|slice| &slice.stage))
}

/// The messages of the agent's conversations, or of all the others.
fn messages(transcript: &Transcript, of_agent: bool) -> impl Iterator<Item = &Message> {
    let chosen = transcript.0.iter().filter(move |it| (it.config.role == Arm::AGENT) == of_agent);
    chosen.flat_map(|conversation| &conversation.messages)
}

/// Each text as it stands, and where it is JSON, the strings in it too.
fn texts_of(message: &Message) -> Vec<String> {
    let texts = match message {
        Message::User(text)
        | Message::Tool { output: text, .. }
        | Message::Image(Image { caption: text, .. }) => vec![text.clone()],
        Message::Assistant(reply) => {
            reply.calls.iter().map(|call| call.arguments.clone()).chain([reply.text.clone()]).collect()
        }
    };
    let inner: Vec<_> = texts.iter().filter_map(|text| serde_json::from_str(text).ok()).collect();
    texts.into_iter().chain(inner.iter().flat_map(strings_in)).collect()
}
