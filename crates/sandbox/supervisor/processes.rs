//! Counts a sandbox's processes, and kills a command's, sparing those of earlier commands.

use std::{collections::HashMap, fs, io, thread, time::Duration};

use crate::sys;

/// Killing races with forking, so it is repeated, this often at most and with this pause.
const PASSES: usize = 1000;
const PAUSE: Duration = Duration::from_millis(2);

struct Process {
    parent: i32,
    /// In clock ticks since boot.
    started: u64,
    threads: u64,
}

/// How many threads the sandbox has.
pub fn threads() -> io::Result<u64> {
    Ok(census()?.values().map(|process| process.threads).sum())
}

/// Kills the tree of a child that has not been collected.
///
/// A descendant that left its session, or whose parent died, cannot be told by its group or its parent.
/// But it has become a child of process 1, and one that is younger than the command.
pub fn kill_tree(command: i32) -> io::Result<()> {
    let born = (inspect(command).map_or(u64::MAX, |process| process.started), command);
    sys::kill_now(-command);

    for _ in 0..PASSES {
        let all = census()?;
        let is_doomed = |pid: &&i32| eldest_ancestor(&all, **pid).is_some_and(|eldest| eldest >= born);
        let doomed: Vec<_> = all.keys().filter(is_doomed).collect();
        if doomed.is_empty() {
            break;
        }

        for pid in doomed {
            sys::kill_now(*pid);
        }
        thread::sleep(PAUSE);
        while sys::collect_child().is_some() {}
    }
    Ok(())
}

/// The start and id of the child of process 1 that a process descends from, or is.
fn eldest_ancestor(all: &HashMap<i32, Process>, pid: i32) -> Option<(u64, i32)> {
    let lineage = std::iter::successors(Some(pid), |pid| all.get(pid).map(|process| process.parent));
    lineage
        .take(all.len())
        .find_map(|pid| all.get(&pid).filter(|process| process.parent == 1).map(|it| (it.started, pid)))
}

fn census() -> io::Result<HashMap<i32, Process>> {
    let pids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Ok(pids.filter_map(|pid| Some((pid, inspect(pid)?))).collect())
}

fn inspect(pid: i32) -> Option<Process> {
    // The second field is the program's name, which may hold any byte.
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let fields: Vec<_> = str::from_utf8(after_name).ok()?.split_whitespace().collect();
    Some(Process {
        parent: fields.get(1)?.parse().ok()?,
        started: fields.get(19)?.parse().ok()?,
        threads: fields.get(17)?.parse().ok()?,
    })
}
