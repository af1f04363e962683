//! The images that Loopyard has pulled or built, and so may remove when room is short.
//!
//! Each image that a job uses has a file in the home, which that job keeps locked. It holds the image's name only if
//! the image is Loopyard's own. So workers that share a home spare each other's images.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use loopyard_core::Digest;

use crate::image_settings::SAVED_REPOSITORY;

#[derive(Clone)]
pub(crate) struct OwnImages {
    folder: PathBuf,
}

/// Keeps an image from being removed, or another worker from using one that is being removed.
pub(crate) struct ImageHold(File);

impl OwnImages {
    pub(super) fn new(home: &Path) -> Self {
        Self { folder: home.join("images") }
    }

    fn path(&self, image: &str) -> io::Result<PathBuf> {
        fs::create_dir_all(&self.folder)?;
        Ok(self.folder.join(format!("{:.32}", Digest::of(image))))
    }

    /// Without a hold an image could be removed and be fetched again, so a failure to make one is let pass.
    pub(crate) fn hold(&self, image: &str) -> Option<ImageHold> {
        let file = File::options().create(true).append(true).open(self.path(image).ok()?).ok()?;
        file.try_lock_shared().ok()?;
        file.set_modified(SystemTime::now()).ok()?;
        Some(ImageHold(file))
    }

    pub(super) fn add(&self, image: &str) {
        if let Err(error) = self.path(image).and_then(|path| fs::write(path, image)) {
            tracing::warn!("cannot note that the image {image} may be removed later: {error}");
        }
    }

    /// The unused ones that can be pulled or built again. A saved container holds work that was paid for.
    pub(super) fn replaceable(&self) -> impl Iterator<Item = (String, ImageHold)> + use<> {
        self.unused().filter(|(image, _)| !image.starts_with(SAVED_REPOSITORY))
    }

    /// Those that no job holds, the longest unused first. Each is locked only as it is reached.
    pub(super) fn unused(&self) -> impl Iterator<Item = (String, ImageHold)> + use<> {
        let mut paths: Vec<_> =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
        paths.sort_by_cached_key(|path| path.metadata().and_then(|metadata| metadata.modified()).ok());

        paths.into_iter().filter_map(|path| {
            let image = fs::read_to_string(&path).ok().filter(|name| !name.is_empty())?;
            let file = File::options().write(true).open(path).ok()?;
            file.try_lock().ok()?;
            Some((image, ImageHold(file)))
        })
    }
}

impl ImageHold {
    /// Notes that its image is gone, so that one of the same name that the user pulls is left alone.
    pub(super) fn disown(self) -> io::Result<()> {
        self.0.set_len(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_container_is_not_removed_merely_to_keep_room_free() -> io::Result<()> {
        let home = tempfile::tempdir()?;
        let images = OwnImages::new(home.path());
        images.add(&format!("{SAVED_REPOSITORY}:1"));
        images.add("python:3.12");

        assert_eq!(Vec::from_iter(images.replaceable().map(|(image, _)| image)), ["python:3.12"]);
        assert_eq!(images.unused().count(), 2);
        Ok(())
    }
}
