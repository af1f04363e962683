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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_shell_takes_each_word_as_it_was(words in prop::collection::vec(r"[a'\x22 \n\\$*~#;!{},é-]{0,6}", 1..4)) {
            let script = format!(r"printf '%s\0' {}", quoted(&words));
            let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();

            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), words.join("\0") + "\0");
        }
    }
}
