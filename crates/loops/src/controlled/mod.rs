//! `controlled`, LoopArena's loop: an agent works, a reporter tells of it, and a controller says what is next.

mod contract;
mod evidence;
mod report;

use async_trait::async_trait;
use loopyard_agent::{Agent, Desk, Halt, React, Thread, Toolset};
use loopyard_core::Message;
use serde::{Deserialize, Serialize};

use self::{
    contract::{Action, Contract},
    evidence::Packet,
    report::Report,
};
use crate::{
    Brief, Definition, Loop, Role, Step,
    brief::{AGENT, AGENT_PROMPT, ONE_TOOL_CALL},
    definition::restore,
};

const REPORTER: &str = "reporter";
const CONTROLLER: &str = "controller";

pub(crate) static CONTROLLED: Definition = Definition {
    name: "controlled",
    version: 1,
    roles: &[
        AGENT,
        Role { name: CONTROLLER, default: None },
        Role { name: REPORTER, default: Some(AGENT.name) },
    ],
    prompts: &[
        AGENT_PROMPT,
        ("first_assignment", include_str!("first_assignment.md")),
        (REPORTER, include_str!("reporter.md")),
        (CONTROLLER, include_str!("controller.md")),
    ],
    options: &[ONE_TOOL_CALL],
    sees_solution: false,
    restore: restore::<Controlled>,
};

#[derive(Default, Serialize, Deserialize)]
struct Controlled {
    phase: Phase,
    /// The agent's one conversation, which lasts.
    agent: Thread,
    /// The controller's one conversation, which lasts.
    controller: Option<usize>,
    /// The action of each contract so far.
    actions: Vec<Action>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    #[default]
    Starting,
    Working,
    /// A fresh reporter is at work.
    Reporting(Thread),
    /// The controller's conversation, at this index, ends with a packet.
    Deciding(usize),
}

#[async_trait]
impl Loop for Controlled {
    async fn step(&mut self, brief: &Brief<'_>, desk: &mut Desk<'_>) -> Result<Step, Halt> {
        match &mut self.phase {
            Phase::Starting => {
                let assignment = format!("{}\n\n{}", brief.goal, brief.prompt("first_assignment")?);
                self.agent = brief.agent()?.begin(desk, assignment);
                self.phase = Phase::Working;
            }
            Phase::Working => {
                if brief.agent()?.step(&mut self.agent, desk).await?.is_some() {
                    let copy = evidence::numbered(desk.messages(self.agent.conversation));
                    self.phase = Phase::Reporting(reporter(brief)?.begin(desk, copy));
                }
            }
            Phase::Reporting(thread) => {
                let reporter = reporter(brief)?;
                match reporter.step(thread, desk).await?.map(|reply| Report::parse(&reply, self.agent.turns))
                {
                    Some(Ok(report)) => self.send_packet(&report, brief, desk)?,
                    Some(Err(error)) => reporter.assign(
                        thread,
                        desk,
                        format!("The report is not valid: {error}. Send it again."),
                    ),
                    None => {}
                }
            }
            &mut Phase::Deciding(conversation) => return self.decide(conversation, brief, desk).await,
        }
        Ok(Step::Working)
    }
}

impl Controlled {
    fn send_packet(&mut self, report: &Report, brief: &Brief<'_>, desk: &mut Desk<'_>) -> Result<(), Halt> {
        let packet = Packet::compile(brief, &self.actions, report, desk.messages(self.agent.conversation));
        let (model, system) = (brief.model(CONTROLLER)?, brief.prompt(CONTROLLER)?);
        let conversation =
            *self.controller.get_or_insert_with(|| desk.open(CONTROLLER, model, system, Vec::new()));

        desk.add(conversation, Message::User(packet));
        self.phase = Phase::Deciding(conversation);
        Ok(())
    }

    async fn decide(
        &mut self,
        conversation: usize,
        brief: &Brief<'_>,
        desk: &mut Desk<'_>,
    ) -> Result<Step, Halt> {
        let (reply, _) = desk.ask(conversation, brief.arm.limits.time).await?;
        if !reply.calls.is_empty() {
            return Err(Halt::violation("the controller called a tool, and has none"));
        }
        let contract = Contract::parse(&reply.text).map_err(|error| {
            let cut = if reply.cut { ", and was cut off at the token cap" } else { "" };
            Halt::violation(format!("the controller's contract is not valid{cut}: {error}"))
        })?;
        self.actions.push(contract.action);

        let Some(assignment) = contract.assignment() else {
            return Ok(Step::Finished { note: contract.rationale });
        };
        brief.agent()?.assign(&mut self.agent, desk, assignment);
        self.phase = Phase::Working;
        Ok(Step::Round { action: contract.action.as_str(), note: contract.rationale })
    }
}

fn reporter<'a>(brief: &'a Brief<'_>) -> Result<React<'a>, Halt> {
    let limits = &brief.arm.limits;
    Ok(React {
        tools: Toolset::ReadOnly,
        turns: limits.reporter_turns,
        time: limits.reporter_time,
        ..brief.react(REPORTER)?
    })
}

/// Reads the JSON object in a reply. Text before it, and a code fence around it, are forgiven.
fn json_in<T: serde::de::DeserializeOwned>(reply: &str) -> Result<T, String> {
    let start = reply.find('{').ok_or("it holds no JSON object")?;
    let json = reply[start..].trim_end().trim_end_matches(['`', '~']);
    serde_json::from_str(json).map_err(|error| error.to_string())
}
