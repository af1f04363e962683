//! Reads Python's string literals, in which Pro writes its lists and SWE-smith its commands.

/// A list of strings, such as `['a', "b"]`.
pub(super) fn list(text: &str) -> Option<Vec<String>> {
    let mut rest = text.trim().strip_prefix('[')?.trim_start();
    let mut items = Vec::new();
    while rest != "]" {
        let (item, after) = string(rest)?;
        items.push(item);
        rest = after.trim_start();
        if rest != "]" {
            rest = rest.strip_prefix(',')?.trim_start();
        }
    }
    Some(items)
}

/// The string that a text opens with: one literal, or several side by side in parentheses.
pub(super) fn expression(text: &str) -> Option<String> {
    let Some(mut rest) = text.strip_prefix('(') else { return Some(formatted(text)?.0) };
    let mut whole = String::new();
    while !rest.trim_start().starts_with(')') {
        let (part, after) = formatted(rest.trim_start())?;
        whole += &part;
        rest = after;
    }
    Some(whole)
}

/// A literal that may be an f-string, if it names only the one constant that SWE-smith's commands use.
fn formatted(text: &str) -> Option<(String, &str)> {
    let Some(template) = text.strip_prefix('f') else { return string(text) };
    let (value, rest) = string(template)?;
    let value = value.replace("{ENV_NAME}", "testbed");
    (!value.contains('{')).then_some((value, rest))
}

/// The literal that a text opens with, and what follows it.
fn string(text: &str) -> Option<(String, &str)> {
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| text.starts_with(quote))?;
    let mut letters = text[quote.len()..].chars();
    let mut value = String::new();
    loop {
        if let Some(rest) = letters.as_str().strip_prefix(quote) {
            return Some((value, rest));
        }
        let letter = letters.next()?;
        if letter != '\\' {
            value.push(letter);
            continue;
        }
        match letters.next()? {
            '\n' => {}
            'n' => value.push('\n'),
            'r' => value.push('\r'),
            't' => value.push('\t'),
            'x' => value.push(code_point(&mut letters, 2)?),
            'u' => value.push(code_point(&mut letters, 4)?),
            'U' => value.push(code_point(&mut letters, 8)?),
            same @ ('\\' | '\'' | '"') => value.push(same),
            other => value.extend(['\\', other]),
        }
    }
}

fn code_point(letters: &mut impl Iterator<Item = char>, digits: usize) -> Option<char> {
    char::from_u32(u32::from_str_radix(&letters.take(digits).collect::<String>(), 16).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_may_mix_quotes_and_escapes_but_must_be_whole() {
        let read = list(r#"['a "b"', "it's", 'c\'\\\x41\u00e9\d', ]"#).unwrap();
        assert_eq!(read, ["a \"b\"", "it's", r"c'\Aé\d"]);
        assert_eq!(["['a'", "['a' 1]", "one, two", "['a'] x"].map(list), [None, None, None, None]);
    }

    #[test]
    fn literals_in_parentheses_are_joined() {
        assert_eq!(expression("(\n  'make '\n  \"check\"\n)\nmore").unwrap(), "make check");
        assert_eq!(expression("f'cd /{ENV_NAME}'").unwrap(), "cd /testbed");
        assert_eq!(expression("f'{x}'"), None);
    }
}
