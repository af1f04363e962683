//! One record, with the fields of every set in the family.

use std::path::PathBuf;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::Value;

use super::literal;
use crate::import::is_plain_name;

/// The fields that are read. No other column of a Parquet file is decoded.
pub(super) const FIELDS: [&str; 26] = [
    "instance_id",
    "repo",
    "problem_statement",
    "FAIL_TO_PASS",
    "PASS_TO_PASS",
    "fail_to_pass",
    "pass_to_pass",
    "base_commit",
    "patch",
    "test_patch",
    "version",
    "split",
    "image",
    "image_name",
    "docker_image",
    "dockerhub_tag",
    "eval_script",
    "log_parser",
    "eval_type",
    "image_assets",
    "requirements",
    "interface",
    "before_repo_set_cmd",
    "selected_test_files_to_run",
    "install_config",
    "language",
];

/// A field that is null or absent is empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    pub(super) instance_id: String,
    pub(super) repo: String,
    pub(super) problem_statement: String,
    #[serde(rename = "FAIL_TO_PASS")]
    pub(super) fail_to_pass: Ids,
    #[serde(rename = "PASS_TO_PASS")]
    pub(super) pass_to_pass: Ids,
    pub(super) base_commit: String,
    pub(super) patch: String,
    pub(super) test_patch: String,
    version: Value,
    pub(super) split: String,
    image: String,
    image_name: String,
    docker_image: String,

    // SWE-bench 5
    pub(super) eval_script: String,
    pub(super) log_parser: String,
    pub(super) eval_type: String,
    #[serde(deserialize_with = "perhaps_in_a_string")]
    pub(super) image_assets: Assets,
    /// The task folder that it was read from.
    #[serde(skip)]
    pub(super) folder: Option<PathBuf>,

    // Pro
    pub(super) dockerhub_tag: String,
    pub(super) requirements: String,
    pub(super) interface: String,
    pub(super) before_repo_set_cmd: String,
    pub(super) selected_test_files_to_run: Ids,

    // SWE-rebench
    #[serde(deserialize_with = "perhaps_in_a_string")]
    install_config: Option<InstallConfig>,
    language: String,
}

/// The files that a patch cannot carry, because they are not text.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Assets {
    /// The addresses of the pictures that the problem statement shows.
    pub(super) problem_statement: Vec<Value>,
    pub(super) test_patch: Vec<Asset>,
    pub(super) patch: Vec<Asset>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Asset {
    pub(super) path: String,
    pub(super) url: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct InstallConfig {
    pub(super) test_cmd: Value,
    pub(super) install: Value,
    pub(super) eval_commands: Value,
    pub(super) log_parser: String,
    base_image_name: String,
}

/// The set whose rule a record follows.
pub(super) enum Variant<'a> {
    /// SWE-bench itself, with Lite, Verified, Multilingual and Multimodal.
    Original,
    Pro,
    Smith,
    Rebench(&'a InstallConfig),
    RebenchV2(&'a InstallConfig),
}

/// A list of test ids, or such a list written in a string, as JSON or as Python.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Ids(pub(super) Vec<String>);

impl TryFrom<Value> for Ids {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let ids = match value {
            Value::String(text) => serde_json::from_str(&text).ok().or_else(|| literal::list(&text)),
            other => serde_json::from_value(other).ok(),
        };
        ids.map(Self).ok_or("FAIL_TO_PASS and PASS_TO_PASS must be lists of test ids")
    }
}

impl Record {
    pub(super) fn new(value: Value) -> Result<Self, String> {
        let Value::Object(mut fields) = without_nulls(value) else {
            return Err("a record must be an object".into());
        };
        for name in ["fail_to_pass", "pass_to_pass"] {
            if let Some(ids) = fields.remove(name) {
                fields.insert(name.to_uppercase(), ids);
            }
        }
        if let Some(name) = ["instance_id", "repo"].iter().find(|name| !fields.contains_key(**name)) {
            return Err(format!("missing field `{name}`"));
        }

        let record: Self =
            serde_json::from_value(Value::Object(fields)).map_err(|error| error.to_string())?;
        if !is_plain_name(&record.instance_id) {
            let id = &record.instance_id;
            return Err(format!(
                "`{id}` cannot be a folder's name, which has letters, digits, `_`, `-` and `.`"
            ));
        }
        Ok(record)
    }

    pub(super) fn variant(&self) -> Variant<'_> {
        match &self.install_config {
            _ if !self.eval_script.is_empty() => Variant::Original,
            _ if !self.before_repo_set_cmd.is_empty() => Variant::Pro,
            Some(config)
                if config.test_cmd.is_array()
                    || !config.base_image_name.is_empty()
                    || !self.language.is_empty() =>
            {
                Variant::RebenchV2(config)
            }
            Some(config) => Variant::Rebench(config),
            None if self.repo.starts_with("swesmith/") || self.image_name.contains("swesmith.") => {
                Variant::Smith
            }
            None => Variant::Original,
        }
    }

    pub(super) fn tests(&self) -> impl Iterator<Item = &String> {
        self.fail_to_pass.0.iter().chain(&self.pass_to_pass.0)
    }

    pub(super) fn version(&self) -> String {
        self.version.as_str().map_or_else(|| self.version.to_string(), String::from)
    }

    /// The image that it names, if any.
    pub(super) fn image(&self) -> Option<String> {
        [&self.image, &self.docker_image, &self.image_name].into_iter().find(|it| !it.is_empty()).cloned()
    }

    /// What SWE-bench's harness calls its image among an account's on Docker Hub.
    pub(super) fn published_image(&self, account: &str) -> String {
        format!(
            "{account}/sweb.eval.x86_64.{}:latest",
            self.instance_id.to_lowercase().replace("__", "_1776_")
        )
    }
}

/// In a table, every record has every field, and those that do not apply are null.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, it)| !it.is_null())
            .map(|(name, it)| (name, without_nulls(it)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

fn perhaps_in_a_string<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    field: D,
) -> Result<T, D::Error> {
    let value = match Value::deserialize(field)? {
        Value::String(text) if text.is_empty() => Value::Null,
        Value::String(text) => without_nulls(serde_json::from_str(&text).map_err(D::Error::custom)?),
        other => other,
    };
    if value.is_null() { Ok(T::default()) } else { serde_json::from_value(value).map_err(D::Error::custom) }
}
