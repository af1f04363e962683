//! Control groups, which bound a whole `local` sandbox where this user may make them.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::backend::Spec;

const ROOT: &str = "/sys/fs/cgroup";

/// The scheduler's default period, in microseconds.
const CPU_PERIOD: f64 = 100_000.0;

/// Version 1 writes a larger number than this for no limit.
const UNLIMITED_BYTES: u64 = 1 << 62;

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
    /// The one that counts its memory.
    pub(crate) memory: Option<PathBuf>,
    /// The files that a process writes `0` to, to join.
    pub(crate) join_files: Vec<PathBuf>,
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

    /// Makes a sandbox's groups, first writing their paths to `list` for a reaper.
    pub(crate) fn create(&self, spec: &Spec, list: &Path) -> io::Result<Group> {
        let (name, has_cpus) = (&spec.name, spec.environment.cpus.is_some());
        let needed = || self.0.iter().filter(|parent| parent.controller != Controller::Cpu || has_cpus);

        let mut group = Group::default();
        for parent in needed() {
            let folder = parent.folder.join(name);
            if parent.controller == Controller::Memory {
                group.memory = Some(folder.clone());
            }
            if !group.folders.contains(&folder) {
                // In version 1, moving one thread is far quicker than moving a process.
                group.join_files.push(folder.join(if parent.is_unified { "cgroup.procs" } else { "tasks" }));
                group.folders.push(folder);
            }
        }
        fs::write(
            list,
            group.folders.iter().map(|folder| format!("{}\n", folder.display())).collect::<String>(),
        )?;

        group.folders.iter().try_for_each(fs::create_dir)?;
        needed().try_for_each(|parent| parent.limit(&parent.folder.join(name), spec))?;
        Ok(group)
    }
}

impl Parent {
    fn find(controller: Controller, membership: &str) -> Option<Self> {
        let (own, is_unified) = own_group(controller, membership)?;
        if !is_unified {
            return Some(Self { controller, folder: own, is_unified });
        }

        // In version 2 a group with processes cannot have limited children, so ours go beside our own.
        let folder = own.parent().filter(|parent| parent.starts_with(ROOT))?.to_owned();
        let offered = fs::read_to_string(folder.join("cgroup.subtree_control")).ok()?;
        offered.split_whitespace().any(|name| name == controller.name()).then_some(Self {
            controller,
            folder,
            is_unified: true,
        })
    }

    fn limit(&self, group: &Path, spec: &Spec) -> io::Result<()> {
        let set = |file: &str, value: u64| fs::write(group.join(file), value.to_string());
        // The files for swap exist only where the kernel accounts for it.
        let set_if_there =
            |file: &str, value: u64| if group.join(file).exists() { set(file, value) } else { Ok(()) };
        let quota = (spec.environment.cpus.unwrap_or(1.0) * CPU_PERIOD) as u64;

        match (self.controller, self.is_unified) {
            (Controller::Memory, true) => {
                set("memory.max", spec.kernel_memory()).and(set_if_there("memory.swap.max", 0))
            }
            (Controller::Memory, false) => {
                set("memory.limit_in_bytes", spec.kernel_memory())?;
                set_if_there("memory.memsw.limit_in_bytes", spec.kernel_memory())
            }
            (Controller::Pids, _) => set("pids.max", spec.kernel_processes()),
            (Controller::Cpu, true) => set("cpu.max", quota).and(set("cpu.weight", 100 * spec.cpu_weight())),
            (Controller::Cpu, false) => {
                set("cpu.cfs_quota_us", quota).and(set("cpu.shares", 1024 * spec.cpu_weight()))
            }
        }
    }
}

impl Group {
    /// Whether the kernel has killed one of its processes for want of memory.
    pub(crate) fn ran_out_of_memory(&self) -> bool {
        let Some(folder) = &self.memory else { return false };
        let files = ["memory.events", "memory.oom_control"].map(|name| fs::read_to_string(folder.join(name)));
        files.iter().flatten().any(|text| field(text, "oom_kill").is_some_and(|count| count > 0))
    }
}

/// The bytes that this process and its children can still take: the machine's, or fewer if a group around them is limited.
pub(crate) fn available_memory() -> u64 {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let membership = read("/proc/self/cgroup".as_ref());
    let own = own_group(Controller::Memory, &membership);

    let groups = own.iter().flat_map(|(own, _)| own.ancestors()).take_while(|group| group.starts_with(ROOT));
    let room_in_groups = groups.filter_map(|group| {
        let limit = read(&group.join("memory.max")) + &read(&group.join("memory.limit_in_bytes"));
        let limit = limit.trim().parse::<u64>().ok().filter(|limit| *limit < UNLIMITED_BYTES)?;
        let stat = read(&group.join("memory.stat"));
        let private = field(&stat, "anon").or(field(&stat, "total_rss"))?;
        Some(
            limit
                .saturating_sub(private + field(&stat, "total_shmem").or(field(&stat, "shmem")).unwrap_or(0)),
        )
    });
    let on_machine = field(&read("/proc/meminfo".as_ref()), "MemAvailable:").map(|kib| kib << 10);
    room_in_groups.chain(on_machine).min().unwrap_or(u64::MAX)
}

fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| if words.next()? == name { words.next()?.parse().ok() } else { None })
}

/// The folder of this process's group for a controller, and whether that is of version 2.
fn own_group(controller: Controller, membership: &str) -> Option<(PathBuf, bool)> {
    let mut lines = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    if let Some((_, own)) =
        lines.clone().find(|(names, _)| names.split(',').any(|name| name == controller.name()))
    {
        return Some((Path::new(ROOT).join(controller.name()).join(own), false));
    }
    let (_, own) = lines.find(|(names, _)| names.is_empty())?;
    Some((Path::new(ROOT).join(own), true))
}

/// Removes the groups that a list names.
pub(crate) async fn remove(list: &Path) -> io::Result<()> {
    for folder in fs::read_to_string(list).unwrap_or_default().lines() {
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
