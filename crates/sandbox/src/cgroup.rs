//! Control groups, which bound a whole `local` sandbox where this user may make them.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use loopyard_core::Environment;

const ROOT: &str = "/sys/fs/cgroup";

/// The scheduler's default period, in microseconds.
const CPU_PERIOD: f64 = 100_000.0;

/// A group cannot be removed until the kernel has finished with its last process.
const REMOVAL_TRIES: u32 = 200;
const REMOVAL_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Controller {
    Memory,
    Pids,
    Cpu,
}

impl Controller {
    fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Pids => "pids",
            Self::Cpu => "cpu",
        }
    }
}

/// A folder in which groups with one controller can be made.
struct Parent {
    controller: Controller,
    folder: PathBuf,
    is_unified: bool,
}

/// The controllers that this process may use.
#[derive(Default)]
pub(crate) struct Cgroups(Vec<Parent>);

/// One sandbox's groups.
#[derive(Default)]
pub(crate) struct Group {
    folders: Vec<PathBuf>,
    /// The files that a process writes `0` to, to join.
    pub(crate) doors: Vec<PathBuf>,
}

impl Cgroups {
    pub(crate) fn find() -> Self {
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let parents = [Controller::Memory, Controller::Pids, Controller::Cpu]
            .into_iter()
            .filter_map(|controller| Parent::find(controller, &membership))
            .filter(|parent| rustix::fs::access(&parent.folder, rustix::fs::Access::WRITE_OK).is_ok());
        Self(parents.collect())
    }

    pub(crate) fn has(&self, controller: Controller) -> bool {
        self.0.iter().any(|parent| parent.controller == controller)
    }

    /// Makes a sandbox's groups, first listing them in `ledger` for a reaper.
    pub(crate) fn create(&self, name: &str, limits: &Environment, ledger: &Path) -> io::Result<Group> {
        let needed =
            || self.0.iter().filter(|parent| parent.controller != Controller::Cpu || limits.cpus.is_some());

        let mut group = Group::default();
        for parent in needed() {
            let folder = parent.folder.join(name);
            if !group.folders.contains(&folder) {
                // In version 1, moving one thread is far quicker than moving a process.
                group.doors.push(folder.join(if parent.is_unified { "cgroup.procs" } else { "tasks" }));
                group.folders.push(folder);
            }
        }
        fs::write(
            ledger,
            group.folders.iter().map(|folder| format!("{}\n", folder.display())).collect::<String>(),
        )?;

        group.folders.iter().try_for_each(fs::create_dir)?;
        needed().try_for_each(|parent| parent.limit(&parent.folder.join(name), limits))?;
        Ok(group)
    }
}

impl Parent {
    fn find(controller: Controller, membership: &str) -> Option<Self> {
        let mut lines = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));

        if let Some((_, own)) =
            lines.clone().find(|(names, _)| names.split(',').any(|name| name == controller.name()))
        {
            return Some(Self {
                controller,
                folder: Path::new(ROOT).join(controller.name()).join(own),
                is_unified: false,
            });
        }

        // In version 2 a group with processes cannot have limited children, so ours go beside our own.
        let (_, own) = lines.find(|(names, _)| names.is_empty())?;
        let folder = Path::new(ROOT).join(Path::new(own).parent()?);
        let offered = fs::read_to_string(folder.join("cgroup.subtree_control")).ok()?;
        offered.split_whitespace().any(|name| name == controller.name()).then_some(Self {
            controller,
            folder,
            is_unified: true,
        })
    }

    fn limit(&self, group: &Path, limits: &Environment) -> io::Result<()> {
        let set = |file: &str, value: u64| fs::write(group.join(file), value.to_string());
        // The files for swap exist only where the kernel accounts for it.
        let set_if_there =
            |file: &str, value: u64| if group.join(file).exists() { set(file, value) } else { Ok(()) };
        let quota = (limits.cpus.unwrap_or(1.0) * CPU_PERIOD) as u64;

        match (self.controller, self.is_unified) {
            (Controller::Memory, true) => {
                set("memory.max", limits.memory).and(set_if_there("memory.swap.max", 0))
            }
            (Controller::Memory, false) => {
                set("memory.limit_in_bytes", limits.memory)?;
                set_if_there("memory.memsw.limit_in_bytes", limits.memory)
            }
            (Controller::Pids, _) => set("pids.max", limits.processes.into()),
            (Controller::Cpu, true) => set("cpu.max", quota),
            (Controller::Cpu, false) => set("cpu.cfs_quota_us", quota),
        }
    }
}

impl Group {
    /// Whether the kernel has killed one of its processes for want of memory.
    pub(crate) fn ran_out_of_memory(&self) -> bool {
        let files = self
            .folders
            .iter()
            .flat_map(|folder| ["memory.events", "memory.oom_control"].map(|it| folder.join(it)));
        let mut texts = files.filter_map(|file| fs::read_to_string(file).ok());
        texts.any(|text| {
            text.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
        })
    }
}

/// Removes the groups that a ledger lists.
pub(crate) async fn remove(ledger: &Path) -> io::Result<()> {
    for folder in fs::read_to_string(ledger).unwrap_or_default().lines() {
        let mut tries = 0;
        while let Err(error) = fs::remove_dir(folder) {
            tries += 1;
            match error.kind() {
                io::ErrorKind::NotFound => break,
                io::ErrorKind::ResourceBusy if tries < REMOVAL_TRIES => {
                    tokio::time::sleep(REMOVAL_PAUSE).await
                }
                _ => return Err(error),
            }
        }
    }
    Ok(())
}
