//! `evolve`, SWE-CI's loop: an architect turns the failing tests into requirements, and a programmer meets them.

mod briefing;
pub(crate) mod requirements;
mod supports;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use loopyard_agent::{Agent, Fence, React, StepContext, Thread, Toolset};
use loopyard_core::{Decision, Fault, Halt, Limits, Node, Review, StoredTree, TreePath, json_in, text};
use loopyard_runtime::{
    LoopDefinition, Role, Step,
    loops::{AGENT, OWN_COMMAND_LIMIT},
};
use loopyard_store::Diff;
use loopyard_tasks::REPORT;
use serde::{Deserialize, Serialize};

use self::supports::{ARCHITECTURE_NOTE, AUTONOMY, HINTS, MODEL_REVIEW, PERSON_REVIEW, RUN_TESTS};
use crate::{
    Guard, REQUIREMENT_FILE,
    failures::failure_files,
    round::{RoundInput, RoundLoop},
};

pub(crate) use self::supports::{ADD_TESTS, DEPENDENTS};

const ARCHITECT: &str = "architect";
const PROGRAMMER: &str = "programmer";
const REVIEWER: &str = "reviewer";
const SURVEYOR: &str = "surveyor";

/// What a result says of an outside agent, which can run the tests. Its edits to them are still undone.
const HAS_SHELL: &str = "programmer had a shell";

/// How often an invalid document or review is sent back before it is a violation.
const MAX_SENDINGS_BACK: u32 = 3;

/// How often a model may have one round's edit revised. After that it stands.
const MAX_REVISIONS: u32 = 2;

/// The loop `evolve`.
pub static EVOLVE: LoopDefinition = LoopDefinition {
    name: "evolve",
    version: 1,
    roles: &[
        AGENT,
        Role { name: ARCHITECT, default: Some(AGENT.name), needs: None },
        Role { name: REVIEWER, default: Some(ARCHITECT), needs: Some(MODEL_REVIEW.name) },
        Role { name: SURVEYOR, default: Some(ARCHITECT), needs: Some(ARCHITECTURE_NOTE.name) },
    ],
    prompts: &[
        (ARCHITECT, include_str!("architect.md")),
        (PROGRAMMER, include_str!("programmer.md")),
        (REVIEWER, include_str!("reviewer.md")),
        (SURVEYOR, include_str!("surveyor.md")),
    ],
    options: &[
        AUTONOMY,
        RUN_TESTS,
        ADD_TESTS,
        ARCHITECTURE_NOTE,
        HINTS,
        DEPENDENTS,
        MODEL_REVIEW,
        PERSON_REVIEW,
    ],
    limits: paper_limits,
    normalise: supports::spell_out,
    ..LoopDefinition::DEFAULT
};

/// The paper's number of rounds, and its time for each conversation.
pub(crate) fn paper_limits() -> Limits {
    Limits { rounds: 20, time: Duration::from_secs(3600), ..Limits::default() }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Evolve {
    round: Round,
    /// The note on the architecture, once an arm that has one has got it.
    architecture: Option<String>,
    /// The words with which the last round's edit was rejected.
    rejection: Option<String>,
    /// How many of the people's reviews have been acted on.
    reviews_read: usize,
}

/// All that starts afresh in each round.
#[derive(Default, Serialize, Deserialize)]
struct Round {
    phase: Phase,
    /// The conversation of the surveyor, the architect or the reviewer, whichever is at work.
    reader: Thread,
    /// How often its answer has been sent back.
    sent_back: u32,
    document: String,
    programmer: Thread,
    /// The programmer's last words.
    note: String,
    revisions: u32,
}

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    #[default]
    Starting,
    Surveying,
    Designing,
    Programming,
    Reviewing,
    AwaitingPerson,
}

