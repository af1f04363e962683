//! How many tokens a request's prompt has, as far as that can be known before it is sent.

use loopyard_core::Message;

/// About so many bytes of a request make a token.
const BYTES_PER_TOKEN: u64 = 4;

/// A bound on what a provider adds to a prompt, in tokens: its chat template, and how to use tools.
pub(crate) const OVERHEAD_TOKENS: u64 = 1024;

/// A bound on what it adds to each message.
const MESSAGE_OVERHEAD_TOKENS: u64 = 32;

/// A bound on the tokens of an image, however few its bytes. Providers scale a large one down.
pub(crate) const IMAGE_TOKENS: u64 = 8000;

/// No tokeniser puts so many bytes of text in a token, over a whole request.
const MAX_BYTES_PER_TOKEN: u64 = 1000;

#[derive(Debug, Clone, Copy)]
pub(crate) struct PromptSize {
    /// The most that it can have.
    pub(crate) bound: u64,
    pub(crate) likely: u64,
    /// The fewest that a provider can rightly count.
    pub(crate) floor: u64,
    /// What the provider counted for the conversation's previous call, or 0.
    pub(crate) previous: u64,
}

impl PromptSize {
    /// No tokeniser makes more tokens than there are bytes.
    pub(crate) fn of_text(bytes: u64) -> Self {
        Self {
            bound: bytes + OVERHEAD_TOKENS,
            likely: bytes / BYTES_PER_TOKEN,
            floor: bytes / MAX_BYTES_PER_TOKEN,
            previous: 0,
        }
    }

    /// The provider has counted all of a conversation up to its last reply, so only the rest is guessed at.
    pub(crate) fn of_conversation(messages: &[Message], request_bytes: u64) -> Self {
        let images =
            messages.iter().filter_map(|it| if let Message::Image(image) = it { Some(image) } else { None });
        let request_bytes = images
            .fold(request_bytes, |bytes, image| bytes.saturating_sub(image.data.len() as u64) + IMAGE_TOKENS);
        let by_bytes = Self::of_text(request_bytes);
        let mut added = 0;
        for message in messages.iter().rev() {
            let usage = match message {
                Message::User(text) | Message::Tool { output: text, .. } => {
                    added += text.len() as u64 + MESSAGE_OVERHEAD_TOKENS;
                    continue;
                }
                Message::Image(_) => {
                    added += IMAGE_TOKENS;
                    continue;
                }
                Message::Assistant(reply) => reply.usage,
            };
            let Some(usage) = usage else { break };

            // A fork's model, or a router's next host, may count the same text as half as much again.
            let counted = usage.prompt() + usage.output;
            let recounted = (counted * 3 / 2 + added).min(request_bytes);
            return Self {
                bound: recounted.max(counted + added).max(by_bytes.likely) + OVERHEAD_TOKENS,
                likely: counted + added / BYTES_PER_TOKEN,
                previous: usage.prompt(),
                ..by_bytes
            };
        }
        by_bytes
    }
}
