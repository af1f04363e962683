//! Small pieces of wording that messages and displays share.

use std::{borrow::Cow, fmt::Display, net::IpAddr};

/// How alike, by Jaro–Winkler, a word must be to be offered in place of a misspelt one.
const LIKENESS: f64 = 0.8;

/// A longer word, in bytes, is no slip of the pen, and would be slow to compare.
const LONGEST_WORD_BYTES: usize = 1000;

/// "Did you mean …?", if one of the known words is near enough.
pub fn suggestion(word: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let word = (word.len() <= LONGEST_WORD_BYTES).then(|| word.to_lowercase())?;
    let scored =
        known.into_iter().map(|each| (strsim::jaro_winkler(&word, &each.as_ref().to_lowercase()), each));
    let (likeness, nearest) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (likeness >= LIKENESS).then(|| format!("Did you mean `{}`?", nearest.as_ref()))
}

/// A suggestion, or else the list of all the known words.
pub fn choices(word: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let known: Vec<String> = known.into_iter().map(|each| each.as_ref().to_owned()).collect();
    suggestion(word, &known).unwrap_or_else(|| match known.len() {
        0 => "Remove it.".into(),
        _ => format!("The choices are: {}.", known.join(", ")),
    })
}

/// [`choices`] for a key of a TOML table, which with nothing like it may well be in the wrong table.
pub fn key_choices<W: AsRef<str>>(key: &str, known: impl IntoIterator<Item = W>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    suggestion(key, &known).unwrap_or_else(|| {
        format!(
            "{} A key is in the table whose heading is above it: the file's own go above the first heading.",
            choices(key, &known)
        )
    })
}

/// "1 trial" or "2 trials".
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    let ending = if number == N::from(1) { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// Dollars, with enough digits that a small amount does not look like none.
pub fn dollars(amount: f64) -> String {
    let digits =
        if amount == 0.0 || amount >= 1.0 { 2 } else { (2.0 - amount.log10().floor()).min(12.0) as usize };
    format!("${amount:.digits$}")
}

/// A limit in bytes, as "64 MiB" or "1 GiB".
pub fn size(bytes: u64) -> String {
    if bytes.is_multiple_of(1 << 30) {
        format!("{} GiB", bytes >> 30)
    } else {
        format!("{} MiB", bytes >> 20)
    }
}

/// The start of a text, of at most so many bytes and an ellipsis.
pub fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(bytes)])
    }
}

/// The head and tail of a text, of about so many bytes together, with a count of what was left out.
pub fn abridge(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let head = text.floor_char_boundary(bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - bytes / 2);

    // Whole lines read better, where they cost little.
    let head = text[..head].rfind('\n').filter(|end| head - end < bytes / 8).unwrap_or(head);
    let tail = text[tail..].find('\n').filter(|end| *end < bytes / 8).map_or(tail, |end| tail + end + 1);
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..]).into()
}

/// Text that cannot steer a terminal: control characters other than line feeds and tabs are spelt out.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && !matches!(character, '\n' | '\t')) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// [`printable`] text on one line.
pub fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

/// Text with one space for each run of white space, and none at its ends.
pub fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether an address's host is this machine, which no proxy can reach.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Text with the user and password taken out of every address in it.
pub fn without_credentials(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut shown = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let authority = piece.split(|character: char| character == '/' || character.is_whitespace()).next();
        match authority.and_then(|authority| authority.rfind('@')) {
            Some(at) => shown.extend(["://***", &piece[at..]]),
            None => shown.extend(["://", piece]),
        }
    }
    shown
}

/// An error with each of its causes, leaving out those that it already quotes.
pub fn causes(error: &dyn std::error::Error) -> String {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()) {
        let cause = cause.to_string();
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    message
}

/// Joins words for a shell, so that each stays one word whatever it holds.
pub fn shell_join(words: &[impl AsRef<str>]) -> String {
    let joined = shlex::Quoter::new().allow_nul(true).join(words.iter().map(AsRef::as_ref));
    joined.expect("only a NUL byte is refused, and that is allowed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_amounts_keep_three_digits() {
        assert_eq!(
            [0.0, 0.000_012_34, 0.1234, 18.837].map(dollars),
            ["$0.00", "$0.0000123", "$0.123", "$18.84"]
        );
    }

    #[test]
    fn escape_sequences_are_spelt_out() {
        assert_eq!(printable("a\x1b[2J\r\nb"), "a\\u{1b}[2J\\r\nb");
    }

    #[test]
    fn addresses_lose_their_passwords() {
        assert_eq!(
            without_credentials("at redis://:p@ss@db/0 or http://a/b@c"),
            "at redis://***@db/0 or http://a/b@c"
        );
    }

    #[test]
    fn abridging_never_splits_a_character() {
        assert_eq!(abridge("ééééé", 6), "é\n[6 bytes left out]\né");
    }
}
