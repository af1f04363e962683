//! Finds and downloads source distributions, through a package index's simple API.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use futures::{StreamExt, TryStreamExt};
use loopyard_core::{Digest, Fault, InputError, text};
use pep440_rs::Version;
use regex::Regex;
use reqwest::{Response, StatusCode, Url};
use tokio::process::Command;

use super::{MineError, Pin, Recipe, release::Release};
use crate::mine::recipe::Range;

const TIMEOUT: Duration = Duration::from_secs(300);

/// Few source distributions have a tenth of this many bytes.
const MAX_DOWNLOAD_BYTES: u64 = 512 << 20;

const DOWNLOADS_AT_ONCE: usize = 4;
const SDIST_ENDING: &str = ".tar.gz";

/// The HTML form of the API is the one that every index serves.
static LINK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)<a\s[^>]*?href="([^"]+)"[^>]*>"#).expect("it is valid"));

/// A Python package index.
pub struct Index {
    url: Url,
    http: reqwest::Client,
}

/// A source distribution in an index.
#[derive(Clone)]
pub(super) struct Listed {
    version: Version,
    url: Url,
    /// The SHA-256 that its content must have.
    sha256: Option<Digest>,
    is_yanked: bool,
}

/// A package's name as an index, and a task's folder, has it.
pub(super) fn normalise(package: &str) -> Result<String, InputError> {
    let parts: Vec<_> = package.split(['-', '_', '.']).collect();
    if parts.iter().any(|part| part.is_empty() || !part.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
        return Err(InputError::new(format!("`{package}` is not a package's name")));
    }
    Ok(parts.join("-").to_lowercase())
}

impl Index {
    /// The index at this address, or else the one that `pip` uses on this machine.
    pub async fn new(address: Option<String>) -> Result<Self, InputError> {
        let address = match address.or_else(|| std::env::var("PIP_INDEX_URL").ok()) {
            Some(address) => address,
            None => pips_index().await.ok_or_else(|| {
                InputError::new("cannot ask pip which package index to use")
                    .help("Install pip, or give --index-url.")
            })?,
        };
        let url = Url::parse(&format!("{}/", address.trim_end_matches('/')));
        let url = url
            .map_err(|error| InputError::new(format!("the package index's address is not valid: {error}")))?;
        Ok(Self { url, http: reqwest::Client::builder().timeout(TIMEOUT).build().map_err(InputError::new)? })
    }

    /// The two ends of a range, and the final releases between them.
    pub(super) async fn between(&self, range: &Range) -> Result<Vec<Listed>, MineError> {
        let all = self.list(&range.package).await?;
        let (from, to) = (
            &find(&all, &range.package, &range.from)?.version,
            &find(&all, &range.package, &range.to)?.version,
        );
        if from >= to {
            return Err(InputError::new(format!("{from} does not come before {to}"))
                .help("Write OLDER..NEWER.")
                .into());
        }

        let is_final = |listed: &Listed| !listed.version.any_prerelease() && !listed.is_yanked;
        let wanted =
            all.range(from..=to).filter(|(version, listed)| is_final(listed) || [from, to].contains(version));
        Ok(wanted.map(|(_, listed)| listed.clone()).collect())
    }

    /// The releases that a recipe pins.
    pub(super) async fn pinned(&self, recipe: &Recipe) -> Result<Vec<Listed>, MineError> {
        let all = self.list(&recipe.package).await?;
        let pinned = |pin: &Pin| {
            Ok(Listed { sha256: Some(pin.sha256), ..find(&all, &recipe.package, &pin.version)?.clone() })
        };
        recipe.releases.iter().map(pinned).collect()
    }

