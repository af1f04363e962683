//! Ways to answer that weigh no evidence. A model must beat these before its accuracy means anything.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use loopyard_core::Letter;
use regex::Regex;

use crate::{Action, questions::prompt::Parts};

/// A contract's action, however deep it is. In a JSON string the quotes would be escaped, and not match.
static ACTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""action"\s*:\s*"(\w+)""#).expect("it is valid"));

/// Each shortcut's chance of giving the right answer. Among candidates that it rates alike, it draws at random.
pub(crate) fn chances(Parts { packet, candidates }: &Parts<'_>, ideal: Letter) -> BTreeMap<String, f64> {
    let chance = |rate: &dyn Fn(&str) -> f64| {
        let rates = candidates.map(rate);
        let best = rates.into_iter().fold(f64::MIN, f64::max);
        let tied = rates.iter().filter(|rate| **rate == best).count();
        if rates[ideal as usize] == best { 1.0 / tied as f64 } else { 0.0 }
    };
    let length = |text: &str| text.chars().count() as f64;
    let of_packet = words(packet);

    let mut chances = BTreeMap::from([
        ("uniform".into(), chance(&|_| 0.0)),
        ("longest".into(), chance(&length)),
        ("shortest".into(), chance(&|text| -length(text))),
        ("word overlap".into(), chance(&|text| share_in(&words(text), &of_packet))),
    ]);
    for action in Action::ALL.map(Action::as_str) {
        let has_action = |text: &str| ACTION.captures(text).is_some_and(|found| &found[1] == action);
        chances.insert(format!("always {action}"), chance(&|text| has_action(text).into()));
    }
    chances.extend(Letter::ALL.map(|letter| (format!("always {letter}"), f64::from(letter == ideal))));
    chances
}

fn words(text: &str) -> BTreeSet<String> {
    let pieces = text.split(|letter: char| !letter.is_alphanumeric());
    pieces.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// The share of some words that are among others.
fn share_in(some: &BTreeSet<String>, others: &BTreeSet<String>) -> f64 {
    some.intersection(others).count() as f64 / some.len().max(1) as f64
}
