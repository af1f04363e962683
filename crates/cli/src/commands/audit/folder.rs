//! The user's folder: what is read from it, and the answers that its tests hold.

use std::path::{Path, PathBuf};

use loopyard_audit::Answered;
use loopyard_core::{InputError, Tree};

use crate::{args::Place, commands::audit::flags::Audit, home::Home, terminal::say};

pub(super) struct Folder {
    /// As the user wrote it.
    pub(super) path: PathBuf,
    pub(super) whole: PathBuf,
    /// Its files, but for the tests of earlier answers and what is private.
    pub(super) files: Tree,
    pub(super) answered: Answered,
    /// The plan is in no sandbox, and neither is Loopyard's own data.
    private: Vec<PathBuf>,
}

impl Folder {
    pub(super) fn read(path: &Path, flags: &Audit, place: &Place) -> Result<Self, InputError> {
        let named = [&flags.plan, &flags.providers.file].into_iter().flatten().cloned();
        let private: Vec<_> = named.chain([Home::open(place)?.path]).collect();

        let mut files = loopyard_formats::read_folder(path, &private)?;
        let answered = Answered::take_from(&mut files);
        for flaw in &answered.unreadable {
            say(format!("An earlier answer cannot be read, and may be asked again: {flaw}"));
        }
        let whole = path.canonicalize().map_err(|error| InputError::of(path, error))?;
        Ok(Self { path: path.into(), whole, files, answered, private })
    }

    /// Its files as they were at a git revision.
    pub(super) async fn at(&self, revision: &str) -> Result<Tree, InputError> {
        loopyard_formats::read_revision(&self.path, revision, &self.private).await
    }

    pub(super) fn name(&self) -> String {
        self.whole.file_name().map_or("root".into(), |name| name.to_string_lossy().into())
    }

    /// What makes a file's path one from the working directory, if the folder is inside that.
    pub(super) fn prefix(&self) -> String {
        let inside = Path::new(".").canonicalize().ok().and_then(|here| self.whole.strip_prefix(here).ok());
        inside.into_iter().flatten().map(|part| format!("{}/", part.display())).collect()
    }
}
