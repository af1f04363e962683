//! What a sandbox with a network is given of the host: its proxy and certificates, and for `setup` its package mirrors.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use url::Url;

use crate::mirror_files::{Format, without_users};

const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];

/// A proxy must not be asked for the sandbox's own servers, the gateway among them.
pub(crate) const OWN_HOSTS: &str = "localhost,127.0.0.1,::1";

/// Variables that name a file of certificates to trust. The first three name all that are trusted.
const TRUST_VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "NPM_CONFIG_CAFILE",
    "CARGO_HTTP_CAINFO",
];

/// Where Debian, Fedora and macOS keep theirs.
const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/// Variables that say where packages come from.
const MIRROR_VARIABLES: [&str; 19] = [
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
    "NPM_CONFIG_REGISTRY",
    "GOPROXY",
    "GOSUMDB",
    "GONOSUMDB",
    "GOPRIVATE",
    "CARGO_HTTP_PROXY",
];

/// Settings files that are read where they stand.
pub(crate) const SYSTEM_FILES: [(&str, Format); 2] =
    [("/etc/pip.conf", Format::Ini), ("/etc/uv/uv.toml", Format::Toml)];

/// Settings files under the user's home, each with the variable that points its program at another.
const USER_FILES: [(&str, &str, Format); 5] = [
    ("PIP_CONFIG_FILE", ".config/pip/pip.conf", Format::Ini),
    ("PIP_CONFIG_FILE", ".pip/pip.conf", Format::Ini),
    ("UV_CONFIG_FILE", ".config/uv/uv.toml", Format::Toml),
    ("NPM_CONFIG_USERCONFIG", ".npmrc", Format::Ini),
    // Maven reads no such variable. A `setup` gives it to `mvn -s`.
    ("MAVEN_SETTINGS", ".m2/settings.xml", Format::Maven),
];

/// The tables of the user's Cargo settings that say where crates come from. Others may name programs of the host.
const CARGO_TABLES: [&str; 4] = ["source", "registries", "http", "net"];

/// Cargo reads the settings of every folder above its own, so it finds these from any workspace.
const CARGO_PLACE: &str = "/.cargo/config.toml";

/// Where the settings come from, and who gets them.
#[derive(Clone)]
pub(crate) struct Host {
    /// A folder of the worker's own, for the copies of settings files.
    pub(crate) scratch: PathBuf,
    pub(crate) shares_credentials: bool,
    /// Whether its sandboxes have certificates and a loopback address of their own.
    pub(crate) has_containers: bool,
    /// The backend's own proxy, which comes before the environment's.
    pub(crate) proxy: BTreeMap<String, String>,
}

#[derive(Default)]
pub(crate) struct Mirrors {
    pub(crate) env: BTreeMap<String, String>,
    /// Paths of the host, each with its place in the sandbox.
    pub(crate) mounts: Vec<(PathBuf, PathBuf)>,
    /// Whether credentials were taken out of these.
    pub(crate) lacks_credentials: bool,
    /// The hosts that they name.
    pub(crate) hosts: BTreeSet<String>,
}

/// A variable's value, whichever case its name is in.
fn variable(name: &str) -> Option<String> {
    let value = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    value(name.to_owned()).or_else(|| value(name.to_lowercase()))
}

fn host_of(address: &str) -> Option<String> {
    let url = Url::parse(address)
        .ok()
        .filter(Url::has_host)
        .or_else(|| Url::parse(&format!("http://{address}")).ok())?;
    url.host_str().map(String::from)
}

impl Host {
    /// The proxy alone, as a build takes it.
    pub(crate) fn proxy(&self) -> Mirrors {
        let mut mirrors = Mirrors::default();
        for name in PROXY_VARIABLES {
            let mut value = self.proxy.get(name).cloned().or_else(|| variable(name));
            if name == "NO_PROXY" {
                let own = value.map_or(OWN_HOSTS.into(), |others| format!("{others},{OWN_HOSTS}"));
                value = (!mirrors.env.is_empty()).then_some(own);
            } else if let Some(address) = &mut value {
                if !address.contains("://") {
                    address.insert_str(0, "http://");
                }
                let is_loopback =
                    |host: String| host == "localhost" || host == "[::1]" || host.starts_with("127.");
                if self.has_containers && host_of(address).is_some_and(is_loopback) {
                    continue;
                }
            }
            // Programs differ in which case they read.
            for (name, value) in [name.to_owned(), name.to_lowercase()].iter().zip(value.iter().cycle()) {
                self.pass(&mut mirrors, name, value);
            }
        }
        mirrors
    }

    /// What any sandbox with a network gets.
    pub(crate) fn network(&self) -> Mirrors {
        let mut mirrors = self.proxy();
        // A proxy that reads TLS has its authority among the host's, and no image has that.
        let needs_system_bundle = self.has_containers && !mirrors.env.is_empty();
        let system = SYSTEM_BUNDLES.into_iter().find(|path| needs_system_bundle && Path::new(path).is_file());
        let bundle = TRUST_VARIABLES[..3].iter().find_map(|name| variable(name)).or(system.map(String::from));

        for name in TRUST_VARIABLES {
            if let Some(path) = variable(name).or_else(|| bundle.clone()) {
                self.pass(&mut mirrors, name, &path);
            }
        }
        mirrors
    }

