//! The `/etc` of a local sandbox: what programs need of the host's, and nothing that may hold a secret.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{mirrors, secrets};

/// What every program may need.
const SETTINGS: [&str; 14] = [
    "/etc/alternatives",
    "/etc/ca-certificates",
    "/etc/crypto-policies",
    "/etc/debian_version",
    "/etc/ld.so.cache",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
];

/// A sandbox with a network has the host's own.
pub(crate) const NETWORK_FILES: [&str; 2] = ["/etc/resolv.conf", "/etc/hosts"];

/// Files that stand in for the host's, with their content.
const STAND_INS: [(&str, &str); 3] = [
    ("passwd", "root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/tmp:/bin/sh\n"),
    ("group", "root:x:0:\nagent:x:1000:\n"),
    ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"),
];

/// Where a program that has a folder in `/etc` has one of nearly the same name, with links to its settings.
const PROGRAM_FOLDERS: [&str; 4] = ["/usr/lib", "/usr/lib64", "/usr/lib/jvm", "/usr/share"];

/// How deep in there the links are looked for. Java's are the deepest, at `conf/security/policy/unlimited/FILE`.
const JAVA_LINK_DEPTH: usize = 5;
const USUAL_LINK_DEPTH: usize = 2;

/// The folders of the host that are mounted whole.
pub(crate) fn mounted_folders() -> impl Iterator<Item = &'static str> {
    SETTINGS.into_iter().filter(|path| Path::new(path).is_dir())
}

/// Makes the sandboxes' `/etc`. Files are copied into it, since each mount slows every start.
pub(crate) fn write(etc: &Path) -> io::Result<()> {
    let place = |path: &Path| -> io::Result<PathBuf> {
        let place = etc.join(path.strip_prefix("/etc").unwrap_or(path));
        fs::create_dir_all(place.parent().unwrap_or(etc))?;
        Ok(place)
    };
    for path in SETTINGS.map(Path::new).into_iter().filter(|path| path.exists()) {
        if path.is_dir() {
            fs::create_dir_all(place(path)?)?;
        } else {
            fs::write(place(path)?, fs::read(path)?)?;
        }
    }
    for path in linked_settings() {
        if let Some(content) = public_content(&path) {
            fs::write(place(&path)?, content)?;
        }
    }
    for path in mirrors::SYSTEM_FILES.map(|(path, _)| path).into_iter().chain(NETWORK_FILES) {
        fs::write(place(Path::new(path))?, "")?;
    }
    STAND_INS.into_iter().try_for_each(|(name, content)| fs::write(etc.join(name), content))
}

fn names_in(folder: &str) -> impl Iterator<Item = (String, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

/// The files in `/etc` that programs under `/usr` link to, as Debian's and Fedora's Java, Maven, R and Groovy do.
fn linked_settings() -> BTreeSet<PathBuf> {
    let settings: Vec<_> = names_in("/etc").map(|(name, _)| name).collect();
    let programs = PROGRAM_FOLDERS.into_iter().flat_map(names_in);
    let programs = programs.filter(|(name, _)| settings.iter().any(|it| name.starts_with(it.as_str())));

    let entries = programs.flat_map(|(_, folder)| {
        let depth = if folder.starts_with("/usr/lib/jvm") { JAVA_LINK_DEPTH } else { USUAL_LINK_DEPTH };
        WalkDir::new(folder).max_depth(depth).into_iter().flatten()
    });
    let targets =
        entries.filter(|it| it.path_is_symlink()).filter_map(|link| link.path().canonicalize().ok());
    let targets = targets.filter(|target| target.starts_with("/etc") && target != Path::new("/etc"));
    let targets = targets.filter(|target| !mounted_folders().any(|folder| target.starts_with(folder)));

    let files = targets.flat_map(|target| WalkDir::new(target).into_iter().flatten());
    files.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

/// A file's content, if every user of the machine may read it and it sets no password.
fn public_content(path: &Path) -> Option<Vec<u8>> {
    let is_open =
        |path: &Path| path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o004 != 0);
    let content = fs::read(path).ok().filter(|_| path.ancestors().all(is_open))?;
    (!secrets::are_set_in(&String::from_utf8_lossy(&content))).then_some(content)
}
