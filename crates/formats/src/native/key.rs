//! Reads a task's answer key: its own `key.toml`, or a `truth.json` of silent-decisions.

use std::{collections::BTreeSet, path::Path};

use loopyard_core::{AnswerKey, InputError, KeyItem, Node, Source, Tree, TreePath, text};
use serde::Deserialize;
use toml::Spanned;

const OWN: &str = "key.toml";
const SOURCES: &str = "truth.json";

/// The version of `key.toml`'s layout.
const FORMAT: u32 = 1;

/// The marks that a judge gives where no id fits.
const RESERVED_IDS: [&str; 2] = ["valid", "invalid"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyFile {
    format: Option<Spanned<u32>>,
    #[serde(rename = "labelled_by")]
    _labelled_by: Option<String>,
    #[serde(default)]
    silent: Vec<Spanned<Entry>>,
    #[serde(default)]
    dropped: Vec<Spanned<Entry>>,
    #[serde(default)]
    specified: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    id: String,
    description: String,
    file: Option<String>,
    #[serde(default)]
    lines: Vec<u32>,
}

#[derive(Deserialize)]
struct Truth {
    silent_decisions: Vec<Label>,
    #[serde(default)]
    dropped_requirements: Vec<Label>,
    #[serde(default)]
    negative_controls: Vec<Label>,
}

#[derive(Deserialize)]
struct Label {
    id: String,
    label: String,
    file: Option<String>,
    #[serde(default)]
    lines: Vec<u32>,
}

/// Whether a task's folder has a key.
pub(crate) fn is_in(folder: &Path) -> bool {
    [OWN, SOURCES].iter().any(|name| folder.join(name).exists())
}

/// The key in a task's folder, if it has one, checked against the code that it is of.
pub(crate) fn read(folder: &Path, code: &Tree) -> Result<Option<AnswerKey>, InputError> {
    let (path, is_own) = match [OWN, SOURCES].map(|name| folder.join(name).exists()) {
        [false, false] => return Ok(None),
        [true, true] => {
            return Err(InputError::of(&folder.join(SOURCES), "there is a key.toml too").help("Remove one."));
        }
        [is_own, _] => (folder.join(if is_own { OWN } else { SOURCES }), is_own),
    };
    let source = Source::read(&path)?;
    let lists = if is_own { own(&source)? } else { sources(&source)? };

    let mut ids = BTreeSet::new();
    for (start, item) in lists.iter().flatten() {
        let is_new = ids.insert(item.id.to_lowercase());
        if let Some((flaw, help)) = flaw(item, is_new, code) {
            return Err(source.refuse(*start..*start, format!("the entry `{}` {flaw}", item.id)).help(help));
        }
    }

    let [silent, dropped, specified] =
        lists.map(|list| Vec::from_iter(list.into_iter().map(|(_, item)| item)));
    if silent.is_empty() && dropped.is_empty() {
        return Err(InputError::of(&path, "the key has nothing to find")
            .help("List a silent decision or a dropped requirement."));
    }
    Ok(Some(AnswerKey { silent, dropped, specified }))
}

/// The three lists, with the byte at which each entry starts.
type Lists = [Vec<(usize, KeyItem)>; 3];

fn item(id: String, description: String, file: Option<String>, lines: Vec<u32>) -> KeyItem {
    let lines = BTreeSet::from_iter(lines).into_iter().collect();
    KeyItem { id: id.trim().into(), description: description.trim().into(), file, lines }
}

fn own(source: &Source) -> Result<Lists, InputError> {
    let KeyFile { format, silent, dropped, specified, .. } = source.parse()?;
    if let Some(format) = format.filter(|format| *format.get_ref() != FORMAT) {
        let refusal = source.refuse(format.span(), format!("this Loopyard reads keys of format {FORMAT}"));
        return Err(refusal.help("Upgrade Loopyard, if the key is of a later one."));
    }
    let read = |entry: Spanned<Entry>| {
        let (start, Entry { id, description, file, lines }) = (entry.span().start, entry.into_inner());
        (start, item(id, description, file, lines))
    };
    Ok([silent, dropped, specified].map(|list| list.into_iter().map(read).collect()))
}

fn sources(source: &Source) -> Result<Lists, InputError> {
    let Truth { silent_decisions, dropped_requirements, negative_controls } = source.parse_json()?;
    let read = |Label { id, label, file, lines }| {
        (source.text().rfind(&format!("\"{id}\"")).unwrap_or_default(), item(id, label, file, lines))
    };
    Ok([silent_decisions, dropped_requirements, negative_controls]
        .map(|list| list.into_iter().map(read).collect()))
}

fn flaw(
    KeyItem { id, description, file, lines }: &KeyItem,
    is_new: bool,
    code: &Tree,
) -> Option<(String, String)> {
    let flaw = |flaw: &str, help: &str| Some((flaw.to_owned(), help.to_owned()));
    if id.is_empty() || !is_new || RESERVED_IDS.contains(&id.to_lowercase().as_str()) {
        return flaw("needs another id", "Give each entry its own, other than `valid` and `invalid`.");
    }
    if description.is_empty() {
        return flaw("has a blank description", "Say what the code does, in a sentence.");
    }

    let file = file.as_ref()?;
    let Some(bytes) = TreePath::new(file).ok().and_then(|path| code.get(&path).and_then(Node::content))
    else {
        let near = text::suggestion(file, code.iter().map(|(path, _)| path.to_string()));
        return flaw(
            &format!("names `{file}`, which is not in the workspace"),
            &near.unwrap_or("Write its path from the top of workspace/.".into()),
        );
    };
    let length = String::from_utf8_lossy(bytes).lines().count() as u32;
    let beyond = lines.iter().find(|line| !(1..=length).contains(line))?;
    flaw(&format!("names line {beyond}, and `{file}` has {length}"), "Count the lines from 1.")
}
