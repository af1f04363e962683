//! Matches the ids of one test run with those of another, where they hold a line number or a random value.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use loopyard_core::TestRun;
use regex::Regex;

/// The ways in which runners put a test's place into its id: `(line 12)`, `lib.rs:12:3`, `#L12` and `line_12`.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(\bline[ _:-]?|\.[a-z]{1,5}:|#L)\d+(:\d+)?").expect("the pattern is valid")
});

/// An id with any line number taken out.
pub(super) fn without_lines(id: &str) -> String {
    LINE.replace_all(id, "$1*").into_owned()
}

/// The starts of the ids that differ between two runs of the same files, up to where they turn random.
pub(super) fn random_prefixes(first: &TestRun, second: &TestRun) -> BTreeSet<String> {
    let only_in = |one: &TestRun, other: &TestRun| {
        let own = one.tests.iter().filter(|(id, _)| !other.tests.contains_key(*id));
        Vec::from_iter(own.map(|(id, status)| (id.clone(), *status)))
    };
    let (ours, theirs) = (only_in(first, second), only_in(second, first));
    if ours.len() != theirs.len() {
        return BTreeSet::new();
    }
    let pairs = ours.iter().zip(&theirs).filter(|(one, other)| one.1 == other.1);
    pairs.filter_map(|((one, _), (other, _))| fixed_start(one, other)).collect()
}

/// What two ids share before their first difference. Words with digits just before it may be part of a date or a uuid.
fn fixed_start(one: &str, other: &str) -> Option<String> {
    let shared = one
        .char_indices()
        .zip(other.chars())
        .find(|((_, a), b)| a != b)
        .map_or(one.len().min(other.len()), |it| it.0.0);
    let mut start = one[..one.floor_char_boundary(shared)].trim_end_matches(char::is_alphanumeric);
    while !start.ends_with(['[', '(']) && !start.ends_with("::") {
        let words = start.trim_end_matches(|it: char| !it.is_alphanumeric());
        let before = words.trim_end_matches(char::is_alphanumeric);
        if !words[before.len()..].contains(|it: char| it.is_ascii_digit()) {
            break;
        }
        start = before;
    }
    // Tests of different classes are different tests.
    (start.contains("::") || (!start.is_empty() && !one.contains("::"))).then(|| start.to_owned())
}

/// Gives a run's tests the ids that the same tests have in the reference.
///
/// Which of several tests of one form is which cannot be known, so the ones that pass are paired first.
pub(super) fn align(run: &mut TestRun, reference: &TestRun, prefixes: &BTreeSet<String>) {
    let form = |id: &str| match prefixes.iter().find(|prefix| id.starts_with(prefix.as_str())) {
        Some(prefix) => format!("{prefix}*"),
        None => without_lines(id),
    };
    let moved: BTreeSet<_> =
        reference.tests.keys().filter(|id| !run.tests.contains_key(*id)).map(|id| form(id)).collect();
    if moved.is_empty() {
        return;
    }
    let by_form = |of: &TestRun, other: &TestRun| {
        // A line number may move to where another was. An id that is not random is simply itself.
        let may_move = |id: &str| !other.tests.contains_key(id) || LINE.is_match(id);
        let mut ids: Vec<_> =
            of.tests.iter().filter(|(id, _)| may_move(id) && moved.contains(&form(id))).collect();
        ids.sort_by(|a, b| a.1.cmp(b.1).then_with(|| natord::compare(a.0, b.0)));

        let mut groups = BTreeMap::<_, Vec<_>>::new();
        ids.into_iter().for_each(|(id, _)| groups.entry(form(id)).or_default().push(id.clone()));
        groups
    };

    let (mut wanted, mut names) = (by_form(reference, run), BTreeMap::new());
    for (form, own) in by_form(run, reference) {
        let mut wanted = wanted.remove(&form).unwrap_or_default().into_iter();
        names.extend(
            own.into_iter().map(|id| (id.clone(), wanted.next().unwrap_or_else(|| format!("{id} (new)")))),
        );
    }
    rename(&mut run.tests, &names);
    rename(&mut run.details, &names);
    rename(&mut run.categories, &names);
    rename(&mut run.repeated, &names);
}

fn rename<T>(by_id: &mut BTreeMap<String, T>, names: &BTreeMap<String, String>) {
    let moved: Vec<_> =
        names.iter().filter_map(|(old, new)| Some((new.clone(), by_id.remove(old)?))).collect();
    by_id.extend(moved);
}

#[cfg(test)]
mod tests {
    use loopyard_core::TestStatus::{self, *};

    use super::*;

    fn run(tests: &[(&str, TestStatus)]) -> TestRun {
        TestRun {
            tests: tests.iter().map(|(id, status)| ((*id).into(), *status)).collect(),
            ..TestRun::default()
        }
    }

    #[test]
    fn tests_that_moved_to_other_lines_keep_their_ids_even_where_one_takes_anothers_line() {
        let reference =
            run(&[("a.rs - f (line 10)", Passed), ("a.rs - f (line 20)", Passed), ("x.js:3:1", Passed)]);
        let mut work =
            run(&[("a.rs - f (line 20)", Passed), ("a.rs - f (line 30)", Failed), ("x.js:9:5", Passed)]);

        align(&mut work, &reference, &BTreeSet::new());

        assert_eq!(
            work,
            run(&[("a.rs - f (line 10)", Passed), ("a.rs - f (line 20)", Failed), ("x.js:3:1", Passed)])
        );
    }

    #[test]
    fn random_values_and_times_are_learnt_from_two_runs() {
        let with = |key: &str, time: &str| {
            run(&[
                (&format!("t::key[{key}]"), Passed),
                ("t::key[fixed]", Passed),
                (&format!("t::made at {time} ok"), Passed),
            ])
        };
        let reference = with("0a-1b", "2026-12-31 07:34:49");
        let mut work = with("ff-3d", "2027-01-01 00:00:01");

        align(&mut work, &reference, &random_prefixes(&reference, &with("0a-2c", "2026-12-31 07:34:51")));

        assert_eq!(work, reference);
    }

    #[test]
    fn a_parameter_that_the_work_changed_is_another_test() {
        let reference = run(&[("t::supports[3]", Passed)]);
        let mut work = run(&[("t::supports[2]", Passed)]);

        align(&mut work, &reference, &random_prefixes(&reference, &reference));

        assert_eq!(work, run(&[("t::supports[2]", Passed)]));
    }
}
