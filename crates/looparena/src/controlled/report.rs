//! The reporter's account of a round, and the turns that it cites.

use std::{collections::BTreeSet, sync::LazyLock};

use loopyard_core::json_in;
use regex::Regex;
use serde::{Deserialize, Serialize};

/// `[E12]`, `[E12, E13]` or `[E12-E15]`, and any mix of them.
static CITATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[\s*(E[0-9]+(?:\s*[-–,]\s*E?[0-9]+)*)\s*\]").expect("it is valid"));

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Report {
    task_context_and_constraints: String,
    work_history_and_current_state: String,
    verification_and_evidence: String,
    open_issues_and_uncertainty: String,
    /// The numbers of the turns that it cites.
    #[serde(skip)]
    pub(super) cited: BTreeSet<u32>,
}

impl Report {
    /// Reads a report on a conversation of so many turns. An error is worded for the reporter.
    pub(super) fn parse(reply: &str, turns: u32) -> Result<Self, String> {
        let report: Self = json_in(reply)?;
        let parts = [
            &report.task_context_and_constraints,
            &report.work_history_and_current_state,
            &report.verification_and_evidence,
            &report.open_issues_and_uncertainty,
        ];
        if parts.iter().any(|part| part.trim().is_empty()) {
            return Err("one of its four strings is blank".into());
        }

        let mut cited = BTreeSet::new();
        for citation in parts.iter().flat_map(|part| CITATION.captures_iter(part)) {
            for item in citation[1].split(',') {
                cited.extend(range(item.trim(), turns)?);
            }
        }
        if cited.is_empty() {
            return Err("it cites no turn, as [E1] would".into());
        }
        Ok(Self { cited, ..report })
    }
}

fn range(item: &str, turns: u32) -> Result<std::ops::RangeInclusive<u32>, String> {
    let turn = |name: &str| {
        let number =
            name.trim().trim_start_matches('E').parse().ok().filter(|number| (1..=turns).contains(number));
        number.ok_or_else(|| format!("it cites {item}, and the turns are E1 to E{turns}"))
    };
    let (first, last) = item.split_once(['-', '–']).unwrap_or((item, item));
    match (turn(first)?, turn(last)?) {
        (first, last) if first <= last => Ok(first..=last),
        _ => Err(format!("the range {item} is reversed")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn citing(evidence: &str) -> Result<Vec<u32>, String> {
        let report = serde_json::json!({
            "task_context_and_constraints": "a", "work_history_and_current_state": "b",
            "verification_and_evidence": evidence, "open_issues_and_uncertainty": "d",
        });
        Report::parse(&report.to_string(), 20).map(|report| report.cited.into_iter().collect())
    }

    #[test]
    fn citations_are_gathered_in_order_and_once_each() {
        assert_eq!(
            citing("See [E12-E14], [E3, E13] and [E1], but not E7 or [Error 9].").unwrap(),
            [1, 3, 12, 13, 14]
        );
    }

    #[test]
    fn a_bad_citation_is_explained() {
        assert_eq!(citing("[E21]").unwrap_err(), "it cites E21, and the turns are E1 to E20");
        assert_eq!(citing("[E5-E2]").unwrap_err(), "the range E5-E2 is reversed");
        assert!(citing("[E0]").is_err() && citing("[E99999999999999999999]").is_err());
        assert!(citing("It all works.").unwrap_err().contains("cites no turn"));
        assert!(citing(" ").unwrap_err().contains("blank"));
    }
}
