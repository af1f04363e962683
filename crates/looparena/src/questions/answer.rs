//! Reads what a model said to a question, or to a request for drafts.

use loopyard_core::{Letter, json_in};
use serde::Deserialize;
use serde_json::Value;

use crate::Contract;

#[derive(Deserialize)]
#[serde(untagged)]
enum Chosen {
    Choice { choice: String },
    Answer { answer: String },
}

/// The candidate that a reply chooses: by JSON `choice` or `answer`, else the last `Answer: X` line, else a
/// bare letter. It forgives little, as LoopArena does, so that invalid rates can be compared.
pub fn letter_in(reply: &str) -> Option<Letter> {
    let letter = |text: &str| text.to_uppercase().parse().ok();
    let in_json = |(Chosen::Choice { choice: text } | Chosen::Answer { answer: text })| letter(&text);

    let reply = reply.trim();
    (json_in(reply).ok().and_then(in_json))
        .or_else(|| reply.lines().rev().find_map(answer_line))
        .or_else(|| letter(reply.strip_suffix('.').unwrap_or(reply).trim_end()))
}

/// The letter of a line that is only `Answer: X` or `Choice = X`, perhaps in bold, in quotes or with a full stop.
fn answer_line(line: &str) -> Option<Letter> {
    let (label, value) = line.trim().trim_matches('*').split_once([':', '='])?;
    let is_label = ["answer", "choice"].contains(&label.trim().to_lowercase().as_str());
    let letter = value.trim_end_matches('.').trim().trim_matches(['\'', '"']);
    letter.to_uppercase().parse().ok().filter(|_| is_label)
}

#[derive(Deserialize)]
struct Drafts {
    contracts: Vec<Value>,
}

/// The three contracts that a reply drafts, or in words why it does not.
pub fn drafts_in(reply: &str) -> Result<[Contract; 3], String> {
    three_contracts(&json_in::<Drafts>(reply)?.contracts)
}

pub(crate) fn three_contracts(values: &[Value]) -> Result<[Contract; 3], String> {
    let read = |(number, value): (usize, &Value)| {
        Contract::parse(&value.to_string()).map_err(|flaw| format!("contract {number} is not valid: {flaw}"))
    };
    let contracts: Vec<_> = (1..).zip(values).map(read).collect::<Result<_, _>>()?;
    contracts.try_into().map_err(|_| format!("it has {} contracts, and must have three", values.len()))
}

#[cfg(test)]
mod tests {
    use Letter::*;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn json_comes_before_the_last_answer_line_and_that_before_a_bare_letter() {
        for (reply, letter) in [
            (r#"{"choice": "b", "answer": "C"}"#, B),
            ("Answer: A\n```json\n{\"answer\": \"D\"}\n```", D),
            ("Answer: A\nOn reflection, no.\n**Answer: c.**\n", C),
            ("choice = 'B'", B),
            (" d. ", D),
        ] {
            assert_eq!(letter_in(reply), Some(letter), "{reply}");
        }
    }

    #[test]
    fn a_mention_is_no_answer() {
        for reply in
            ["", "A is best.", "The answer: A", "Answer: E", "Answer: A or B", "AB", r#"{"choice": "AB"}"#]
        {
            assert_eq!(letter_in(reply), None, "{reply}");
        }
    }

    proptest! {
        #[test]
        fn the_last_answer_line_counts_whatever_prose_comes_before(prose in "[^{]*", letter in "[a-dA-D]", bold in r"|\*\*") {
            let reply = format!("Answer: A\n{prose}\n{bold}Answer: {letter}{bold}\n");

            prop_assert_eq!(letter_in(&reply), letter.to_uppercase().parse().ok());
        }
    }
}