#[async_trait]
impl RoundLoop for Evolve {
    async fn step(&mut self, input: &RoundInput<'_>, context: &mut StepContext<'_>) -> Result<Step, Halt> {
        match self.round.phase {
            Phase::Starting => self.start(input, context).await?,
            Phase::Surveying => {
                self.architecture = reader(input, SURVEYOR)?.step(&mut self.round.reader, context).await?;
                self.round.phase =
                    if self.architecture.is_some() { Phase::Starting } else { Phase::Surveying };
            }
            Phase::Designing => {
                let read =
                    |reply: &str| requirements::document_in(reply).map(|(document, _)| document.to_owned());
                if let Some(document) = self.answer(input, ARCHITECT, context, read).await? {
                    self.hand_over(document, input, context).await?;
                }
            }
            Phase::Programming => {
                if let Some(note) = programmer(input)?.step(&mut self.round.programmer, context).await? {
                    self.round.note = note;
                    return self.submit(input, context).await;
                }
            }
            Phase::Reviewing => {
                let read = |reply: &str| {
                    json_in(reply).and_then(|review: Review| review.flaw().map_or(Ok(review), Err))
                };
                match self.answer(input, REVIEWER, context, read).await? {
                    Some(Review { decision: Decision::Approve, .. }) => return Ok(self.pass_on(input)),
                    Some(review) => {
                        self.round.revisions += 1;
                        return self.heed(review, input, context).await;
                    }
                    None => {}
                }
            }
            Phase::AwaitingPerson => {
                let Some(review) = input.round.reviews.get(self.reviews_read) else {
                    return Ok(Step::Review);
                };
                let step = self.heed(review.clone(), input, context).await?;
                self.reviews_read += 1;
                return Ok(step);
            }
        }
        Ok(Step::Working)
    }
}

impl Evolve {
    /// Has the architecture surveyed if that is wanted and missing, and else hands the failures to the architect.
    async fn start(&mut self, input: &RoundInput<'_>, context: &mut StepContext<'_>) -> Result<(), Halt> {
        let round_context = input.round;
        if input.arm.is_set(ARCHITECTURE_NOTE.name) && self.architecture.is_none() {
            self.architecture.clone_from(&round_context.task.architecture);
            if self.architecture.is_none() {
                self.call_on(
                    reader(input, SURVEYOR)?.begin(context, "Write the note.".into()),
                    Phase::Surveying,
                );
            }
            return Ok(());
        }

        let files = failure_files(&round_context.run, round_context.target).map_err(Fault::permanent)?;
        context.workspace.sandbox.apply(&files.to_changes()).await?;

        let summary = files
            .iter()
            .find(|(path, _)| path.name() == b"summary.jsonl")
            .and_then(|(_, node)| node.content());
        let summary = summary.map(|bytes| String::from_utf8_lossy(bytes)).unwrap_or_default();
        let message = briefing::for_architect(round_context, &summary, self.rejection.take().as_deref())
            + &briefing::supports(input, round_context, self.architecture.as_deref());
        self.call_on(reader(input, ARCHITECT)?.begin(context, message), Phase::Designing);
        Ok(())
    }

    fn call_on(&mut self, reader: Thread, phase: Phase) {
        (self.round.reader, self.round.sent_back, self.round.phase) = (reader, 0, phase);
    }

    /// Takes a step of a role that only reads, and gives its answer once that is valid.
    async fn answer<T>(
        &mut self,
        input: &RoundInput<'_>,
        role: &'static str,
        context: &mut StepContext<'_>,
        read: impl Fn(&str) -> Result<T, String> + Send,
    ) -> Result<Option<T>, Halt> {
        let (model, Round { reader: thread, sent_back, .. }) = (reader(input, role)?, &mut self.round);
        match model.step(thread, context).await?.map(|reply| read(&reply)).transpose() {
            Ok(answer) => Ok(answer),
            Err(flaw) if *sent_back == MAX_SENDINGS_BACK => {
                let tries = text::count(MAX_SENDINGS_BACK + 1, "time");
                Err(Halt::violation(format!(
                    "the {role}'s answer was not valid {tries}, the last because {flaw}"
                )))
            }
            Err(flaw) => {
                *sent_back += 1;
                model.assign(thread, context, format!("That is not valid: {flaw}. Send it again."));
                Ok(None)
            }
        }
    }

