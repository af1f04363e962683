//! The secrets that an operator has named for tasks. They go into a sandbox's variables, and are masked in all that comes out.

use std::{collections::BTreeMap, sync::Arc};

use loopyard_core::Placeholder;
use memchr::memmem;

/// A value of fewer bytes is no key, and masking it would garble ordinary text.
const LEAST_MASKED_BYTES: usize = 8;

/// Secrets by name. It is cheap to clone.
#[derive(Clone, Default)]
pub struct TaskSecrets(Arc<BTreeMap<String, String>>);

impl std::fmt::Debug for TaskSecrets {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.0.keys()).finish()
    }
}

impl FromIterator<(String, String)> for TaskSecrets {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(secrets: I) -> Self {
        Self(Arc::new(secrets.into_iter().collect()))
    }
}

impl TaskSecrets {
    /// Those in this process's variables.
    pub fn from_environment() -> Self {
        let secret = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((
                name.to_str()?.strip_prefix(Placeholder::SECRET_PREFIX)?.to_owned(),
                value.into_string().ok()?,
            ))
        };
        std::env::vars_os().filter_map(secret).collect()
    }

    /// What to tell the user if one of these names has no secret.
    pub fn lacking<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
        let name = names.into_iter().find(|name| !self.0.contains_key(*name))?;
        Some(format!(
            "it needs the secret `{name}`. Set {}{name} where its worker runs, if only to nothing",
            Placeholder::SECRET_PREFIX
        ))
    }

    /// Some text with each secret's mark replaced by the secret.
    pub fn fill(&self, text: &str) -> String {
        Placeholder::fill(text, |placeholder| self.0.get(placeholder.secret()?).cloned())
    }

    fn masked(&self) -> impl Iterator<Item = &[u8]> {
        self.0.values().map(String::as_bytes).filter(|secret| secret.len() >= LEAST_MASKED_BYTES)
    }

    /// Writes stars over each secret in some bytes.
    pub fn mask(&self, bytes: &mut [u8]) {
        for secret in self.masked() {
            for start in Vec::from_iter(memmem::find_iter(bytes, secret)) {
                bytes[start..start + secret.len()].fill(b'*');
            }
        }
    }

    /// The same for one that begins in a piece of a file, and ends in the next.
    pub(crate) fn mask_across(&self, earlier: &mut [u8], later: &mut [u8]) {
        let Some(longest) = self.masked().map(<[u8]>::len).max() else { return };
        let (start, end) = (earlier.len().saturating_sub(longest), longest.min(later.len()));
        let mut joint = [&earlier[start..], &later[..end]].concat();
        self.mask(&mut joint);

        let (tail, head) = joint.split_at(earlier.len() - start);
        earlier[start..].copy_from_slice(tail);
        later[..end].copy_from_slice(head);
    }

    /// Some text with each secret masked.
    pub fn mask_text(&self, text: String) -> String {
        let mut bytes = text.into_bytes();
        self.mask(&mut bytes);
        String::from_utf8(bytes).expect("a secret is whole characters, and so are its stars")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_even_where_it_lies_across_two_pieces() {
        let secrets =
            TaskSecrets::from_iter([("A".into(), "hunter2hunter2".into()), ("B".into(), "1".into())]);
        let (mut earlier, mut later) = (*b"1 hunter2", *b"hunter2 1");

        secrets.mask_across(&mut earlier, &mut later);

        assert_eq!([earlier, later].concat(), b"1 ************** 1");
    }
}
