//! Reads a task in Loopyard's own format.

pub(crate) mod file;
mod key;
pub(crate) mod schema;

use std::{
    fs,
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use loopyard_core::{Case, InputError, Slice, Source, Stage, Task, Tree, TreeId, text};
use toml::Spanned;

use crate::{
    Loader,
    files::{
        git::{Extras, Origin},
        task_folder::{ONLY_STAGE, SLICE_STAGE, id_of, instruction, note},
    },
    format::{TaskFormat, Variables},
    native::file::{TaskFile, WorkspaceTable},
};

const OPTIONAL_FOLDERS: [&str; 4] = ["grading", "solution", "stages", "slice"];

/// What belongs to a stage, and so not beside `stages/`.
const STAGE_PARTS: [&str; 3] = ["grading", "solution", "solution.patch"];

/// Loopyard's own format.
pub(crate) struct Native;

#[async_trait]
impl TaskFormat for Native {
    fn recognises(&self, _: &Source) -> bool {
        true
    }

    async fn read(&self, source: &Source, loader: &Loader, _: Variables) -> Result<Task, InputError> {
        read(source, loader).await
    }
}

async fn read(source: &Source, loader: &Loader) -> Result<Task, InputError> {
    let folder = source.folder();
    let file: TaskFile = source.parse()?;
    let (environment, tests) = (file.environment(source)?, file.tests(source, key::is_in(folder))?);

    refuse_near_misses(folder)?;
    let reader = Reader { loader };
    let workspace = reader.workspace(folder, file.workspace.as_ref(), source).await?;
    let case = reader.case(folder, workspace).await?;
    let history = reader.history(&folder.join("history"), workspace).await?;
    let stages = reader.stages(folder, workspace).await?;

    let slice = if folder.join("slice").is_dir() {
        Some(reader.own_slice(&folder.join("slice"), file.slice.as_ref(), source).await?)
    } else {
        slice_of(&stages, workspace, file.slice.as_ref(), source)?
    };
    let (architecture, hints) = (note(&folder.join("architecture.md"))?, note(&folder.join("hints.md"))?);
    Ok(Task {
        ignore: file.ignore(source)?,
        source: file.source,
        slice,
        architecture,
        hints,
        history,
        case,
        ..Task::new(id_of(folder)?, environment, tests, workspace, stages)
    })
}

/// An optional folder whose name is a little off would otherwise be passed over in silence.
fn refuse_near_misses(folder: &Path) -> Result<(), InputError> {
    let stem = |name: &str| name.to_lowercase().trim_end_matches('s').to_owned();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let meant =
            OPTIONAL_FOLDERS.iter().find(|meant| stem(meant) == stem(&name) && !folder.join(meant).exists());
        if let Some(meant) = meant {
            return Err(InputError::of(&entry.path(), "nothing reads a folder of this name")
                .help(format!("Did you mean `{meant}`?")));
        }
    }
    Ok(())
}

/// The stage that `slice` runs, starting from the solution of the one before.
fn slice_of(
    stages: &[Stage],
    start: TreeId,
    named: Option<&Spanned<String>>,
    source: &Source,
) -> Result<Option<Slice>, InputError> {
    let index = match named {
        Some(name) => stages.iter().position(|stage| stage.name == *name.get_ref()).ok_or_else(|| {
            let help = text::choices(name.get_ref(), stages.iter().map(|stage| &stage.name));
            source.refuse(name.span(), format!("there is no stage `{}`", name.get_ref())).help(help)
        })?,
        None => stages.len() - 1,
    };
    let workspace = index.checked_sub(1).map_or(Some(start), |before| stages[before].solution);

    if let Some(name) = named.filter(|_| workspace.is_none()) {
        let refusal = source
            .refuse(name.span(), "a slice starts from the solution of the stage before, which has none");
        return Err(refusal.help(format!("Add stages/{}/solution/.", stages[index - 1].name)));
    }
    let workspace = workspace.filter(|_| stages.len() > 1);
    Ok(workspace.map(|workspace| Slice { workspace, after: index as u32, stage: stages[index].clone() }))
}

struct Reader<'a> {
    pub(super) loader: &'a Loader,
}

