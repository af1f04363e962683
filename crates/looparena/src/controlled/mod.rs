//! `controlled`, LoopArena's loop: an agent works, a reporter tells of it, and a controller says what is next.

mod contract;
mod evidence;
mod report;

use async_trait::async_trait;
use loopyard_agent::{Agent, React, StepContext, Thread, Toolset};
use loopyard_core::{Arm, Halt, Message};
use loopyard_runtime::{
    Loop, LoopDefinition, Role, StageInput, Step,
    loops::{
        AGENT, AGENT_PROMPT, GRADE_ROUNDS, IMAGES, ONE_TOOL_CALL, SUMMARISE, SUMMARISER, SUMMARISER_PROMPT,
    },
    restore,
};
use serde::{Deserialize, Serialize};

use self::{evidence::Packet, report::Report};

pub use self::contract::{Action, Contract};

const REPORTER: &str = "reporter";
const CONTROLLER: &str = Arm::CONTROLLER;

/// The loop `controlled`.
pub static CONTROLLED: LoopDefinition = LoopDefinition {
    name: "controlled",
    version: 1,
    roles: &[
        AGENT,
        Role { name: CONTROLLER, default: None, needs: None },
        Role { name: REPORTER, default: Some(AGENT.name), needs: None },
        SUMMARISER,
    ],
    prompts: &[
        AGENT_PROMPT,
        SUMMARISER_PROMPT,
        ("first_assignment", include_str!("first_assignment.md")),
        (REPORTER, include_str!("reporter.md")),
        (CONTROLLER, include_str!("controller.md")),
    ],
    options: &[ONE_TOOL_CALL, SUMMARISE, GRADE_ROUNDS, IMAGES],
    restore: Some(restore::<Controlled>),
    ..LoopDefinition::DEFAULT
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
    /// How many of the agent's first turns the reporter is not shown, since it overflowed.
    unseen: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    #[default]
    Starting,
    Working,
    /// A fresh reporter is at work.
    Reporting(Thread),
    /// The controller's conversation, at this index, ends with a packet, or with a fork's contract.
    Deciding(usize),
}

#[async_trait]
impl Loop for Controlled {
    async fn step(&mut self, input: &StageInput<'_>, context: &mut StepContext<'_>) -> Result<Step, Halt> {
        match &mut self.phase {
            Phase::Starting => {
                let assignment = format!("{}\n\n{}", input.goal, input.prompt("first_assignment")?);
                self.agent = input.agent()?.begin(context, assignment);
                self.phase = Phase::Working;
            }
            Phase::Working => {
                if input.agent()?.step(&mut self.agent, context).await?.is_some() {
                    self.unseen = 0;
                    self.phase = Phase::Reporting(self.begin_report(input, context)?);
                }
            }
            Phase::Reporting(thread) => {
                let reporter = reporter(input)?;
                let reply = match reporter.step(thread, context).await {
                    Err(halt) => {
                        let used = thread.clone();
                        return self.report_on_less(halt, &used, input, context);
                    }
                    Ok(reply) => reply,
                };
                match reply.map(|reply| Report::parse(&reply, self.agent.turns)) {
                    Some(Ok(report)) => {
                        let packet = Packet::compile(input, &self.actions, &report, &self.agent, context);
                        self.send(packet, input, context)?;
                        return Ok(Step::ControlPoint);
                    }
                    Some(Err(error)) => reporter.assign(
                        thread,
                        context,
                        format!("The report is not valid: {error}. Send it again."),
                    ),
                    None => {}
                }
            }
            &mut Phase::Deciding(conversation) => return self.decide(conversation, input, context).await,
        }
        Ok(Step::Working)
    }
}

impl Controlled {
    fn begin_report(&self, input: &StageInput<'_>, context: &mut StepContext<'_>) -> Result<Thread, Halt> {
        let copy = evidence::numbered(&self.agent, context, self.unseen);
        Ok(reporter(input)?.begin(context, copy))
    }

    /// A reporter that overflows starts again on the later half of its turns. What it has used stays used.
    fn report_on_less(
        &mut self,
        halt: Halt,
        used: &Thread,
        input: &StageInput<'_>,
        context: &mut StepContext<'_>,
    ) -> Result<Step, Halt> {
        let shown = self.agent.turns - self.unseen.max(evidence::earlier_turns(&self.agent, context));
        if !halt.is_overflow() || !input.arm.is_set(SUMMARISE.name) || shown < 2 {
            return Err(halt);
        }
        (self.unseen, *context.summarised) = (self.agent.turns - shown / 2, true);
        let fresh = self.begin_report(input, context)?;
        self.phase = Phase::Reporting(Thread { turns: used.turns, elapsed: used.elapsed, ..fresh });
        Ok(Step::Working)
    }

    fn send(
        &mut self,
        packet: String,
        input: &StageInput<'_>,
        context: &mut StepContext<'_>,
    ) -> Result<(), Halt> {
        let (model, system) = (input.model(CONTROLLER)?, input.prompt(CONTROLLER)?);
        let conversation =
            *self.controller.get_or_insert_with(|| context.open(CONTROLLER, model, system, Vec::new()));

        context.add(conversation, Message::User(packet));
        self.phase = Phase::Deciding(conversation);
        Ok(())
    }

    /// A controller that overflows starts again from the latest packet, whose report covers all the work.
    fn decide_afresh(
        &mut self,
        halt: Halt,
        input: &StageInput<'_>,
        context: &mut StepContext<'_>,
    ) -> Result<Step, Halt> {
        let may_go_on = halt.is_overflow() && input.arm.is_set(SUMMARISE.name);
        let messages =
            self.controller.filter(|_| may_go_on).map(|conversation| context.messages(conversation));
        let Some([_, .., Message::User(packet)]) = messages else { return Err(halt) };

        let packet = packet.clone();
        (self.controller, *context.summarised) = (None, true);
        self.send(packet, input, context).map(|()| Step::Working)
    }

    async fn decide(
        &mut self,
        conversation: usize,
        input: &StageInput<'_>,
        context: &mut StepContext<'_>,
    ) -> Result<Step, Halt> {
        let reply = match context.messages(conversation).last() {
            Some(Message::Assistant(imposed)) => imposed.clone(),
            _ => match context.ask(conversation, input.arm.limits.time).await {
                Ok((reply, _)) => reply,
                Err(halt) => return self.decide_afresh(halt, input, context),
            },
        };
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
        input.agent()?.assign(&mut self.agent, context, assignment);
        self.phase = Phase::Working;
        Ok(Step::Round { action: contract.action.as_str().into(), note: contract.rationale })
    }
}

fn reporter<'a>(input: &'a StageInput<'_>) -> Result<React<'a>, Halt> {
    let limits = &input.arm.limits;
    Ok(React {
        tools: Toolset::ReadOnly,
        turns: limits.reporter_turns,
        time: limits.reporter_time,
        ..input.react(REPORTER, REPORTER)?
    })
}
