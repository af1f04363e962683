//! A task that has been made from a record, and how it is written.

use std::{collections::BTreeMap, fs, path::Path};

use loopyard_core::{InputError, Tree};
use loopyard_formats::{
    files::disk,
    swe_bench::{EVAL_SCRIPT, LogFormat, PROBLEM_ASSETS, Rule},
};
use toml_edit::{Array, DocumentMut, Item, table, value};

use super::record::{Ids, Record};
use crate::import::Imported;

pub(super) const INSTRUCTION: &str = "instruction.md";
pub(super) const SOLUTION: &str = "solution.patch";

/// SWE-bench sets no limits, and advises 16 GB for a few instances at once. Scientific libraries start a thread a core.
const MEMORY: &str = "8GiB";
const PROCESSES: i64 = 8192;

pub(super) struct Draft {
    /// With none, a Dockerfile among the files makes it.
    pub(super) image: Option<String>,
    pub(super) workdir: String,
    pub(super) fail_only: bool,
    pub(super) problem_assets: Option<Tree>,
    pub(super) notes: Vec<String>,
    rule: Rule,
    log_format: LogFormat,
    files: BTreeMap<String, Vec<u8>>,
}

impl Draft {
    /// A task in `/testbed`, with the record's own image, problem statement and patch.
    pub(super) fn new(record: &Record, rule: Rule, log_format: LogFormat, script: String) -> Self {
        let mut draft = Self {
            image: record.image(),
            workdir: "/testbed".into(),
            fail_only: false,
            problem_assets: None,
            notes: Vec::new(),
            rule,
            log_format,
            files: BTreeMap::new(),
        };
        draft.set(EVAL_SCRIPT, script);
        draft.set(INSTRUCTION, record.problem_statement.as_str());
        if !record.patch.is_empty() {
            draft.set(SOLUTION, record.patch.as_str());
        }
        draft
    }

    pub(super) fn set(&mut self, path: impl Into<String>, content: impl Into<Vec<u8>>) {
        self.files.insert(path.into(), content.into());
    }

    pub(super) fn write(mut self, record: &Record, out: &Path) -> Result<Imported, InputError> {
        let task = record.instance_id.clone();
        let folder = out.join(&task);
        if folder.exists() {
            return Ok(Imported::kept(task, folder));
        }

        self.set("task.toml", self.settings(record));
        let fill = |draft: &Path| {
            for (name, content) in &self.files {
                let path = draft.join(name);
                fs::create_dir_all(path.parent().unwrap_or(draft))?;
                fs::write(path, content)?;
            }
            self.problem_assets
                .iter()
                .try_for_each(|tree| disk::write_tree(&draft.join(PROBLEM_ASSETS), tree))
        };
        disk::write_whole(&folder, fill)
            .map_err(|error| InputError::of(&folder, format!("cannot write the task: {error}")))?;
        Ok(Imported { task, folder: Some(folder), stages: 1, slice: None, notes: self.notes })
    }

    fn settings(&self, record: &Record) -> String {
        let mut file = DocumentMut::new();
        file["source"] = value(&record.repo);

        file["environment"] = table();
        if let Some(image) = &self.image {
            file["environment"]["image"] = value(image);
        }
        file["environment"]["workdir"] = value(&self.workdir);
        file["environment"]["memory"] = value(MEMORY);
        file["environment"]["processes"] = value(PROCESSES);

        file["swe_bench"] = table();
        if self.rule != Rule::default() {
            file["swe_bench"]["rule"] = value(serde_json::json!(self.rule).as_str().unwrap_or_default());
        }
        file["swe_bench"]["log_format"] = value(self.log_format.name());
        if self.fail_only {
            file["swe_bench"]["fail_only"] = value(true);
        }
        file["swe_bench"]["network"] = value(true);
        file["swe_bench"]["fail_to_pass"] = one_a_line(&record.fail_to_pass);
        file["swe_bench"]["pass_to_pass"] = one_a_line(&record.pass_to_pass);
        file.to_string()
    }
}

fn one_a_line(ids: &Ids) -> Item {
    let mut list: Array = ids.0.iter().map(|id| toml_edit::Value::from(id).decorated("\n    ", "")).collect();
    list.set_trailing_comma(true);
    list.set_trailing("\n");
    value(list)
}
