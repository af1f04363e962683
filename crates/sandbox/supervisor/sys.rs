//! The few calls into the C library that the standard library lacks.

#![allow(unsafe_code, reason = "the supervisor is built without any crate, so it declares these itself")]

use std::{
    ffi::{CStr, CString, OsStr, c_char, c_int, c_short, c_ulong},
    fs::File,
    io,
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd},
        unix::{ffi::OsStrExt, net::UnixStream, process::CommandExt},
    },
    process::Command,
    ptr,
    sync::atomic::{AtomicI32, Ordering},
    time::Duration,
};

// These values, and the layouts below, are those of both x86-64 and AArch64.
pub const RLIMIT_CORE: c_int = 4;
pub const RLIMIT_NPROC: c_int = 6;
pub const ENOEXEC: c_int = 8;
const SIGKILL: c_int = 9;
const SIGCHLD: c_int = 17;
pub const SIGCONT: c_int = 18;
pub const SIGSTOP: c_int = 19;
const PRIO_PROCESS: c_int = 0;
const PRIO_PGRP: c_int = 1;
const AF_NETLINK: c_int = 16;
const SOCK_RAW: c_int = 3;
const ST_RDONLY: u64 = 1;
const POLLIN: c_short = 1;
const POLLOUT: c_short = 4;
const WNOHANG: c_int = 1;
const PR_SET_DUMPABLE: c_int = 4;
const CLONE_NEWNS: c_int = 0x20000;
const MS_REC: c_ulong = 0x4000;
const MS_SLAVE: c_ulong = 0x80000;

#[repr(C)]
struct PollFd {
    fd: c_int,
    events: c_short,
    revents: c_short,
}

#[repr(C)]
#[derive(Default)]
struct StatVfs {
    _block_size: u64,
    fragment_size: u64,
    blocks: u64,
    _free_blocks: u64,
    available_blocks: u64,
    files: u64,
    _free_files: u64,
    available_files: u64,
    _id: u64,
    flags: u64,
    _rest: [u64; 6],
}

#[repr(C)]
#[derive(Default)]
struct ResourceUsage {
    _times: [i64; 4],
    max_resident_kib: i64,
    _rest: [i64; 29],
}

/// A disk's size and free space, in bytes.
#[derive(Clone, Copy)]
pub struct Disk {
    pub size: u64,
    pub free: u64,
}

/// A child that has ended.
pub struct Ended {
    pub pid: i32,
    pub wait_status: i32,
    /// The most that it, or any one descendant that it waited for, held in memory, in bytes.
    pub peak_memory: u64,
}

