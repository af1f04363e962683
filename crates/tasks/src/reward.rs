//! Reads the rewards that a Harbor task's verifier leaves, and adds them up over its stages.

use std::collections::BTreeMap;

use loopyard_core::{Fault, Grade, Procedure, RewardRule, Rewards, Stage, Verdict, text};
use serde_json::Value;

/// How much of an unreadable reward is quoted, in bytes.
const QUOTED_BYTES: usize = 100;

/// Reads `reward.json`: an object of numbers.
pub(crate) fn from_json(bytes: &[u8]) -> Result<Rewards, String> {
    let named: BTreeMap<String, Value> =
        serde_json::from_slice(bytes).map_err(|_| unreadable("reward.json", bytes))?;
    let number =
        |(name, value): (String, Value)| Some((name, value.as_f64().or(value.as_bool().map(f64::from))?));
    let rewards = named.into_iter().map(number).collect::<Option<_>>().map(Rewards);
    rewards.filter(|rewards| !rewards.is_empty()).ok_or_else(|| unreadable("reward.json", bytes))
}

/// Reads `reward.txt`: one number.
pub(crate) fn from_text(bytes: &[u8]) -> Result<Rewards, String> {
    let reward = String::from_utf8_lossy(bytes).trim().parse().ok().filter(|reward: &f64| reward.is_finite());
    reward.map(Rewards::of).ok_or_else(|| unreadable("reward.txt", bytes))
}

fn unreadable(file: &str, bytes: &[u8]) -> String {
    match String::from_utf8_lossy(bytes).trim() {
        "" => format!("its {file} is empty"),
        content => format!("its {file} holds no finite reward: {}", text::shorten(content, QUOTED_BYTES)),
    }
}

/// A trial's rewards, from the grades of its first stages. A stage whose verifier never ran has none, and is left out.
pub fn total_rewards<'a>(stages: &[Stage], grades: impl IntoIterator<Item = &'a Grade>) -> Rewards {
    let mut counted = Vec::new();
    for (stage, grade) in stages.iter().zip(grades) {
        if stage.procedure.as_ref().is_some_and(|procedure| procedure.supersedes) {
            counted.clear();
        }
        counted.extend(Some(&grade.rewards).filter(|rewards| !rewards.is_empty()));
    }
    Rewards::mean(&counted)
}

/// Whether a trial goes on past a stage that has this grade, in a task that brings its own scripts.
pub fn goes_on(procedure: &Procedure, grade: &Grade) -> bool {
    !grade.crashed && grade.rewards.reach(&procedure.min_rewards)
}

/// Whether such a trial has passed, given the grades of the stages that it got to.
pub fn passes(stages: &[Stage], grades: &[&Grade], rule: &RewardRule) -> bool {
    let earlier = stages.iter().flat_map(|stage| &stage.procedure).zip(grades).take(stages.len() - 1);
    let has_ended = grades.len() == stages.len() && earlier.into_iter().all(|(it, grade)| goes_on(it, grade));
    let rewards = total_rewards(stages, grades.iter().copied());
    if rewards.is_empty() {
        return has_ended && grades.iter().all(|grade| grade.verdict == Verdict::Passed);
    }
    has_ended && grades.last().is_some_and(|last| !last.crashed) && rule.passes(&rewards)
}

/// The fault of rewards that a sweep's rule cannot decide on.
pub fn require_decidable(rule: &RewardRule, rewards: &Rewards) -> Result<(), Fault> {
    match rule.ambiguity(rewards) {
        Some(flaw) => {
            Err(Fault::lasting(format!("{flaw}. Set `reward`, and perhaps `pass_at`, in the sweep file")))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_reward_that_is_missing_or_not_finite_is_an_error_and_never_a_zero() {
        assert_eq!(from_text(b" 0.25\r\n"), Ok(Rewards::of(0.25)));
        assert_eq!(from_json(br#"{"reward": true}"#), Ok(Rewards::of(1.0)));
        assert!([&b""[..], b"nan", b"inf", b"passed"].into_iter().all(|text| from_text(text).is_err()));
        assert!(
            [&b"{}"[..], b"1", br#"{"a": "1"}"#, br#"{"a": NaN}"#]
                .into_iter()
                .all(|it| from_json(it).is_err())
        );
    }

    proptest! {
        #[test]
        fn a_reward_is_read_exactly_from_either_file(reward in prop::num::f64::NORMAL, space in "[ \r\n]{0,2}") {
            prop_assert_eq!(from_text(format!("{space}{reward}{space}").as_bytes()), Ok(Rewards::of(reward)));
            prop_assert_eq!(from_json(serde_json::json!({"reward": reward}).to_string().as_bytes()), Ok(Rewards::of(reward)));
        }
    }
}
