//! What processes and folders use, as the kernel tells it.

use std::{fs, path::Path, thread, time::Duration};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use walkdir::WalkDir;

/// The unit of a process's times, which Linux fixes for every program.
const TICKS_A_SECOND: f64 = 100.0;

fn status_megabytes(pid: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0 / 1e6)
}

/// Its resident memory, if it lives.
pub(crate) fn megabytes(pid: u32) -> Option<f64> {
    status_megabytes(pid, "VmRSS:")
}

/// The most resident memory that it has had, if it lives.
pub(crate) fn peak_megabytes(pid: u32) -> Option<f64> {
    status_megabytes(pid, "VmHWM:")
}

/// The memory of a process and all its living descendants. A page that several processes share counts once.
pub(crate) fn shared_megabytes_below(pid: u32) -> f64 {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
    let Some(line) = rollup.lines().find_map(|line| line.strip_prefix("Pss:")) else { return 0.0 };
    let own = line.split_whitespace().next().unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6;
    own + children(pid).into_iter().map(shared_megabytes_below).sum::<f64>()
}

/// Its user and system time, without its children's.
pub(crate) fn cpu_seconds(pid: u32) -> f64 {
    times(pid, 11)
}

/// The user and system time of the children that this process has waited for, and of their descendants.
pub(crate) fn cpu_seconds_of_ended_children() -> f64 {
    times(std::process::id(), 13)
}

/// The sum of two times that stand so many fields after a process's name.
fn times(pid: u32, field: usize) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let times = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(field).take(2);
    times.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}

/// The child is left uncollected, since its times would go with it.
pub(crate) fn sample_until_it_ends(child: u32, interval: Duration, mut sample: impl FnMut(u32)) {
    let pid = Pid::from_raw(child as i32).unwrap();
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    while waitid(WaitId::Pid(pid), options).unwrap().is_none() {
        sample(child);
        thread::sleep(interval);
    }
}

pub(crate) fn descriptors(pid: u32) -> f64 {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as f64
}

pub(crate) fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    lists.split_whitespace().map(|child| child.parse().unwrap()).collect()
}

/// The size of the files below a folder.
pub(crate) fn bytes_in(folder: &Path) -> f64 {
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.flat_map(|file| file.metadata()).map(|metadata| metadata.len()).sum::<u64>() as f64
}
