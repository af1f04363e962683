//! Holds a sandbox to its task's limits on memory and processes, and watches its disk.
//!
//! The kernel's own limits act differently from one backend to the next: a pod's may end the whole sandbox, and
//! a user with no control groups has none. So the supervisor enforces the limits, and the kernel's stand higher.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::{
    memory::{Meter, OomCounts},
    messages::{MEMORY_HEADROOM_BYTES, Usage},
    processes,
    sys::{self, Disk},
};

/// Faster than programs fill memory or a disk, in bytes a second. The next check comes before they could.
const FASTEST_FILL: f64 = 16e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);

/// How often processes are counted, and so the longest pause.
const COUNT_INTERVAL: Duration = Duration::from_millis(100);

/// Without a control group, measuring takes longer the more there is. It gets one part in so many of the time.
const PAUSES_PER_MEASUREMENT: u32 = 10;
const LONGEST_MEASURING_PAUSE: Duration = Duration::from_millis(500);

pub struct Limits {
    memory: u64,
    processes: u64,
    meter: Meter,
    usage: Usage,
    free_at_start: u64,
    ooms: OomCounts,
    /// Whether it has been seen at its limit on memory since the last report.
    was_full: bool,
    /// A process that was killed for its memory, which is not free until it has ended.
    dying: Option<i32>,
    next_check: Instant,
    next_count: Instant,
}

impl Limits {
    pub fn new(memory: u64, processes: u64) -> Self {
        let meter = Meter::new(memory);
        Self {
            memory,
            processes,
            ooms: meter.oom_counts(),
            meter,
            usage: Usage { least_free_disk: u64::MAX, ..Usage::default() },
            free_at_start: 0,
            was_full: false,
            dying: None,
            next_check: Instant::now(),
            next_count: Instant::now(),
        }
    }

    /// Notes how things stand as a command starts.
    pub fn start_command(&mut self) {
        self.usage.least_free_disk = u64::MAX;
        self.free_at_start = self.check_disk();
        self.usage.peak_processes = self.usage.peak_processes.max(1);
        self.next_check = Instant::now() + SHORTEST_PAUSE;
        if !self.meter.has_cgroup() {
            self.ooms = self.meter.oom_counts();
        }
    }

    /// Notes the peak memory of a process that has ended, which may have come and gone between two checks.
    pub fn note_peak(&mut self, bytes: u64) {
        self.usage.peak_memory = self.usage.peak_memory.max(bytes);
        self.was_full |= bytes > self.memory;
    }

    /// The time until the next check is due.
    pub fn pause(&self) -> Duration {
        self.next_check.saturating_duration_since(Instant::now())
    }

    /// Kills what is over a limit, if a check is due, and says why for the command's output.
    pub fn enforce(&mut self) -> Option<String> {
        let now = Instant::now();
        if now < self.next_check {
            return None;
        }
        let used = self.meter.used();
        let measuring = (now.elapsed() * PAUSES_PER_MEASUREMENT).min(LONGEST_MEASURING_PAUSE);
        self.note_peak(used);

        let room =
            self.memory.saturating_add(MEMORY_HEADROOM_BYTES).saturating_sub(used).min(self.check_disk());
        let pause = Duration::from_secs_f64(room as f64 / FASTEST_FILL).clamp(SHORTEST_PAUSE, COUNT_INTERVAL);
        self.next_check = now + if self.meter.has_cgroup() { pause } else { pause.max(measuring) };

        if (now >= self.next_count || used > self.memory) && self.kill_excess_processes() {
            return Some(format!("\n[killed: the sandbox is limited to {} processes]\n", self.processes));
        }
        if used > self.memory && self.kill_largest() {
            return Some(format!(
                "\n[killed: the sandbox is limited to {} MiB of memory]\n",
                self.memory >> 20
            ));
        }
        None
    }

    /// What has been used. The machine's own count of kills is taken for this sandbox's only if its command failed.
    pub fn report(&mut self, has_failed: bool) -> Usage {
        self.check_disk();
        let mut usage = Usage { available_memory: self.meter.available(), ..self.usage };
        usage.disk_growth = self.free_at_start.saturating_sub(usage.least_free_disk);

        if self.meter.has_cgroup() || has_failed {
            let ooms = self.meter.oom_counts();
            if !self.was_full && ooms.at_own_limit == self.ooms.at_own_limit {
                usage.host_kills = ooms.kills.saturating_sub(self.ooms.kills);
            }
            self.ooms = ooms;
        }
        self.was_full = false;
        usage
    }

    /// The bytes that are free on the fullest disk that commands write to.
    fn check_disk(&mut self) -> u64 {
        let disks = [c".", c"/tmp", c"/"].into_iter().filter_map(sys::writable_disk);
        let Some(Disk { size, free }) = disks.min_by_key(|disk| disk.free) else { return u64::MAX };
        self.usage.disk_size = size;
        self.usage.least_free_disk = self.usage.least_free_disk.min(free);
        free
    }

    fn kill_largest(&mut self) -> bool {
        if self.dying.and_then(processes::inspect).is_some_and(|process| !process.is_zombie) {
            return false;
        }
        let largest = processes::of_commands().into_iter().max_by_key(|(_, process)| process.resident_pages);
        self.dying = largest.map(|(pid, _)| pid);
        self.dying.inspect(|pid| sys::kill_now(*pid)).is_some()
    }

    /// If there are too many threads, kills the largest process groups until there are not.
    fn kill_excess_processes(&mut self) -> bool {
        self.next_count = Instant::now() + COUNT_INTERVAL;
        let threads = processes::of_commands().values().map(|process| process.threads).sum();
        self.usage.peak_processes = self.usage.peak_processes.max(threads);
        if threads <= self.processes {
            return false;
        }

        // What forks without end would outrun a count, unless it is stopped first.
        sys::signal_all(sys::SIGSTOP);
        let mut groups = HashMap::<i32, u64>::new();
        for process in processes::of_commands().values() {
            *groups.entry(process.group).or_default() += process.threads;
        }
        let mut groups: Vec<_> = groups.into_iter().map(|(group, threads)| (threads, group)).collect();
        groups.sort_unstable();

        let mut left: u64 = groups.iter().map(|(threads, _)| threads).sum();
        let mut killed = Vec::new();
        while left > self.processes
            && let Some((threads, group)) = groups.pop()
        {
            sys::kill_now(-group);
            killed.push(group);
            left -= threads;
        }
        sys::signal_all(sys::SIGCONT);

        // Those that are still ending would count against the next command.
        processes::wait_for_groups(&killed);
        !killed.is_empty()
    }
}
