//! The ways to name a published set.

use std::fmt;

use loopyard_core::text;

/// Stands for the version that a set's source gives when none is named.
pub(crate) const LATEST: &str = "latest";

const GIT_SCHEMES: [&str; 5] = ["https://", "http://", "ssh://", "git://", "file://"];

/// A set of SWE-bench's records on Hugging Face.
pub(crate) struct HubSet {
    pub(crate) name: &'static str,
    pub(crate) repository: &'static str,
    pub(crate) split: &'static str,
}

pub(crate) const HUB_SETS: [HubSet; 8] = [
    HubSet { name: "swe-bench", repository: "SWE-bench/SWE-bench", split: "test" },
    HubSet { name: "swe-bench-lite", repository: "SWE-bench/SWE-bench_Lite", split: "test" },
    HubSet { name: "swe-bench-multilingual", repository: "SWE-bench/SWE-bench_Multilingual", split: "test" },
    HubSet { name: "swe-bench-multimodal", repository: "SWE-bench/SWE-bench_Multimodal", split: "test" },
    HubSet { name: "swe-bench-pro", repository: "ScaleAI/SWE-bench_Pro", split: "test" },
    HubSet { name: "swe-bench-verified", repository: "SWE-bench/SWE-bench_Verified", split: "test" },
    HubSet { name: "swe-rebench", repository: "nebius/SWE-rebench", split: "test" },
    HubSet { name: "swe-smith", repository: "SWE-bench/SWE-smith", split: "train" },
];

/// What a set's records need from the repository of its own harness.
pub(crate) struct Harness {
    /// The set's repository on Hugging Face.
    pub(crate) of: &'static str,
    pub(crate) address: &'static str,
    pub(crate) folders: &'static [&'static str],
}

pub(crate) const HARNESSES: [Harness; 2] = [
    Harness {
        of: "ScaleAI/SWE-bench_Pro",
        address: "https://github.com/scaleapi/SWE-bench_Pro-os",
        folders: &["run_scripts", "dockerfiles"],
    },
    Harness {
        of: "SWE-bench/SWE-smith",
        address: "https://github.com/SWE-bench/SWE-smith",
        folders: &["swesmith/profiles"],
    },
];

/// A published set, as a user names it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DatasetName {
    pub(crate) location: Location,
    /// A version, a branch, a tag or a commit.
    pub(crate) version: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Location {
    Registry { name: String },
    Git { address: String, folder: Option<String> },
    Hub { repository: String, split: String },
}

impl DatasetName {
    /// Reads `NAME@VERSION`, `hf:OWNER/NAME[@REVISION][#SPLIT]` or `GIT_ADDRESS[@REF][#FOLDER]`.
    ///
    /// A registry's set needs its `@`, so that a mistyped folder is not looked for on the network.
    pub fn parse(text: &str) -> Option<Self> {
        let name = Self::parse_any(text)?;
        let is_bare = matches!(name.location, Location::Registry { .. }) && !text.contains('@');
        (!is_bare).then_some(name)
    }

    /// The same, where the text can be nothing but a set's name, and so needs no version.
    pub fn parse_any(text: &str) -> Option<Self> {
        let (text, part) = text.split_once('#').map_or((text, None), |(text, part)| (text, Some(part)));
        let (place, version) = split_version(text);
        let known = HUB_SETS.iter().find(|set| set.name == place);

        let location = if let Some(set) = known {
            Location::Hub { repository: set.repository.into(), split: part.unwrap_or(set.split).into() }
        } else if let Some(repository) = place.strip_prefix("hf:").filter(|it| is_plain(it)) {
            Location::Hub { repository: repository.into(), split: part.unwrap_or("test").into() }
        } else if is_git_address(place) {
            Location::Git { address: place.into(), folder: part.map(|it| it.trim_matches('/').into()) }
        } else if is_plain(place) && part.is_none() {
            Location::Registry { name: place.into() }
        } else {
            return None;
        };
        Some(Self { location, version: version.filter(|it| *it != LATEST).map(String::from) })
    }

    /// A name for a sweep of it.
    pub fn short(&self) -> &str {
        let whole = match &self.location {
            Location::Registry { name } => name,
            Location::Git { address, .. } => address.trim_end_matches('/').trim_end_matches(".git"),
            Location::Hub { repository, .. } => HUB_SETS
                .iter()
                .find(|set| set.repository == repository)
                .map_or(repository.as_str(), |set| set.name),
        };
        whole.rsplit(['/', ':']).next().unwrap_or(whole)
    }

    /// The text that [`parse`](Self::parse) reads back, with any password.
    pub fn written(&self) -> String {
        let version = self.version.as_ref().map(|version| format!("@{version}")).unwrap_or_default();
        match &self.location {
            Location::Registry { name } => format!("{name}@{}", self.version.as_deref().unwrap_or(LATEST)),
            Location::Git { address, folder: None } => format!("{address}{version}"),
            Location::Git { address, folder: Some(folder) } => format!("{address}{version}#{folder}"),
            Location::Hub { repository, split } => {
                match HUB_SETS.iter().find(|set| set.repository == repository && set.split == split) {
                    Some(set) => format!("{}{version}", set.name),
                    None => format!("hf:{repository}{version}#{split}"),
                }
            }
        }
    }
}

impl fmt::Display for DatasetName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&text::without_credentials(&self.written()))
    }
}

/// An `@` in an address's host part stands after a user's name, and a branch's name may hold a `/`.
fn split_version(text: &str) -> (&str, Option<&str>) {
    let path_start = match text.split_once("://") {
        Some((scheme, rest)) => scheme.len() + 3 + rest.find('/').unwrap_or(rest.len()),
        None => text.find(':').unwrap_or_default(),
    };
    match text[path_start..].find('@') {
        Some(at) => (&text[..path_start + at], Some(&text[path_start + at + 1..])),
        None => (text, None),
    }
}

/// Whether it is a URL that git knows, or has the form `USER@HOST:PATH`.
fn is_git_address(text: &str) -> bool {
    let is_scp = text.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
    !text.starts_with('-') && (is_scp || GIT_SCHEMES.iter().any(|scheme| text.starts_with(scheme)))
}

/// Whether it is `NAME` or `OWNER/NAME`.
fn is_plain(name: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
    };
    name.splitn(2, '/').all(is_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_read_back_as_it_is_written() {
        for (text, short, version) in [
            ("terminal-bench@2.0", "terminal-bench", Some("2.0")),
            ("acme/tasks@latest", "tasks", None),
            ("swe-bench-verified", "swe-bench-verified", None),
            ("swe-smith@abc123", "swe-smith", Some("abc123")),
            ("hf:acme/bugs@v2#dev", "bugs", Some("v2")),
            ("https://example.com/acme/set.git", "set", None),
            ("https://me:word@example.com/acme/set@release/2#a/b", "set", Some("release/2")),
            ("git@example.com:acme/set.git@v1", "set", Some("v1")),
        ] {
            let name = DatasetName::parse(text).expect(text);
            assert_eq!(
                (name.written().as_str(), name.short(), name.version.as_deref()),
                (text, short, version)
            );
            assert!(!name.to_string().contains("word"));
        }
    }

    #[test]
    fn a_glob_or_a_folder_is_no_set() {
        for text in ["tasks", "tasks/one", "tasks/*", "../set@1", "/set@1", "a/b/c@1", "-x@host:path", ""] {
            assert_eq!(DatasetName::parse(text), None, "{text}");
        }
    }
}
