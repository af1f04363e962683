//! Finds the answer in what a model said.

use serde::de::DeserializeOwned;

/// How many opening braces are tried. Prose before the answer may well quote some code.
const MAX_STARTS: usize = 50;

/// Reads the first JSON object in a reply that has the right shape. Text around it is forgiven.
pub(crate) fn object_in<T: DeserializeOwned>(reply: &str) -> Result<T, String> {
    let mut first_flaw = None;
    for (start, _) in reply.match_indices('{').take(MAX_STARTS) {
        match serde_json::Deserializer::from_str(&reply[start..]).into_iter().next() {
            Some(Ok(object)) => return Ok(object),
            Some(Err(error)) if reply[start + 1..].trim_start().starts_with(['"', '}']) => {
                first_flaw.get_or_insert(error.to_string());
            }
            _ => {}
        }
    }
    Err(first_flaw.unwrap_or("it holds no JSON object".into()))
}

/// A code block whose fence is longer than any run of backticks in it.
pub(crate) fn fenced(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Listed {
        items: Vec<u32>,
    }

    #[test]
    fn the_answer_is_found_among_prose_and_quoted_code() {
        let reply = "It returns `{ ok: true }`.\n```json\n{\"items\": [1]}\n```\nAsk me for {more}.";

        assert_eq!(object_in(reply), Ok(Listed { items: vec![1] }));
        assert!(object_in::<Listed>("{ x } {\"items\": [1,").unwrap_err().contains("EOF"));
        assert!(object_in::<Listed>("None.").unwrap_err().contains("no JSON object"));
    }

    proptest! {
        #[test]
        fn no_text_around_an_answer_hides_it(before in r"[a{}`:,\n ]{0,40}", items: Vec<u32>, after: String) {
            let reply = format!("{before}{}{after}", serde_json::json!({"items": items}));

            prop_assert_eq!(object_in(&reply), Ok(Listed { items }));
        }
    }
}
