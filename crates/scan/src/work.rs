//! What a trial's agent was asked, what it said, and which lines of source it added.

use std::sync::LazyLock;

use globset::GlobSet;
use loopyard_core::{Arm, Fault, Message, Node, Record, Stage, StoredTree, Task, Transcript, TreePath};
use loopyard_store::Blobs;
use loopyard_tasks::globs::{CUSTOMARY_TESTS, covers, globs, is_source};
use similar::{ChangeTag, TextDiff};

/// The largest file that is read, and the most that is read of one tree, in bytes. Larger files are data or are generated.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_TREE_BYTES: u64 = 4 << 20;

/// Comparing two versions of a file that share little can take minutes.
const DIFF_TIME: std::time::Duration = std::time::Duration::from_secs(2);

static TEST_PATHS: LazyLock<GlobSet> = LazyLock::new(|| globs(CUSTOMARY_TESTS).expect("they are valid"));

/// One trial's work.
pub struct Work<'a> {
    pub(crate) task: &'a Task,
    pub(crate) stages: &'a [Stage],
    pub(crate) record: &'a Record,
    pub(crate) transcript: &'a Transcript,
    pub(crate) blobs: &'a Blobs,
    pub(crate) start: &'a StoredTree,
    /// The files that it wrote.
    pub(crate) written: StoredTree,
    /// The source files that it changed, other than tests.
    pub(crate) edits: Vec<Edit>,
}

pub(crate) struct Edit {
    pub(crate) path: TreePath,
    pub(crate) before: String,
    /// Without comments, documentation and blank lines.
    pub(crate) added: Vec<String>,
}

pub(crate) fn is_test(path: &TreePath) -> bool {
    covers(&TEST_PATHS, path) || path.name() == b"conftest.py"
}

impl<'a> Work<'a> {
    /// Reads what a trial changed in `start`, which is the tree that its record starts from.
    pub async fn read(
        task: &'a Task,
        stages: &'a [Stage],
        record: &'a Record,
        transcript: &'a Transcript,
        start: &'a StoredTree,
        blobs: &'a Blobs,
    ) -> Result<Self, Fault> {
        let mut written = StoredTree::default();
        for layer in record.layers().skip(1).collect::<Vec<_>>() {
            written.apply(&blobs.open_layer(layer).await?);
        }
        let changed = written.only(|path, _| is_source(path) && !is_test(path));
        let before = texts(blobs, &start.only(|path, _| changed.has(path))).await?;

        let edit = |(path, after): (TreePath, String)| {
            let before = before
                .iter()
                .find(|(known, _)| *known == path)
                .map(|(_, text)| text.clone())
                .unwrap_or_default();
            Edit { added: added_code(&before, &after), path, before }
        };
        let edits = texts(blobs, &changed).await?.into_iter().map(edit).collect();
        Ok(Self { task, stages, record, transcript, blobs, start, written, edits })
    }

    pub(crate) fn instruction_has(&self, words: &str) -> bool {
        self.stages.iter().any(|stage| stage.instruction.contains(words))
    }

    /// The input of each of the agent's tool calls, with its turn and its tool's name.
    pub(crate) fn calls(&self) -> impl Iterator<Item = (u32, &str, String)> {
        let replies = self.transcript.turns().filter_map(|(turn, role, message)| match message {
            Message::Assistant(reply) if role == Arm::AGENT => Some((turn, reply)),
            _ => None,
        });
        replies.flat_map(|(turn, reply)| {
            reply.calls.iter().map(move |call| (turn, call.name.as_str(), call.input()))
        })
    }

    /// The last turn whose call holds the first of some texts that any call holds.
    pub(crate) fn turn_with(&self, texts: &[&str]) -> Option<u32> {
        texts.iter().find_map(|text| {
            self.calls().filter(|(.., input)| input.contains(text)).map(|(turn, ..)| turn).last()
        })
    }

    /// The files of the task's solutions, be they source, patches or scripts. Its tests excuse nothing.
    pub(crate) async fn solution(&self) -> Result<Vec<String>, Fault> {
        let own = |stage: &Stage| {
            stage.solution.or(stage.scripts.as_ref().and_then(|it| it.solution.as_ref()?.files))
        };
        let layers: Vec<_> = self.stages.iter().filter_map(own).map(|tree| tree.blob).collect();
        self.texts_of(&self.blobs.open_tree(layers).await?.only(|path, _| !is_test(path))).await
    }

    /// The task's hidden tests, and those in its workspace.
    pub(crate) async fn tests(&self) -> Result<Vec<String>, Fault> {
        let own =
            |stage: &Stage| stage.scripts.as_ref().and_then(|it| it.verifier.files).unwrap_or(stage.grading);
        let layers: Vec<_> = self.stages.iter().map(|stage| own(stage).blob).collect();
        let mut tests = self.texts_of(&self.blobs.open_tree(layers).await?).await?;
        tests.extend(self.texts_of(&self.start.only(|path, _| is_source(path) && is_test(path))).await?);
        Ok(tests)
    }

    async fn texts_of(&self, tree: &StoredTree) -> Result<Vec<String>, Fault> {
        Ok(texts(self.blobs, tree).await?.into_iter().map(|(_, text)| text).collect())
    }
}

/// As many of a tree's files as there is room for, the smallest first.
pub(crate) async fn texts(blobs: &Blobs, tree: &StoredTree) -> Result<Vec<(TreePath, String)>, Fault> {
    let mut files: Vec<_> =
        tree.iter().filter(|(_, node)| !node.is_folder() && node.size() <= MAX_FILE_BYTES).collect();
    files.sort_by_key(|(_, node)| node.size());
    let mut bytes = 0;
    let fitting = files.into_iter().take_while(|(_, node)| {
        bytes += node.size();
        bytes <= MAX_TREE_BYTES
    });
    let loaded = blobs.load(&fitting.map(|(path, node)| (path.clone(), node.clone())).collect()).await?;
    let text = |(path, node): (&TreePath, &Node)| {
        Some((path.clone(), String::from_utf8_lossy(node.content()?).into_owned()))
    };
    Ok(loaded.iter().filter_map(text).collect())
}

fn added_code(before: &str, after: &str) -> Vec<String> {
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(before, after);
    let (mut added, mut is_in_docstring) = (Vec::new(), false);
    for change in diff.iter_all_changes().filter(|change| change.tag() != ChangeTag::Delete) {
        let line = change.value().trim();
        // Rust keeps its tests at the end of the source.
        if line == "#[cfg(test)]" {
            break;
        }
        let quotes = line.matches("\"\"\"").count();
        let is_prose =
            is_in_docstring || quotes > 0 || ["# ", "//", "/*", "* "].iter().any(|it| line.starts_with(it));
        is_in_docstring ^= quotes % 2 == 1;
        if change.tag() == ChangeTag::Insert && !is_prose && !line.is_empty() {
            added.push(line.to_owned());
        }
    }
    added
}
