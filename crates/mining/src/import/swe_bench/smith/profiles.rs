//! How each of SWE-smith's repositories is tested. Its records do not say: that is in the harness's profiles.

use std::{collections::HashMap, fs, path::Path, sync::LazyLock};

use loopyard_core::{InputError, Source};
use loopyard_formats::swe_bench::LogFormat;
use regex::Regex;
use serde::Deserialize;

use crate::import::swe_bench::{literal, patch, record::Record};

const ACTIVATION: &str = "source /opt/miniconda3/bin/activate; conda activate testbed;";

/// How many digits of its commit a repository's name ends in.
const COMMIT_DIGITS: usize = 8;

static KNOWN: LazyLock<Known> =
    LazyLock::new(|| toml::from_str(include_str!("profiles.toml")).expect("the embedded file is valid"));

#[derive(Deserialize)]
struct Known {
    python: Partial,
    go: Partial,
    rust: Partial,
    repositories: HashMap<String, Partial>,
}

/// What one source says of a repository.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Partial {
    command: Option<String>,
    log_format: Option<LogFormat>,
    test_files: Option<TestFiles>,
    selection: Option<Selection>,
}

pub(super) struct Profile {
    pub(super) command: String,
    pub(super) log_format: LogFormat,
    pub(super) test_files: TestFiles,
    pub(super) selection: Selection,
}

/// How a test's id leads to its file.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TestFiles {
    /// It does not, so no test is hidden or restored.
    Unknown,
    Pytest,
    Unittest,
    TestPy,
    Go,
}

/// What is added to the command.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Selection {
    All,
    /// The files of the listed tests.
    Files,
    /// An expression for pytest's `-k` that names the listed tests.
    Names,
    /// The packages that the bug touches.
    Packages,
}

/// One of the harness's classes, as far as its text tells.
struct Class {
    parent: String,
    own: Partial,
    /// Whether it sets a command of its own, even one that is not a plain literal.
    has_command: bool,
}

/// The profiles in a checkout of SWE-smith. They are read as text, and never run.
#[derive(Default)]
pub(in crate::import::swe_bench) struct Profiles {
    classes: HashMap<String, Partial>,
    /// By a name such as `owner__repo.0123abcd`.
    repositories: HashMap<String, Class>,
}

impl Profiles {
    pub(in crate::import::swe_bench) fn read(checkout: &Path) -> Result<Self, InputError> {
        let mut profiles = Self::default();
        let files = fs::read_dir(checkout.join("swesmith/profiles")).into_iter().flatten().flatten();
        for path in
            files.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|it| it == "py"))
        {
            Source::read(&path)?.text().split("\nclass ").skip(1).for_each(|class| profiles.add(class));
        }
        Ok(profiles)
    }

    pub(in crate::import::swe_bench) fn is_empty(&self) -> bool {
        self.repositories.is_empty()
    }

    fn add(&mut self, class: &str) {
        static PARSER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m)^ {8}return (parse_log_\w+)\(log\)").expect("it is valid"));
        let field = |name: &str| literal::expression(class.split_once(&format!("\n    {name}: str = "))?.1);
        let Some((name, parent)) = class.split_once(')').and_then(|(head, _)| head.split_once('(')) else {
            return;
        };

        let log_format = PARSER.captures(class).and_then(|parser| LogFormat::of_smith(&parser[1]));
        let own = Partial { command: field("test_cmd"), log_format, ..Partial::default() };
        if let (Some(owner), Some(repo), Some(commit)) = (field("owner"), field("repo"), field("commit")) {
            let key = format!("{owner}__{repo}.{commit:.COMMIT_DIGITS$}");
            let has_command = class.contains("\n    test_cmd");
            self.repositories.insert(key, Class { parent: parent.into(), own: own.clone(), has_command });
        }
        self.classes.insert(name.into(), own);
    }

    pub(super) fn find(&self, name: &str, record: &Record) -> Result<Profile, String> {
        let class = self.repositories.get(name);
        let language = class.map_or_else(|| language_of(record), |class| class.parent.as_str());
        let usual = match language {
            "PythonProfile" => Some(&KNOWN.python),
            "GoProfile" => Some(&KNOWN.go),
            "RustProfile" => Some(&KNOWN.rust),
            _ => None,
        };
        let exception = name.rsplit_once('.').and_then(|(repository, _)| KNOWN.repositories.get(repository));
        let sources = [class.map(|class| &class.own), exception, usual, self.classes.get(language)];
        let sources = || sources.into_iter().flatten();

        let command = match class {
            Some(Class { own, has_command: true, .. }) => {
                own.command.as_deref().or(exception.and_then(|it| it.command.as_deref()))
            }
            _ => sources().find_map(|it| it.command.as_deref()),
        };
        let Some((command, log_format)) = command.zip(sources().find_map(|it| it.log_format)) else {
            return Err(match class {
                Some(_) => format!("the profile of {name} has a command or a log parser that cannot be read"),
                None if self.is_empty() => {
                    "it is not in Python, Go or Rust, so it needs --scripts with a checkout of SWE-smith"
                        .into()
                }
                None => format!("the checkout of SWE-smith has no profile of {name}"),
            });
        };
        Ok(Profile {
            command: command.replace("{conda}", ACTIVATION),
            log_format,
            test_files: sources().find_map(|it| it.test_files).unwrap_or(TestFiles::Unknown),
            selection: sources().find_map(|it| it.selection).unwrap_or(Selection::All),
        })
    }
}

/// The class that a record's profile must descend from, if its bug or its tests tell.
fn language_of(record: &Record) -> &'static str {
    let changes = |ending| patch::paths(&record.patch).any(|(_, path)| path.ends_with(ending));
    if record.tests().any(|id| id.contains(".py::")) {
        return "PythonProfile";
    }
    let languages = [(".go", "GoProfile"), (".rs", "RustProfile"), (".py", "PythonProfile")];
    languages.into_iter().find(|(ending, _)| changes(*ending)).map_or("", |(_, class)| class)
}
