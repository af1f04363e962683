//! Checks the rows of a results file against each other, and notes what its user should know.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, hash_map::Entry},
    hash::{BuildHasher, RandomState},
    path::Path,
};

use loopyard_core::{InputError, Row, Source, Stop, Verdict, text};

use super::{
    cells::{Field, RowError},
    names,
};
use crate::files::cells::NEEDED_HELP;

/// How many of the columns that are passed over are named.
const NAMED_COLUMNS: usize = 20;

/// Other tools may have these columns in other forms. No score needs them, so a value that cannot be read is only unknown.
const LENIENT: [&str; 6] = ["ended_at", "mishaps", "regressions_by_round", "resources", "reward", "rewards"];

pub(super) struct Rows<'a> {
    path: &'a Path,
    each: &'a mut dyn FnMut(Row),
    /// The line of each trial, by a hash of what tells it from the others.
    seen: HashMap<u64, usize>,
    hasher: RandomState,
    /// The names of the arms, and of the tasks.
    names: [HashSet<String>; 2],
    passed_over: BTreeSet<String>,
    /// For each lenient field: the first line where it cannot be read, why, and how many there are.
    unread: BTreeMap<&'static str, (usize, String, usize)>,
    /// How many rows say no `repeat` and are like an earlier one, and the lines of the first two.
    unnumbered: Option<(usize, [usize; 2])>,
    lacks_max_rounds: bool,
}

impl<'a> Rows<'a> {
    pub(super) fn new(path: &'a Path, each: &'a mut dyn FnMut(Row)) -> Self {
        Self {
            path,
            each,
            seen: HashMap::new(),
            hasher: RandomState::new(),
            names: Default::default(),
            passed_over: BTreeSet::new(),
            unread: BTreeMap::new(),
            unnumbered: None,
            lacks_max_rounds: false,
        }
    }

    /// Refuses a line, and quotes it unless it may hold a secret.
    pub(super) fn refuse(&self, line: usize, excerpt: &str, (message, help): RowError) -> InputError {
        let quoting =
            Source::new(self.path, Ok(excerpt.into())).map(|source| source.refuse_line(1, "").excerpt);
        InputError { excerpt: quoting.unwrap_or_default(), ..InputError::at(self.path, line, "", message) }
            .help(help)
    }

    /// Notes a column that no row has a field for. Other tools' files have many.
    pub(super) fn pass_over(&mut self, name: &str) {
        if !name.is_empty() && self.passed_over.len() < NAMED_COLUMNS && !self.passed_over.contains(name) {
            self.passed_over.insert(name.to_owned());
        }
    }

    pub(super) fn set(
        &mut self,
        line: usize,
        row: &mut Row,
        field: Field,
        text: &str,
    ) -> Result<(), RowError> {
        match field.set(row, text) {
            Err((flaw, _)) if LENIENT.contains(&field.name) => {
                self.unread.entry(field.name).or_insert((line, flaw, 0)).2 += 1
            }
            other => other?,
        }
        Ok(())
    }

    pub(super) fn add(&mut self, line: usize, row: Row) -> Result<(), RowError> {
        if let Some((blank, _)) =
            [("arm", &row.arm), ("task", &row.task)].iter().find(|(_, name)| name.is_empty())
        {
            return Err((
                format!("`{blank}` is blank"),
                "Name it in every row, and remove any row of totals.",
            ));
        }
        let is_ruled_out =
            row.verdict == Some(Verdict::Failed) || row.stop.is_some_and(|stop| stop != Stop::Finished);
        if row.success == Some(true) && is_ruled_out {
            return Err((
                "a success must have passed and finished".into(),
                "Correct `success`, `verdict` or `stop`.",
            ));
        }
        if let Some(flaw) = row.flaw_of_counts() {
            return Err((
                flaw,
                "Correct `initial_passed`, `target_passed`, `passed_by_round` or `max_rounds`.",
            ));
        }
        self.check_if_new(line, &row)?;

        self.lacks_max_rounds |= row.initial_passed.is_some() && row.max_rounds.is_none();
        for (names, name) in self.names.iter_mut().zip([&row.arm, &row.task]) {
            if !names.contains(name) {
                names.insert(name.clone());
            }
        }
        (self.each)(row);
        Ok(())
    }

    fn check_if_new(&mut self, line: usize, row: &Row) -> Result<(), RowError> {
        let identity = match &row.trial {
            Some(trial) => self.hasher.hash_one(trial),
            None => self.hasher.hash_one((&row.arm, &row.task, row.setting_name(), row.repeat)),
        };
        match self.seen.entry(identity) {
            Entry::Vacant(place) => drop(place.insert(line)),
            Entry::Occupied(first) if row.trial.is_none() && row.repeat.is_none() => {
                self.unnumbered.get_or_insert((0, [*first.get(), line])).0 += 1;
            }
            Entry::Occupied(first) => {
                return Err((
                    format!("this trial is also on line {}", first.get()),
                    "Remove one, or give them different `repeat`s.",
                ));
            }
        }
        Ok(())
    }

    /// The warnings, if there was any row.
    pub(super) fn finish(self) -> Result<Vec<String>, InputError> {
        if self.seen.is_empty() {
            return Err(InputError::of(self.path, "the file holds no results").help(NEEDED_HELP));
        }
        let path = self.path.display();
        let unnumbered = self.unnumbered.map(|(count, [first, line])| {
            format!(
                "{path}:{line}: this has the arm and the task of line {first}, and no `repeat`. It counts as a further repeat ({} in all)",
                text::count(count, "such row")
            )
        });
        let passed_over = Vec::from_iter(self.passed_over).join(", ");
        let passed_over =
            (!passed_over.is_empty()).then(|| format!("{path}: these columns are not used: {passed_over}"));
        let unbounded = self.lacks_max_rounds.then(|| {
            "some rows have no `max_rounds`, so their EvoScore is over the rounds that they list".into()
        });

        let unread = self.unread.into_values().map(|(line, flaw, count)| {
            format!("{path}:{line}: {flaw}, so it is unknown ({} in all)", text::count(count, "such row"))
        });

        let kinds = ["arms", "tasks"].into_iter().zip(&self.names);
        let alike =
            names::among(kinds.flat_map(|(kind, names)| names.iter().map(move |name| (kind, name.as_str()))));
        Ok([unnumbered, passed_over, unbounded].into_iter().flatten().chain(unread).chain(alike).collect())
    }
}
