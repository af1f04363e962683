//! SWE-smith's records. The image has the sound repository, and the record's `patch` makes the bug.
//!
//! So each task has an image of its own, with two more commits: the bug, and the removal of the tests that show it. The
//! agent's container forgets that history. The grading container takes the tests back from it.

mod profiles;

use std::collections::BTreeSet;

use loopyard_core::text::shell_join;
use loopyard_formats::swe_bench::{BUILD_CONTEXT, END, Rule, START, TEST_FILES};
use loopyard_tasks::verifier::TESTS_FOLDER;

use self::profiles::{Profile, Selection, TestFiles};
use super::{
    draft::{Draft, SOLUTION},
    patch,
    record::Record,
};

pub(super) use self::profiles::Profiles;

pub(super) fn convert(record: &Record, profiles: &Profiles) -> Result<Draft, String> {
    if record.patch.is_empty() {
        return Err("it has no `patch`, which makes the bug".into());
    }
    let name = record.repo.rsplit('/').next().unwrap_or_default();
    let profile = profiles.find(name, record)?;

    // Older records name an image without its account. Docker allows no `-` before a `_`.
    let stem = name.replace("__", "_1776_").replace("-_1776_", "__1776_").to_lowercase();
    let published = || format!("swebench/swesmith.x86_64.{stem}");
    let image = record.image().filter(|it| !it.starts_with("swesmith.")).unwrap_or_else(published);
    if image.contains(char::is_whitespace) {
        return Err(format!("`{image}` is not the name of an image"));
    }

    let mut draft = Draft::new(record, Rule::Smith, profile.log_format, script(record, &profile));
    draft.image = None;
    draft.set(SOLUTION, patch::reversed(&record.patch));
    draft.set(format!("{TEST_FILES}/listed"), one_a_line(&test_files(profile.test_files, record.tests())));

    let hidden = one_a_line(&test_files(profile.test_files, record.fail_to_pass.0.iter()));
    let making =
        include_str!("make_bug.sh").replace("LIST_HIDDEN", &listing(profile.test_files, "/tmp/bug/hidden"));
    let dockerfile =
        format!("FROM {image}\nCOPY . /tmp/bug\nRUN sh /tmp/bug/make_bug.sh && rm -r /tmp/bug\n");
    for (name, content) in [
        ("Dockerfile", &dockerfile),
        ("make_bug.sh", &making),
        ("bug.patch", &record.patch),
        ("hidden", &hidden),
    ] {
        draft.set(format!("{BUILD_CONTEXT}/{name}"), content.as_str());
    }
    Ok(draft)
}

fn script(record: &Record, profile: &Profile) -> String {
    let arguments: Vec<String> = match profile.selection {
        Selection::All => Vec::new(),
        Selection::Files => test_files(profile.test_files, record.tests()).into_iter().collect(),
        Selection::Names => {
            let names: Vec<_> = record.tests().filter_map(|id| id.rsplit("::").next()).collect();
            vec![names.join(" or ")]
        }
        Selection::Packages => {
            let paths = patch::paths(&record.patch).filter_map(|(_, path)| path.strip_prefix("packages/"));
            paths.filter_map(|path| path.split('/').next()).map(|name| format!("packages/{name}")).collect()
        }
    };
    let tests = format!("{} {}", profile.command, shell_join(&arguments));
    format!(
        "#!/bin/bash
cd /testbed
git diff-tree -r -z --name-only --diff-filter=D HEAD~1 HEAD | xargs -0 -r git checkout HEAD~1 --
{} | while read -r file; do git checkout --quiet HEAD~1 -- \"$file\"; done

set -uxo pipefail
: '{START}'
{}
: '{END}'
",
        listing(profile.test_files, &format!("{TESTS_FOLDER}/listed")),
        tests.trim_end()
    )
}

/// The files of some tests. For Go, what those files say.
fn test_files<'a>(kind: TestFiles, ids: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    let of = |id: &String| match kind {
        TestFiles::Unknown => None,
        // One repository's tests are run from a folder beside it.
        TestFiles::Pytest => id.split("::").next().map(|path| path.trim_start_matches("../dev/").to_owned()),
        TestFiles::Unittest => {
            let (module, _) = id.split_once(" (")?.1.rsplit_once('.')?;
            Some(module.replace('.', "/") + ".py")
        }
        TestFiles::TestPy => Some("test.py".into()),
        TestFiles::Go => (!id.contains('/')).then(|| format!("func {id}(")),
    };
    ids.filter_map(of).collect()
}

/// The command that prints the paths for which such a list stands.
fn listing(kind: TestFiles, list: &str) -> String {
    match kind {
        TestFiles::Go => format!("git grep -lF -f {list} HEAD -- '*_test.go' | cut -d: -f2-"),
        _ => format!("cat {list}"),
    }
}

fn one_a_line(items: &BTreeSet<String>) -> String {
    items.iter().flat_map(|item| [item, "\n"]).collect()
}
