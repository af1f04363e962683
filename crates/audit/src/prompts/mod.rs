//! The prompts of an audit. An arm holds their text, so that a user can replace any.

use loopyard_core::{Arm, Fault};

pub(crate) const REVIEW: &str = "audit_review";
pub(crate) const AUTHOR: &str = "audit_author";
pub(crate) const EXTRACT: &str = "audit_extract";
pub(crate) const SCENARIOS: &str = "audit_scenarios";
pub(crate) const CHECKS: &str = "audit_checks";
pub(crate) const PROBE: &str = "audit_probe";
pub(crate) const CLASSIFY: &str = "audit_classify";
pub(crate) const TRACE: &str = "audit_trace";
pub(crate) const JUDGE: &str = Arm::JUDGE;

/// Each prompt's name and built-in text.
pub static PROMPTS: [(&str, &str); 9] = [
    (REVIEW, include_str!("review.md")),
    (AUTHOR, include_str!("author.md")),
    (EXTRACT, include_str!("extract.md")),
    (SCENARIOS, include_str!("scenarios.md")),
    (CHECKS, include_str!("checks.md")),
    (PROBE, include_str!("probe.md")),
    (CLASSIFY, include_str!("classify.md")),
    (TRACE, include_str!("trace.md")),
    (JUDGE, include_str!("judge.md")),
];

/// Some of an arm's prompts, one after the other.
pub(crate) fn joined(arm: &Arm, names: &[&str]) -> Result<String, Fault> {
    let text = |name: &&str| {
        let prompt = arm.prompts.get(*name).map(|text| text.trim());
        prompt.ok_or_else(|| Fault::permanent(format!("the arm has no prompt `{name}`")))
    };
    Ok(names.iter().map(text).collect::<Result<Vec<_>, _>>()?.join("\n\n"))
}
