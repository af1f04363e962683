//! Ctrl-C and SIGTERM.

use std::sync::OnceLock;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{exit::Exit, terminal};

/// A token that the first signal cancels. A second one ends the process at once, which loses nothing that
/// was acknowledged.
pub(crate) fn stop_token() -> std::io::Result<CancellationToken> {
    // A command that runs one sweep after another asks more than once, and must be told of a signal once.
    static TOKEN: OnceLock<CancellationToken> = OnceLock::new();
    if let Some(token) = TOKEN.get() {
        return Ok(token.child_token());
    }
    let token = on_signal(|| terminal::say("Stopping. A second Ctrl-C, or signal, quits at once."))?;
    Ok(TOKEN.get_or_init(|| token).child_token())
}

/// The same for a service, all of whose words go to its log.
pub(crate) fn service_stop_token() -> std::io::Result<CancellationToken> {
    on_signal(|| tracing::info!("stopping; a second signal quits at once"))
}

fn on_signal(announce: fn()) -> std::io::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let token = CancellationToken::new();
    let stop = token.clone();

    // This task lasts as long as the process.
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if stop.is_cancelled() {
                std::process::exit(Exit::Incomplete as i32);
            }
            announce();
            stop.cancel();
        }
    });
    Ok(token)
}
