//! The part of a transcript that one question holds.

use loopyard_core::{Arm, Digest, Message, Model, Transcript, text};
use serde::{Deserialize, Serialize};

const PROMPT: &str = include_str!("prompt.md");
const RUBRIC: &str = include_str!("rubric.md");

/// The window of a model that states none, in tokens.
const USUAL_WINDOW: u32 = 128_000;

/// Code takes about three bytes a token. This leaves a third of the window for the prompt, the task and the answer.
const BYTES_A_TOKEN: usize = 2;

/// A shorter name could be an ordinary word of the transcript.
const LEAST_HIDDEN_BYTES: usize = 4;

/// Some turns of one trial, and what is asked about them. Nothing in it names the trial's arm or its models.
#[derive(Debug, Serialize, Deserialize)]
pub struct Excerpt {
    /// The user's own question. Without one, the built-in rubric is asked.
    pub(super) question: Option<String>,
    /// The agent's first assignment, unless that is among the turns.
    task: Option<String>,
    /// The text of each message, after its turn.
    pub(super) messages: Vec<(u32, String)>,
}

impl Excerpt {
    /// Cuts what an agent was told and did into excerpts that each fit the scanner's window. There are none if it said nothing.
    pub fn all(transcript: &Transcript, arm: &Arm, scanner: &Model, question: Option<&str>) -> Vec<Self> {
        let room = scanner.spec.context_window.unwrap_or(USUAL_WINDOW) as usize * BYTES_A_TOKEN;
        let names = telling_names(arm);
        let shown = |(turn, _, message): (u32, &str, &Message)| {
            let speaker = match message {
                Message::User(_) => "assignment",
                Message::Assistant(_) => "agent",
                Message::Tool { .. } | Message::Image(_) => "tool result",
            };
            let blind =
                names.iter().fold(message.text().into_owned(), |text, name| text.replace(name, "[model]"));
            (turn, format!("[turn {turn}, {speaker}]\n{}", text::abridge(blind.trim(), room / 2)))
        };

        let (mut excerpts, mut bytes) = (Vec::<Self>::new(), 0);
        for (turn, text) in transcript.turns().filter(|(_, role, _)| *role == Arm::AGENT).map(shown) {
            bytes += text.len();
            if excerpts.is_empty() || bytes > room {
                let task =
                    excerpts.first().map(|first| text::abridge(&first.messages[0].1, room / 8).into_owned());
                excerpts.push(Self { question: question.map(String::from), task, messages: Vec::new() });
                bytes = text.len();
            }
            excerpts.last_mut().expect("one has been pushed").messages.push((turn, text));
        }
        excerpts
    }

    pub(crate) fn system_prompt(&self) -> String {
        let own = self.question.as_ref().map(|question| {
            format!("Report each place that shows the answer to this question to be yes. Give `kind` as `yes`.\n\n{question}")
        });
        PROMPT.replace("{question}", own.as_deref().unwrap_or(RUBRIC).trim())
    }

    /// The record stands between marks that it cannot itself hold, since they are made from its hash.
    pub(crate) fn message(&self) -> String {
        let skipped = self.task.iter().flat_map(|task| [task.as_str(), "[Some turns are left out here.]"]);
        let record =
            Vec::from_iter(skipped.chain(self.messages.iter().map(|(_, text)| text.as_str()))).join("\n\n");
        let mark = &Digest::of(&record).to_string()[..12];
        format!("<record-{mark}>\n{record}\n</record-{mark}>")
    }
}

/// The names by which a reader could tell the arm, the longest first.
fn telling_names(arm: &Arm) -> Vec<String> {
    let of_models = arm.models.values().flat_map(|model| [model.name(), model.id.clone()]);
    let is_telling = |name: &String| {
        name.len() >= LEAST_HIDDEN_BYTES && !name.chars().all(|letter| letter.is_ascii_lowercase())
    };
    let mut names: Vec<_> = of_models.chain([arm.name.clone()]).filter(is_telling).collect();
    names.sort_by_key(|name| std::cmp::Reverse(name.len()));
    names
}
