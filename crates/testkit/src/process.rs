//! Real processes, and waiting for conditions.

use std::{
    fs::{self, File},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::Folder;

/// Far longer than anything should take, even on a busy machine. It only keeps a broken test from hanging.
const DEADLINE: Duration = Duration::from_secs(180);

/// Waits until a function gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = look() {
            return value;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// The ids of the processes on this machine whose command line holds some text.
pub fn processes_mentioning(text: &str) -> Vec<u32> {
    let pids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let mentions = |pid: &u32| {
        fs::read(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|line| String::from_utf8_lossy(&line).contains(text))
    };
    pids.filter(mentions).collect()
}

/// A child process, which is killed when this is dropped.
pub struct Process {
    child: Child,
    streams: Folder,
}

impl Process {
    /// Starts it, keeping its output.
    pub fn start(command: &mut Command) -> Self {
        let streams = Folder::with(&[]);
        let file = |name| File::create(streams.join(name)).unwrap();
        let child = command.stdin(Stdio::null()).stdout(file("out")).stderr(file("err")).spawn();
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program())),
            streams,
        }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        self.streams.read("out")
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        self.streams.read("err")
    }

    /// Waits until its standard error holds some text, and returns the rest of that line.
    #[track_caller]
    pub fn wait_to_say(&mut self, text: &str) -> String {
        eventually(&format!("the process says `{text}`"), || {
            let has_ended = self.has_ended();
            let said = self
                .stderr()
                .split_once(text)
                .and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            assert!(said.is_some() || !has_ended, "it ended without saying `{text}`:\n{}", self.stderr());
            said
        })
    }

    /// Whether it has ended.
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for its exit status.
    #[track_caller]
    pub fn wait(&mut self) -> i32 {
        eventually("the process ends", || self.child.try_wait().unwrap()).code().unwrap_or(-1)
    }

    /// Waits for as long as it takes, for a process that has a deadline of its own.
    pub fn wait_patiently(&mut self) {
        self.child.wait().unwrap();
    }

    /// Sends it what Ctrl-C does.
    pub fn interrupt(&self) {
        self.signal(Signal::INT);
    }

    /// Sends it what Kubernetes does to stop a pod.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// Freezes it, as a cut in the network would seem to.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// Lets it go on.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("A process of the failed test said:\n{}", self.stderr());
        }
    }
}
