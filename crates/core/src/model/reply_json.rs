//! Finds the JSON object in a model's reply, among prose, code fences and quoted code.

use serde::de::DeserializeOwned;
use serde_json::{Deserializer, Value};

/// Reads the last object in a reply that has the right shape, since a model may draft or quote one first.
///
/// If none has, the error is that of the longest, which is the likeliest to have been meant.
pub fn json_in<T: DeserializeOwned>(reply: &str) -> Result<T, String> {
    let mut found = None;
    let mut longest_error = (0, "it holds no JSON object".to_owned());
    let mut rest = reply;

    while let Some(start) = rest.find('{') {
        let candidate = &rest[start..];
        rest = &candidate[1..];
        if !rest.trim_start().starts_with('"') {
            continue;
        }

        let mut values = Deserializer::from_str(candidate).into_iter::<Value>();
        let (length, error) = match values.next() {
            Some(Ok(_)) => {
                let (object, after) = candidate.split_at(values.byte_offset());
                rest = after;
                match serde_json::from_str(object) {
                    Ok(answer) => {
                        found = Some(answer);
                        continue;
                    }
                    Err(error) => (object.len(), error),
                }
            }
            Some(Err(error)) => (bytes_before(candidate, &error), error),
            None => continue,
        };
        if length > longest_error.0 {
            longest_error = (length, error.to_string());
        }
    }
    found.ok_or(longest_error.1)
}

fn bytes_before(text: &str, error: &serde_json::Error) -> usize {
    let whole_lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    whole_lines.map(str::len).sum::<usize>() + error.column()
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
    fn the_last_object_of_the_right_shape_is_the_answer() {
        let reply = "It returns `{}` or `{\"ok\": true}`. Not {\"items\": [0]}, but:\n```json\n{\"items\": [1]}\n```\nAsk for {more}.";

        assert_eq!(json_in(reply), Ok(Listed { items: vec![1] }));
    }

    #[test]
    fn the_error_is_that_of_the_object_that_was_meant() {
        let error = |reply| json_in::<Listed>(reply).unwrap_err();

        assert!(error("{\"a\": 1} { x } {\"items\": [1, 2, 3,").contains("EOF"));
        assert!(error("{\"a\" b} {\"items\": \"none at all\"}").contains("invalid type"));
        assert!(error("None, as in `{}`.").contains("no JSON object"));
    }

    proptest! {
        #[test]
        fn no_text_around_an_answer_hides_it(before in r#"[a{}`:,"\n ]{0,200}"#, items: Vec<u32>, after: String) {
            let reply = format!("{before}\n.{}{after}", serde_json::json!({"items": items}));

            prop_assert_eq!(json_in(&reply), Ok(Listed { items }));
        }
    }
}
