//! An arm while its sweep file is being read.

use std::{collections::BTreeMap, ops::Range, path::PathBuf};

use loopyard_core::{Arm, Limits, Tree};
use loopyard_runtime::LoopDefinition;

use crate::program_files::ProgramFile;

/// An arm that has no name yet.
pub(crate) struct Draft {
    pub(crate) arm: Arm,
    pub(crate) naming: Naming,
    /// Its table in the file, or nothing for one that a flag added.
    pub(crate) span: Option<Range<usize>>,
    /// The patches of its predictions, until they are stored.
    pub(crate) patches: Option<Tree>,
    /// The folders of its skills, until they are stored.
    pub(crate) skills: Vec<PathBuf>,
    /// The files of its outside agent, until they are stored.
    pub(crate) files: Vec<ProgramFile>,
}

impl Draft {
    /// A draft with nothing to store, and no table.
    pub(crate) fn new(arm: Arm, naming: Naming) -> Self {
        Self { arm, naming, span: None, patches: None, skills: Vec::new(), files: Vec::new() }
    }
}

/// An arm with its loop's own prompts, and no name, model or option.
pub(crate) fn blank(definition: &LoopDefinition, limits: Limits) -> Arm {
    Arm {
        name: String::new(),
        loop_name: definition.name.into(),
        loop_version: definition.version,
        models: BTreeMap::new(),
        prompts: definition.prompts.iter().map(|(name, text)| ((*name).into(), (*text).into())).collect(),
        options: Default::default(),
        limits,
        keys: BTreeMap::new(),
        program: None,
        patches: None,
        additions: None,
        loop_file: None,
    }
}

/// What an arm's name can be made of.
pub(crate) struct Naming {
    pub(crate) given: Option<String>,
    loop_name: String,
    /// A word for each key of its table, in the file's order, and whether that key holds a list.
    words: Vec<(String, bool)>,
}

impl Naming {
    pub(crate) fn new(given: Option<&str>, loop_name: &str) -> Self {
        Self { given: given.map(String::from), loop_name: loop_name.into(), words: Vec::new() }
    }

    pub(crate) fn add(&mut self, word: String, varies: bool) {
        self.words.push((word, varies));
    }

    /// The given name, if any, and then what varies.
    pub(crate) fn short(&self) -> String {
        let varying = self.words.iter().filter(|(_, varies)| *varies).map(|(word, _)| word.as_str());
        match (&self.given, varying.collect::<Vec<_>>().join("+")) {
            (Some(given), varying) => join(given, &varying),
            (None, varying) if varying.is_empty() => self.long(),
            // An option's value, unlike a model's name, means little without its loop.
            (None, varying) if varying.contains('=') && !varying.contains(&self.loop_name) => {
                join(&self.loop_name, &varying)
            }
            (None, varying) => varying,
        }
    }

    /// The loop, and then all else that the table says.
    pub(crate) fn long(&self) -> String {
        let others = self.words.iter().map(|(word, _)| word.as_str()).filter(|word| *word != self.loop_name);
        join(&self.loop_name, &others.collect::<Vec<_>>().join("+"))
    }
}

fn join(first: &str, rest: &str) -> String {
    if rest.is_empty() { first.to_owned() } else { format!("{first}:{rest}") }
}
