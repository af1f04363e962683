//! Small jobs around a task's own programs, in images that may have no shell to do them.

use std::{
    fs, io,
    net::{Ipv4Addr, TcpListener},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{
            fs::{MetadataExt, lchown, symlink},
            process::CommandExt,
        },
    },
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use crate::messages::SUPERVISOR_PATH;

const RESTART_PAUSE: Duration = Duration::from_secs(1);

fn command_of(words: &[String]) -> io::Result<Command> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments);
    Ok(command)
}

/// Runs a command again whenever it ends, or only while it fails.
pub fn restart(words: &[String], only_on_failure: bool) -> io::Result<()> {
    while !(command_of(words)?.status()?.success() && only_on_failure) {
        thread::sleep(RESTART_PAUSE);
    }
    Ok(())
}

/// Prints a port, and leaves a process that gives the first connection to it to a command, as its input and output.
pub fn offer(words: &[String]) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    println!("{}", listener.local_addr()?.port());
    let mut command = Command::new(SUPERVISOR_PATH);
    command.arg("accept").args(words).stdin(OwnedFd::from(listener)).stdout(Stdio::null()).spawn().map(drop)
}

/// That process. Its standard input is the port.
pub fn accept(words: &[String]) -> io::Result<()> {
    let (stream, _) = TcpListener::from(io::stdin().as_fd().try_clone_to_owned()?).accept()?;
    let stream = OwnedFd::from(stream);
    Err(command_of(words)?.stdin(stream.try_clone()?).stdout(stream).exec())
}

/// For each pair of folders, gives the second what the first has, if the second is empty. Docker fills a volume so.
pub fn fill_volumes(paths: &[String]) -> io::Result<()> {
    for [from, to] in paths.as_chunks().0 {
        if Path::new(from).is_dir() && fs::read_dir(to)?.next().is_none() {
            copy(&fs::canonicalize(from)?, Path::new(to))?;
        }
    }
    Ok(())
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.symlink_metadata()?;
    if metadata.is_dir() {
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))?;
        }
        fs::set_permissions(to, metadata.permissions())?;
    } else if metadata.is_symlink() {
        symlink(from.read_link()?, to)?;
    } else if metadata.is_file() {
        fs::copy(from, to)?;
    } else {
        return Ok(());
    }
    lchown(to, Some(metadata.uid()), Some(metadata.gid()))
}