unsafe extern "C" {
    safe fn setpriority(which: c_int, who: u32, niceness: c_int) -> c_int;
    safe fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int;
    fn statvfs(path: *const c_char, found: *mut StatVfs) -> c_int;
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn setuid(uid: u32) -> c_int;
    safe fn setgid(gid: u32) -> c_int;
    safe fn setfsuid(uid: u32) -> c_int;
    safe fn setfsgid(gid: u32) -> c_int;
    safe fn unshare(flags: c_int) -> c_int;
    fn mount(
        source: *const c_char,
        target: *const c_char,
        kind: *const c_char,
        flags: c_ulong,
        options: *const c_char,
    ) -> c_int;
    safe fn getuid() -> u32;
    safe fn getgid() -> u32;
    fn setgroups(count: usize, groups: *const u32) -> c_int;
    fn poll(fds: *mut PollFd, count: c_ulong, timeout: c_int) -> c_int;
    fn wait4(pid: c_int, status: *mut c_int, options: c_int, usage: *mut ResourceUsage) -> c_int;
    fn setrlimit(resource: c_int, limits: *const [u64; 2]) -> c_int;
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

/// Has a command give up root in the same way, once it has forked. Only until then may its niceness be set.
pub fn start_as(command: &mut Command, uid: u32, gid: u32, others: Vec<u32>, niceness: i32) {
    let prepare = move || {
        setpriority(PRIO_PROCESS, 0, niceness);
        become_user(uid, gid, &others)
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(prepare) };
}

/// Lowers the priority of a process group. One that is already lower stays.
pub fn renice(group: i32, niceness: i32) {
    setpriority(PRIO_PGRP, group as u32, niceness);
}

/// The disk that holds a path, if it can be written to and tells its size. One with no inode left has nothing free.
pub fn writable_disk(path: &CStr) -> Option<Disk> {
    let mut found = StatVfs::default();
    // SAFETY: the path ends with a zero, and the pointer is to a live value of at least the C structure's size.
    checked(unsafe { statvfs(path.as_ptr(), &mut found) }).ok()?;
    if found.flags & ST_RDONLY != 0 || found.blocks == 0 {
        return None;
    }
    let has_inodes = found.files == 0 || found.available_files > 0;
    let free_blocks = if has_inodes { found.available_blocks } else { 0 };
    let bytes = |blocks: u64| blocks.saturating_mul(found.fragment_size);
    Some(Disk { size: bytes(found.blocks), free: bytes(free_blocks) })
}

/// Gives this process a mount namespace of its own, from which no mount spreads to the host's.
pub fn separate_mounts() -> io::Result<()> {
    checked(unshare(CLONE_NEWNS))?;
    // SAFETY: the path ends with a zero, and a change of propagation reads no other pointer.
    checked(unsafe { mount(ptr::null(), c"/".as_ptr(), ptr::null(), MS_REC | MS_SLAVE, ptr::null()) })
}

/// Mounts an overlay file system on a folder.
pub fn mount_overlay(folder: &OsStr, options: &OsStr) -> io::Result<()> {
    let folder = CString::new(folder.as_bytes())?;
    let options = CString::new(options.as_bytes())?;
    // SAFETY: each pointer is to a live string that ends with a zero.
    checked(unsafe { mount(c"overlay".as_ptr(), folder.as_ptr(), c"overlay".as_ptr(), 0, options.as_ptr()) })
}

/// A socket for changing the network's routes.
pub fn routing_socket() -> io::Result<File> {
    let fd = socket(AF_NETLINK, SOCK_RAW, 0);
    checked(fd)?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd) })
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
    match checked(unsafe { setrlimit(resource, &[value, value]) }) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        other => other,
    }
}

/// Kills a process, or with a negative number a process group. One that is already gone is no matter.
pub fn kill_now(pid: i32) {
    kill(pid, SIGKILL);
}

/// Signals every process of the sandbox but the supervisor, in one step that no fork escapes.
pub fn signal_all(signal: c_int) {
    kill(-1, signal);
}

/// What a descriptor is waited on for.
#[derive(Clone, Copy)]
pub struct Interest {
    pub reads: bool,
    pub writes: bool,
}

impl Interest {
    pub const READ: Self = Self { reads: true, writes: false };
}

/// Waits until one of these can be read, a signal comes or the time is up, and tells which can be read.
pub fn readable(fds: &[BorrowedFd<'_>], timeout: Option<Duration>) -> io::Result<Vec<bool>> {
    ready(&Vec::from_iter(fds.iter().map(|fd| (*fd, Interest::READ))), timeout)
}

/// The same, for any interest.
pub fn ready(waits: &[(BorrowedFd<'_>, Interest)], timeout: Option<Duration>) -> io::Result<Vec<bool>> {
    let entry = |(fd, Interest { reads, writes }): &(BorrowedFd<'_>, Interest)| {
        let events = if *reads { POLLIN } else { 0 } | if *writes { POLLOUT } else { 0 };
        // A socket that has hung up is always ready, unless its descriptor is negative.
        PollFd { fd: if events == 0 { -1 } else { fd.as_raw_fd() }, events, revents: 0 }
    };
    let mut set: Vec<_> = waits.iter().map(entry).collect();
    let millis = timeout.map_or(-1, |time| time.as_micros().div_ceil(1000).try_into().unwrap_or(c_int::MAX));

    // SAFETY: the pointer and the count describe one live vector.
    match checked(unsafe { poll(set.as_mut_ptr(), set.len() as c_ulong, millis) }) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(set.iter().map(|fd| fd.revents != 0).collect()),
    }
}

/// Collects one child that has ended. It fails if there are no children at all.
pub fn collect_child() -> io::Result<Option<Ended>> {
    let (mut wait_status, mut usage) = (0, ResourceUsage::default());
    // SAFETY: both pointers are to live values of at least the size that the C library writes.
    let pid = unsafe { wait4(-1, &mut wait_status, WNOHANG, &mut usage) };
    checked(pid)?;
    Ok((pid > 0).then_some(Ended { pid, wait_status, peak_memory: (usage.max_resident_kib as u64) << 10 }))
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
