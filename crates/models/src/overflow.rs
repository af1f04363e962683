//! Tells that a conversation does not fit its model: from an error in any words, or from a count that has stopped growing.

use loopyard_core::{Image, Message, Reply};

use crate::prompt_size::PromptSize;

/// A prompt that is refused with this share of the context window is taken not to fit, since its size is a guess.
const NEARLY_FULL: f64 = 0.95;

/// A guess at a prompt's tokens is seldom off by more than this factor.
const GUESS_MARGIN: f64 = 1.3;

/// No server has a smaller context window, in tokens.
const SMALLEST_WINDOW: u64 = 2000;

/// The share of a prompt's tokens by which two hosts' templates may differ.
const TEMPLATE_MARGIN: f64 = 0.05;
const TEMPLATE_MARGIN_TOKENS: u64 = 200;

/// A token seldom holds more letters or digits than this.
const LETTERS_PER_TOKEN: usize = 16;

/// Whether a message says, in whatever words, that a prompt or a context is too long.
pub(crate) fn is_described_in(message: &str) -> bool {
    let message = message.to_lowercase();
    let words: Vec<_> = message.split(|it: char| !it.is_alphanumeric()).collect();
    let has = |stems: &[&str]| words.iter().any(|word| stems.iter().any(|stem| word.starts_with(stem)));
    let has_pair = |first: &str, seconds: &[&str]| {
        words.windows(2).any(|pair| pair[0].starts_with(first) && seconds.contains(&pair[1]))
    };

    let is_of_context = has_pair("context", &["length", "limit", "overflow", "size", "window"]);
    let is_of_prompt =
        has(&["conversation", "input", "message", "prompt", "sequence"]) || has_pair("model", &["token"]);
    let is_of_size = has(&["length", "long", "token"]);
    let is_too_much =
        has(&["exceed", "longer", "maximum", "range"]) || has_pair("too", &["large", "long", "many"]);
    let is_of_one_field = has(&["array", "image", "name", "string", "tool"]);

    is_of_context || (is_of_prompt && is_of_size && is_too_much && !is_of_one_field)
}

/// Whether a refused prompt's size shows that it does not fit, whatever the refusal says and in whatever language.
pub(crate) fn is_shown_by_size(message: &str, size: PromptSize, context_window: Option<u32>) -> bool {
    if context_window.is_some_and(|window| size.likely as f64 >= NEARLY_FULL * f64::from(window)) {
        return true;
    }

    // A limit that this prompt has crossed, and the prompt's own count, both lie between the last prompt and this one.
    let between = size.previous..=(GUESS_MARGIN * size.likely as f64) as u64;
    let digits = message.replace(',', "");
    let mut numbers =
        digits.split(|it: char| !it.is_ascii_alphanumeric()).filter_map(|word| word.parse().ok());
    size.previous > 2 * SMALLEST_WINDOW && numbers.any(|number| between.contains(&number))
}

/// Whether a server that counted so many tokens for these messages has dropped some of them.
///
/// Between two user messages a prompt only grows. Across one, a provider may leave out earlier thinking.
pub(crate) fn was_truncated(messages: &[Message], counted: u64) -> bool {
    let mut added = 0;
    for message in messages.iter().rev() {
        match message {
            Message::User(_) => break,
            Message::Image(_) => {}
            Message::Tool { output, .. } => added += least_tokens(output),
            Message::Assistant(Reply { usage: Some(usage), .. }) => {
                let earlier = usage.prompt();
                let margin = (TEMPLATE_MARGIN * earlier as f64) as u64 + TEMPLATE_MARGIN_TOKENS;
                if earlier >= SMALLEST_WINDOW && counted + margin < earlier + added / 2 {
                    return true;
                }
                if counted > earlier + added / 2 {
                    return false;
                }
            }
            Message::Assistant(_) => {}
        }
    }

    let texts = messages.iter().map(|message| match message {
        Message::User(text)
        | Message::Tool { output: text, .. }
        | Message::Image(Image { caption: text, .. }) => text.as_str(),
        Message::Assistant(reply) => reply.text.as_str(),
    });
    is_too_few_for(texts, counted)
}

/// Whether some text cannot fit in the tokens that a server counted.
pub(crate) fn is_too_few_for<'a>(texts: impl Iterator<Item = &'a str> + Clone, counted: u64) -> bool {
    // Adding up the lengths is quick, and nearly always settles it.
    let bytes: u64 = texts.clone().map(|text| text.len() as u64).sum();
    counted >= SMALLEST_WINDOW && bytes > 4 * counted && texts.map(least_tokens).sum::<u64>() > 2 * counted
}

/// A text has at least about a token for each word.
fn least_tokens(text: &str) -> u64 {
    let words = text.split(|it: char| !it.is_alphanumeric());
    words.map(|word| word.len().div_ceil(LETTERS_PER_TOKEN) as u64).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overflow_is_known_in_any_providers_words_and_other_refusals_are_not() {
        for message in [
            "context_length_exceeded",
            "This model's maximum context length is 128000 tokens.",
            "Your input exceeds the context window of this model.",
            "prompt is too long: 210000 tokens > 200000 maximum",
            "Input is too long for requested model.",
            "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
            "Range of input length should be [1, 129024]",
            "Prompt exceeds max length",
            "exceed_context_size_error",
            "The decoder prompt (length 40000) is longer than the maximum model length of 32768.",
            "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
            "Invalid request: Your request exceeded model token limit: 262144",
            "Input length (40000 tokens) exceeds the maximum allowed length (32762 tokens).",
            "Too many input tokens. Max input tokens: 8192",
        ] {
            assert!(is_described_in(message), "{message}");
        }
        for message in [
            "Unsupported parameter: 'temperature'",
            "max_tokens is too large: 99999",
            "max_tokens: 128000 > 64000, which is the maximum allowed number of output tokens",
            "Invalid 'input[3].name': string too long. Expected a string with maximum length 64.",
            "messages.2: `tool_use` ids were found without `tool_result` blocks",
            "context_management: Extra inputs are not permitted",
        ] {
            assert!(!is_described_in(message), "{message}");
        }
    }

    #[test]
    fn a_prompts_size_shows_an_overflow_that_no_english_word_does() {
        let size = PromptSize { previous: 30_000, likely: 34_000, ..PromptSize::of_text(0) };

        assert!(is_shown_by_size("Bad request", size, Some(32_768)));
        assert!(is_shown_by_size("输入超过上限32,768", size, None));
        assert!(!is_shown_by_size("Bad request 400, with the id a31000", size, Some(128_000)));
    }
}