    pub(super) async fn download(&self, listed: Vec<Listed>) -> Result<Vec<Release>, MineError> {
        let downloads = listed.into_iter().map(|Listed { version, url, sha256, .. }| async move {
            let archive = body(self.get(url).await?).await?;
            let found = Digest::of(&archive);
            if let Some(expected) = sha256.filter(|expected| *expected != found) {
                let refusal = InputError::new(format!(
                    "release {version} has the SHA-256 {found}, and should have {expected}"
                ));
                return Err(refusal
                    .help("The index serves another file than was pinned. Do not trust it.")
                    .into());
            }
            Ok(Release::unpack(Pin { version: version.to_string(), sha256: found }, &archive)?)
        });
        futures::stream::iter(downloads).buffered(DOWNLOADS_AT_ONCE).try_collect().await
    }

    async fn list(&self, package: &str) -> Result<BTreeMap<Version, Listed>, MineError> {
        let response =
            self.get(self.url.join(&format!("{}/", normalise(package)?)).map_err(InputError::new)?).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Err(InputError::new(format!("the index has no package `{package}`"))
                .help("Check its name.")
                .into());
        }

        let base = response.url().clone();
        let page = body(response).await?;
        let page = String::from_utf8_lossy(&page);
        let links = LINK
            .captures_iter(&page)
            .filter_map(|link| listed(&base, &link[1], link[0].contains("data-yanked")));
        Ok(links.map(|listed| (listed.version.clone(), listed)).collect())
    }

    async fn get(&self, mut url: Url) -> Result<Response, Fault> {
        // A private index's links leave out the credentials that its files need too.
        if url.origin() == self.url.origin() && url.set_username(self.url.username()).is_ok() {
            url.set_password(self.url.password()).unwrap_or_default();
        }
        self.http.get(url).header("accept", "text/html, */*;q=0.1").send().await.map_err(unreachable)
    }
}

fn listed(base: &Url, href: &str, is_yanked: bool) -> Option<Listed> {
    let url = base.join(&href.replace("&amp;", "&")).ok()?;
    let (_, version) = url.path().strip_suffix(SDIST_ENDING)?.rsplit_once('-')?;
    let sha256 = url.fragment().and_then(|fragment| fragment.strip_prefix("sha256=")?.parse().ok());
    Some(Listed { version: version.parse().ok()?, url, sha256, is_yanked })
}

fn find<'a>(
    all: &'a BTreeMap<Version, Listed>,
    package: &str,
    version: &str,
) -> Result<&'a Listed, InputError> {
    version.parse().ok().and_then(|version| all.get(&version)).ok_or_else(|| {
        let known: Vec<_> = all.keys().map(Version::to_string).collect();
        let refusal = InputError::new(format!("{package} has no source distribution of version {version}"));
        if known.is_empty() { refusal } else { refusal.help(format!("It has these: {}.", known.join(", "))) }
    })
}

async fn body(response: Response) -> Result<Vec<u8>, Fault> {
    let (mut response, mut body) = (response.error_for_status().map_err(unreachable)?, Vec::new());
    while let Some(piece) = response.chunk().await.map_err(unreachable)? {
        if (body.len() + piece.len()) as u64 > MAX_DOWNLOAD_BYTES {
            let limit = text::size(MAX_DOWNLOAD_BYTES);
            return Err(Fault::permanent(format!("the package index sends a file of more than {limit}")));
        }
        body.extend_from_slice(&piece);
    }
    Ok(body)
}

fn unreachable(error: reqwest::Error) -> Fault {
    Fault::transient(format!(
        "cannot read the package index: {}",
        text::without_credentials(&text::causes(&error))
    ))
}

/// The index that pip is set to use, or else the one that it has built in.
async fn pips_index() -> Option<String> {
    let pip = async |arguments: &[&str]| {
        let output =
            Command::new("python3").args(["-m", "pip"]).args(arguments).env("COLUMNS", "500").output().await;
        String::from_utf8(output.ok()?.stdout).ok()
    };
    let first = |pattern: &str, text: &str| Some(Regex::new(pattern).ok()?.captures(text)?[1].to_owned());

    match first(r"(?m)^\w+\.index-url='([^']+)'", &pip(&["config", "list"]).await?) {
        Some(configured) => Some(configured),
        None => first(r"--index-url <url>[^(]*\(default\s+([^)]+)\)", &pip(&["download", "--help"]).await?),
    }
}
