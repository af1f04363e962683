//! SWE-bench's instance records as tasks.

use std::{collections::BTreeSet, fs, io::Read, path::Path};

use loopyard_core::{InputError, Source};
use loopyard_formats::{
    files::disk,
    swe_bench::{
        EVAL_SCRIPT, LogFormat,
        records::{records, refuse},
    },
};
use serde::Deserialize;
use serde_json::Value;
use toml_edit::{Array, DocumentMut, table, value};

use super::{
    Imported,
    eval_script::{self, Commands},
    is_plain_name,
};

const HELP: &str = "Name a file of SWE-bench's instance records, as JSON Lines or a JSON list.";

/// SWE-bench sets no limits, and advises 16 GB for a few instances at once. Scientific libraries start a thread a core.
const MEMORY: &str = "8GiB";
const PROCESSES: i64 = 8192;

#[derive(Deserialize)]
struct Instance {
    instance_id: String,
    repo: String,
    base_commit: String,
    problem_statement: String,
    patch: Option<String>,
    test_patch: String,
    #[serde(default)]
    version: Value,
    #[serde(rename = "FAIL_TO_PASS")]
    fail_to_pass: Ids,
    #[serde(rename = "PASS_TO_PASS")]
    pass_to_pass: Ids,
    image: Option<String>,
    eval_script: Option<String>,
    log_parser: Option<String>,
    eval_type: Option<String>,
    #[serde(default)]
    image_assets: Value,
}

/// A list of test ids, or such a list written as JSON in a string.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Ids(Vec<String>);

impl TryFrom<Value> for Ids {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let ids = if let Value::String(text) = &value {
            serde_json::from_str(text)
        } else {
            serde_json::from_value(value)
        };
        ids.map(Self).map_err(|_| "FAIL_TO_PASS and PASS_TO_PASS must be lists of test ids")
    }
}

/// A task's files, by name.
type Files = Vec<(&'static str, String)>;

/// Imports a file of instance records. Nothing is written unless all can be read.
pub fn swe_bench(file: &Path, out: &Path) -> Result<Vec<Imported>, InputError> {
    let mut magic = [0; 4];
    if fs::File::open(file).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"PAR1" {
        return Err(InputError::of(file, "this is a Parquet file").help(
            "Convert it first, with pandas.read_parquet(FILE).to_json('records.jsonl', orient='records', lines=True).",
        ));
    }

    let (source, mut tasks, mut seen) = (Source::read_data(file)?, Vec::new(), BTreeSet::new());
    for (line, instance) in records::<Instance>(&source).map_err(|refusal| refusal.help(HELP))? {
        let id = instance.instance_id.clone();
        if !is_plain_name(&id) || !seen.insert(id.clone()) {
            let refusal =
                refuse(&source, line, format!("`{id}` is there twice, or cannot be a folder's name"));
            return Err(refusal.help(
                "Give each record an `instance_id` of its own, of letters, digits, `_`, `-` and `.`.",
            ));
        }
        tasks.push((id, instance.files()));
    }
    tasks.into_iter().map(|(id, files)| write(id, files, out)).collect()
}

fn write(task: String, files: Result<Files, String>, out: &Path) -> Result<Imported, InputError> {
    let folder = out.join(&task);
    let files = match files {
        Ok(_) if folder.exists() => return Ok(Imported::kept(task, folder)),
        Ok(files) => files,
        Err(reason) => return Ok(Imported::passed_over(task, reason)),
    };
    let fill = |draft: &Path| {
        fs::create_dir(draft)?;
        files.iter().try_for_each(|(name, text)| fs::write(draft.join(name), text))
    };
    disk::write_whole(&folder, fill)
        .map_err(|error| InputError::of(&folder, format!("cannot write the task: {error}")))?;
    Ok(Imported { task, folder: Some(folder), stages: 1, slice: None, notes: Vec::new() })
}

impl Instance {
    /// The files of its task, or why it can have none.
    fn files(self) -> Result<Files, String> {
        let version = self.version.as_str().map_or(self.version.to_string(), String::from);
        let commands = Commands::of(&self.repo, &version);
        let unknown = || {
            format!(
                "its record has no `eval_script` and `log_parser`, and {} {version} is not among Verified's repositories",
                self.repo
            )
        };

        let log_format = match self.log_parser.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => LogFormat::named(name)
                .ok_or_else(|| format!("it needs `{name}`, and only Python's logs can be read"))?,
            None => commands.ok_or_else(unknown)?.log_format,
        };
        let script = match self.eval_script.as_deref().filter(|script| !script.is_empty()) {
            Some(script) => eval_script::completed(script),
            None => commands.ok_or_else(unknown)?.script(&self.base_commit, &self.test_patch),
        };
        if self.image_assets.to_string().contains("://") {
            return Err("it needs pictures that are fetched from the web".into());
        }
        if self.problem_statement.trim().is_empty()
            || (self.fail_to_pass.0.is_empty() && self.pass_to_pass.0.is_empty())
        {
            return Err("it has no problem statement, or lists no test".into());
        }

        let files = [
            ("task.toml", self.settings(log_format)?),
            (EVAL_SCRIPT, script),
            ("instruction.md", self.problem_statement),
        ];
        Ok(files
            .into_iter()
            .chain(self.patch.filter(|patch| !patch.is_empty()).map(|patch| ("solution.patch", patch)))
            .collect())
    }

    fn settings(&self, log_format: LogFormat) -> Result<String, String> {
        let published = || {
            format!(
                "swebench/sweb.eval.x86_64.{}:latest",
                self.instance_id.to_lowercase().replace("__", "_1776_")
            )
        };
        let list = |ids: &Ids| {
            let mut list: Array =
                ids.0.iter().map(|id| toml_edit::Value::from(id).decorated("\n    ", "")).collect();
            list.set_trailing_comma(true);
            list.set_trailing("\n");
            value(list)
        };

        let mut file = DocumentMut::new();
        file["source"] = value(&self.repo);
        file["environment"] = table();
        file["environment"]["image"] = value(self.image.clone().unwrap_or_else(published));
        file["environment"]["workdir"] = value("/testbed");
        file["environment"]["memory"] = value(MEMORY);
        file["environment"]["processes"] = value(PROCESSES);

        file["swe_bench"] = table();
        file["swe_bench"]["log_format"] = value(serde_json::json!(log_format).as_str().unwrap_or_default());
        match self.eval_type.as_deref() {
            None | Some("" | "pass_and_fail") => {}
            Some("fail_only") => file["swe_bench"]["fail_only"] = value(true),
            Some(other) => return Err(format!("its `eval_type` is `{other}`, which is not known")),
        }
        file["swe_bench"]["network"] = value(true);
        file["swe_bench"]["fail_to_pass"] = list(&self.fail_to_pass);
        file["swe_bench"]["pass_to_pass"] = list(&self.pass_to_pass);
        Ok(file.to_string())
    }
}
