//! Makes up a test's name from the words of the tests around it, so that no name is known beforehand.

use std::{collections::BTreeSet, sync::LazyLock};

use rand::{Rng, RngExt, seq::IndexedRandom};
use regex::Regex;
use serde::Deserialize;

static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[A-Z]?[a-z]{2,14}").expect("the pattern is valid"));

/// With fewer words than this in its tests' names, a file's other words are used too.
const ENOUGH_WORDS: usize = 12;

/// Words of the languages and their runners, which nobody would put in a name.
const KEYWORDS: [&str; 16] = [
    "test", "testing", "tests", "pytest", "unittest", "def", "self", "import", "require", "const", "func",
    "fn", "package", "assert", "expect", "class",
];

/// How often a name is drawn afresh, before the model's is lengthened instead.
const DRAWS: usize = 30;

/// How a language writes a name of several words.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum NameStyle {
    Snake,
    Camel,
    Words,
}

impl NameStyle {
    fn join(self, start: &str, word: &str) -> String {
        match self {
            _ if start.is_empty() => word.to_owned(),
            Self::Snake => format!("{start}_{word}"),
            Self::Words => format!("{start} {word}"),
            Self::Camel => format!("{start}{}{}", word[..1].to_uppercase(), &word[1..]),
        }
    }
}

/// The words that one file's new tests are named with.
pub(super) struct Vocabulary {
    style: NameStyle,
    words: Vec<String>,
}

impl Vocabulary {
    pub(super) fn new(style: NameStyle, test_names: &str, source: &str) -> Self {
        let words_of = |text: &str| -> BTreeSet<_> {
            let words = WORD.find_iter(text).map(|it| it.as_str().to_lowercase());
            words.filter(|word| !KEYWORDS.contains(&word.as_str())).collect()
        };
        let mut words = words_of(test_names);
        if words.len() < ENOUGH_WORDS {
            words.extend(words_of(source));
        }
        Self { style, words: words.into_iter().collect() }
    }

    fn lengthen(&self, name: &str, rng: &mut impl Rng) -> String {
        self.style.join(name, self.words.choose(rng).map_or("again", String::as_str))
    }

    /// A free name that starts as `model` does. It sorts after `model`, so that runners which sort run it later.
    pub(super) fn like(&self, model: &str, is_free: impl Fn(&str) -> bool, rng: &mut impl Rng) -> String {
        let ends: Vec<_> = WORD.find_iter(model).map(|it| it.end()).collect();
        for _ in 0..DRAWS {
            let mut name = model[..ends.choose(rng).copied().unwrap_or(model.len())].to_owned();
            for _ in 0..rng.random_range(1..=3) {
                name = self.lengthen(&name, rng);
            }
            if name.as_str() > model && is_free(&name) {
                return name;
            }
        }
        self.extending(model, is_free, rng)
    }

    /// A free name that starts with the whole of `model`, so that a filter which selects `model` selects it too.
    pub(super) fn extending(
        &self,
        model: &str,
        is_free: impl Fn(&str) -> bool,
        rng: &mut impl Rng,
    ) -> String {
        let mut name = self.lengthen(model, rng);
        for _ in 0..DRAWS {
            if is_free(&name) {
                break;
            }
            name = self.lengthen(&name, rng);
        }
        name
    }
}

/// Whether a text holds a name, and not just as a part of a longer word.
pub(super) fn mentions(text: &str, name: &str) -> bool {
    let is_word = |it: char| it.is_alphanumeric() || it == '_';
    text.match_indices(name).any(|(start, _)| {
        !text[..start].ends_with(is_word) && !text[start + name.len()..].starts_with(is_word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_vary_and_use_only_the_files_own_words() {
        let source = "from calc import add\ndef test_sum(): assert add(2, 3) == 5\n";
        let vocabulary = Vocabulary::new(NameStyle::Snake, "test_sum", source);

        let draw = |_| vocabulary.like("test_sum", |name| !source.contains(name), &mut rand::rng());
        let names: BTreeSet<_> = (0..50).map(draw).collect();

        assert!(names.len() > 5, "{names:?}");
        for name in names {
            assert!(name.starts_with("test_") && name.as_str() > "test_sum", "{name}");
            assert!(name.split('_').all(|word| source.contains(word)), "{name}");
        }
    }
}