    /// What a sandbox gets whose network goes through its worker: the mirrors and the certificates, and no credentials.
    pub(crate) fn proxied(&self) -> Mirrors {
        let without_credentials = Self { shares_credentials: false, ..self.clone() };
        let mut mirrors = without_credentials.setup();
        mirrors.env.retain(|name, _| name == "GOPROXY" || !name.to_uppercase().ends_with("PROXY"));
        // A sandbox that reached the worker's own proxy could ask that for any host.
        let own_proxy = without_credentials.proxy().hosts;
        let named = ["PIP_PROXY", "CARGO_HTTP_PROXY"].map(|name| host_of(&variable(name)?));
        mirrors
            .hosts
            .retain(|host| !own_proxy.contains(host) && !named.iter().flatten().any(|it| it == host));
        mirrors
    }

    /// What `setup` gets.
    pub(crate) fn setup(&self) -> Mirrors {
        let mut mirrors = self.network();
        for (name, value) in MIRROR_VARIABLES.into_iter().filter_map(|name| Some((name, variable(name)?))) {
            self.pass(&mut mirrors, name, &value);
        }

        let all = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let is_login = |name: &str| name.ends_with("_USERNAME") || name.ends_with("_PASSWORD");
        for (name, value) in all.filter(|(name, _)| {
            name == "PIP_CLIENT_CERT" || (name.starts_with("UV_INDEX_") && is_login(name))
        }) {
            mirrors.lacks_credentials |= !self.shares_credentials;
            if self.shares_credentials {
                self.pass(&mut mirrors, &name, &value);
            }
        }

        if let Some(text) = cargo_settings() {
            self.pass_file(&mut mirrors, &text, Format::Toml, CARGO_PLACE);
        }
        for (path, format) in SYSTEM_FILES {
            if let Ok(text) = fs::read_to_string(path) {
                self.pass_file(&mut mirrors, &text, format, path);
            }
        }
        for (name, file, format) in USER_FILES {
            let path = variable(name).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(file)));
            if let Some(Ok(text)) = path.map(fs::read_to_string)
                && !mirrors.env.contains_key(name)
            {
                let place = format!("/.loopyard/mirrors/{name}");
                self.pass_file(&mut mirrors, &text, format, &place);
                mirrors.env.insert(name.into(), place);
            }
        }
        mirrors
    }

    /// Passes a variable on. If it names a file or folder, that is mounted and the variable follows it.
    fn pass(&self, mirrors: &mut Mirrors, name: &str, value: &str) {
        let path = Path::new(value);
        let value = if path.is_absolute() && (path.is_file() || path.is_dir()) {
            if !mirrors.mounts.iter().any(|(known, _)| known == path) {
                mirrors.mounts.push((path.to_owned(), format!("/.loopyard/mirrors/{name}").into()));
            }
            mirrors
                .mounts
                .iter()
                .filter(|(known, _)| known == path)
                .map(|(_, place)| place.display().to_string())
                .collect()
        } else {
            self.choose(mirrors, value, without_users(value), without_users(value) != value)
        };
        mirrors.env.insert(name.to_owned(), value);
    }

    /// Passes on a copy of some settings, which is named by its content since other sandboxes may be reading an earlier one.
    fn pass_file(&self, mirrors: &mut Mirrors, text: &str, format: Format, place: &str) {
        let text = self.choose(mirrors, text, format.addresses_in(text), crate::secrets::are_set_in(text));
        let copy = self.scratch.join(format!("mirrors-{:.16}", loopyard_core::Digest::of(&text)));
        let write = || {
            let file = tempfile::NamedTempFile::new_in(&self.scratch)?;
            fs::write(&file, &text)?;
            file.persist(&copy).map(drop).map_err(std::io::Error::from)
        };
        match if copy.exists() { Ok(()) } else { write() } {
            Ok(()) => mirrors.mounts.push((copy, place.into())),
            Err(error) => tracing::warn!("cannot give `setup` the settings for {place}: {error}"),
        }
    }

    /// The whole of some settings if credentials are shared, and otherwise their addresses.
    fn choose(&self, mirrors: &mut Mirrors, whole: &str, addresses: String, has_credentials: bool) -> String {
        let words = addresses.split(|it: char| it.is_whitespace() || "\"'<>=,|".contains(it));
        mirrors.hosts.extend(words.filter(|word| word.contains("://")).filter_map(host_of));
        mirrors.lacks_credentials |= has_credentials && !self.shares_credentials;
        if self.shares_credentials { whole.to_owned() } else { addresses }
    }
}

/// The user's Cargo mirrors, if there are any.
fn cargo_settings() -> Option<String> {
    let home =
        variable("CARGO_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cargo")))?;
    let mut settings: toml::Table = fs::read_to_string(home.join("config.toml")).ok()?.parse().ok()?;
    settings.retain(|table, _| CARGO_TABLES.contains(&table));
    Some(settings.to_string())
}
