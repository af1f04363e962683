//! Marks an audit's findings by an answer key, and scores the marks.

use std::collections::BTreeMap;

use loopyard_core::{AnswerKey, Digest, Fault, Findings, Halt, KeyItem, Score, json_in, place};
use serde::Deserialize;

use crate::{
    Audit, AuditContext, Question, Speaker,
    code::Copy,
    prompts::{self, JUDGE},
};

/// The marks that are no id of a key.
const VALID: &str = "valid";
const INVALID: &str = "invalid";

/// How many findings the judge is given at once.
pub(crate) const FINDINGS_A_REQUEST: usize = 60;

#[derive(Deserialize)]
struct Marked {
    marks: BTreeMap<String, String>,
}

/// The judge's mark for each finding that stands, by its id.
///
/// It is shown them shuffled and in one form, with no id, status, scenario or check to tell the method by.
pub async fn judge(
    audit: Audit<'_>,
    key: &AnswerKey,
    findings: &Findings,
    context: &mut dyn AuditContext,
) -> Result<BTreeMap<String, String>, Halt> {
    let decisions = findings.standing().map(|it| (&it.id, format!("{} ({})", it.description, it.place())));
    let dropped =
        findings.dropped.iter().map(|it| (&it.id, format!("The code does not honour this: {}", it.sentence)));
    let mut items: Vec<_> = decisions.chain(dropped).collect();
    items.sort_by_cached_key(|(id, _)| Digest::of(format!("shuffle {} {id}", audit.seed)));

    let mut marks = BTreeMap::new();
    for some in items.chunks(FINDINGS_A_REQUEST) {
        let read = |reply: &str| marks_in(reply, some.len(), key);
        let question = audit.judging_question(key, some.iter().map(|(_, text)| text.as_str()))?;

        for reply in context.ask(vec![question], &|reply| read(reply).err()).await? {
            // The judge's failure is not that of the model under test.
            let given = reply.map_err(|why| why.detail.unwrap_or_default()).and_then(|reply| read(&reply));
            let given =
                given.map_err(|flaw| Fault::transient(format!("the judge gave no usable marks: {flaw}")))?;
            marks.extend(some.iter().map(|(id, _)| (*id).clone()).zip(given));
        }
    }
    Ok(marks)
}

impl Audit<'_> {
    pub(crate) fn judging_question<'a>(
        &self,
        key: &AnswerKey,
        findings: impl Iterator<Item = &'a str>,
    ) -> Result<Question, Fault> {
        let entry = |KeyItem { id, description, file, lines }: &KeyItem| {
            let place = file.as_ref().map(|file| format!(" ({})", place(file, lines)));
            format!("{id}: {description}{}\n", place.unwrap_or_default())
        };
        let [silent, dropped, specified] = [&key.silent, &key.dropped, &key.specified]
            .map(|items| items.iter().map(entry).collect::<String>());
        let listed: String = (1..)
            .zip(findings)
            .map(|(number, text)| format!("{number}. {}\n", text.replace('\n', " ")))
            .collect();

        let is_in_key = |path: &str| key.silent.iter().any(|item| item.file.as_deref() == Some(path));
        let text = format!(
            "{}\n\n{}\n\n<key>\nSilent decisions:\n{silent}\nDropped requirements:\n{dropped}\n\
             Rules that the plan calls for:\n{specified}</key>\n\n<findings>\n{listed}</findings>",
            self.plan.shown(&[]),
            self.project.listing_with(Copy::Original, |file| is_in_key(&file.path)),
        );
        Ok(Question { speaker: Speaker::Judge, system: prompts::joined(self.arm, &[JUDGE])?, text })
    }
}

