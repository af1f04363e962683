//! What a reply's stop reason means. Only a reason that is known to be good lets a reply be acted on.

use loopyard_core::{JsonMap, Reply};

use crate::failure::{Failure, Kind};

/// The model came to its own end.
const COMPLETE: [&str; 12] = [
    "stop",
    "end_turn",
    "stop_sequence",
    "tool_calls",
    "tool_call",
    "tool_use",
    "function_call",
    "complete",
    "completed",
    "end",
    "eos",
    "eos_token",
];

/// The reply reached the cap on its length.
const CUT: [&str; 4] = ["length", "max_tokens", "max_output_tokens", "model_length"];

/// Parts of the reasons that providers give for a refusal, or for what a filter stopped.
const FILTERED: [&str; 11] = [
    "blocklist",
    "content_filter",
    "guardrail",
    "moderation",
    "prohibited",
    "recitation",
    "refusal",
    "safety",
    "sensitive",
    "spii",
    "toxic",
];

/// Whether a reason says only that the model ended, or reached its cap.
pub(crate) fn is_ordinary(reason: &str) -> bool {
    COMPLETE.iter().chain(&CUT).any(|known| known.eq_ignore_ascii_case(reason))
}

/// Marks a reply as cut or filtered, or fails if it is not the model's own whole reply.
///
/// A reason may be two, as `incomplete: content_filter` is. `has_output` tells whether the model generated anything.
pub(crate) fn judge(mut reply: Reply, has_output: bool) -> Result<Reply, Failure> {
    let reason = reply.stop_reason.clone().unwrap_or_default().to_lowercase();
    let is_one_of = |known: &[&str]| reason.split(": ").any(|part| known.contains(&part));

    if FILTERED.iter().any(|word| reason.contains(word)) {
        return Ok(Reply { filtered: true, native: Vec::new(), ..reply });
    }
    if reason.contains("context_window") {
        return Err(Failure::new(Kind::Overflow, format!("the reply ended with `{reason}`")));
    }
    // The provider could not parse the model's tool call, and left it out.
    if reason.contains("malformed_function_call") {
        return Ok(Reply { text: String::new(), calls: Vec::new(), native: Vec::new(), ..reply });
    }

    reply.cut = is_one_of(&CUT);
    let is_complete = COMPLETE.contains(&reason.split(": ").next().unwrap_or_default());
    let is_acceptable = reply.cut || is_complete || (reason.is_empty() && has_whole_calls(&reply));
    if !is_acceptable {
        let words = match &reply.stop_reason {
            Some(reason) => {
                format!("the reply ended with `{reason}`, which is not known to mean that it is whole")
            }
            None => "the reply ended with no stop reason".into(),
        };
        return Err(Failure::new(Kind::Aborted, words));
    }

    if reply.is_empty() {
        if !has_output {
            return Err(Failure::new(Kind::Aborted, "the reply is empty, and the model generated nothing"));
        }
        // Providers give empty replies, and refuse to be sent one.
        reply.native.clear();
    }
    Ok(reply)
}

/// Tool calls hand nothing back, and their JSON shows whether they were broken off.
fn has_whole_calls(reply: &Reply) -> bool {
    let is_whole = |arguments: &str| serde_json::from_str::<JsonMap>(arguments).is_ok();
    !reply.calls.is_empty() && reply.calls.iter().all(|call| is_whole(&call.arguments))
}
