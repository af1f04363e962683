//! The messages of a question.

use loopyard_core::{Letter, Message, Reply};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The messages that are sent, as a question's file has them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prompt(Vec<Said>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Said {
    role: Speaker,
    content: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Speaker {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
}

/// A question's last message, taken apart.
pub(crate) struct Parts<'a> {
    /// All that comes before the candidates.
    pub(crate) packet: &'a str,
    pub(crate) candidates: [&'a str; 4],
}

impl Prompt {
    pub(crate) fn new(system: &str, user: String) -> Self {
        Self(vec![
            Said { role: Speaker::System, content: system.trim().into() },
            Said { role: Speaker::User, content: user },
        ])
    }

    /// Its system prompt, which may be empty.
    pub fn system(&self) -> String {
        let system = self.0.iter().filter(|said| said.role == Speaker::System);
        system.map(|said| said.content.as_str()).collect::<Vec<_>>().join("\n\n")
    }

    /// Its other messages. `reply` makes an earlier turn of the model's from its text.
    pub fn messages(&self, reply: impl Fn(&str) -> Reply) -> Vec<Message> {
        let message = |Said { role, content }: &Said| match role {
            Speaker::System => None,
            Speaker::User => Some(Message::User(content.clone())),
            Speaker::Assistant => Some(Message::Assistant(reply(content))),
        };
        self.0.iter().filter_map(message).collect()
    }

    /// Finds the candidates, or says in words why this is no question.
    pub(crate) fn parts(&self) -> Result<Parts<'_>, String> {
        if self
            .0
            .iter()
            .skip_while(|said| said.role == Speaker::System)
            .any(|said| said.role == Speaker::System)
        {
            return Err("a system message comes after another kind".into());
        }
        let Some(Said { role: Speaker::User, content }) = self.0.last() else {
            return Err("`input` does not end with a user message".into());
        };

        // The packet may quote such headings too, so they are sought from the end.
        let (mut packet, mut candidates) = (content.as_str(), [""; 4]);
        for (letter, candidate) in Letter::ALL.iter().zip(&mut candidates).rev() {
            let missing = || format!("the last message has no candidate under a heading `## {letter}`");
            let (before, after) = split_at_heading(packet, *letter).ok_or_else(missing)?;
            (packet, *candidate) = (before, after.trim());
            if candidate.is_empty() {
                return Err(missing());
            }
        }
        candidates[3] = without_closing_words(candidates[3]);
        Ok(Parts { packet, candidates })
    }
}

fn split_at_heading(text: &str, letter: Letter) -> Option<(&str, &str)> {
    let mut end = text.len();
    for line in text.split_inclusive('\n').rev() {
        if line.trim_end().strip_prefix("## ") == Some(letter.as_str()) {
            return Some((&text[..end - line.len()], &text[end..]));
        }
        end -= line.len();
    }
    None
}

/// The question's own closing words follow the last candidate: after its JSON, or else its first paragraph.
fn without_closing_words(text: &str) -> &str {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    match values.next() {
        Some(Ok(Value::Object(_))) => &text[..values.byte_offset()],
        _ => text.split("\n\n").next().unwrap_or(text),
    }
}
