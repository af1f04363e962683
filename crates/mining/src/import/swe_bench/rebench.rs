//! SWE-rebench's records, which carry their own commands. The first set is run as SWE-bench 4 ran Python, and V2 in its own way.

use loopyard_formats::swe_bench::{END, LogFormat, PREPARE_SCRIPT, Rule, START, TEST_FILES};
use loopyard_tasks::verifier::TESTS_FOLDER;
use serde_json::Value;

use super::{
    draft::Draft,
    eval_script::{Commands, resets},
    record::{InstallConfig, Record},
};

const LOCALE: &str = "LANG=C.UTF-8 LC_ALL=C.UTF-8";

pub(super) fn convert(record: &Record, config: &InstallConfig) -> Result<Draft, String> {
    let log_format = LogFormat::of_rebench(&config.log_parser).ok_or_else(|| unknown_parser(config))?;
    let tests = format!("{LOCALE} {}", test_commands(record, config)?);
    let install = format!("{LOCALE} {}", lines(&config.install));
    let commands = Commands::new(log_format, lines(&config.eval_commands), install, tests);

    let script = commands.script(&record.base_commit, &record.test_patch);
    let mut draft = Draft::new(record, Rule::Rebench, log_format, script);
    if draft.image.is_none() {
        draft.image = Some(record.published_image("swerebench"));
        draft.notes.push("its record names no image, so you may have to build the one in task.toml".into());
    }
    Ok(draft)
}

pub(super) fn convert_v2(record: &Record, config: &InstallConfig) -> Result<Draft, String> {
    let log_format = LogFormat::of_rebench_v2(&config.log_parser).ok_or_else(|| unknown_parser(config))?;
    let tests = test_commands(record, config)?;
    let name =
        record.repo.split('/').nth(1).filter(|it| !it.is_empty()).ok_or("its `repo` is not OWNER/NAME")?;

    // The harness reads all the standard output first, and then all the errors.
    let script = format!(
        "#!/bin/bash
export _JAVA_OPTIONS=-Djava.net.preferIPv6Addresses=false
{}

bash {TESTS_FOLDER}/run.sh >{TESTS_FOLDER}/stdout 2>{TESTS_FOLDER}/stderr
echo '{START}'
cat {TESTS_FOLDER}/stdout {TESTS_FOLDER}/stderr
printf '\\n%s\\n' '{END}'
",
        resets("HEAD", &record.test_patch)
    );
    let apply = "git apply -v --3way --recount --ignore-space-change --whitespace=nowarn";

    let mut draft = Draft::new(record, Rule::RebenchV2, log_format, script);
    draft.image.as_ref().ok_or("its record has no `image_name`")?;
    draft.workdir = format!("/{name}");
    draft.set(PREPARE_SCRIPT, "git reset --quiet --hard HEAD\n");
    draft.set(format!("{TEST_FILES}/test.patch"), record.test_patch.as_str());
    draft
        .set(format!("{TEST_FILES}/run.sh"), format!("set -e\n{apply} {TESTS_FOLDER}/test.patch\n{tests}\n"));
    Ok(draft)
}

fn unknown_parser(config: &InstallConfig) -> String {
    format!("it needs `{}`, which is not a known log parser", config.log_parser)
}

fn test_commands(record: &Record, config: &InstallConfig) -> Result<String, String> {
    let commands = lines(&config.test_cmd);
    if commands.trim().is_empty() || record.test_patch.is_empty() {
        return Err("its record lacks `install_config.test_cmd` or `test_patch`".into());
    }
    Ok(commands)
}

/// One command, or a list of them.
fn lines(commands: &Value) -> String {
    let list = commands.as_array().map_or(std::slice::from_ref(commands), Vec::as_slice);
    list.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
}
