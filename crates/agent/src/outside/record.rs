//! Puts an outside agent's calls into the transcript. Each request repeats its conversation, so only what is new is added.

use loopyard_core::{Conversation, ConversationConfig, Message, Reply};
use loopyard_models::{Relay, Said};

use crate::{StepContext, Thread};

/// A conversation's replies, each with its place.
pub(super) fn replies(conversation: &Conversation) -> impl DoubleEndedIterator<Item = (usize, &Reply)> {
    let messages = conversation.messages.iter().enumerate();
    messages.filter_map(
        |(place, message)| if let Message::Assistant(reply) = message { Some((place, reply)) } else { None },
    )
}

pub(super) fn add(
    relay: Relay,
    reply: Reply,
    own_role: &str,
    thread: &mut Thread,
    context: &mut StepContext<'_>,
) {
    let Relay { config, mut history, .. } = relay;
    let is_first = thread.turns == 1;
    let known: Vec<_> = thread.conversations().filter(|_| !is_first).collect();
    let (has_tools, is_own) = (!config.tools.is_empty(), config.role == own_role);

    let has_role = |index: &usize| context.transcript.0[*index].config.role == config.role;
    let of_role: Vec<_> = known.iter().copied().filter(has_role).collect();
    let conversation = match continued(&history, &of_role, context) {
        Some((conversation, seen)) => {
            history.drain(..seen);
            conversation
        }
        None => context.transcript.open(config),
    };
    for said in history {
        let message = match said {
            Said::User(text) => Message::User(text),
            Said::Tool { call, output } => Message::Tool { call, output },
            // Each of a transcript's replies is one call, and this one is not.
            Said::Assistant { text, .. } => Message::User(format!("[An earlier reply]\n{text}")),
        };
        context.add(conversation, message);
    }
    context.add(conversation, Message::Assistant(reply));

    // The thread's own conversation is where the work goes on, and not one that only thinks of a title.
    let replaces =
        |main: &ConversationConfig| main.role != own_role || (is_own && (has_tools || main.tools.is_empty()));
    if is_first || replaces(&context.transcript.0[thread.conversation].config) {
        thread.conversation = conversation;
    }
    thread.earlier =
        known.into_iter().chain([conversation]).filter(|it| *it != thread.conversation).collect();
    thread.earlier.sort_unstable();
    thread.earlier.dedup();
}

/// The conversation that has the last reply in a request's history, and how much of that history it has.
fn continued(history: &[Said], known: &[usize], context: &StepContext<'_>) -> Option<(usize, usize)> {
    let last = history.iter().rposition(|said| matches!(said, Said::Assistant { .. }))?;
    known.iter().rev().find_map(|index| {
        let conversation = &context.transcript.0[*index];
        let (place, _) = replies(conversation).rfind(|(_, reply)| history[last].echoes(reply))?;

        // An agent may leave a reply out, and ask again with what came before it.
        let told = conversation.messages[place + 1..]
            .iter()
            .filter(|message| !matches!(message, Message::Assistant(_)));
        let repeated = told.zip(&history[last + 1..]).take_while(|pair| match pair {
            (Message::User(text), Said::User(again)) => text == again,
            (Message::Tool { call, .. }, Said::Tool { call: again, .. }) => call == again,
            _ => false,
        });
        Some((*index, last + 1 + repeated.count()))
    })
}
