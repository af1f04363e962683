//! Fills in the variables that a task takes from its user's. A secret is only marked, since a plan is stored and shown.

use std::collections::BTreeMap;

use loopyard_core::Placeholder;

use crate::format::Variables;

/// A variable with one of these in its name is taken for a secret.
const SECRET_WORDS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL", "AUTH"];

pub(crate) fn sounds_secret(name: &str) -> bool {
    SECRET_WORDS.iter().any(|word| name.to_uppercase().contains(word))
}

/// Where variables come from.
pub(crate) struct Lookup {
    /// Those that the task's own files, or its format, set.
    pub(crate) own: BTreeMap<String, String>,
    pub(crate) users: Variables,
    pub(crate) all_are_secret: bool,
}

impl Lookup {
    pub(crate) fn new(users: Variables) -> Self {
        Self { own: BTreeMap::new(), users, all_are_secret: false }
    }

    /// A variable's value, or else its default. A secret with no default, or an empty one, must come from the worker.
    pub(crate) fn value(&self, name: &str, default: Option<String>) -> Option<String> {
        if let Some(own) = self.own.get(name) {
            return Some(own.clone());
        }
        if self.all_are_secret || sounds_secret(name) {
            return default.filter(|default| !default.is_empty()).or(Some(Placeholder::Secret(name).mark()));
        }
        (self.users)(name).or(default)
    }

    /// Fills in `$NAME`, `${NAME}` and their forms with a default or an error, as Compose does. `$$` is a dollar sign.
    pub(crate) fn interpolate(&self, mut text: &str) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, rest)) = text.split_once('$') {
            filled += before;
            let (value, length) = match rest.chars().next() {
                Some('$') => ("$".into(), 1),
                Some('{') => {
                    let end = closing_brace(rest).ok_or_else(|| format!("`${rest}` is never closed"))?;
                    (self.expand(&rest[1..end])?, end + 1)
                }
                Some(first) if first == '_' || first.is_ascii_alphabetic() => {
                    let length = name_length(rest);
                    (self.expand(&rest[..length])?, length)
                }
                _ => ("$".into(), 0),
            };
            filled += &value;
            text = &rest[length..];
        }
        Ok(filled + text)
    }

    fn expand(&self, expression: &str) -> Result<String, String> {
        let (name, rest) = expression.split_at(name_length(expression));
        let (rest, counts_empty_as_unset) = rest.strip_prefix(':').map_or((rest, false), |rest| (rest, true));
        let set =
            |default| self.value(name, default).filter(|value| !(counts_empty_as_unset && value.is_empty()));
        match rest.split_at_checked(1) {
            _ if name.is_empty() => Err(format!("`${{{expression}}}` names no variable")),
            None => Ok(self.value(name, None).unwrap_or_default()),
            Some(("-", default)) => {
                self.interpolate(default).map(|default| set(Some(default.clone())).unwrap_or(default))
            }
            Some(("+", other)) => set(None).map_or(Ok(String::new()), |_| self.interpolate(other)),
            Some(("?", _)) => set(None).ok_or_else(|| format!("the variable `{name}` is not set")),
            Some(_) => Err(format!("`${{{expression}}}` is no form that Compose has")),
        }
    }
}

fn name_length(text: &str) -> usize {
    text.find(|letter: char| letter != '_' && !letter.is_ascii_alphanumeric()).unwrap_or(text.len())
}

/// Of the brace that some text starts with.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_composes_forms_is_filled_in_and_a_secret_is_only_marked() {
        let lookup = Lookup::new(|name| {
            [("A", "1"), ("EMPTY", ""), ("API_KEY", "real")]
                .into_iter()
                .find(|it| it.0 == name)
                .map(|it| it.1.into())
        });
        let cases = [
            ("$A ${A}x $$A $ 5$", "1 1x $A $ 5$"),
            ("${EMPTY:-d} ${EMPTY-d} ${UNSET-d} ${UNSET}", "d  d "),
            ("${UNSET:-${A:-2}} ${A:+yes}${UNSET:+no}", "1 yes"),
            ("${API_KEY} ${API_KEY:-}", "${loopyard:secret:API_KEY} ${loopyard:secret:API_KEY}"),
            ("${DB_PASSWORD:-postgres}", "postgres"),
        ];

        for (text, expected) in cases {
            assert_eq!(lookup.interpolate(text).as_deref(), Ok(expected));
        }
        for broken in ["${A", "${UNSET:?set it}", "${}", "${A%x}"] {
            assert!(lookup.interpolate(broken).is_err(), "{broken}");
        }
    }
}
