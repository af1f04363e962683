//! A throwaway folder with tasks and a sweep, and the processes that run it.

use std::{env, process::Command};

use loopyard_api::Client;
use loopyard_testkit::{Folder, Process, RedisServer, free_port, output_of};

use crate::model::Model;

pub(crate) const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts");

pub(crate) const SOLO: &str = "arms = [{ loop = 'solo', agent = 'scripted/model' }]";

pub(crate) struct Project {
    pub(crate) folder: Folder,
    providers: String,
}

/// A coordinator, and its Redis.
pub(crate) struct Cluster {
    pub(crate) coordinator: Process,
    pub(crate) redis: RedisServer,
    pub(crate) address: String,
    serve: Command,
}

impl Project {
    /// One with so many tasks, whose test command is trivial.
    pub(crate) fn new(model: &Model, tasks: usize) -> Self {
        let providers = format!(
            "providers.scripted.base_url = '{}'\nmodels.'scripted/model'.price = {{ input = 1, output = 1 }}\n",
            model.url()
        );
        let folder = Folder::with(&[("providers.toml", &providers)]);
        for task in 0..tasks {
            folder.write(&format!("tasks/{task}/task.toml"), "[tests]\ncommand = 'true'\n");
            folder
                .write(&format!("tasks/{task}/instruction.md"), format!("Run the commands of task {task}."));
            folder.write(&format!("tasks/{task}/workspace/answer.txt"), "The answer is 42.\n");
        }
        Self { folder, providers }
    }

    /// Gives the first task's workspace so many more files, each of 2 KB of its own.
    pub(crate) fn add_files(&self, files: usize) {
        for file in 0..files {
            let lines: String = (0..64).map(|_| format!("value = {:>23}\n", rand::random::<u64>())).collect();
            self.folder.write(&format!("tasks/0/workspace/{}/{file}.py", file / 100), lines);
        }
    }

    /// Writes `sweep.toml` for a server, with these keys.
    pub(crate) fn set_sweep(&self, keys: &str) {
        self.folder.write("sweep.toml", format!("tasks = ['tasks/*']\nkeep_unsound = true\n{keys}\n"));
    }

    /// The same, for a run with no server.
    pub(crate) fn set_own_sweep(&self, keys: &str) {
        self.set_sweep(&format!("{keys}\n{}", self.providers));
    }

    /// The binary that `scripts/bench` built, with the words of a line.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env::var_os("LOOPYARD").unwrap());
        command.args(line.split_whitespace()).current_dir(self.folder.path());
        // None of the user's own servers, keys and collectors is used.
        command.env_clear().env("PATH", env::var_os("PATH").unwrap()).env("LOOPYARD_HOME", "home");
        command
    }

    /// Runs a command on a cluster, which must succeed.
    pub(crate) fn ask(&self, cluster: &Cluster, line: &str) -> String {
        output_of(&mut self.command(&format!("{line} --server {}", cluster.address))).trim().into()
    }

    pub(crate) fn serve(&self) -> Cluster {
        self.serve_with(RedisServer::start(&[]), "")
    }

    pub(crate) fn serve_with(&self, redis: RedisServer, flags: &str) -> Cluster {
        let mut serve = self.command(&format!(
            "serve --listen 127.0.0.1:{} --providers providers.toml --redis {} {flags}",
            free_port(),
            redis.url()
        ));
        let mut coordinator = Process::start(&mut serve);
        Cluster { address: coordinator.wait_to_say("listening on "), coordinator, redis, serve }
    }

    /// Starts a worker, whose home is `workers/NAME`.
    pub(crate) fn worker(&self, cluster: &Cluster, name: &str, flags: &str) -> Process {
        let line =
            format!("worker --server {} --home workers/{name} --sandbox local {flags}", cluster.address);
        let mut worker = Process::start(&mut self.command(&line));
        worker.wait_to_say("ready for ");
        worker
    }
}

impl Cluster {
    /// A client with a connection of its own.
    pub(crate) fn client(&self) -> Client {
        Client::to(&self.address).unwrap()
    }

    /// Kills the coordinator, and starts another.
    pub(crate) fn crash(&mut self) {
        self.coordinator.kill();
        self.coordinator = Process::start(&mut self.serve);
    }
}

/// Has workers clean up and end.
pub(crate) fn stop(workers: impl IntoIterator<Item = Process>) {
    for mut worker in workers {
        worker.terminate();
        worker.wait();
    }
}
