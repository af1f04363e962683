//! The supervisor: the first process of every sandbox, which serves one worker over its standard streams.
//!
//! As process 1 it cannot be signalled from inside, it inherits every orphan, and when it exits the
//! kernel ends all the rest. It has one thread, so it needs no process slot that an agent could use up.
//! It uses only the standard library, so that a build script can compile it with one call to `rustc`.
//!
//! Arguments: `--memory BYTES` and `--processes COUNT` set resource limits, where no cgroup does.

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

use std::{env, ffi::OsStr, io, os::unix::ffi::OsStrExt, path::Path, process::ExitCode};

use command::Commands;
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
    sys::refuse_tracing()?;
    set_limits()?;

    let mut link = Link::open()?;
    let mut commands = Commands::new()?;
    let mut tracker = Tracker::default();
    link.send(&Response::Ready)?;

    loop {
        let response = match commands.idle(&mut link)? {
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

fn set_limits() -> io::Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    for [flag, value] in arguments.as_chunks().0 {
        let value = value.parse().map_err(io::Error::other)?;
        match flag.as_str() {
            "--memory" => sys::limit(sys::RLIMIT_DATA, value)?,
            "--processes" => sys::limit(sys::RLIMIT_NPROC, value)?,
            _ => return Err(io::Error::other(format!("unknown flag {flag}"))),
        }
    }
    sys::limit(sys::RLIMIT_CORE, 0)
}
