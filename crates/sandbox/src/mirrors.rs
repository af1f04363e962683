//! The host's package-mirror settings, which `setup` gets and nothing else does.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

/// Variables that say where packages come from, and whom to trust for them, in any case.
const VARIABLES: [&str; 33] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "PIP_CLIENT_CERT",
    "PIP_CONFIG_FILE",
    "PIP_DEFAULT_TIMEOUT",
    "PIP_EXTRA_INDEX_URL",
    "PIP_FIND_LINKS",
    "PIP_INDEX_URL",
    "PIP_NO_INDEX",
    "PIP_PROXY",
    "PIP_TRUSTED_HOST",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_NATIVE_TLS",
    "NPM_CONFIG_CAFILE",
    "NPM_CONFIG_REGISTRY",
    "GOPROXY",
    "GOSUMDB",
    "GONOSUMDB",
    "GOPRIVATE",
    "CARGO_HTTP_CAINFO",
    "CARGO_HTTP_PROXY",
    "MAVEN_SETTINGS",
];

/// The start of the variables that hold the user and password of one of uv's named indexes.
const UV_CREDENTIALS: &str = "UV_INDEX_";

/// Settings files that are read where they stand.
pub(crate) const SYSTEM_FILES: [&str; 2] = ["/etc/pip.conf", "/etc/uv/uv.toml"];

/// Settings files under the user's home, each with the variable that points its program at a copy.
const USER_FILES: [(&str, &str); 5] = [
    ("PIP_CONFIG_FILE", ".config/pip/pip.conf"),
    ("PIP_CONFIG_FILE", ".pip/pip.conf"),
    ("UV_CONFIG_FILE", ".config/uv/uv.toml"),
    ("NPM_CONFIG_USERCONFIG", ".npmrc"),
    // Maven reads no such variable. A `setup` gives it to `mvn -s`.
    ("MAVEN_SETTINGS", ".m2/settings.xml"),
];

/// The tables of the user's Cargo settings that say where crates come from. Others may name programs of the host.
const CARGO_TABLES: [&str; 4] = ["source", "registries", "http", "net"];

/// Cargo reads the settings of every folder above its own, so it finds these from any workspace.
const CARGO_PLACE: &str = "/.cargo/config.toml";

#[derive(Default)]
pub(crate) struct Mirrors {
    pub(crate) env: BTreeMap<String, String>,
    /// Paths of the host, each with its place in the sandbox.
    pub(crate) mounts: Vec<(PathBuf, PathBuf)>,
}

impl Mirrors {
    /// `scratch` is a folder of the worker's own, for the settings that are passed on only in part.
    pub(crate) fn of_host(scratch: &Path) -> Self {
        let mut mirrors = Self::default();
        mirrors.mounts.extend(cargo_settings(scratch).map(|path| (path, CARGO_PLACE.into())));
        for path in SYSTEM_FILES.map(PathBuf::from).into_iter().filter(|path| path.is_file()) {
            mirrors.mounts.push((path.clone(), path));
        }

        for (name, value) in std::env::vars_os() {
            let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else { continue };
            if VARIABLES.contains(&name.to_uppercase().as_str()) || name.starts_with(UV_CREDENTIALS) {
                mirrors.pass(name, value);
            }
        }

        for (name, file) in USER_FILES {
            let path = std::env::home_dir().map(|home| home.join(file)).filter(|path| path.is_file());
            if let Some(path) = path.filter(|_| !mirrors.env.contains_key(name)) {
                mirrors.pass(name, &path.to_string_lossy());
            }
        }
        mirrors
    }

    /// Passes a variable on. If it names a file or folder, that is mounted and the variable follows it.
    fn pass(&mut self, name: &str, value: &str) {
        let path = Path::new(value);
        let mut value = value.to_owned();
        if path.is_absolute() && (path.is_file() || path.is_dir()) {
            value = format!("/.loopyard/mirrors/{name}");
            self.mounts.push((path.to_owned(), value.clone().into()));
        }
        self.env.insert(name.to_owned(), value);
    }
}

/// Writes the user's Cargo mirrors into a file, if there are any.
fn cargo_settings(scratch: &Path) -> Option<PathBuf> {
    let home = std::env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cargo")))?;
    let mut settings: toml::Table = std::fs::read_to_string(home.join("config.toml")).ok()?.parse().ok()?;
    settings.retain(|table, _| CARGO_TABLES.contains(&table));

    let path = scratch.join("cargo-mirrors.toml");
    if !path.exists() {
        std::fs::write(&path, settings.to_string()).ok()?;
    }
    Some(path)
}
