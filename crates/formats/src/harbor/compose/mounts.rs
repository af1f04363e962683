//! A Compose service's `volumes`: named ones, and files of the task, which are copied and never mounted.

use std::path::{Component, Path, PathBuf};

use loopyard_core::{Container, Digest, InputError, TreePath, Volume};
use serde_json::Value;

use super::{
    context::{ComposeReader, LOGS_SOURCE},
    file::{ServiceEntry, reaches_host},
};
use crate::{files::listing::Listing, harbor::folders};

enum Source {
    Named(String),
    /// A path of the host.
    Path(String),
    Memory,
    /// Loopyard has no need of it.
    Nothing,
}

struct Mount {
    source: Source,
    target: String,
    is_read_only: bool,
}

impl Mount {
    fn of(entry: &Value) -> Self {
        let field = |name: &str| entry[name].as_str().unwrap_or_default();
        let (source, target, is_read_only) =
            match entry.as_str().map(|short| Vec::from_iter(short.split(':'))).as_deref() {
                Some([source, target, options @ ..]) => {
                    (*source, *target, options.iter().any(|it| it.split(',').any(|it| it == "ro")))
                }
                Some([target]) => ("none", *target, false),
                _ => {
                    (entry["source"].as_str().unwrap_or("none"), field("target"), entry["read_only"] == true)
                }
            };
        let source = match source {
            _ if field("type") == "tmpfs" => Source::Memory,
            // A volume that nothing else has is no different from the container's own folder.
            "none" | LOGS_SOURCE => Source::Nothing,
            path if path.is_empty() || path.starts_with(['.', '/', '~', '$']) || field("type") == "bind" => {
                Source::Path(path.into())
            }
            name => Source::Named(name.into()),
        };
        Self { source, target: target.trim_end_matches('/').into(), is_read_only }
    }
}

impl ComposeReader<'_> {
    pub(super) async fn mount(
        &self,
        entry: &ServiceEntry,
        container: &mut Container,
    ) -> Result<(), InputError> {
        for Mount { source, target, is_read_only } in entry.volumes.iter().map(Mount::of) {
            let written = match source {
                Source::Named(name) => {
                    container.volumes.push(Volume { name, path: target, is_read_only });
                    continue;
                }
                Source::Memory => {
                    container.memory_folders.insert(target, String::new());
                    continue;
                }
                Source::Nothing => continue,
                Source::Path(written) => written,
            };

            let path = self
                .own_path(&written)
                .ok_or_else(|| reaches_host(self.path, &format!("`volumes`, at {target}")))?;
            if !path.is_file() && self.is_shared(&path) {
                let name = format!(
                    "folder-{:.12}",
                    Digest::of(written.trim_start_matches("./").trim_end_matches('/')).to_string()
                );
                container.volumes.push(Volume { name, path: target.clone(), is_read_only: false });
            }
            let name = TreePath::new(target.rsplit('/').next().unwrap_or_default());
            let name =
                name.map_err(|_| InputError::of(self.path, format!("nothing can be mounted at `{target}`")))?;
            let files =
                if path.exists() { folders::named(&path, &name)? } else { Listing::empty_folder(name) };
            container.files.insert(target, self.reader.loader.listed(&path, files).await?);
        }
        Ok(())
    }

    /// Whether several containers have a folder, and one may write to it.
    fn is_shared(&self, path: &Path) -> bool {
        let mounts = self.file.services.values().flatten().flat_map(|entry| &entry.volumes).map(Mount::of);
        let is_it = |mount: &Mount| matches!(&mount.source, Source::Path(written) if self.own_path(written).as_deref() == Some(path));
        let mounts: Vec<_> = mounts.filter(is_it).collect();
        mounts.len() > 1 && mounts.iter().any(|mount| !mount.is_read_only)
    }

    /// A path that the Compose file gives, if it is in the task's own folder once its links are followed.
    pub(super) fn own_path(&self, written: &str) -> Option<PathBuf> {
        if written.is_empty() || written.starts_with(['~', '$']) {
            return None;
        }
        let task = Path::new(".").join(self.reader.source.folder()).canonicalize().ok()?;
        let whole = self.folder.canonicalize().ok()?.join(written);
        let resolved = match whole.canonicalize() {
            Ok(resolved) => resolved,
            Err(_) if whole.components().any(|part| part == Component::ParentDir) => return None,
            Err(_) => whole,
        };
        resolved.starts_with(task).then_some(resolved)
    }
}
