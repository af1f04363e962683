//! The supervisor: the first process of every sandbox, which serves one worker over its standard streams.
//!
//! As process 1 it cannot be signalled from inside, it inherits every orphan, and when it exits the
//! kernel ends all the rest. It has one thread, so it needs no process slot that an agent could use up.
//! It uses only the standard library, so that a build script can compile it with one call to `rustc`.
//!
//! Arguments do what the backend cannot. `--memory BYTES` and `--processes COUNT` set resource limits,
//! `--census COUNT` refuses a command while so many threads live, and `--user USER` becomes that user.

#![allow(unreachable_pub, reason = "the library shares three of these modules")]

mod command;
mod files;
#[allow(dead_code, reason = "the worker uses the other half")]
mod frames;
mod link;
#[allow(dead_code, reason = "the worker uses the other half")]
mod messages;
mod processes;
mod sys;
mod tracker;
mod user;

use std::{
    env,
    ffi::OsStr,
    io,
    net::{SocketAddr, TcpStream},
    os::unix::ffi::OsStrExt,
    path::Path,
    process::ExitCode,
    time::Duration,
};

use command::{Commands, Terms};
use link::Link;
use messages::{Request, Response};
use tracker::Tracker;

fn main() -> ExitCode {
    match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("supervisor: {error}");
            // The worker blames the sandbox's commands for status 1, and they cannot garble the stream.
            ExitCode::from(if error.kind() == io::ErrorKind::InvalidData { 2 } else { 1 })
        }
    }
}

fn serve() -> io::Result<()> {
    // Anywhere else, ending a command's descendants could end other people's processes.
    if std::process::id() != 1 {
        return Err(io::Error::other("it must be the first process of a sandbox"));
    }
    let mut link = Link::open()?;
    let terms = obey_arguments();
    sys::refuse_tracing()?;

    // Until a worker has spoken, nobody may be there to hear of an error.
    let (terms, flaw) = terms.map_or_else(|error| (Terms::default(), Some(error)), |terms| (terms, None));
    let mut commands = Commands::new(terms)?;
    let mut tracker = Tracker::default();

    loop {
        let request = commands.idle(&mut link)?;
        if let Some(error) = flaw {
            return Err(error);
        }
        let response = match request {
            Request::Hello => Response::Ready,
            Request::Dial { address, timeout_millis } => {
                dial(&address, Duration::from_millis(timeout_millis))?
            }
            Request::Run(run) => commands.run(&run, &mut link)?,
            // The command ended by itself while this was on its way.
            Request::Interrupt => continue,
            Request::Apply { root, entries } => {
                answer(files::apply(path(&root), &entries), |()| Response::Done)
            }
            Request::Track { root } => answer(tracker.start(path(&root)), |()| Response::Done),
            Request::Changes => {
                answer(tracker.changes(), |(entries, more)| Response::Changed { entries, more })
            }
            Request::Read { file, limit } => answer(files::read(path(&file), limit), Response::Content),
            Request::Write { file, content } => {
                answer(files::write(path(&file), &content), |()| Response::Done)
            }
        };
        link.send(&response)?;
    }
}

fn answer<T>(result: io::Result<T>, response: impl FnOnce(T) -> Response) -> Response {
    result.map_or_else(|error| Response::failed(&error), response)
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn obey_arguments() -> io::Result<Terms> {
    let mut terms = Terms::default();
    let arguments: Vec<_> = env::args().skip(1).collect();
    for [flag, value] in arguments.as_chunks().0 {
        let number = || value.parse().map_err(io::Error::other);
        match flag.as_str() {
            "--memory" => sys::limit(sys::RLIMIT_DATA, number()?)?,
            "--processes" => sys::limit(sys::RLIMIT_NPROC, number()?)?,
            "--census" => terms.most_threads = Some(number()?),
            "--user" => terms.home = Some(user::assume(value)?),
            _ => return Err(io::Error::other(format!("unknown flag {flag}"))),
        }
    }
    sys::limit(sys::RLIMIT_CORE, 0).map(|()| terms)
}

/// An address that cannot be read is an error of the stream, so that it is never taken for silence.
fn dial(address: &[u8], timeout: Duration) -> io::Result<Response> {
    let api_server = || {
        let part = |name| env::var(format!("KUBERNETES_SERVICE_{name}")).ok();
        Some(SocketAddr::new(part("HOST")?.parse().ok()?, part("PORT")?.parse().ok()?))
    };
    let address =
        if address.is_empty() { api_server() } else { String::from_utf8_lossy(address).parse().ok() };
    let address =
        address.ok_or_else(|| frames::garbled("there is no address at which to try the network"))?;
    Ok(answer(TcpStream::connect_timeout(&address, timeout), |_| Response::Done))
}
