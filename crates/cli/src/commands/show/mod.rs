//! `loopyard show`.

mod layout;

use clap::Args;
use loopyard_core::{Evidence, InputError, Message, text};

use crate::{
    args::Place,
    connection::Connection,
    exit::Exit,
    terminal::{self, Form},
};

#[derive(Args)]
pub(crate) struct Show {
    /// A trial's id, as `loopyard trials` lists it
    trial: String,
    #[command(flatten)]
    only: Parts,
    /// Print only the body of the request that was sent to the model in turn N
    #[arg(long, value_name = "N", conflicts_with = "Parts")]
    request: Option<usize>,
    /// Show the trial as it stood at the end of this round, and only that round's diff
    #[arg(long, value_name = "N")]
    round: Option<u32>,
    #[command(flatten)]
    form: Form,
}

/// With none of these, all are shown, and long texts are shortened.
#[derive(Args, Clone, Copy, Default, PartialEq)]
struct Parts {
    /// Only the rounds
    #[arg(long)]
    rounds: bool,
    /// Only the tests, with their whole log
    #[arg(long)]
    tests: bool,
    /// Only the tests that broke in a trial of the `evolve` loop, each with the round that broke it
    #[arg(long)]
    regressions: bool,
    /// Only the findings of the trial's audit
    #[arg(long)]
    audit: bool,
    /// Only the diff
    #[arg(long)]
    diff: bool,
    /// Only what the outside agent or the Python loop printed
    #[arg(long)]
    output: bool,
    /// Only the transcript, in full
    #[arg(long)]
    transcript: bool,
}

impl Show {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let connection = Connection::to_read(place).await?;
        let evidence = connection.client.evidence_with_transcript(&self.trial, self.round).await?;
        if evidence.is_pruned {
            terminal::say("Its schedule has removed its transcript and its work, and keeps its figures.");
        } else if self.only.diff && evidence.diff.is_empty() {
            let has_review = evidence.row.initial_passed.is_some();
            terminal::say(if has_review {
                "Nothing was changed, or a reviewer rejected it."
            } else {
                "Nothing was changed."
            });
        } else if self.only.transcript && evidence.transcript.is_empty() {
            terminal::say("It has no transcript, since it has called no model.");
        }
        if self.only.output && evidence.outputs.is_empty() {
            terminal::say("No outside agent or Python loop has printed anything in this trial.");
        }
        if self.only.audit && evidence.audit.is_none() {
            terminal::say(format!("It has no audit. `loopyard audit {}` makes one.", self.trial));
        }
        match self.request {
            Some(number) => terminal::print(&format!("{}\n", request(&evidence, number)?))?,
            None => self.form.print(&evidence, || layout::document(&evidence, self.only))?,
        }
        Ok(Exit::Done)
    }
}

/// The body that was sent for a turn. History only grows, so it can be written again to the byte.
fn request(evidence: &Evidence, number: usize) -> Result<String, InputError> {
    let turns = evidence.transcript.iter().zip(&evidence.inherited).flat_map(|(conversation, inherited)| {
        let replies = conversation
            .messages
            .iter()
            .enumerate()
            .filter(|(_, message)| matches!(message, Message::Assistant(_)));
        replies.map(move |(place, _)| (conversation, place, place < *inherited))
    });
    let turns: Vec<_> = turns.collect();

    let found = number.checked_sub(1).and_then(|index| turns.get(index));
    let (conversation, place, is_inherited) = found.ok_or_else(|| match turns.len() {
        0 => InputError::new("the trial has called no model"),
        count => InputError::new(format!("the trial has {}, numbered from 1", text::count(count, "turn"))),
    })?;
    if let Some(parent) = evidence.row.forked_from.as_ref().filter(|_| *is_inherited) {
        let refusal =
            InputError::new(format!("this fork began with turn {number}, and sent no request for it"));
        return Err(refusal.help(format!("`loopyard show {parent}` has the turns that it was forked from.")));
    }
    if let Some(program) = &conversation.config.program {
        terminal::say(format!(
            "`{program}` wrote this request. What follows has its text, and not its exact form."
        ));
    }
    Ok(String::from_utf8_lossy(&loopyard_models::request_body(
        &conversation.config,
        &conversation.messages[..*place],
    ))
    .into_owned())
}
