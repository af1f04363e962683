//! Reads each test's status from a log, in the forms that the harnesses of the SWE-bench family read.
//!
//! A data set's test ids are whatever its own harness's reading gave, cut short or mangled. So each form here has
//! the same quirks, and one that is "fixed" would no longer match those ids.
//!
//! Most forms are a few patterns in `patterns/*.toml`. Those that keep more state are functions, grouped by language.

mod counts;
mod functional;
mod javascript;
mod json;
mod jvm;
mod names;
mod native;
mod patterns;
mod python;
mod scientific;
mod statuses;
mod xml;

use std::borrow::Cow;

use loopyard_core::text;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::Error};

pub(super) use self::statuses::{Status, Statuses};

/// The error is why a log cannot be read. The set's own harness crashes on such a log, and counts it as unresolved.
type Reading = Result<(), String>;

/// A format's name, and the function that reads it.
type Reader = (&'static str, fn(&str, &mut Statuses) -> Reading);

const READERS: [&[Reader]; 9] = [
    counts::READERS,
    functional::READERS,
    javascript::READERS,
    json::READERS,
    jvm::READERS,
    native::READERS,
    python::READERS,
    scientific::READERS,
    xml::READERS,
];

/// A way to read a log. It is stored as its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct LogFormat(&'static str);

impl LogFormat {
    /// Every format.
    pub fn all() -> impl Iterator<Item = Self> {
        READERS.into_iter().flatten().map(|(name, _)| *name).chain(patterns::names()).map(Self)
    }

    /// The format that a `task.toml` calls so.
    pub fn new(name: &str) -> Option<Self> {
        Self::all().find(|format| format.0 == name)
    }

    /// Its name in a `task.toml`.
    pub fn name(self) -> &'static str {
        self.0
    }

    pub(super) fn read(self, log: &str) -> Result<Statuses, String> {
        let mut found = Statuses::default();
        match READERS.into_iter().flatten().find(|(name, _)| *name == self.0) {
            Some((_, read)) => {
                read(log, &mut found).map_err(|why| format!("the log cannot be read: {why}"))?
            }
            None => patterns::read(self.0, log, &mut found),
        }
        Ok(found)
    }
}

impl<'de> Deserialize<'de> for LogFormat {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::new(&name).ok_or_else(|| {
            let advice = text::suggestion(&name, Self::all().map(Self::name)).unwrap_or_default();
            D::Error::custom(format!("there is no log format `{name}`. {advice}").trim_end())
        })
    }
}

impl JsonSchema for LogFormat {
    fn schema_name() -> Cow<'static, str> {
        "LogFormat".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let names: Vec<_> = Self::all().map(Self::name).collect();
        json_schema!({"description": "A way to read a log.", "type": "string", "enum": names})
    }
}

/// A log without its terminal escape sequences.
fn without_escapes(log: &str) -> Cow<'_, str> {
    regex!(r"\x1B(?:[@-Z\\-_]|\[[0-?]*[ -/]*[@-~])").replace_all(log, "")
}

/// How many characters of white space a line opens with.
fn indent(line: &str) -> usize {
    line.chars().take_while(|letter| letter.is_whitespace()).count()
}

/// The lines that hold anything, without the white space around them.
fn filled_lines(log: &str) -> impl Iterator<Item = &str> {
    log.lines().map(str::trim).filter(|line| !line.is_empty())
}

/// The numbers that a pattern's groups find first. A group that is absent gives 0.
fn numbers<const N: usize>(pattern: &regex::Regex, text: &str) -> Option<[usize; N]> {
    let found = pattern.captures(text)?;
    Some(std::array::from_fn(|group| {
        found.get(group + 1).map_or(0, |digits| digits.as_str().parse().unwrap_or(usize::MAX))
    }))
}