    /// The programmer gets the document, and not the failures.
    async fn hand_over(
        &mut self,
        document: String,
        input: &RoundInput<'_>,
        context: &mut StepContext<'_>,
    ) -> Result<(), Halt> {
        let round_context = input.round;
        let mut tree = round_context.start.clone();
        tree.insert(
            TreePath::new(REQUIREMENT_FILE).map_err(Fault::permanent)?,
            (&Node::file(document.clone())).into(),
        );
        replace_workspace(context, &tree).await?;

        let message = briefing::for_programmer(input, &document)
            + &briefing::supports(input, round_context, self.architecture.as_deref());
        self.round.programmer = programmer(input)?.begin(context, message);
        (self.round.document, self.round.phase) = (document, Phase::Programming);
        Ok(())
    }

    /// Sends the programmer's edit to its first reviewer, if there is one and anything to review.
    async fn submit(&mut self, input: &RoundInput<'_>, context: &mut StepContext<'_>) -> Result<Step, Halt> {
        let start = &input.round.start;
        let work = Guard::without_handouts(context.workspace.look().await?, start);
        let diff = Diff::load(&context.workspace.blobs, start, &work).await.map_err(Fault::from)?.unified();
        if diff.is_empty() {
            return Ok(self.end("test"));
        }
        if !input.arm.is_set(MODEL_REVIEW.name) || self.round.revisions >= MAX_REVISIONS {
            return Ok(self.pass_on(input));
        }
        let message = briefing::for_reviewer(&self.round.document, &diff);
        self.call_on(reader(input, REVIEWER)?.begin(context, message), Phase::Reviewing);
        Ok(Step::Working)
    }

    /// Sends the edit to a person, if the arm has one, and else to the tests.
    fn pass_on(&mut self, input: &RoundInput<'_>) -> Step {
        if !input.arm.is_set(PERSON_REVIEW.name) {
            return self.end("test");
        }
        self.round.phase = Phase::AwaitingPerson;
        Step::Working
    }

    async fn heed(
        &mut self,
        review: Review,
        input: &RoundInput<'_>,
        context: &mut StepContext<'_>,
    ) -> Result<Step, Halt> {
        match review.decision {
            Decision::Approve => Ok(self.end("test")),
            Decision::Reject => {
                replace_workspace(context, &input.round.start).await?;
                self.round.note.clone_from(&review.guidance);
                self.rejection = Some(review.guidance);
                Ok(self.end("reject"))
            }
            Decision::Revise => {
                let message = format!("A reviewer asks you to revise your edit:\n\n{}", review.guidance);
                programmer(input)?.assign(&mut self.round.programmer, context, message);
                self.round.phase = Phase::Programming;
                Ok(Step::Working)
            }
        }
    }

    fn end(&mut self, action: &'static str) -> Step {
        Step::Round { action: action.into(), note: std::mem::take(&mut self.round).note }
    }
}

async fn replace_workspace(context: &mut StepContext<'_>, tree: &StoredTree) -> Result<(), Halt> {
    let changes = context.workspace.look().await?.changes_to(tree);
    Ok(context.workspace.apply(&changes).await?)
}

/// A role that can read the workspace, and neither change nor run anything.
fn reader<'a>(input: &'a RoundInput<'_>, role: &'static str) -> Result<React<'a>, Fault> {
    Ok(React { tools: Toolset::ReadOnly, fence: Some(fence(input)), ..input.react(role, role)? })
}

/// The agent. The built-in one has no shell.
fn programmer<'a>(input: &'a RoundInput<'_>) -> Result<Box<dyn Agent + 'a>, Fault> {
    if let Some(outside) = input.outside(PROGRAMMER, &[OWN_COMMAND_LIMIT, HAS_SHELL])? {
        return Ok(outside);
    }
    Ok(Box::new(React {
        tools: if input.arm.is_set(RUN_TESTS.name) { Toolset::FilesAndTests } else { Toolset::Files },
        fence: Some(fence(input)),
        ..input.react(AGENT.name, PROGRAMMER)?
    }))
}

fn fence<'a>(input: &'a RoundInput<'_>) -> Fence<'a> {
    let round_context = input.round;
    let is_locked = Arc::new(|path: &TreePath| round_context.guard.is_locked(path));
    Fence { is_locked, tests: &round_context.task.tests, report: REPORT }
}