impl Reader<'_> {
    async fn workspace(
        &self,
        folder: &Path,
        table: Option<&Spanned<WorkspaceTable>>,
        source: &Source,
    ) -> Result<TreeId, InputError> {
        let path = folder.join("workspace");
        match table {
            Some(table) if path.exists() => {
                Err(source.refuse(table.span(), "the task has both [workspace] and workspace/").help("Remove one."))
            }
            Some(table) => self.fetch(folder, table.get_ref(), source).await,
            None if path.is_dir() => self.loader.folder(&path).await,
            None => Err(InputError::of(&path, "the starting repository is missing")
                .help("Make this folder, even if it is empty, or add [workspace] with `git` and `commit` to task.toml.")),
        }
    }

    async fn fetch(
        &self,
        folder: &Path,
        table: &WorkspaceTable,
        source: &Source,
    ) -> Result<TreeId, InputError> {
        let (commit, span) = (table.commit.get_ref(), table.commit.span());
        if commit.len() < 7 || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let refusal = source.refuse(span, format!("`{commit}` is not a commit's id"));
            return Err(refusal.help("A branch or a tag can move. Write the id that `git rev-parse` prints."));
        }

        let local = folder.join(&table.git).canonicalize().map(|path| path.display().to_string());
        let origin = Origin { address: local.as_ref().unwrap_or(&table.git), clone: None };
        let extras = Extras { submodules: table.submodules.unwrap_or(true), lfs: table.lfs.unwrap_or(true) };
        let fetched = self.loader.commit(origin, commit, extras).await;
        fetched
            .map_err(|InputError { message, help, .. }| InputError { help, ..source.refuse(span, message) })
    }

    async fn case(&self, folder: &Path, code: TreeId) -> Result<Option<Case>, InputError> {
        if !key::is_in(folder) {
            return Ok(None);
        }
        let (blobs, unstored) = (&self.loader.blobs, |error| InputError::of(folder, error));
        let Some(key) = key::read(folder, &blobs.get_tree([code.blob]).await.map_err(unstored)?)? else {
            return Ok(None);
        };
        Ok(Some(Case { key: Some(blobs.put_json(&key).await.map_err(unstored)?), ..Case::default() }))
    }

    async fn stages(&self, folder: &Path, mut latest: TreeId) -> Result<Vec<Stage>, InputError> {
        if !folder.join("stages").is_dir() {
            return Ok(vec![self.stage(folder, ONLY_STAGE, &mut latest).await?]);
        }
        if let Some(stray) = STAGE_PARTS.iter().map(|part| folder.join(part)).find(|path| path.exists()) {
            return Err(InputError::of(&stray, "a task with stages/ does not use this")
                .help("Move it into a stage's folder."));
        }

        let mut stages = Vec::new();
        for (name, path) in stage_folders(&folder.join("stages"))? {
            stages.push(self.stage(&path, &name, &mut latest).await?);
        }

        // An instruction beside `stages/` introduces the first stage's, and so stays in view throughout.
        if folder.join("instruction.md").exists() {
            stages[0].instruction = format!("{}\n\n{}", instruction(folder)?, stages[0].instruction);
        }
        Ok(stages)
    }

    /// Reads one stage. `latest` is the tree that its patch applies to, and becomes its solution.
    async fn stage(&self, folder: &Path, name: &str, latest: &mut TreeId) -> Result<Stage, InputError> {
        refuse_near_misses(folder)?;
        let instruction = instruction(folder)?;
        let hidden = folder.join("grading");
        let grading = if hidden.exists() {
            self.loader.folder(&hidden).await?
        } else {
            self.loader.tree(folder, &Tree::default()).await?
        };

        let solution = self.solution(folder, *latest).await?;
        *latest = solution.unwrap_or(*latest);
        Ok(Stage { name: name.to_owned(), instruction, grading, solution, scripts: None })
    }

    async fn solution(&self, folder: &Path, before: TreeId) -> Result<Option<TreeId>, InputError> {
        let help =
            "Make it with `git diff --binary`, against the workspace or the solution of the stage before.";
        let (whole, patch) = (folder.join("solution"), folder.join("solution.patch"));
        match (whole.exists(), patch.exists()) {
            (true, true) => Err(InputError::of(&patch, "there is a solution/ too").help("Remove one.")),
            (true, false) => self.loader.folder(&whole).await.map(Some),
            (false, true) => self.loader.patched(before, &patch, help).await.map(Some),
            (false, false) => Ok(None),
        }
    }

    /// The layer that each patch in a folder makes, in their natural order.
    async fn history(&self, folder: &Path, start: TreeId) -> Result<Vec<TreeId>, InputError> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut patches: Vec<_> =
            entries.filter(|path| path.extension().is_some_and(|it| it == "patch")).collect();
        patches.sort_by(|a, b| natord::compare(&a.to_string_lossy(), &b.to_string_lossy()));

        let help = "Make it with `git diff --binary`, against the workspace or the patch before.";
        self.loader.layers(start, &patches, help).await
    }

    async fn own_slice(
        &self,
        folder: &Path,
        named: Option<&Spanned<String>>,
        source: &Source,
    ) -> Result<Slice, InputError> {
        if let Some(name) = named {
            return Err(source
                .refuse(name.span(), "the task has both `slice` and slice/")
                .help("Remove one."));
        }
        let workspace = self.workspace(folder, None, source).await?;
        Ok(Slice {
            workspace,
            after: 0,
            stage: self.stage(folder, SLICE_STAGE, &mut workspace.clone()).await?,
        })
    }
}

fn stage_folders(stages: &Path) -> Result<Vec<(String, PathBuf)>, InputError> {
    let entries = fs::read_dir(stages).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries =
        entries.map_err(|error| InputError::of(stages, format!("cannot read the folder: {error}")))?;

    let named = entries.iter().map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()));
    let mut folders: Vec<_> = named.filter(|(name, path)| path.is_dir() && !name.starts_with('.')).collect();
    folders.sort_by(|a, b| natord::compare(&a.0, &b.0));

    if folders.is_empty() {
        return Err(InputError::of(stages, "the folder holds no stage")
            .help("Add a folder for each stage, or remove it."));
    }
    Ok(folders)
}
