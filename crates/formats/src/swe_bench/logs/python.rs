//! The logs of Python's test runners.

use std::sync::LazyLock;

use regex::Regex;

use super::{Reading, Status, Statuses};

const WORDS: [(&str, Status); 5] = [
    ("PASSED", Status::Passed),
    ("FAILED", Status::Failed),
    ("SKIPPED", Status::Skipped),
    ("ERROR", Status::Error),
    ("XFAIL", Status::ExpectedFailure),
];

/// SWE-rebench V2 does not know `XFAIL`.
const V2_WORDS: &[(&str, Status)] = WORDS.split_at(4).0;

pub(super) const READERS: &[super::Reader] = &[
    ("pytest", |log, found| summary(log, found, str::to_owned)),
    ("pytest_options", |log, found| summary(log, found, with_short_path)),
    ("pytest_v2", |log, found| each_line(log, found, whole_ids)),
    ("matplotlib", matplotlib),
    ("seaborn", |log, found| each_line(log, found, seaborn)),
    ("django", django),
    ("sympy", sympy),
    ("smith_mypy", |log, found| each_line(log, found, mypy)),
    ("rebench_v1_pytest", |log, found| loose_summary(log, found, &WORDS, str::to_owned)),
    ("rebench_v1_pytest_options", |log, found| loose_summary(log, found, &WORDS, with_short_path)),
    ("rebench_v1_pytest_v2", |log, found| loose_lines(log, found, &WORDS, |_| Ok(()))),
    ("rebench_pytest", |log, found| loose_summary(log, found, V2_WORDS, str::to_owned)),
    ("rebench_pytest_options", |log, found| loose_summary(log, found, V2_WORDS, with_short_path)),
    ("rebench_pytest_v2", |log, found| {
        loose_lines(log, found, V2_WORDS, |line| Err(format!("the line `{line}` names no test")))
    }),
];

fn each_line(log: &str, found: &mut Statuses, read: fn(&str, &mut Statuses)) -> Reading {
    log.split('\n').for_each(|line| read(line, found));
    Ok(())
}

/// Mouse buttons go by their numbers.
fn matplotlib(log: &str, found: &mut Statuses) -> Reading {
    summary(&log.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3"), found, str::to_owned)
}

fn mypy(line: &str, found: &mut Statuses) {
    let named = WORDS[..2].iter().find(|(word, _)| line.contains(word));
    if let Some(((_, status), id)) = named.zip(line.split_whitespace().next_back()) {
        found.set(id, *status);
    }
}

/// The summary as SWE-bench 4 read it, where a first word such as `ERROR:` is a status of its own.
fn loose_summary(
    log: &str,
    found: &mut Statuses,
    known: &[(&str, Status)],
    id: fn(&str) -> String,
) -> Reading {
    for line in log.split('\n').filter(|line| known.iter().any(|(word, _)| line.starts_with(word))) {
        if let Some((word, name)) = first_two_words(line) {
            found.set(&id(&name), status(&word).unwrap_or(Status::Other));
        }
    }
    Ok(())
}

/// The same, with verbose lines too. `on_lone_word` decides what a status with no test beside it means.
fn loose_lines(
    log: &str,
    found: &mut Statuses,
    known: &[(&str, Status)],
    on_lone_word: fn(&str) -> Reading,
) -> Reading {
    for line in log.split('\n').map(uncoloured) {
        let opens = known.iter().any(|(word, _)| line.starts_with(word));
        if !opens && !known.iter().any(|(word, _)| line.ends_with(word)) {
            continue;
        }
        match first_two_words(&line) {
            Some((word, id)) if opens => found.set(&id, status(&word).unwrap_or(Status::Other)),
            Some((id, word)) => found.set(&id, status(&word).unwrap_or(Status::Other)),
            None => on_lone_word(&line)?,
        }
    }
    Ok(())
}

fn first_two_words(line: &str) -> Option<(String, String)> {
    let line = if line.starts_with("FAILED") { &line.replace(" - ", " ") } else { line };
    let mut words = line.split_whitespace().map(String::from);
    words.next().zip(words.next())
}

fn uncoloured(line: &str) -> String {
    regex!(r"\[\d+m").replace_all(line, "").replace(|letter| ('\x01'..' ').contains(&letter), "")
}

fn status(word: &str) -> Option<Status> {
    WORDS.into_iter().find(|(known, _)| *known == word).map(|(_, status)| status)
}

fn opens_with_status(line: &str) -> bool {
    WORDS.iter().any(|(word, _)| line.starts_with(word))
}

/// Whether it is `SKIPPED [3] file.py: reason`, which names no test.
fn is_count_of_skips(status: Status, word: &str) -> bool {
    let count = word.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    status == Status::Skipped
        && count.is_some_and(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_digit()))
}

fn summary(log: &str, found: &mut Statuses, id: fn(&str) -> String) -> Reading {
    for line in log.split('\n').filter(|line| opens_with_status(line)) {
        let line = if line.starts_with("FAILED") { &line.replace(" - ", " ") } else { line };
        let mut words = line.split_whitespace();
        if let Some((status, word)) = words.next().and_then(status).zip(words.next())
            && !is_count_of_skips(status, word)
        {
            found.set(&id(word), status);
        }
    }
    Ok(())
}

fn with_short_path(id: &str) -> String {
    let Some((name, parameters)) = id.rsplit_once(']').and_then(|(head, _)| head.split_once('[')) else {
        return id.to_owned();
    };
    let is_path = parameters.starts_with('/') && !parameters.starts_with("//") && !parameters.contains('*');
    format!(
        "{name}[{}]",
        parameters.rfind('/').filter(|_| is_path).map_or(parameters, |last| &parameters[last..])
    )
}