fn marks_in(reply: &str, count: usize, key: &AnswerKey) -> Result<Vec<String>, String> {
    let Marked { marks } = json_in(reply)?;
    let ids = || key.silent.iter().chain(&key.dropped).chain(&key.specified).map(|item| item.id.as_str());

    let mark = |number: usize| {
        let given = marks.get(&number.to_string()).ok_or(format!("finding {number} has no mark"))?;
        let known = ids().chain([VALID, INVALID]).find(|known| known.eq_ignore_ascii_case(given.trim()));
        known.map(String::from).ok_or(format!("`{given}` is not valid, invalid or an id of the key"))
    };
    (1..=count).map(mark).collect()
}

/// Scores marks, each of which is an id of the key, `valid` or `invalid`.
pub fn score(key: &AnswerKey, marks: &[&str]) -> Score {
    let sort = |items: &[KeyItem]| {
        let (found, missed): (Vec<_>, Vec<_>) =
            items.iter().partition(|item| marks.contains(&item.id.as_str()));
        let found: Vec<_> = found.into_iter().map(|item| item.id.clone()).collect();
        (found, missed.into_iter().map(|item| (item.id.clone(), item.description.clone())).collect())
    };
    let ((found, missed), (dropped_found, dropped_missed)) = (sort(&key.silent), sort(&key.dropped));

    let hits =
        marks.iter().filter(|mark| found.iter().chain(&dropped_found).any(|id| id == **mark)).count() as u32;
    let beyond_key = marks.iter().filter(|mark| **mark == VALID).count() as u32;
    let false_findings = marks.len() as u32 - hits - beyond_key;
    Score { found, missed, dropped_found, dropped_missed, hits, false_findings, beyond_key }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(silent: u32) -> AnswerKey {
        let items = |letter: &str, count| {
            (1..=count)
                .map(|number| KeyItem { id: format!("{letter}{number}"), ..KeyItem::default() })
                .collect()
        };
        AnswerKey { silent: items("D", silent), dropped: items("R", 3), specified: items("N", 2) }
    }

    #[test]
    fn duplicates_and_dropped_requirements_are_hits_and_valid_items_count_for_neither() {
        let score = score(&key(4), &["D1", "D1", "D3", "R2", "valid", "invalid", "N1"]);

        assert_eq!((score.recall(), score.precision()), (Some(0.5), Some(4.0 / 6.0)));
        assert_eq!(Vec::from_iter(score.missed.into_keys()), ["D2", "D4"]);
        assert_eq!((score.dropped_found, score.beyond_key), (vec!["R2".to_owned()], 1));
    }

    /// The counts and figures are those that silent-decisions publishes for three runs on its case aggregator-rounding.
    #[test]
    fn the_sources_counts_give_its_figures() {
        let runs = [
            ([19, 4, 1, 10, 1], "0.864 0.960"),
            ([19, 6, 3, 0, 6], "0.864 0.824"),
            ([16, 2, 0, 1, 1], "0.727 0.947"),
        ];
        for ([distinct, duplicates, dropped, valid, invalid], published) in runs {
            let key = key(22);
            let hits =
                key.silent[..distinct].iter().chain(&key.dropped[..dropped]).map(|item| item.id.as_str());
            let others = [vec!["D1"; duplicates], vec![VALID; valid], vec![INVALID; invalid]].concat();

            let score = score(&key, &hits.chain(others).collect::<Vec<_>>());

            assert_eq!(
                format!("{:.3} {:.3}", score.recall().unwrap(), score.precision().unwrap()),
                published
            );
        }
    }

    #[test]
    fn every_finding_needs_a_mark_that_exists() {
        assert_eq!(marks_in(r#"{"marks": {"1": "d1", "2": "Valid"}}"#, 2, &key(1)).unwrap(), ["D1", "valid"]);
        assert!(marks_in(r#"{"marks": {"1": "D1"}}"#, 2, &key(1)).unwrap_err().contains("2 has no mark"));
        assert!(marks_in(r#"{"marks": {"1": "D9"}}"#, 1, &key(1)).unwrap_err().contains("`D9`"));
    }
}
