//! The steps that a loop has taken, each with what it was told, so that they can be replayed.

use loopyard_core::{Digest, Fault, Halt, text};
use loopyard_store::Blobs;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    process::Process,
    protocol::{Answer, Call, Request},
};

/// A loop that takes more steps in one stage is not going to end.
const MAX_STEPS: usize = 10_000;

const PLACE_BYTES: usize = 40;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Log {
    /// The blob of each [`Entry`].
    pub(crate) entries: Vec<Digest>,
    /// The step that has been begun, and has no answer yet.
    open: Option<Asked>,
    /// A line for each step that the present process has had an answer to.
    #[serde(skip)]
    pub(crate) lines: Vec<String>,
}

/// Enough of a request to know it again, and to describe it.
#[derive(Clone, Serialize, Deserialize)]
struct Asked {
    hash: Digest,
    words: String,
    place: String,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    asked: Asked,
    answer: Answer,
}

impl Log {
    /// Takes a new process through all the steps that have an answer.
    pub(crate) async fn replay(&mut self, process: &mut Process, blobs: &Blobs) -> Result<(), Halt> {
        for (index, entry) in self.entries.iter().enumerate() {
            let Entry { asked, answer } = blobs.get_json(*entry).await.map_err(Fault::from)?;
            let (_, again) = next_step(process).await?;
            require_same(index, &asked, &again, process)?;
            self.lines.push(line(index, &asked, &answer));
            process.answer(&answer).await?;
        }
        Ok(())
    }

    /// Waits for the first step that has no answer. The trial may have been broken off in the middle of it.
    pub(crate) async fn begin(&mut self, process: &mut Process) -> Result<Call, Halt> {
        let (call, asked) = next_step(process).await?;
        if let Some(before) = &self.open {
            require_same(self.entries.len(), before, &asked, process)?;
        }
        if self.entries.len() >= MAX_STEPS {
            let (name, place) = (&process.name, asked.place);
            let reason = format!(
                "the loop `{name}` has taken {MAX_STEPS} steps, which is the most, and is at {place}"
            );
            return Err(Fault::permanent(reason).into());
        }
        self.open = Some(asked);
        Ok(call)
    }

    /// Stores the answer of the step that was begun.
    pub(crate) async fn end(&mut self, answer: Answer, blobs: &Blobs) -> Result<(), Fault> {
        let asked = self.open.clone().ok_or_else(|| Fault::permanent("no step has been begun"))?;
        self.lines.push(line(self.entries.len(), &asked, &answer));
        self.entries.push(blobs.put_json(&Entry { asked, answer }).await?);
        self.open = None;
        Ok(())
    }
}

fn line(index: usize, asked: &Asked, answer: &Answer) -> String {
    format!("{}. At {}: {}{}\n", index + 1, asked.place, asked.words, answer.in_words())
}

async fn next_step(process: &mut Process) -> Result<(Call, Asked), Halt> {
    let Request { place, call } = process.next_request().await?;
    if let Call::Raise { summary, traceback } = &call {
        return Err(process.raised(summary, traceback).into());
    }
    let asked = Asked {
        hash: Digest::of_json(json!(call)),
        words: call.in_words(),
        place: text::shorten(&place, PLACE_BYTES),
    };
    Ok((call, asked))
}

fn require_same(index: usize, before: &Asked, now: &Asked, process: &Process) -> Result<(), Fault> {
    if before.hash == now.hash {
        return Ok(());
    }
    let detail = if before.words == now.words { ", with other arguments" } else { "" };
    Err(Fault::permanent(format!(
        "the loop `{}` was resumed, and its step {} is not the same. At {} it asked for {}{detail}. Before, at {}, it \
         asked for {}. A loop must not depend on the time, or on chance that `trial.seed` does not decide",
        process.name,
        index + 1,
        now.place,
        now.words,
        before.place,
        before.words,
    )))
}
