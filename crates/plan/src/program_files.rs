//! The files that an outside agent brings into `/agent`.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use loopyard_core::{InputError, Node, Source, Tree, TreeId, TreePath};
use loopyard_formats::{Loader, files::disk::read_file};

use crate::bounds;

/// One of them, until it is stored.
pub(crate) enum ProgramFile {
    /// A file or a folder of the user's, with its name in `/agent`.
    Local(PathBuf, TreePath),
    /// The program that runs one of Harbor's agents.
    HarborAdapter,
}

/// Finds the files of a table that is at this place in a sweep file.
pub(crate) fn find(
    written: &[String],
    span: Range<usize>,
    source: &Source,
) -> Result<Vec<ProgramFile>, InputError> {
    let mut found = Vec::new();
    for entry in written {
        let path = source.folder().join(entry);
        bounds::admit(source, span.clone(), &path)?;
        let refuse = |reason: &str| {
            let refusal = source.refuse(span.clone(), format!("{} {reason}", path.display()));
            refusal.help("Each of `files` is a file or a folder, relative to the sweep file. It keeps its name in /agent.")
        };

        let name = Path::new(entry).file_name().and_then(|name| TreePath::new(name.as_encoded_bytes()).ok());
        let name = name.ok_or_else(|| refuse("has no name of its own"))?;
        if !path.exists() {
            return Err(refuse("does not exist"));
        }
        if found.iter().any(|other| matches!(other, ProgramFile::Local(_, taken) if *taken == name)) {
            return Err(refuse("has the same name as another of `files`"));
        }
        found.push(ProgramFile::Local(path, name));
    }
    Ok(found)
}

impl ProgramFile {
    pub(crate) async fn store(&self, loader: &Loader) -> Result<TreeId, InputError> {
        match self {
            Self::Local(folder, name) if folder.is_dir() => loader.named_folder(folder, name).await,
            // Whether a file could be run is lost on Windows and in many archives.
            Self::Local(file, name) => {
                let node = Node::portable_file(0o755, read_file(file)?);
                loader.tree(file, &Tree::from_iter([(name.clone(), node)])).await
            }
            Self::HarborAdapter => {
                let name = TreePath::new("loopyard_harbor.py").expect("it is a file's name");
                let tree = Tree::from_iter([(name.clone(), Node::file(include_str!("harbor_agent.py")))]);
                loader.tree(name.as_path(), &tree).await
            }
        }
    }
}
