//! SWE-CI's published data set: for each task, a zipped repository, two of its commits, and an image.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use loopyard_core::{InputError, Source, Tree, text::shell_join};
use loopyard_formats::files::disk;
use serde::Deserialize;

use super::{Imported, archives, is_plain_name};
use crate::history::History;

/// Where loaded images are named. No engine pulls such a name from elsewhere.
const LOADED: &str = "localhost";

/// An image's tag is the task's id, and holds so many characters at most.
const MAX_ID_BYTES: usize = 128;

/// A status above 1 means that pytest itself failed, which SWE-CI counts as a crash, whatever was reported.
const COMMAND: &str = r#"python=$(command -v python || command -v python3)
"$python" -m pytest tests --tb=short --disable-warnings --rootdir=. --junitxml="$LOOPYARD_JUNIT"
status=$?
if [ "$status" -gt 1 ]; then rm -f "$LOOPYARD_JUNIT"; fi
exit "$status""#;

const INSTRUCTION: &str = "Bring this repository's source up to a later version of itself. The work is judged by that \
                           version's tests, in `tests/`. Those that pass today must go on passing.\n";

/// All but the paths that SWE-CI takes out of the workspace, as git's pathspecs.
const SOURCE: [&str; 3] = [":(exclude).git*", ":(exclude)test", ":(exclude)tests"];

const METADATA_HELP: &str = "A list of tasks has the columns task_id, current_sha and target_sha.";

/// A copy of the data set.
#[derive(Debug, Clone)]
pub struct SweCi {
    /// The folder that has `metadata/` and `data/`.
    pub folder: PathBuf,
    /// The list of tasks to import.
    pub split: String,
    /// The registry that the images will be in. With none, they are loaded into Docker.
    pub registry: Option<String>,
}

#[derive(Deserialize)]
struct Listed {
    task_id: String,
    current_sha: String,
    target_sha: String,
}

impl SweCi {
    /// Writes each task that has been downloaded under `out`, unless it is there. `begin` hears of each first.
    pub async fn import(&self, out: &Path, begin: impl Fn(&str)) -> Result<Vec<Imported>, InputError> {
        let (listed, mut all) = (self.listed()?, Vec::new());
        if !listed.iter().any(|task| self.data_of(task).is_dir()) {
            let refusal =
                InputError::of(&self.folder.join("data"), format!("no task of `{}` is here", self.split));
            return Err(refusal.help("Download them, each into a folder with its code.zip and image.tar.gz."));
        }
        for task in listed {
            let folder = out.join(&task.task_id);
            let (folder, stages, notes) = if folder.exists() {
                (Some(folder), 0, vec!["it is already there".into()])
            } else if self.data_of(&task).is_dir() {
                begin(&task.task_id);
                let notes = self.convert(&task, &folder).await?;
                (Some(folder), 1, notes)
            } else {
                (None, 0, vec!["it has not been downloaded".into()])
            };
            all.push(Imported { task: task.task_id, folder, stages, slice: None, notes });
        }
        Ok(all)
    }

    fn data_of(&self, task: &Listed) -> PathBuf {
        self.folder.join("data").join(&task.task_id)
    }

    fn listed(&self) -> Result<Vec<Listed>, InputError> {
        let path = self.folder.join(format!("metadata/{}.csv", self.split));
        let source = Source::read_data(&path)
            .map_err(|it| it.help("Name the data set's folder, and give --split a list in its metadata/."))?;
        let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(source.text().as_bytes());

        let is_commit = |id: &str| id.len() >= 7 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let checked = |(row, task): (usize, csv::Result<Listed>)| match task {
            Err(error) => Err(InputError::of(&path, error).help(METADATA_HELP)),
            Ok(task) if !is_plain_name(&task.task_id) || task.task_id.len() > MAX_ID_BYTES => {
                let refusal =
                    source.refuse_line(row, format!("`{}` cannot name a folder and an image", task.task_id));
                Err(refusal.help("Use letters, digits, `_`, `-` and `.`."))
            }
            Ok(task) if !is_commit(&task.current_sha) || !is_commit(&task.target_sha) => {
                Err(source.refuse_line(row, "this task's commits are not ids").help(METADATA_HELP))
            }
            Ok(task) => Ok(task),
        };
        (2..).zip(reader.deserialize()).map(checked).collect()
    }

