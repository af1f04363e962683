//! Keeps text as text in Markdown.

use loopyard_core::text;

pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text::one_line(text).chars() {
        if "\\`*_[]<>|~&#$@!".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