fn whole_ids(line: &str, found: &mut Statuses) {
    let line = uncoloured(line);

    if opens_with_status(&line) {
        let line =
            line.split_once(" - ").filter(|_| line.starts_with("FAILED")).map_or(&line[..], |(head, _)| head);
        if let [first, id @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..]
            && let Some((status, word)) = status(first).zip(id.first())
            && !is_count_of_skips(status, word)
        {
            found.set(&id.join(" "), status);
        }
    } else if let [id @ .., last] = &line.split_whitespace().collect::<Vec<_>>()[..]
        && let Some(status) = status(last).filter(|_| !id.is_empty() && line.ends_with(last))
    {
        found.set(&id.join(" "), status);
    }
}

fn seaborn(line: &str, found: &mut Statuses) {
    let mut words = line.split_whitespace();
    match words.next().zip(words.next()) {
        Some((_, id)) if line.starts_with("FAILED") => found.set(id, Status::Failed),
        Some((id, "PASSED")) if line.contains(" PASSED ") => found.set(id, Status::Passed),
        Some((_, id)) if line.starts_with("PASSED") && !line.contains(" PASSED ") => {
            found.set(id, Status::Passed)
        }
        _ => {}
    }
}

fn django(log: &str, found: &mut Statuses) -> Reading {
    /// This test prints a version where its status should be.
    const VERSION_TEST: &str = "--version is equivalent to version";
    /// A migration prints this, and no line break, before a test's name.
    const MIGRATION: &str = "Applying sites.0002_alter_domain_unique...";

    let mut under_way = None;
    for line in log.split('\n').map(str::trim) {
        if line.contains(VERSION_TEST) {
            found.set(VERSION_TEST, Status::Passed);
        }
        under_way = line.split_once(" ... ").map(|(id, _)| id).or(under_way);

        if let Some(id) =
            [" ... ok", " ... OK", " ...  OK"].iter().find_map(|ending| line.strip_suffix(ending))
        {
            let unmigrated = id.strip_prefix(MIGRATION).filter(|id| id.starts_with("test_no_migrations"));
            found.set(unmigrated.unwrap_or(id), Status::Passed);
        }
        if let Some((id, _)) = line.split_once(" ... skipped") {
            found.set(id, Status::Skipped);
        }
        for (ending, heading, status) in
            [(" ... FAIL", "FAIL:", Status::Failed), (" ... ERROR", "ERROR:", Status::Error)]
        {
            let in_line = line.split_once(ending).map(|(id, _)| id).filter(|_| line.ends_with(ending));
            let in_heading = line.split_whitespace().nth(1).filter(|_| line.starts_with(heading));
            in_line.into_iter().chain(in_heading).for_each(|id| found.set(id, status));
        }
        // A test that prints something has its status on a later line.
        if let Some(id) = under_way.filter(|_| line.starts_with("ok")) {
            found.set(id, Status::Passed);
        }
    }

    // What these print may hold other tests' lines, so that the one under way is lost from sight.
    static NOISY: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let noises = [
            r"Testing against Django installed in (?s:.*?) silenced\)\.",
            "Internal Server Error: /.*/",
            r"System check identified no issues \(0 silenced\)",
        ];
        noises.map(|noise| {
            Regex::new(&format!(r"(?m)^(?<id>.*?)\s\.{{3}}\s{noise}\nok$")).expect("it is valid")
        })
    });
    for passed in NOISY.iter().flat_map(|noisy| noisy.captures_iter(log)) {
        found.set(&passed["id"], Status::Passed);
    }
    Ok(())
}

fn sympy(log: &str, found: &mut Statuses) -> Reading {
    // A failure's traceback stands under `____ path.py:name ____`.
    for line in log.split('\n') {
        let heading = line.split_once(' ').and_then(|(_, rest)| rest.rsplit_once(' '));
        if let Some((id, _)) = heading.filter(|(id, _)| id.contains(".py:")) {
            found.set(id, Status::Failed);
        }
    }
    for line in log.split('\n').map(str::trim).filter(|line| line.starts_with("test_")) {
        let endings = [(" E", Status::Error), (" F", Status::Failed), (" ok", Status::Passed)];
        let status = endings.into_iter().find(|(ending, _)| line.ends_with(ending));
        if let Some((id, (_, status))) = line.split_whitespace().next().zip(status) {
            found.set(id, status);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::{super::LogFormat, *};

    proptest! {
        #[test]
        fn every_form_of_pytests_summary_gives_each_plain_id_its_last_status(
            lines in prop::collection::vec(("[ab]{1,2}[.]py::test_[a-c]", any::<bool>(), "[a-z= ]{0,9}"), 0..9),
        ) {
            let word = |has_passed: bool| WORDS[usize::from(!has_passed)];
            let log: String = lines.iter().map(|(id, it, noise)| format!("{} {id}\n{noise}\n", word(*it).0)).collect();
            let expected: HashMap<_, _> = lines.iter().map(|(id, it, _)| (id.clone(), word(*it).1)).collect();

            for name in ["pytest", "pytest_options", "pytest_v2", "matplotlib", "seaborn"] {
                let found = LogFormat::named(name).unwrap().read(&log).unwrap().0.into_iter();
                prop_assert_eq!(&found.map(|(id, (_, status))| (id, status)).collect::<HashMap<_, _>>(), &expected);
            }
        }
    }
}
