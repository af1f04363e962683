//! The keys of an arm: what a role and an option are, and those that several loops share.

use loopyard_core::Arm;
use serde_json::Value;

/// A part that a model plays.
pub struct Role {
    /// Its key.
    pub name: &'static str,
    /// The role whose model it takes if the arm names none.
    pub default: Option<&'static str>,
    /// The option without which an arm has neither this role, nor the prompt of its name.
    pub needs: Option<&'static str>,
}

/// An option of a loop.
pub struct LoopOption {
    /// Its key.
    pub name: &'static str,
    /// The values that it takes, in words.
    pub expects: &'static str,
    /// Gives a value its one form, so that equal arms have equal keys, or refuses it.
    pub read: fn(&Value) -> Option<Value>,
}

/// The model that edits code.
pub const AGENT: Role = Role { name: Arm::AGENT, default: None, needs: None };

/// The agent's system prompt.
pub const AGENT_PROMPT: (&str, &str) = ("agent", include_str!("agent.md"));

/// The model that summarises a conversation which has outgrown its context window.
pub const SUMMARISER: Role =
    Role { name: loopyard_agent::SUMMARISER, default: Some(AGENT.name), needs: Some(SUMMARISE.name) };

/// The summariser's system prompt.
pub const SUMMARISER_PROMPT: (&str, &str) = (SUMMARISER.name, include_str!("summariser.md"));

/// What a result says of an outside agent, which runs its commands itself.
pub const OWN_COMMAND_LIMIT: &str = "command limit not enforced";

/// Several tool calls in one reply are a violation.
pub const ONE_TOOL_CALL: LoopOption = flag("one_tool_call");

/// A conversation that outgrows its context window goes on in a fresh one.
pub const SUMMARISE: LoopOption = flag("summarise");

/// The built-in agent has the tool `view_image`, and is shown the images that MCP servers give.
pub const IMAGES: LoopOption = flag("images");

/// The work is graded after each round. The loop never learns of it.
pub const GRADE_ROUNDS: LoopOption = flag("grade_rounds");

/// An option that is true or false.
pub const fn flag(name: &'static str) -> LoopOption {
    LoopOption { name, expects: "true or false", read: |value| value.as_bool().map(Value::from) }
}
