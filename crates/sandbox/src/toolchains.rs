//! The toolchains that a user keeps outside `/usr`, which a local sandbox shows without the rest of their home.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

/// Where a sandbox has them, each in a folder of its name.
const PLACE: &str = "/.loopyard/toolchains";

/// A toolchain's name, its program, a path that only its own folder has, and the parts of it that are shown, if not
/// all. Node's folder also holds whatever the user has installed globally.
const KINDS: [(&str, &str, &str, &[&str]); 5] = [
    ("rust", "cargo", "lib/rustlib/components", &[]),
    ("go", "go", "src/runtime", &[]),
    (
        "node",
        "node",
        "lib/node_modules/npm",
        &["bin/node", "bin/npm", "bin/npx", "include/node", "lib/node_modules/npm"],
    ),
    ("java", "javac", "release", &[]),
    ("maven", "mvn", "bin/m2.conf", &[]),
];

/// One toolchain of the user's.
#[derive(Debug)]
pub(crate) struct Toolchain {
    /// Its folder on the host.
    root: PathBuf,
    /// Its folder in a sandbox.
    place: PathBuf,
    /// The paths in it that are shown, or none if all are.
    parts: &'static [&'static str],
}

impl Toolchain {
    /// Those that the user's `PATH` leads to. None is run, since a version manager may then download another.
    pub(crate) fn of_user() -> Vec<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let find = |(name, program, sign, parts): (&str, &str, &str, &'static [&'static str])| {
            let found =
                env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())?;
            let bin = found.canonicalize().ok()?.parent()?.to_owned();
            let root = if bin.join("rustup").exists() && name == "rust" {
                rustup_default()?
            } else {
                bin.parent()?.into()
            };

            let is_own = root.join(sign).exists();
            let is_on_path = ["/usr", "/usr/local"].iter().any(|prefix| root == Path::new(prefix))
                || ["/usr/bin", "/usr/local/bin", "/bin"]
                    .iter()
                    .any(|it| found.parent() == Some(Path::new(it)))
                    && root.starts_with("/usr");
            let holds_home = env::home_dir().is_some_and(|home| home.starts_with(&root));
            (is_own && !is_on_path && !holds_home).then(|| Self {
                root,
                place: Path::new(PLACE).join(name),
                parts,
            })
        };
        KINDS.into_iter().filter_map(find).collect()
    }

    /// Its folder of programs in a sandbox.
    pub(crate) fn bin(&self) -> PathBuf {
        self.place.join("bin")
    }

    /// Each path of the host that is shown, with its place.
    pub(crate) fn mounts(&self) -> Vec<(PathBuf, PathBuf)> {
        if self.parts.is_empty() {
            return vec![(self.root.clone(), self.place.clone())];
        }
        self.parts.iter().map(|part| (self.root.join(part), self.place.join(part))).collect()
    }

    /// Text that changes with its version, and is the same on every machine that has that version.
    pub(crate) fn version(&self) -> String {
        let files = [
            "lib/rustlib/multirust-channel-manifest.toml",
            "VERSION",
            "include/node/node_version.h",
            "release",
        ];
        let sizes = files.map(|file| fs::metadata(self.root.join(file)).map(|metadata| metadata.len()).ok());
        format!("{:?} {sizes:?}", self.root.file_name())
    }
}

/// The folder of the toolchain that rustup runs where no project names one.
fn rustup_default() -> Option<PathBuf> {
    let home =
        env::var_os("RUSTUP_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".rustup")))?;
    let settings: toml::Table = fs::read_to_string(home.join("settings.toml")).ok()?.parse().ok()?;
    let name = settings.get("default_toolchain")?.as_str()?;

    let toolchains = fs::read_dir(home.join("toolchains")).ok()?.flatten();
    let named = toolchains.filter(|entry| entry.file_name().to_string_lossy().starts_with(name));
    named.map(|entry| entry.path()).min()?.canonicalize().ok()
}
