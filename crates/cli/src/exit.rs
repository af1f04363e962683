//! Exit statuses, and the one place where an error becomes a message.

use std::{io, process::ExitCode};

use loopyard_core::{InputError, text};
use loopyard_mining::mine::MineError;
use loopyard_store::{BlobError, JournalError};
use tonic::{Code, Status};

use crate::terminal;

const RESTORE: &str = "Restore the journal from a copy. For new work, give another --home or --redis.";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    /// Whatever the scores.
    Done = 0,
    Failed = 1,
    /// Bad input. Nothing was run.
    Refused = 2,
    /// Some trials have no verdict.
    Incomplete = 3,
    /// A comparison shows that some rate has fallen, or some cost has risen.
    Regression = 4,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Tells the user of an error. `server` is the address that the command was given.
pub(crate) fn explain(error: &anyhow::Error, server: Option<&str>) -> Exit {
    print_error(error, server, |message| terminal::say(format!("error: {message}")))
}

/// The same, as a line of the log.
pub(crate) fn log(error: &anyhow::Error, server: Option<&str>) -> Exit {
    print_error(error, server, |message| tracing::error!("{message}"))
}

fn print_error(error: &anyhow::Error, server: Option<&str>, say: fn(&str)) -> Exit {
    // The reader has what it wanted, as `head` has.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return Exit::Done;
    }

    let (message, exit) = match error.downcast_ref::<Status>() {
        Some(status) => of_status(status, server),
        None if error.is::<InputError>() || matches!(error.downcast_ref(), Some(MineError::Refused(_))) => {
            (error.to_string(), Exit::Refused)
        }
        None => match remedy(error) {
            Some(help) => (format!("{error}\n  help: {help}"), Exit::Failed),
            None => (text::causes(&**error), Exit::Failed),
        },
    };
    say(&message);
    exit
}

/// What to do about an error of the stores.
fn remedy(error: &anyhow::Error) -> Option<&'static str> {
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(BlobError::Missing(_)), _) => {
            Some("Blobs are in the home that ran the sweep. Give its --home, or --server.")
        }
        (Some(BlobError::Damaged(..)), _) => {
            Some("Restore that file from a copy of the blobs. `report` and `export` need none.")
        }
        (_, Some(JournalError::Corrupt { .. } | JournalError::Damaged { .. })) => Some(RESTORE),
        _ => None,
    }
}

pub(crate) fn of_status(status: &Status, server: Option<&str>) -> (String, Exit) {
    match (status.code(), std::error::Error::source(status)) {
        (_, Some(cause)) => {
            let cause = text::causes(cause);
            let help = if cause.contains("certificate") {
                "Give --ca-file the certificate's authority, and --server a name that the certificate has."
            } else {
                "Check --server, with its http:// or https://, and that `loopyard serve` is running there."
            };
            let at = server
                .map(|address| format!(" at {}", text::without_credentials(address)))
                .unwrap_or_default();
            (format!("cannot reach the coordinator{at}: {cause}\n  help: {help}"), Exit::Failed)
        }
        (Code::Unauthenticated | Code::PermissionDenied, _) => (
            format!("{}\n  help: Set LOOPYARD_TOKEN to a token from its operator.", status.message()),
            Exit::Refused,
        ),
        (Code::InvalidArgument | Code::NotFound | Code::FailedPrecondition | Code::OutOfRange, _) => {
            (status.message().to_owned(), Exit::Refused)
        }
        (Code::DataLoss, _) if status.message().starts_with("the journal") => {
            (format!("{}\n  help: {RESTORE}", status.message()), Exit::Failed)
        }
        _ => (status.message().to_owned(), Exit::Failed),
    }
}
