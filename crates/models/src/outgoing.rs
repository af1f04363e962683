//! A request that is ready to be sent.

use bytes::Bytes;
use loopyard_core::{Conversation, ConversationConfig};

use crate::{RequestCache, prompt_size::PromptSize, wire};

pub(crate) struct Outgoing<'a> {
    pub(crate) config: &'a ConversationConfig,
    pub(crate) body: Bytes,
    pub(crate) size: PromptSize,
    /// The cap that it puts on the reply, in tokens.
    pub(crate) reply_cap: Option<u64>,
    /// The tokens that it sets aside for thinking, which any cap must be above.
    pub(crate) thinking_budget: u64,
    /// The reply's place in its conversation.
    pub(crate) place: usize,
    pub(crate) headers: &'a [(String, String)],
    /// Whether the answer is wanted as it came, too.
    pub(crate) is_relayed: bool,
    pub(crate) is_streamed: bool,
}

impl<'a> Outgoing<'a> {
    /// The request for a conversation's next reply.
    pub(crate) fn next_in(
        Conversation { config, messages }: &'a Conversation,
        cache: &mut RequestCache,
    ) -> Self {
        let body = cache.next_body(config, messages);
        Self {
            config,
            size: PromptSize::of_conversation(messages, body.len() as u64),
            body,
            reply_cap: wire::reply_cap(&config.model),
            thinking_budget: wire::thinking_budget(&config.model.params),
            place: messages.len(),
            headers: &[],
            is_relayed: false,
            is_streamed: true,
        }
    }

    /// Its body, with this cap on the reply.
    pub(crate) fn body_with_cap(&self, cap: u64) -> Bytes {
        wire::edit_body(&self.body, |fields| {
            let present = wire::CAP_FIELDS.into_iter().find(|field| fields.contains_key(*field));
            fields.insert(present.unwrap_or(wire::cap_field(self.config)).into(), cap.into());
        })
    }
}
