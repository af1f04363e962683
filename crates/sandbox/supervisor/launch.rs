//! The host's side of a `local` sandbox's start: it joins the control groups, mounts the workspace, and becomes bubblewrap.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::process::CommandExt,
    process::Command,
};

use crate::sys;

/// Takes each step in turn: `join FILE`, `enter FOLDER`, `overlay FOLDER OPTIONS`, `rename FROM TO` or `exec COMMAND…`.
pub fn launch(mut steps: &[OsString]) -> io::Result<()> {
    while let [step, rest @ ..] = steps {
        let (done, rest) = match (step.to_str(), rest) {
            (Some("join"), [file, rest @ ..]) => (fs::write(file, "0"), rest),
            (Some("enter"), [folder, rest @ ..]) => (env::set_current_dir(folder), rest),
            (Some("overlay"), [folder, options, rest @ ..]) => (mount_overlay(folder, options), rest),
            (Some("rename"), [from, to, rest @ ..]) => (fs::rename(from, to), rest),
            (Some("exec"), [program, rest @ ..]) => (Err(Command::new(program).args(rest).exec()), rest),
            _ => (Err(io::ErrorKind::InvalidInput.into()), rest),
        };
        done.map_err(|error| io::Error::other(format!("the step `{}` failed: {error}", step.display())))?;
        steps = rest;
    }
    Ok(())
}

/// Only this process and its descendants see the mount, so it ends with them however they end.
fn mount_overlay(folder: &OsStr, options: &OsStr) -> io::Result<()> {
    sys::separate_mounts()?;
    sys::mount_overlay(folder, options)
}
