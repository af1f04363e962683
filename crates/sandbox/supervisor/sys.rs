//! The few calls into the C library that the standard library lacks.

#![allow(unsafe_code, reason = "the supervisor is built without any crate, so it declares these itself")]

use std::{
    ffi::{c_int, c_short, c_ulong},
    io,
    os::{
        fd::{AsRawFd, BorrowedFd, IntoRawFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::Command,
    sync::atomic::{AtomicI32, Ordering},
    time::Duration,
};

// These have the same values on every Linux architecture but Alpha, MIPS and SPARC.
pub const RLIMIT_DATA: c_int = 2;
pub const RLIMIT_CORE: c_int = 4;
pub const RLIMIT_NPROC: c_int = 6;
pub const EIO: c_int = 5;
pub const EAGAIN: c_int = 11;
const SIGKILL: c_int = 9;
const SIGCHLD: c_int = 17;
const POLLIN: c_short = 1;
const WNOHANG: c_int = 1;
const PR_SET_DUMPABLE: c_int = 4;

#[repr(C)]
struct PollFd {
    fd: c_int,
    events: c_short,
    revents: c_short,
}

unsafe extern "C" {
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn setuid(uid: u32) -> c_int;
    safe fn setgid(gid: u32) -> c_int;
    safe fn setfsuid(uid: u32) -> c_int;
    safe fn setfsgid(gid: u32) -> c_int;
    safe fn getuid() -> u32;
    safe fn getgid() -> u32;
    fn setgroups(count: usize, groups: *const u32) -> c_int;
    fn poll(fds: *mut PollFd, count: c_ulong, timeout: c_int) -> c_int;
    fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
    fn setrlimit64(resource: c_int, limits: *const [u64; 2]) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn signal(signal: c_int, handler: extern "C" fn(c_int)) -> isize;
    fn write(fd: c_int, bytes: *const u8, count: usize) -> isize;
    fn __errno_location() -> *mut c_int;
}

fn checked(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Keeps commands from tracing the supervisor, or from opening its streams through `/proc`.
pub fn refuse_tracing() -> io::Result<()> {
    // SAFETY: this option takes one integer.
    checked(unsafe { prctl(PR_SET_DUMPABLE, 0 as c_ulong) })
}

/// Gives up root for a user, its group and its further groups.
pub fn become_user(uid: u32, gid: u32, others: &[u32]) -> io::Result<()> {
    // SAFETY: the count and the pointer describe one live slice.
    checked(unsafe { setgroups(others.len(), others.as_ptr()) })?;
    checked(setgid(gid))?;
    checked(setuid(uid))
}

/// Has a command give up root in the same way, once it has forked.
pub fn start_as(command: &mut Command, uid: u32, gid: u32, others: Vec<u32>) {
    // SAFETY: the supervisor has one thread, and the closure only makes system calls.
    unsafe { command.pre_exec(move || become_user(uid, gid, &others)) };
}

/// Changes whose rights files are opened with, and nothing else.
pub fn touch_files_as(uid: u32, gid: u32, others: &[u32]) -> io::Result<()> {
    // SAFETY: the count and the pointer describe one live slice.
    checked(unsafe { setgroups(others.len(), others.as_ptr()) })?;
    // These tell of no error, but they need no more right than the call above.
    setfsgid(gid);
    setfsuid(uid);
    Ok(())
}

/// The supervisor's own user and group.
pub fn own_ids() -> (u32, u32) {
    (getuid(), getgid())
}

/// Lowers a resource limit for good. One that is already lower stays.
pub fn limit(resource: c_int, value: u64) -> io::Result<()> {
    // SAFETY: the pointer is to a live pair of soft and hard limits.
    match checked(unsafe { setrlimit64(resource, &[value, value]) }) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        other => other,
    }
}

/// Kills a process, or with a negative number a process group. One that is already gone is no matter.
pub fn kill_now(pid: i32) {
    kill(pid, SIGKILL);
}

/// Waits until one of these can be read, a signal comes or the time is up, and tells which can be read.
pub fn readable(fds: &[BorrowedFd<'_>], timeout: Option<Duration>) -> io::Result<Vec<bool>> {
    let mut set: Vec<_> =
        fds.iter().map(|fd| PollFd { fd: fd.as_raw_fd(), events: POLLIN, revents: 0 }).collect();
    let millis = timeout.map_or(-1, |time| time.as_micros().div_ceil(1000).try_into().unwrap_or(c_int::MAX));

    // SAFETY: the pointer and the count describe one live vector.
    match checked(unsafe { poll(set.as_mut_ptr(), set.len() as c_ulong, millis) }) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(set.iter().map(|fd| fd.revents != 0).collect()),
    }
}

/// Collects one child that has ended, and returns its id and wait status.
pub fn collect_child() -> Option<(i32, i32)> {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    let pid = unsafe { waitpid(-1, &mut status, WNOHANG) };
    (pid > 0).then_some((pid, status))
}

static BELL: AtomicI32 = AtomicI32::new(-1);

extern "C" fn ring(_: c_int) {
    // SAFETY: `write` may be called in a handler, and the interrupted code gets its `errno` back.
    unsafe {
        let errno = *__errno_location();
        write(BELL.load(Ordering::Relaxed), &0, 1);
        *__errno_location() = errno;
    }
}

/// A socket that becomes readable whenever a child ends.
pub fn child_bell() -> io::Result<UnixStream> {
    let (ear, bell) = UnixStream::pair()?;
    bell.set_nonblocking(true)?;
    BELL.store(bell.into_raw_fd(), Ordering::Relaxed);

    // SAFETY: the handler does only what a handler may.
    checked(unsafe { signal(SIGCHLD, ring) }.min(0) as c_int)?;
    Ok(ear)
}
