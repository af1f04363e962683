//! A machine that runs short, is slow or loses its network is never scored against a model.

use std::{
    fs,
    io::Write,
    net::TcpListener,
    path::{Path, PathBuf},
    thread,
};

use loopyard_testkit::{ModelServer, Say};

use crate::{
    harbor::{self, VERIFIER},
    project::{FIX_COMMAND, Project, SOLO, diligent, fields},
};

fn results(project: &Project) -> Vec<String> {
    project.rows("").iter().map(|row| fields(row, "verdict attempts")).collect()
}

/// A control group of version 1 that stands for a small machine.
struct SmallMachine(PathBuf);

impl SmallMachine {
    fn new(bytes: u64) -> Option<Self> {
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = membership.lines().find_map(|line| line.split_once(":memory:/"))?.1;
        let folder = Path::new("/sys/fs/cgroup/memory")
            .join(own)
            .join(format!("small-{}-{bytes}", std::process::id()));
        fs::create_dir(&folder).ok()?;
        fs::write(folder.join("memory.limit_in_bytes"), bytes.to_string()).unwrap();
        Some(Self(folder))
    }

    /// The start of a command line that runs in it.
    fn wrapper(&self, project: &Project) -> &'static str {
        project.0.write("enter.sh", format!("echo $$ > {}/cgroup.procs; exec \"$@\"", self.0.display()));
        "sh enter.sh"
    }
}

impl Drop for SmallMachine {
    fn drop(&mut self) {
        drop(fs::remove_dir(&self.0));
    }
}

fn holding(mib: u32) -> String {
    format!("/usr/bin/python3 -c \"import time; held = bytes([1]) * ({mib} << 20); time.sleep(1)\"")
}

#[test]
fn tests_that_do_not_all_fit_in_the_machines_memory_take_turns() {
    let Some(machine) = SmallMachine::new(800 << 20) else {
        return eprintln!("SKIPPED: it needs root and cgroup v1");
    };
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "repeats = 4", SOLO);
    project.0.write("tasks/one/grading/check.sh", format!("{} && grep -q mended answer", holding(300)));

    project.run_under(machine.wrapper(&project), "run sweep.toml").expect(0);

    assert_eq!(results(&project), ["passed 1"; 4]);
    let resources = &project.rows("")[0]["resources"];
    assert_eq!(resources["memory_limit_bytes"], 2_u64 << 30);
    assert!(
        (300 << 20..400 << 20).contains(&resources["peak_memory_bytes"].as_u64().unwrap()),
        "{resources}"
    );
}

#[test]
fn a_kill_for_the_machines_want_of_memory_is_a_fault_and_one_at_the_tasks_limit_is_a_failure() {
    let Some(machine) = SmallMachine::new(600 << 20) else {
        return eprintln!("SKIPPED: it needs root and cgroup v1");
    };
    let server = ModelServer::start(|asked| match asked.turn() {
        0 => Say::bash(&format!("{FIX_COMMAND}; touch greedy")),
        _ => Say::text("Done."),
    });
    let project = Project::new(&server, "", SOLO);
    project.0.write(
        "tasks/one/grading/check.sh",
        format!("(test ! -e greedy || {}) && grep -q mended answer", holding(900)),
    );

    project.run_under(machine.wrapper(&project), "run sweep.toml").expect(3);
    assert!(
        fields(&project.rows("")[0], "verdict stop_detail").starts_with("null the machine ran out of memory")
    );

    project
        .0
        .write("tasks/one/task.toml", "[environment]\nmemory = '100MiB'\n[tests]\ncommand = 'sh check.sh'");
    project.run_under(machine.wrapper(&project), "run sweep.toml").expect(0);
    assert_eq!(results(&project), ["failed 1"]);
}

#[test]
fn tests_that_meet_a_full_disk_and_tidy_up_are_run_again_alone() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "repeats = 3", SOLO);
    let check =
        "head -c 170M /dev/zero > big; wrote=$?; sleep 1; rm big; test $wrote = 0 && grep -q mended answer";
    project.0.write("tasks/one/grading/check.sh", check);
    project.0.write(
        "small.sh",
        "mkdir -p home/scratch; mount -t tmpfs -o size=400m tmpfs home/scratch; exec \"$@\"",
    );

    project.run_under("unshare --map-root-user --mount sh small.sh", "run sweep.toml").expect(0);

    assert_eq!(results(&project), ["passed 1"; 3]);
}

/// A project whose tests first ask a server how things are, and do `trouble` when it says "down". `is_down` is given the
/// number of the run, from the first after the three controls.
fn troubled(server: &ModelServer, trouble: &str, is_down: fn(usize) -> bool) -> Project {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for (run, mut client) in listener.incoming().flatten().enumerate() {
            drop(client.write_all(if run >= 3 && is_down(run - 3) { b"down" } else { b"fine" }));
        }
    });

    let project = Project::new(server, "", SOLO);
    project.0.write(
        "tasks/one/task.toml",
        "[environment]\nnetwork = true\n[tests]\ncommand = 'bash check.sh'\ntimeout = '4s'",
    );
    let check =
        format!("if grep -q down < /dev/tcp/127.0.0.1/{port}; then {trouble}; fi; grep -q mended answer");
    project.0.write("tasks/one/grading/check.sh", check);
    project
}

#[test]
fn tests_that_time_out_are_killed_or_lose_their_network_are_run_until_the_solution_passes_beside_them() {
    for trouble in ["sleep 100", "kill -9 $$", "exit 1"] {
        let server = ModelServer::start(diligent);
        let project = troubled(&server, trouble, |run| run < 3);

        assert_eq!(fields(&project.only_row(), "verdict attempts"), "passed 1", "{trouble}");
        assert_eq!(server.calls(), 2);
    }
}

#[test]
fn work_that_hangs_while_the_solution_does_not_has_failed() {
    let server = ModelServer::start(|asked| {
        if asked.turn() == 0 { Say::bash(&format!("{FIX_COMMAND}; touch hang")) } else { Say::text("Done.") }
    });
    let project = Project::new(&server, "", SOLO);
    project.0.write(
        "tasks/one/task.toml",
        "[tests]\ncommand = 'test -e hang && sleep 100; sh check.sh'\ntimeout = '4s'",
    );

    assert_eq!(fields(&project.only_row(), "verdict attempts"), "failed 1");
}

#[test]
#[ignore = "needs Docker"]
fn a_verifier_that_lost_its_network_is_run_again_in_place() {
    let server = ModelServer::start(|asked| {
        if asked.turn() == 0 { Say::bash(&format!("{FIX_COMMAND}; touch /down")) } else { Say::text("Done.") }
    });
    let verifier =
        format!("if rm /down; then echo 'curl: (6) Could not resolve host'; exit 1; fi; {VERIFIER}");

    let project = harbor::project(&server, "", &verifier, SOLO);

    assert_eq!(fields(&project.only_row(), "verdict attempts"), "passed 1");
}
