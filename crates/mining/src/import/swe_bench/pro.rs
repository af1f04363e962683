//! SWE-bench Pro's records. Each instance has its own script and log parser, in a checkout of the harness.

use std::path::Path;

use loopyard_core::text::shell_join;
use loopyard_formats::{
    files::disk,
    swe_bench::{END, LogFormat, PREPARE_SCRIPT, Rule, START, TEST_FILES},
};
use loopyard_tasks::verifier::TESTS_FOLDER;

use super::{
    draft::{Draft, INSTRUCTION},
    record::Record,
};

pub(super) const RUN_SCRIPTS: &str = "run_scripts";

const IMAGES: &str = "jefzda/sweap-images";
/// Docker's limit.
const MAX_TAG_LENGTH: usize = 128;
/// The only instance of Element whose image has the repository's whole name.
const UNSHORTENED: &str = "instance_element-hq__element-web-ec0f940ef0e8e3b61078f145f34dc40d1938e6c5-vnan";

pub(super) fn convert(record: &Record, checkout: Option<&Path>) -> Result<Draft, String> {
    let checkout = checkout
        .ok_or("it is from SWE-bench Pro, and needs --scripts with a checkout of SWE-bench_Pro-os")?;
    let read = |folder: &str, name: &str| {
        let path = checkout.join(folder).join(&record.instance_id).join(name);
        if !path.is_file() {
            return Err(format!("{} has no {name} for it", checkout.join(folder).display()));
        }
        disk::read_file(&path).map_err(|error| error.to_string())
    };

    let mut exports = String::new();
    for folder in ["dockerfiles/base_dockerfile", "dockerfiles/instance_dockerfile"] {
        let dockerfile = String::from_utf8_lossy(&read(folder, "Dockerfile")?).into_owned();
        let variables = dockerfile.lines().filter_map(|line| line.trim().strip_prefix("ENV"));
        exports.extend(variables.map(|rest| format!("export{rest}\n")));
    }

    let log_format = LogFormat::new("pro").ok_or("Pro's reports cannot be read")?;
    let mut draft = Draft::new(record, Rule::Pro, log_format, script(record, &exports));
    for name in ["run_script.sh", "parser.py"] {
        draft.set(format!("{TEST_FILES}/{name}"), read(RUN_SCRIPTS, name)?);
    }
    draft.set(PREPARE_SCRIPT, format!("git reset --quiet --hard {}\n", shell_join(&[&record.base_commit])));
    draft.set(INSTRUCTION, instruction(record));
    draft.workdir = "/app".into();
    // Older records name an image in their authors' private registry.
    draft.image =
        record.image().filter(|it| !it.contains(".ecr.")).or(Some(format!("{IMAGES}:{}", tag(record))));
    Ok(draft)
}

/// The last of the record's commands takes the tests from the fix's commit, which only the grading container still has.
fn script(record: &Record, exports: &str) -> String {
    let place_tests = record.before_repo_set_cmd.trim().lines().next_back().unwrap_or_default();
    let selected = record.selected_test_files_to_run.0.join(",");
    format!(
        "#!/bin/bash
{exports}cd /app
{place_tests}

mkdir -p /workspace
cp {TESTS_FOLDER}/run_script.sh {TESTS_FOLDER}/parser.py /workspace
bash /workspace/run_script.sh {selected} >/workspace/stdout.log 2>/workspace/stderr.log
rm -f /workspace/output.json
python /workspace/parser.py /workspace/stdout.log /workspace/stderr.log /workspace/output.json

tail -n 200 /workspace/stdout.log /workspace/stderr.log | grep -av '>>>>>'
echo '{START}'
cat /workspace/output.json
echo '{END}'
"
    )
}

fn instruction(record: &Record) -> String {
    // Many records hold these as JSON strings, quotes and all.
    let [problem, requirements, interface] =
        [&record.problem_statement, &record.requirements, &record.interface]
            .map(|text| serde_json::from_str::<String>(text).unwrap_or_else(|_| text.clone()));
    format!("{problem}\n\nRequirements:\n{requirements}\n\nNew interfaces introduced:\n{interface}\n")
}

fn tag(record: &Record) -> String {
    if !record.dockerhub_tag.is_empty() {
        return record.dockerhub_tag.clone();
    }
    let mut repository = record.repo.to_lowercase().replace('/', ".");
    let mut instance = record.instance_id.trim_start_matches("instance_");
    if record.instance_id != UNSHORTENED {
        repository = repository.replace("element-hq.element-web", "element-hq.element");
        instance = instance.trim_end_matches("-vnan");
    }
    format!("{repository}-{instance}").chars().take(MAX_TAG_LENGTH).collect()
}
