//! The secrets in the package-mirror settings, which `setup` is given and must not leave behind.

use std::{fs, sync::LazyLock};

use loopyard_core::{Node, Piece};
use memchr::memmem;
use regex::Regex;

use crate::mirrors::Mirrors;

/// A password of fewer bytes than this may be an ordinary word, so it counts only beside its user.
const DISTINCTIVE_BYTES: usize = 12;

/// A larger file is a bundle of certificates, and holds no settings.
const SETTINGS_BYTES: u64 = 64 << 10;

static IN_ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"://(([^/\s:@]*:)?([^/\s,]+)@)"));
static IN_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)(?:(?:_authToken|_auth|_password|\btoken)\s*=\s*["']?|<password>\s*)([^\s"'<]+)"#)
});

/// A line of settings that is no comment, and gives a value to something that sounds secret.
static SOUNDS_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?im)<pass(word|phrase)>|://[^/\s:@]*:[^/\s@]+@|^[^#\n]*(password|passwd|token|secret)\W*[=:][ \t]*\S",
    )
});

/// Whether a file of settings may set a password or a token.
pub(crate) fn are_set_in(text: &str) -> bool {
    SOUNDS_SECRET.is_match(text)
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// Passwords and tokens. They are found only as they are written, and not once they are encoded or packed.
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Those in some mirrors' settings.
    pub(crate) fn of_mirrors(Mirrors { env, mounts, .. }: Mirrors) -> Self {
        let is_small =
            |path: &&std::path::PathBuf| path.metadata().is_ok_and(|file| file.len() <= SETTINGS_BYTES);
        let files = mounts
            .iter()
            .map(|(path, _)| path)
            .filter(is_small)
            .filter_map(|path| fs::read_to_string(path).ok());
        let variables = env.iter().map(|(name, value)| format!("{name}={value}"));
        Self::in_settings(&variables.chain(files).collect::<Vec<_>>().join("\n"))
    }

    fn in_settings(text: &str) -> Self {
        let is_distinctive = |secret: &String| secret.len() >= DISTINCTIVE_BYTES;
        let in_addresses = IN_ADDRESS.captures_iter(text).filter_map(|found| {
            let with_user = || found.get(2).map(|_| found[1].to_owned());
            Some(found[3].to_owned()).filter(is_distinctive).or_else(with_user)
        });
        let in_settings =
            IN_SETTING.captures_iter(text).map(|found| found[1].to_owned()).filter(is_distinctive);
        Self(in_addresses.chain(in_settings).collect())
    }

    /// Starts a search for them in files that are being streamed.
    pub fn search(&self) -> SecretSearch<'_> {
        SecretSearch { secrets: &self.0, tail: Vec::new() }
    }

    /// Text with each of them taken out.
    pub fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

/// Looks for secrets in the pieces of a layer.
pub struct SecretSearch<'a> {
    secrets: &'a [String],
    /// The end of the piece before, in case a secret lies across two.
    tail: Vec<u8>,
}

impl SecretSearch<'_> {
    /// Whether the next piece holds one.
    pub fn finds(&mut self, piece: &Piece) -> bool {
        let Some(longest) = self.secrets.iter().map(String::len).max() else { return false };
        let Some(chunk) = piece.node.as_ref().and_then(Node::content) else { return false };
        let holds_one =
            |bytes: &[u8]| self.secrets.iter().any(|it| memmem::find(bytes, it.as_bytes()).is_some());

        self.tail.extend_from_slice(&chunk[..longest.min(chunk.len())]);
        let is_found = holds_one(chunk) || (piece.offset > 0 && holds_one(&self.tail));
        self.tail = chunk[chunk.len().saturating_sub(longest)..].to_vec();
        is_found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_and_tokens_are_found_and_a_short_one_only_beside_its_user() {
        let settings = "PIP_INDEX_URL=https://ci:long-enough-password@index.test/simple https://me:pass@other.test\n\
                        GOPROXY=https://a-token-as-the-user@go.test,https://git@plain.test\n\
                        UV_INDEX_OWN_PASSWORD=another-long-one\n//npm.test/:_authToken=\"npm_0123456789\"";

        let Secrets(found) = Secrets::in_settings(settings);

        assert_eq!(
            found,
            ["long-enough-password", "me:pass@", "a-token-as-the-user", "another-long-one", "npm_0123456789"]
        );
    }
}
