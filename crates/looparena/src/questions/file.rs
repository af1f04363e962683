//! Files of questions, in LoopArena's format: a line of `{id, input, ideal}` each.

use std::{collections::BTreeMap, path::Path};

use loopyard_core::{InputError, Source};

use crate::questions::{Manifest, entry::Entry};

const FORMAT_HELP: &str = "Each line is a JSON object: an `id`; an `input`, which is a list of messages with a \
                           `role` and a `content`, the last with candidates under `## A` to `## D`; and an `ideal` letter.";

/// A file whose questions are all well formed.
pub struct QuestionFile {
    /// Its text.
    pub source: Source,
    /// Each question, with its line.
    pub entries: Vec<(usize, Entry)>,
    /// How the builder made it, if it did.
    pub manifest: Option<Manifest>,
}

impl QuestionFile {
    /// Reads and checks a file. If it has a manifest, each question must be as it was built.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let source = Source::read_data(path).map_err(|it| it.help("Name a file of questions, in UTF-8."))?;
        let entries = source.parse_json_lines::<Entry>().collect::<Result<Vec<_>, _>>();
        let entries = entries.map_err(|refusal| refusal.help(FORMAT_HELP))?;
        if entries.is_empty() {
            return Err(InputError::of(path, "the file holds no question").help(FORMAT_HELP));
        }

        let (manifest, mut lines) = (Manifest::beside(path)?, BTreeMap::new());
        for (line, entry) in &entries {
            let refuse = |flaw: String, help| Err(source.refuse_line(*line, flaw).help(help));
            if entry.id.trim().is_empty() {
                return refuse("the `id` is blank".into(), FORMAT_HELP);
            }
            if let Some(first) = lines.insert(&entry.id, line) {
                return refuse(
                    format!("the id `{}` is also on line {first}", entry.id),
                    "Give each its own.",
                );
            }
            if let Err(flaw) = entry.input.parts() {
                return refuse(flaw, FORMAT_HELP);
            }
            if manifest.as_ref().is_some_and(|manifest| !manifest.vouches_for(entry)) {
                let help =
                    "Its answer rests on replays of the text as it was. Undo the change, or remove the line.";
                return refuse(format!("the question `{}` is not as its manifest has it", entry.id), help);
            }
        }
        Ok(Self { source, entries, manifest })
    }
}
