//! Counts a sandbox's processes, and kills a command's, sparing those of earlier commands.

use std::{
    collections::{HashMap, HashSet},
    fs, io, thread,
    time::Duration,
};

use crate::sys;

/// Killing races with forking, so it is repeated, this often at most and with this pause.
const PASSES: usize = 1000;
const PAUSE: Duration = Duration::from_millis(2);

pub struct Process {
    /// For a relay, which is started from outside the sandbox, it is 0.
    pub parent: i32,
    pub group: i32,
    /// In clock ticks since boot.
    started: u64,
    pub threads: u64,
    pub resident_pages: u64,
    /// Whether it has ended, and only waits to be collected.
    pub is_zombie: bool,
}

/// The live processes that commands have started.
pub fn of_commands() -> HashMap<i32, Process> {
    let mut all = census().unwrap_or_default();
    all.retain(|_, process| process.parent != 0 && !process.is_zombie);
    all
}

/// A name for each live child of process 1, which no later process shares.
pub fn background() -> io::Result<Vec<Vec<u8>>> {
    let children = census()?.into_iter().filter(|(_, process)| process.parent == 1 && !process.is_zombie);
    Ok(children.map(|(pid, process)| format!("{pid} {}", process.started).into()).collect())
}

/// Kills the tree of a child that has not been collected.
///
/// A descendant that left its session, or whose parent died, cannot be told by its group or its parent.
/// But it has become a child of process 1, and one that is younger than the command.
pub fn kill_tree(command: i32) -> io::Result<()> {
    let born = (inspect(command).map_or(u64::MAX, |process| process.started), command);
    sys::kill_now(-command);
    kill_where(|all, pid| eldest_ancestor(all, pid).is_some_and(|eldest| eldest >= born))
}

/// Kills a child that has not been collected, and those that still descend from it. What they have left in the
/// background goes on.
pub fn kill_descendants(command: i32) -> io::Result<()> {
    // A process loses its line when its parent dies, so the doomed are remembered.
    let mut known = HashSet::from([command]);
    kill_where(|all, pid| {
        let is_doomed = lineage(all, pid).any(|ancestor| known.contains(&ancestor));
        known.extend(is_doomed.then_some(pid));
        is_doomed
    })
}

/// Waits until the processes of some groups, which have been killed, have all ended.
pub fn wait_for_groups(groups: &[i32]) {
    for _ in 0..PASSES {
        if !of_commands().values().any(|process| groups.contains(&process.group)) {
            return;
        }
        thread::sleep(PAUSE);
    }
}

fn kill_where(mut is_doomed: impl FnMut(&HashMap<i32, Process>, i32) -> bool) -> io::Result<()> {
    for _ in 0..PASSES {
        let all = census()?;
        let doomed: Vec<_> = all.keys().filter(|pid| is_doomed(&all, **pid)).collect();
        if doomed.is_empty() {
            break;
        }

        for pid in doomed {
            sys::kill_now(*pid);
        }
        thread::sleep(PAUSE);
        while let Ok(Some(_)) = sys::collect_child() {}
    }
    Ok(())
}

/// The start and id of the child of process 1 that a process descends from, or is.
fn eldest_ancestor(all: &HashMap<i32, Process>, pid: i32) -> Option<(u64, i32)> {
    lineage(all, pid)
        .find_map(|pid| all.get(&pid).filter(|process| process.parent == 1).map(|it| (it.started, pid)))
}

/// A process, its parent, and so on.
fn lineage(all: &HashMap<i32, Process>, pid: i32) -> impl Iterator<Item = i32> {
    std::iter::successors(Some(pid), |pid| all.get(pid).map(|process| process.parent)).take(all.len())
}

fn census() -> io::Result<HashMap<i32, Process>> {
    let pids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Ok(pids.filter_map(|pid| Some((pid, inspect(pid)?))).collect())
}

pub fn inspect(pid: i32) -> Option<Process> {
    // The second field is the program's name, which may hold any byte.
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let fields: Vec<_> = str::from_utf8(after_name).ok()?.split_whitespace().collect();
    let threads = fields.get(17)?.parse().ok()?;
    Some(Process {
        parent: fields.get(1)?.parse().ok()?,
        group: fields.get(2)?.parse().ok()?,
        started: fields.get(19)?.parse().ok()?,
        threads,
        resident_pages: fields.get(21)?.parse().ok()?,
        is_zombie: fields[0] == "Z" && threads <= 1,
    })
}
