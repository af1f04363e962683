//! Takes the addresses of mirrors out of the package managers' settings, and leaves all else, credentials included.

use std::sync::LazyLock;

use regex::Regex;

/// The keys that say where packages come from and how to get there, in pip's, npm's, uv's and Cargo's settings.
const ADDRESS_KEYS: [&str; 27] = [
    "allow-insecure-host",
    "cafile",
    "cainfo",
    "cert",
    "check-revoke",
    "default",
    "explicit",
    "extra-index-url",
    "find-links",
    "git-fetch-with-cli",
    "https-proxy",
    "index",
    "index-strategy",
    "index-url",
    "multiplexing",
    "name",
    "native-tls",
    "no-index",
    "noproxy",
    "protocol",
    "proxy",
    "registry",
    "replace-with",
    "strict-ssl",
    "timeout",
    "trusted-host",
    "url",
];

static USER_IN_ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"://[^/\s]*@"));
static XML_COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<!--.*?-->"));
static MAVEN_MIRRORS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<mirrors>.*</mirrors>"));

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// The form of a file of settings.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Format {
    Ini,
    Toml,
    Maven,
}

impl Format {
    /// The same settings, with only their addresses.
    pub(crate) fn addresses_in(self, text: &str) -> String {
        let kept = match self {
            Self::Ini => of_ini(text),
            Self::Toml => {
                let mut table = text.parse().unwrap_or_default();
                retain_addresses(&mut table);
                table.to_string()
            }
            Self::Maven => {
                let uncommented = XML_COMMENT.replace_all(text, "");
                format!(
                    "<settings>{}</settings>",
                    MAVEN_MIRRORS.find(&uncommented).map_or("", |found| found.as_str())
                )
            }
        };
        without_users(&kept)
    }
}

/// Text with the user and password taken out of each address.
pub(crate) fn without_users(text: &str) -> String {
    USER_IN_ADDRESS.replace_all(text, "://").into_owned()
}

fn is_address_key(key: &str) -> bool {
    let key = key.trim().to_lowercase().replace('_', "-");
    ADDRESS_KEYS.contains(&key.as_str()) || (key.starts_with('@') && key.ends_with(":registry"))
}

/// Pip's form has `KEY: VALUE` too, and a value goes on in the lines that are indented further.
fn of_ini(text: &str) -> String {
    let (mut kept, mut open_value) = (String::new(), None);
    for line in text.trim_start_matches('\u{feff}').lines() {
        let (words, indent) = (line.trim(), line.len() - line.trim_start().len());
        if words.is_empty() || words.starts_with(['#', ';']) {
            continue;
        }
        let is_continued = open_value.is_some_and(|opened| indent > opened) && !words.starts_with("//");
        let is_address =
            ['=', ':'].iter().any(|it| words.split_once(*it).is_some_and(|(key, _)| is_address_key(key)));
        if !is_continued {
            open_value = is_address.then_some(indent);
        }
        if is_continued || is_address || words.starts_with('[') {
            kept.extend([line, "\n"]);
        }
    }
    kept
}

fn retain_addresses(table: &mut toml::Table) {
    table.retain(|key, value| match value {
        toml::Value::Table(inner) => {
            retain_addresses(inner);
            !inner.is_empty()
        }
        toml::Value::Array(items) if is_address_key(key) => {
            items.iter_mut().filter_map(toml::Value::as_table_mut).for_each(retain_addresses);
            true
        }
        _ => is_address_key(key),
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_managers_settings_keep_their_addresses_and_lose_all_else() {
        for (format, settings, addresses) in [
            (
                Format::Ini,
                "\u{feff}[global]\r\nindex_url: https://me:p@ss@a.test/simple\r\nextra-index-url =\r\n  https://t0ken@b.test\r\n\
                 # old = s3cret\r\nclient-cert = /me.pem\r\n",
                "[global]\nindex_url: https://a.test/simple\nextra-index-url =\n  https://b.test\n",
            ),
            (
                Format::Ini,
                "registry=https://a.test\n //a.test/:_authToken=s3cret\n_auth=s3cret\n@own:registry=https://b.test\nkey=s3cret",
                "registry=https://a.test\n@own:registry=https://b.test\n",
            ),
            (
                Format::Toml,
                "[registries.own]\nindex = 'sparse+https://me:s3cret@a.test/'\ntoken = 's3cret'\n[env]\nKEY = 's3cret'",
                "[registries.own]\nindex = \"sparse+https://a.test/\"\n",
            ),
            (
                Format::Toml,
                "[[index]]\nurl = 'https://a.test'\npassword = 's3cret'",
                "[[index]]\nurl = \"https://a.test\"\n",
            ),
            (
                Format::Maven,
                "<settings><servers><password>s3cret</password></servers><mirrors><!-- s3cret --><mirror/></mirrors></settings>",
                "<settings><mirrors><mirror/></mirrors></settings>",
            ),
        ] {
            assert_eq!(format.addresses_in(settings), addresses);
        }
    }
}
