//! Names that were probably meant as one, and so split an arm's or a task's trials in two.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::Row;
use unicode_normalization::UnicodeNormalization;

/// A warning for each set of arms, or of tasks, whose names differ only in case, spacing, Unicode form or a
/// final full stop. They are still counted apart, since only the user can tell.
pub fn look_alikes(rows: &[Row]) -> Vec<String> {
    among(rows.iter().flat_map(|row| [("arms", row.arm.as_str()), ("tasks", row.task.as_str())]))
}

/// The same, for names that each come after their kind.
pub(super) fn among<'a>(names: impl Iterator<Item = (&'static str, &'a str)>) -> Vec<String> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (kind, name) in names.collect::<BTreeSet<_>>() {
        let plain: String =
            name.trim_end_matches('.').nfkc().filter(|letter| !letter.is_whitespace()).collect();
        alike.entry((kind, plain.to_lowercase())).or_default().push(format!("{name:?}"));
    }

    let sets = alike.into_iter().filter(|(_, names)| names.len() > 1);
    sets.map(|((kind, _), names)| {
        format!("the {kind} {} look alike, and are counted apart", names.join(" and "))
    })
    .collect()
}