    /// Writes one task, and returns what its user should know.
    async fn convert(&self, task: &Listed, folder: &Path) -> Result<Vec<String>, InputError> {
        let unwritable = |error| InputError::of(folder, format!("cannot write it: {error}"));
        let code = self.data_of(task).join("code.zip");
        let history = open(&code).await.map_err(|error| damaged(&code, &error))?;
        let workspace = tree_at(&history, &task.current_sha, &["test", "tests"], &code).await?;
        let solution = tree_at(&history, &task.target_sha, &["test"], &code).await?;

        let (image, note) = self.image(task).await?;
        let mut notes = Vec::from_iter(note);
        disk::write_whole(folder, |draft| {
            disk::write_tree(&draft.join("workspace"), &workspace)?;
            disk::write_tree(&draft.join("solution"), &solution)?;
            fs::write(draft.join("instruction.md"), INSTRUCTION)?;
            fs::write(draft.join("task.toml"), task_file(image))
        })
        .map_err(unwritable)?;

        let steps = async {
            let later = history.commits(&format!("{}..{}", task.current_sha, task.target_sha), &[]).await?;
            history
                .write_steps(folder, &workspace, &[vec![task.current_sha.clone()], later].concat(), &SOURCE)
                .await
        };
        if let Err(error) = steps.await {
            notes.push(format!("the `history` baseline will reach its target in one step ({error})"));
        }
        Ok(notes)
    }

    /// The name of a task's image, and how to put it there if that is left to do.
    async fn image(&self, task: &Listed) -> Result<(String, Option<String>), InputError> {
        let archive = self.data_of(task).join("image.tar.gz");
        let repository =
            format!("{}/swe-ci", self.registry.as_deref().unwrap_or(LOADED).trim_end_matches('/'));
        let name = format!("{repository}:{}", task.task_id);
        if self.registry.is_some() {
            let places = [format!("docker-archive:{}", archive.display()), format!("docker://{name}")];
            return Ok((
                name,
                Some(format!("push its image, as with `skopeo copy {}`", shell_join(&places))),
            ));
        }

        let saved_as = archives::saved_image(&archive).map_err(|error| damaged(&archive, &error))?;
        loopyard_sandbox::load_image(&archive, &saved_as, &repository, &task.task_id).await.map_err(
            |error| {
                let refusal = InputError::of(&archive, format!("cannot load the image: {error}"));
                refusal.help("With --registry, no image is loaded.")
            },
        )?;
        Ok((name, None))
    }
}

fn damaged(archive: &Path, error: &io::Error) -> InputError {
    let state = if archive.exists() { format!("damaged: {error}") } else { "missing".into() };
    InputError::of(archive, format!("the archive is {state}"))
        .help("Download it again, and run the same command. It keeps the tasks that it has written.")
}

async fn open(code: &Path) -> io::Result<History> {
    let unpacked = tempfile::tempdir()?;
    archives::unzip_history(code, unpacked.path())?;
    History::of(&unpacked.path().to_string_lossy()).await
}

/// A commit's files, without git's own and some folders at the top.
async fn tree_at(history: &History, commit: &str, without: &[&str], code: &Path) -> Result<Tree, InputError> {
    let mut tree = history.tree(commit).await.map_err(|error| {
        let refusal = InputError::of(code, format!("cannot read the commit {commit}: {error}"));
        refusal.help("Check that the archive and the list of tasks are of one version of the data set.")
    })?;
    tree.remove_where(|path| {
        path.parts()
            .next()
            .is_some_and(|top| top.starts_with(b".git") || without.iter().any(|it| it.as_bytes() == top))
    });
    Ok(tree)
}

fn task_file(image: String) -> String {
    let file = toml::toml! {
        source = "SWE-CI"

        [environment]
        image = image
        workdir = "/app/code"
        memory = "8GiB"
        env = { PYTHONPATH = "src:." }

        [tests]
        command = COMMAND
        timeout = "1h"
        protected = ["tests"]
    };
    file.to_string()
}
