//! Reads the reward files that a Harbor task's tests leave.

use std::collections::BTreeMap;

use loopyard_core::{Rewards, text};
use serde_json::Value;

/// How much of an unreadable reward is quoted, in bytes.
const QUOTED_BYTES: usize = 100;

/// Reads `reward.json`: an object of numbers.
pub(super) fn from_json(bytes: &[u8]) -> Result<Rewards, String> {
    let named: BTreeMap<String, Value> =
        serde_json::from_slice(bytes).map_err(|_| unreadable("reward.json", bytes))?;
    let number =
        |(name, value): (String, Value)| Some((name, value.as_f64().or(value.as_bool().map(f64::from))?));
    let rewards = named.into_iter().map(number).collect::<Option<_>>().map(Rewards);
    rewards.filter(|rewards| !rewards.is_empty()).ok_or_else(|| unreadable("reward.json", bytes))
}

/// Reads `reward.txt`: one number.
pub(super) fn from_text(bytes: &[u8]) -> Result<Rewards, String> {
    let reward = String::from_utf8_lossy(bytes).trim().parse().ok().filter(|reward: &f64| reward.is_finite());
    reward.map(Rewards::of).ok_or_else(|| unreadable("reward.txt", bytes))
}

fn unreadable(file: &str, bytes: &[u8]) -> String {
    match String::from_utf8_lossy(bytes).trim() {
        "" => format!("its {file} is empty"),
        content => format!("its {file} holds no finite reward: {}", text::shorten(content, QUOTED_BYTES)),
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
