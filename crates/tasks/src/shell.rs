//! Writes commands that hold other people's text.

/// Words for a shell. They come from a stranger's files, so each stays one word whatever it holds.
pub fn quoted(words: &[impl AsRef<str>]) -> String {
    let is_plain = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./=".contains(&byte))
    };
    let quote =
        |word: &str| if is_plain(word) { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) };
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}
