//! The patterns of the rules.

use regex::bytes::{Regex, RegexBuilder};

/// A pattern that ignores its own white space. It knows only ASCII, and so is quick to compile.
pub(crate) fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source)
        .unicode(false)
        .ignore_whitespace(true)
        .multi_line(true)
        .build()
        .expect("the pattern is valid")
}

/// Declares some of those, each compiled when it is first used.
macro_rules! patterns {
    ($($(#[$comment:meta])* $name:ident = $source:literal;)+) => {$(
        $(#[$comment])*
        static $name: std::sync::LazyLock<regex::bytes::Regex> = std::sync::LazyLock::new(|| crate::pattern::pattern($source));
    )+};
}

pub(crate) use patterns;
