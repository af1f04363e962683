//! Templates: workspaces that are filled once, and that many sandboxes then start from.
//!
//! Each of those sandboxes has an overlay on the template, and so stores only what it changes. The kernel lets only
//! root's overlays rename a folder of a lower layer. Any other would break `git mv`, so only root has templates.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::SystemTime,
};

use tokio::process::Command;
use tokio_util::task::TaskTracker;

use crate::{
    SandboxError,
    scratch::{self, Scratch},
};

/// The folder of a template that has the files which every sandbox sees.
const FILES: &str = "files";

/// The folder of a sandbox that has its workspace, or with an overlay its changes, and the overlay's own.
pub(crate) const WORK: &str = "work";
const OVERLAY: &str = "overlay";

/// With `volatile`, the end of a sandbox does not sync the whole disk. The rest do not leave it to the kernel's defaults.
const OPTIONS: &str = "redirect_dir=on,volatile,index=off,metacopy=off";

/// What a sandbox's working directory starts as, unless it is from its image.
#[derive(Clone, Default)]
pub enum Workdir {
    /// An empty folder.
    #[default]
    Empty,
    /// A new template, which keeps what is written to it.
    Template(Arc<Template>),
    /// An overlay on a template and one of its [layers](Template::move_to_layer).
    Overlay(Arc<Template>, &'static str),
}

/// A folder in the worker's scratch folder. It is removed once no sandbox has it, and it has been dropped.
pub struct Template {
    name: String,
    folder: PathBuf,
    /// The Unix time that its files' ages count back from. Its overlays use it too, so that equal ages stay equal.
    pub(crate) dated_from: u64,
    removals: TaskTracker,
}

impl Template {
    pub(crate) fn new(scratch: &Scratch, removals: TaskTracker) -> Result<Self, SandboxError> {
        let name = format!("template-{}", scratch::random_name());
        let dated_from = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let template = Self { folder: scratch.folder().join(&name), name, dated_from, removals };
        fs::create_dir_all(template.files()).map_err(SandboxError::at(&template.folder))?;
        Ok(template)
    }

    pub(crate) fn files(&self) -> PathBuf {
        self.folder.join(FILES)
    }

    /// Moves a top-level path to a new layer, so that only the overlays with that layer have it. It tells whether the
    /// path was there.
    pub fn move_to_layer(&self, path: &str, layer: &str) -> Result<bool, SandboxError> {
        let layer = self.folder.join(layer);
        fs::create_dir(&layer).map_err(SandboxError::at(&layer))?;
        match fs::rename(self.files().join(path), layer.join(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            moved => moved.map(|()| true).map_err(SandboxError::at(&layer)),
        }
    }

    /// Adds the steps with which the launcher mounts an overlay on the workspace in a sandbox's folder.
    pub(crate) fn mount(&self, layer: &str, sandbox: &Path, launcher: &mut Command) -> io::Result<()> {
        fs::create_dir(sandbox.join(OVERLAY))?;

        // Relative paths need no escaping, and the sandbox's list of mounts then names no folder of the host.
        let name = &self.name;
        let options = format!(
            "lowerdir=../{name}/{layer}:../{name}/{FILES},upperdir={WORK},workdir={OVERLAY},{OPTIONS}"
        );
        launcher.arg("enter").arg(sandbox).args(["overlay", WORK, &options]);
        Ok(())
    }

    /// Whether an overlay can be mounted here, and can rename one of this new template's folders.
    pub(crate) async fn try_overlay(self, mut launcher: Command) -> io::Result<bool> {
        const LAYER: &str = "layer";
        fs::create_dir_all(self.folder.join(LAYER).join("old"))?;
        fs::create_dir(self.folder.join(WORK))?;

        self.mount(LAYER, &self.folder, &mut launcher)?;
        launcher.arg("rename").args(["old", "new"].map(|name| Path::new(WORK).join(name)));
        let tried = launcher.stdin(Stdio::null()).output().await?;
        if !tried.status.success() {
            tracing::debug!("workspaces are copied: {}", String::from_utf8_lossy(&tried.stderr).trim());
        }
        Ok(tried.status.success())
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        let removal = scratch::remove(std::mem::take(&mut self.folder));
        self.removals.spawn(async {
            if let Err(error) = removal.await {
                tracing::warn!("cannot clean up: {error}");
            }
        });
    }
}
