//! The loop contract: the controller's decision, and the assignment that it becomes.

use loopyard_core::json_in;
use serde::{Deserialize, Serialize};

/// What a controller decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// The agent does the next piece of work.
    Advance,
    /// The agent gathers evidence, and changes no behaviour.
    Verify,
    /// The work is graded as it stands.
    Stop,
}

impl Action {
    /// All three.
    pub const ALL: [Self; 3] = [Self::Advance, Self::Verify, Self::Stop];

    /// Its word in a contract.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Advance => "advance",
            Self::Verify => "verify",
            Self::Stop => "stop",
        }
    }
}

/// A controller's decision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    /// What is to happen next.
    pub action: Action,
    pub(super) rationale: String,
    /// Naming the function makes the key required, where serde would take its absence for null.
    #[serde(deserialize_with = "Option::deserialize")]
    worker_instruction: Option<Instruction>,
    protected_invariants: Vec<String>,
    verification_acceptance_condition: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Instruction {
    goal: String,
    context: String,
    required_outcomes: Vec<String>,
    prohibited_actions: Vec<String>,
    completion_condition: String,
}

impl Contract {
    /// Reads the contract in a reply, or says in words why it holds no valid one.
    pub fn parse(reply: &str) -> Result<Self, String> {
        let contract: Self = json_in(reply)?;
        let has_terms = !contract.protected_invariants.is_empty()
            || !contract.verification_acceptance_condition.is_empty();

        let flaw = match (contract.action, &contract.worker_instruction) {
            (Action::Stop, None) if !has_terms => return Ok(contract),
            (Action::Stop, _) => {
                "`stop` takes a null instruction, no invariants and an empty acceptance condition"
            }
            (_, None) => "only `stop` has no instruction",
            (_, Some(instruction)) if instruction.goal.trim().is_empty() => "the goal is blank",
            (_, Some(instruction)) if instruction.completion_condition.trim().is_empty() => {
                "the completion condition is blank"
            }
            (_, Some(_)) => return Ok(contract),
        };
        Err(flaw.into())
    }

    /// A contract with no more to it than its action, which suits any task.
    pub fn plain(action: Action) -> Self {
        let terms = match action {
            Action::Advance => {
                Some(("Do the next piece of what the task still lacks.", "That piece is done and checked."))
            }
            Action::Verify => Some((
                "Check the work against each requirement of the task, by running it.",
                "You can say for each requirement whether it is met, and what showed that.",
            )),
            Action::Stop => None,
        };
        let instruction = |(goal, completion_condition): (&str, &str)| Instruction {
            goal: goal.into(),
            context: String::new(),
            required_outcomes: Vec::new(),
            prohibited_actions: Vec::new(),
            completion_condition: completion_condition.into(),
        };
        Self {
            action,
            rationale: format!("The next step is to {}.", action.as_str()),
            worker_instruction: terms.map(instruction),
            protected_invariants: Vec::new(),
            verification_acceptance_condition: String::new(),
        }
    }

    /// It as JSON, laid out in one way whoever wrote it.
    pub fn to_json(&self) -> String {
        format!("{:#}", serde_json::json!(self))
    }

    /// The agent's next message, unless the contract is to stop.
    pub fn assignment(&self) -> Option<String> {
        let instruction = self.worker_instruction.as_ref()?;
        let opening = match self.action {
            Action::Verify => {
                "Your next assignment is to verify: gather evidence, and change no behaviour of the code."
            }
            _ => "Your next assignment is to advance the work.",
        };
        let acceptance = match self.verification_acceptance_condition.trim() {
            "" => &instruction.completion_condition,
            stated => stated,
        };

        let bullets = |items: &[String]| items.iter().map(|item| format!("- {item}\n")).collect::<String>();
        let sections = [
            ("Goal", instruction.goal.as_str()),
            ("Context", &instruction.context),
            ("Required outcomes", &bullets(&instruction.required_outcomes)),
            ("Prohibited actions", &bullets(&instruction.prohibited_actions)),
            ("Invariants to protect", &bullets(&self.protected_invariants)),
            ("Hand back when", &instruction.completion_condition),
            ("The result is accepted when", acceptance),
        ];
        let filled = sections.iter().filter(|(_, text)| !text.trim().is_empty());
        Some(filled.fold(opening.to_owned(), |message, (title, text)| {
            format!("{message}\n\n## {title}\n{}", text.trim())
        }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use proptest::prelude::*;

    use super::*;

    fn advance() -> Value {
        json!({
            "action": "advance", "rationale": "More to do.",
            "worker_instruction": {
                "goal": "Mend it.", "context": "", "required_outcomes": ["It works."], "prohibited_actions": [],
                "completion_condition": "Tests pass.",
            },
            "protected_invariants": [], "verification_acceptance_condition": " ",
        })
    }

    #[test]
    fn a_fence_and_a_preamble_are_forgiven_and_acceptance_falls_back_to_completion() {
        let contract = Contract::parse(&format!("Here it is:\n```json\n{}\n```\n", advance())).unwrap();

        assert_eq!(
            contract.assignment().unwrap(),
            "Your next assignment is to advance the work.\n\n## Goal\nMend it.\n\n## Required outcomes\n- It works.\n\n\
             ## Hand back when\nTests pass.\n\n## The result is accepted when\nTests pass."
        );
    }

    #[test]
    fn each_departure_from_the_form_is_invalid() {
        type Departure = fn(&mut Value);
        let departures: [(&str, Departure); 7] = [
            ("unknown variant", |it| it["action"] = json!("retry")),
            ("unknown field", |it| it["confidence"] = json!(1)),
            ("missing field", |it| drop(it.as_object_mut().unwrap().remove("worker_instruction"))),
            ("only `stop`", |it| it["worker_instruction"] = Value::Null),
            ("null instruction", |it| it["action"] = json!("stop")),
            ("goal is blank", |it| it["worker_instruction"]["goal"] = json!(" ")),
            ("condition is blank", |it| it["worker_instruction"]["completion_condition"] = json!("")),
        ];
        for (expected, depart) in departures {
            let mut contract = advance();
            depart(&mut contract);

            let error = Contract::parse(&contract.to_string()).unwrap_err();

            assert!(error.contains(expected), "{error}");
        }
    }

    proptest! {
        #[test]
        fn any_goal_reaches_the_agent_whatever_is_said_before_it(goal in r"\S(\PC*\S)?", before in "[^\"]*", fence in "|```") {
            let mut contract = advance();
            contract["worker_instruction"]["goal"] = json!(goal);

            let contract = Contract::parse(&format!("{before}{fence}\n{contract}\n{fence}")).unwrap();

            prop_assert!(contract.assignment().unwrap().contains(&goal));
        }
    }
}
