//! Measures a sandbox's memory, by its control group if that can be seen, and otherwise process by process.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use crate::{
    messages::{CGROUP_PATH, MEMORY_HEADROOM_BYTES},
    processes, sys,
};

/// The kernel's counts of the times that memory ran out.
#[derive(Clone, Copy, Default)]
pub struct OomCounts {
    pub kills: u64,
    /// The times that it was the sandbox's own group that was full.
    pub at_own_limit: u64,
}

/// More than the start of a file of counters that is needed after each command, in bytes.
const COUNTERS_BYTES: usize = 512;

pub struct Meter {
    /// These are read after every command, so they are kept open.
    machine: Option<File>,
    events: Option<File>,
    cgroup: Option<PathBuf>,
    limit: u64,
    /// Whether the kernel's limit is above the task's, so that the supervisor acts first.
    has_headroom: bool,
}

impl Meter {
    pub fn new(limit: u64) -> Self {
        // A container may also be shown its whole machine's group, which has another limit.
        let own_limit = |folder: PathBuf| {
            let texts = ["memory.max", "memory.limit_in_bytes"].map(|name| read(folder.join(name)));
            let found = texts.iter().find_map(|text| text.trim().parse::<u64>().ok())?;
            (found.abs_diff(limit) <= 2 * MEMORY_HEADROOM_BYTES).then_some((folder, found))
        };
        let folders = [CGROUP_PATH, "/sys/fs/cgroup", "/sys/fs/cgroup/memory"].map(PathBuf::from);
        let (cgroup, kernel_limit) = folders.into_iter().find_map(own_limit).unzip();
        let events = |folder: &PathBuf| {
            File::open(folder.join("memory.events"))
                .or_else(|_| File::open(folder.join("memory.oom_control")))
                .ok()
        };
        Self {
            machine: File::open("/proc/meminfo").ok(),
            events: cgroup.as_ref().and_then(events),
            cgroup,
            limit,
            has_headroom: kernel_limit.is_none_or(|found| found > limit),
        }
    }

    /// Whether [`Self::oom_counts`] are the sandbox's own, and not the whole machine's.
    pub fn has_cgroup(&self) -> bool {
        self.cgroup.is_some()
    }

    /// The bytes that the kernel cannot take back. The cache of files on disk is not among them.
    pub fn used(&self) -> u64 {
        let Some(folder) = &self.cgroup else { return self.used_by_processes() };
        let stat = read(folder.join("memory.stat"));
        field(&stat, "anon").or(field(&stat, "rss")).unwrap_or(0) + field(&stat, "shmem").unwrap_or(0)
    }

    fn used_by_processes(&self) -> u64 {
        let pids: Vec<_> = processes::of_commands().into_keys().collect();
        let in_files = sys::writable_disk(c"/dev/shm").map_or(0, |disk| disk.size - disk.free);
        let total = |measure: fn(i32) -> Option<(u64, u64)>| {
            let (private, shared): (Vec<_>, Vec<_>) = pids.iter().filter_map(|pid| measure(*pid)).unzip();
            private.iter().sum::<u64>() + in_files.max(shared.iter().sum())
        };

        // The quick sum counts a page once for each fork that shares it.
        match total(resident) {
            at_most if at_most <= self.limit => at_most,
            _ => total(|pid| proportional(pid).or_else(|| resident(pid))),
        }
    }

    pub fn oom_counts(&self) -> OomCounts {
        let text = match &self.cgroup {
            Some(_) => read_start(self.events.as_ref()),
            None => read("/proc/vmstat"),
        };
        let at_own_limit = field(&text, "oom").unwrap_or_else(|| self.times_full());
        OomCounts { kills: field(&text, "oom_kill").unwrap_or(0), at_own_limit }
    }

    /// What the whole machine has to spare, in bytes.
    pub fn available(&self) -> u64 {
        field(&read_start(self.machine.as_ref()), "MemAvailable:").map_or(u64::MAX, |kib| kib << 10)
    }

    /// Version 1 counts only the times that a group was full, even of cache. So that is a last resort.
    fn times_full(&self) -> u64 {
        let Some(folder) = self.cgroup.as_ref().filter(|_| !self.has_headroom) else { return 0 };
        let counts = ["memory.failcnt", "memory.memsw.failcnt"].map(|name| read(folder.join(name)));
        counts.iter().flat_map(|count| count.trim().parse::<u64>()).sum()
    }
}

/// A process's private and shared memory, in bytes.
fn resident(pid: i32) -> Option<(u64, u64)> {
    let status = read(format!("/proc/{pid}/status"));
    let private = field(&status, "RssAnon:").or(field(&status, "VmRSS:"))?;
    Some((private << 10, field(&status, "RssShmem:").unwrap_or(0) << 10))
}

/// The same, with each page divided among the processes that have it.
fn proportional(pid: i32) -> Option<(u64, u64)> {
    let sums = read(format!("/proc/{pid}/smaps_rollup"));
    Some((field(&sums, "Pss_Anon:")? << 10, field(&sums, "Pss_Shmem:")? << 10))
}

/// A process may name itself with any bytes.
fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn read_start(file: Option<&File>) -> String {
    let mut start = [0; COUNTERS_BYTES];
    let count = file.and_then(|file| file.read_at(&mut start, 0).ok()).unwrap_or(0);
    String::from_utf8_lossy(&start[..count]).into_owned()
}

fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| if words.next()? == name { words.next()?.parse().ok() } else { None })
}
