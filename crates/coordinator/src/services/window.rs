//! Searches, sorts and counts a sweep's trials, and cuts one page from them.

use std::{cmp::Ordering, collections::HashMap};

use loopyard_core::{Row, TrialOrder, TrialWindow};

use crate::state::Results;

/// What a trial is sorted by.
#[derive(PartialEq, PartialOrd)]
enum Key {
    Text(String),
    Number(f64),
}

/// A trial that matches. Whole rows are too large to keep one for each of a million trials.
struct Match {
    index: u64,
    key: Option<Key>,
    /// Whether its arm's name, and its task's, is the very text that was searched for.
    is_exact: [bool; 2],
}

/// The page's rows, each after its index, and how many trials match in all.
pub(super) fn cut(
    results: &Results,
    keeps: impl Fn(&Row) -> bool,
    window: &TrialWindow,
    size: usize,
) -> (Vec<(u64, Row)>, u64) {
    let mut matches = search(results.rows(0), keeps, window);
    matches.sort_by(|a, b| match (&a.key, &b.key) {
        (Some(a), Some(b)) if window.is_descending => b.partial_cmp(a).unwrap_or(Ordering::Equal),
        (Some(a), Some(b)) => a.partial_cmp(b).unwrap_or(Ordering::Equal),
        (a, b) => a.is_none().cmp(&b.is_none()),
    });

    let offset = usize::try_from(window.offset).unwrap_or(usize::MAX);
    let places: HashMap<_, _> = matches.iter().skip(offset).take(size).map(|it| it.index).zip(0..).collect();
    let first = places.keys().min().copied().unwrap_or_default();
    let mut rows: Vec<_> =
        results.rows(first).filter(|(index, _)| places.contains_key(index)).take(places.len()).collect();
    rows.sort_by_key(|(index, _)| places[index]);
    (rows, matches.len() as u64)
}

fn search(
    rows: impl Iterator<Item = (u64, Row)>,
    keeps: impl Fn(&Row) -> bool,
    window: &TrialWindow,
) -> Vec<Match> {
    let texts = [&window.arm_text, &window.task_text];
    let lowered = texts.map(|text| text.trim().to_lowercase());
    let (mut matches, mut has_exact) = (Vec::new(), [false; 2]);

    for (index, row) in rows {
        let names = [&row.arm, &row.task];
        let is_exact = [0, 1].map(|field| names[field] == texts[field]);
        has_exact = [0, 1].map(|field| has_exact[field] || is_exact[field]);

        let holds =
            |field: usize| lowered[field].is_empty() || names[field].to_lowercase().contains(&lowered[field]);
        if holds(0)
            && holds(1)
            && window.result.is_none_or(|result| result == row.result())
            && (window.stop_detail.is_none() || window.stop_detail == row.stop_detail)
            && keeps(&row)
        {
            matches.push(Match { index, key: window.order.and_then(|order| key(order, row)), is_exact });
        }
    }
    matches.retain(|found| (0..2).all(|field| found.is_exact[field] || !has_exact[field]));
    matches
}

fn key(order: TrialOrder, row: Row) -> Option<Key> {
    Some(match order {
        TrialOrder::Task => Key::Text(row.task),
        TrialOrder::Arm => Key::Text(row.arm),
        TrialOrder::Result => Key::Number((row.result() as u8).into()),
        TrialOrder::Tests => {
            Key::Number(f64::from(row.tests_passed?) / f64::from(row.tests_required?.max(1)))
        }
        TrialOrder::Rounds => Key::Number(row.rounds?.into()),
        TrialOrder::Turns => Key::Number(row.turns?.into()),
        TrialOrder::Cost => Key::Number(row.cost?.usd()),
    })
}
