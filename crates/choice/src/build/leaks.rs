//! Checks that what a model will see holds no solution, no hidden test or its output, and no later event.
//!
//! A leak is a telling piece of one of those which nothing that was known at the control point holds. This
//! finds copies, and cannot find a paraphrase.

use std::collections::BTreeMap;

use aho_corasick::AhoCorasick;
use loopyard_core::{Digest, Message, Record, Task, TestRun, Transcript, Tree, text};
use loopyard_store::{BlobError, Blobs};
use serde_json::{Value, json};

use super::Frozen;

/// A shorter line could be anyone's, and a longer one is sought by its start. Both are in bytes.
const SHORTEST_LINE_BYTES: usize = 30;
const SOUGHT_BYTES: usize = 120;

/// A test's name tells something from this many bytes up.
const SHORTEST_NAME_BYTES: usize = 16;

/// The pieces that are sought, each with the words for where it is from.
#[derive(Default)]
struct Secrets(BTreeMap<String, &'static str>);

/// The first leak in a question, in words. `last` is the record that its trial ended with.
pub async fn leak_in(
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

    let mut known = texts_of_transcript(&blobs.get_transcript(&then).await?);
    known.extend(texts_of_tree(&blobs.get_tree(then.layers()).await?));
    known.extend(strings_in(&json!(question.recorded.contract)));

    let leak = found.into_iter().find(|(piece, _)| !known.iter().any(|text| text.contains(piece)));
    Ok(leak.map(|(piece, source)| format!("it holds this from {source}: {}", text::shorten(piece, 60))))
}

impl Secrets {
    async fn gather(task: &Task, last: &Record, blobs: &Blobs) -> Result<Self, BlobError> {
        let mut secrets = Self::default();
        for stage in task.stages.iter().chain(task.slice.iter().map(|slice| &slice.stage)) {
            secrets.add_lines(&texts_of_tree(&blobs.get_tree(stage.solution).await?), "a solution");
            secrets.add_lines(&texts_of_tree(&blobs.get_tree([stage.grading]).await?), "a hidden test");
        }

        for grade in last.stages.iter().flat_map(|stage| &stage.grade) {
            let TestRun { tests, log, .. } = blobs.get_json(grade.run).await?;
            let names = tests.keys().filter_map(|id| id.split('[').next()?.rsplit("::").next());
            let telling = names.filter(|name| name.len() >= SHORTEST_NAME_BYTES);
            secrets.0.extend(telling.map(|name| (name.to_owned(), "a hidden test")));
            secrets.add_lines(&[log], "the hidden tests' output");
        }

        // Another controller may well word a contract as a later one did, so only the work itself counts.
        let mut later = blobs.get_transcript(last).await?;
        later.0.retain(|conversation| conversation.heading.role == "agent");
        later.0.iter_mut().for_each(|it| it.messages.retain(|message| !matches!(message, Message::User(_))));
        secrets.add_lines(&texts_of_transcript(&later), "a later turn");
        Ok(secrets)
    }

    fn add_lines(&mut self, texts: &[String], source: &'static str) {
        let lines = texts.iter().flat_map(|text| text.lines()).map(str::trim);
        for line in lines.filter(|line| line.len() >= SHORTEST_LINE_BYTES) {
            self.0.entry(line[..line.floor_char_boundary(SOUGHT_BYTES)].to_owned()).or_insert(source);
        }
    }

    fn found_in(&self, text: &str) -> Result<BTreeMap<&str, &'static str>, aho_corasick::BuildError> {
        let pieces: Vec<_> = self.0.iter().map(|(piece, source)| (piece.as_str(), *source)).collect();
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

/// Each text as it stands, and where it is JSON, the strings in it too.
fn texts_of_transcript(transcript: &Transcript) -> Vec<String> {
    let mut texts = Vec::new();
    for message in transcript.0.iter().flat_map(|conversation| &conversation.messages) {
        match message {
            Message::User(text) | Message::Tool { output: text, .. } => texts.push(text.clone()),
            Message::Assistant(reply) => {
                texts.push(reply.text.clone());
                texts.extend(reply.calls.iter().map(|call| call.arguments.clone()));
            }
        }
    }
    let inner: Vec<_> = texts.iter().filter_map(|text| serde_json::from_str(text).ok()).collect();
    texts.into_iter().chain(inner.iter().flat_map(strings_in)).collect()
}
