//! SWE-bench's own records: Lite, Verified, Multilingual and Multimodal among them.

use std::path::Path;

use loopyard_core::{TreePath, text::shell_join};
use loopyard_formats::{
    files::disk,
    swe_bench::{EVAL_SCRIPT, LogFormat, PROBLEM_ASSETS, PROBLEM_ASSETS_FOLDER, Rule, START, TEST_FILES},
};
use loopyard_tasks::verifier::TESTS_FOLDER;

use super::{
    draft::{Draft, INSTRUCTION},
    eval_script::{self, Commands},
    record::{Asset, Record},
};

const TEST_ASSETS: &str = "test_assets";

/// SWE-bench's own, in seconds.
const DOWNLOAD_TIMEOUT: u32 = 60;

pub(super) fn convert(record: &Record) -> Result<Draft, String> {
    let (repo, version) = (&record.repo, record.version());
    let commands = Commands::of(repo, &version).ok_or_else(|| {
        format!(
            "its record has no `eval_script` and `log_parser`, and {repo} {version} is not among Verified's repositories"
        )
    });

    let log_format = match record.log_parser.as_str() {
        "" => commands.clone()?.log_format,
        name => LogFormat::of_swe_bench(name, &record.instance_id, &version)
            .ok_or_else(|| format!("it needs `{name}`, which is not a known log parser"))?,
    };
    let script = match record.eval_script.as_str() {
        "" if record.base_commit.is_empty() || record.test_patch.is_empty() => {
            return Err("its record has no `eval_script`, and lacks `base_commit` or `test_patch`".into());
        }
        "" => commands?.script(&record.base_commit, &record.test_patch),
        script => eval_script::completed(script),
    };

    let mut draft = Draft::new(record, Rule::SweBench, log_format, script.clone());
    draft.image.get_or_insert_with(|| record.published_image("swebench"));
    draft.fail_only = match record.eval_type.as_str() {
        "" | "pass_and_fail" => false,
        "fail_only" => true,
        other => return Err(format!("its `eval_type` is `{other}`, which is not known")),
    };
    if record.split == "deprecated" {
        draft.notes.push("its authors have deprecated it".into());
    }
    add_test_assets(&mut draft, record, &script)?;
    add_problem_assets(&mut draft, record)?;
    Ok(draft)
}

/// They are put in place after the test patch, just before the tests start.
fn add_test_assets(draft: &mut Draft, record: &Record, script: &str) -> Result<(), String> {
    let assets = record.image_assets.test_patch.iter().chain(&record.image_assets.patch);
    let mut commands = Vec::new();
    for Asset { path, url } in assets.filter(|asset| !asset.path.is_empty()) {
        TreePath::new(path).map_err(|_| format!("its asset `{path}` is not a path in the repository"))?;
        let target = shell_join(&[format!("./{path}")]);
        let local = record.folder.as_ref().map(|folder| folder.join(TEST_ASSETS).join(path));

        let fetch = if let Some(local) = local.filter(|it| is_plain_file(it)) {
            let content = disk::read_file(&local).map_err(|error| error.to_string())?;
            draft.set(format!("{TEST_FILES}/{TEST_ASSETS}/{path}"), content);
            format!("cp {} {target}", shell_join(&[format!("{TESTS_FOLDER}/{TEST_ASSETS}/{path}")]))
        } else if url.starts_with("https://") || url.starts_with("http://") {
            let url = shell_join(&[url]);
            format!(
                "{{ curl -fsSL -m {DOWNLOAD_TIMEOUT} -o /tmp/asset {url} || \
                 wget -q -t 1 -T {DOWNLOAD_TIMEOUT} -O /tmp/asset {url}; }} && cp /tmp/asset {target}"
            )
        } else {
            draft.notes.push("one of its tests' assets has neither a file nor an address".into());
            continue;
        };
        commands.push(format!("mkdir -p \"$(dirname {target})\" && {fetch}"));
    }

    let mut lines: Vec<_> = script.split('\n').collect();
    let start = lines.iter().position(|line| line.contains(START)).unwrap_or(lines.len());
    lines.splice(start..start, commands.iter().map(String::as_str));
    draft.set(EVAL_SCRIPT, lines.join("\n"));
    Ok(())
}

/// A link could lead to any of the user's files.
fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_file())
}

fn add_problem_assets(draft: &mut Draft, record: &Record) -> Result<(), String> {
    let folder = record.folder.as_ref().map(|folder| folder.join(PROBLEM_ASSETS));
    let Some(folder) = folder.filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_dir())) else {
        if !record.image_assets.problem_statement.is_empty() {
            draft.notes.push("its problem's pictures are only links, which the agent cannot follow".into());
        }
        return Ok(());
    };

    draft.problem_assets = Some(disk::read_tree(&folder).map_err(|error| error.to_string())?);
    let statement = record.problem_statement.trim_end();
    let pointer =
        format!("Copies of the pictures and files that are linked above are in `{PROBLEM_ASSETS_FOLDER}`.");
    draft.set(INSTRUCTION, format!("{statement}\n\n{pointer}\n"));
    Ok(())
}
