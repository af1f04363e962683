//! Reads the archives of SWE-CI's tasks: a zipped repository, and a saved image.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    path::{Component, Path, PathBuf},
};

use flate2::read::GzDecoder;
use serde::Deserialize;
use zip::ZipArchive;

/// The most that a repository's history unpacks to, in bytes. It is already compressed, so more is a bomb.
const MAX_HISTORY_BYTES: u64 = 8 << 30;

/// The most that an image's manifest holds, in bytes.
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

/// Unpacks the history in a zipped repository into a folder, as a bare repository.
///
/// Only objects and references are taken: its settings and hooks could have git run anything.
pub(super) fn unzip_history(archive: &Path, into: &Path) -> io::Result<()> {
    let mut zip = ZipArchive::new(BufReader::new(File::open(archive)?))?;
    let heads = zip
        .file_names()
        .filter_map(|name| name.strip_suffix("HEAD"))
        .filter(|it| Path::new(it).ends_with(".git"));
    let root = heads.min_by_key(|root| root.len()).map(PathBuf::from);
    let root = root.ok_or_else(|| io::Error::other("it holds no git repository"))?;

    let mut room = MAX_HISTORY_BYTES;
    for index in 0..zip.len() {
        let mut entry = zip.by_index(index)?;
        let name = PathBuf::from(entry.name());
        let Some(path) = name.strip_prefix(&root).ok().filter(|path| entry.is_file() && is_history(path))
        else {
            continue;
        };
        let path = into.join(path);
        fs::create_dir_all(path.parent().unwrap_or(into))?;
        room -= io::copy(&mut entry.by_ref().take(room), &mut File::create(path)?)?;
        if room == 0 {
            return Err(io::Error::other("its history unpacks to more than 8 GiB"));
        }
    }
    fs::create_dir_all(into.join("refs"))
}

fn is_history(path: &Path) -> bool {
    let is_wanted =
        ["HEAD", "objects", "refs", "packed-refs", "shallow"].iter().any(|part| path.starts_with(part));
    is_wanted
        && !path.starts_with("objects/info")
        && path.components().all(|part| matches!(part, Component::Normal(_)))
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    config: PathBuf,
    repo_tags: Option<Vec<String>>,
}

/// What Docker calls the image in a gzipped `docker save` once it is loaded. The whole archive is checked.
pub(super) fn saved_image(archive: &Path) -> io::Result<String> {
    let (mut tar, mut manifests) =
        (tar::Archive::new(GzDecoder::new(File::open(archive)?)), Vec::<Manifest>::new());
    // Raw, so that an entry's long name, which may be of any length, is not read.
    for entry in tar.entries()?.raw(true) {
        let entry = entry?;
        if ["manifest.json", "./manifest.json"].map(str::as_bytes).contains(&&*entry.path_bytes()) {
            manifests = serde_json::from_reader(entry.take(MAX_MANIFEST_BYTES))?;
        }
    }
    // The checksum comes last.
    io::copy(&mut tar.into_inner(), &mut io::sink())?;

    let Manifest { config, repo_tags } =
        manifests.pop().ok_or_else(|| io::Error::other("it holds no image"))?;
    let id = || format!("sha256:{}", config.file_stem().unwrap_or_default().display());
    Ok(repo_tags.unwrap_or_default().pop().unwrap_or_else(id))
}
