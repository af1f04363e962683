//! A user's folder, with a quick task and a sweep, and the binary run in it.

use std::{fs, process::Command};

use loopyard_testkit::{
    Answer, Asked, Browser, Folder, ModelServer, Process, Say, eventually, processes_mentioning,
};
use serde_json::Value;

pub(crate) const SOLO: &str = "[[arms]]\nname = 'solo'\nloop = 'solo'\nagent = 'lab/agent'\n";

pub(crate) const CONTROLLED: &str =
    "[[arms]]\nloop = 'controlled'\nagent = 'lab/agent'\ncontroller = 'lab/controller'\n";

/// The command that makes the task pass.
pub(crate) const FIX_COMMAND: &str = "echo mended > answer";

/// A model that fixes the task, and hands back.
pub(crate) fn diligent(asked: &Asked) -> Say {
    if asked.turn() == 0 { Say::bash(FIX_COMMAND) } else { Say::text("Done.") }
}

/// A model that fixes only so many of the first [numbered tasks](Project::number_tasks).
pub(crate) fn able_for(tasks: usize, asked: &Asked) -> Say {
    if (0..tasks).any(|task| asked.mentions(&format!("[t{task}]"))) {
        diligent(asked)
    } else {
        Say::text("Done.")
    }
}

/// Who is asking, by the tools that it has.
pub(crate) fn role(asked: &Asked) -> &'static str {
    match asked.tools().len() {
        0 if asked.last().starts_with("<notes>") => "summariser",
        0 => "controller",
        3 => "reporter",
        _ => "agent",
    }
}

/// The result of an arm whose agent fixes the task in its first turn, and whose models then do as scripted.
pub(crate) fn after_a_good_edit<A: Into<Answer>>(
    arm: &str,
    then: impl Fn(&Asked) -> A + Send + Sync + 'static,
) -> (Value, Vec<Asked>) {
    let server = ModelServer::start(move |asked| {
        if asked.number == 0 { Say::bash(FIX_COMMAND).into() } else { then(asked).into() }
    });
    (Project::new(&server, "", arm).only_row(), server.asked())
}

pub(crate) fn ending(row: &Value) -> String {
    fields(row, "verdict success attempts stop stop_detail")
}

pub(crate) struct Project(pub(crate) Folder);

/// A command that has ended.
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    pub(crate) fn of(mut process: Process) -> Self {
        Self { status: process.wait(), out: process.stdout(), err: process.stderr() }
    }

    #[track_caller]
    pub(crate) fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(
            self.err.contains(text) || self.out.contains(text),
            "no `{text}` in:\n{}\n{}",
            self.out,
            self.err
        );
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

impl Project {
    /// A project whose sweep has these top-level keys and these arms. A usual call costs $0.003.
    pub(crate) fn new(server: &ModelServer, keys: &str, arms: &str) -> Self {
        let project = Self(Folder::with(&[]));
        project.add_task("one");
        project.set_sweep(&server.url(), keys, arms);
        project
    }

    /// A project of one solo arm, whose providers are in a file for `serve`.
    pub(crate) fn for_a_server(server: &ModelServer, keys: &str) -> Self {
        let project = Self::new(server, "", "");
        project.0.write("sweep.toml", format!("name = 'test'\ntasks = ['tasks/*']\n{keys}\n{SOLO}"));
        project.0.write("providers.toml", providers(&server.url()));
        project
    }

    pub(crate) fn add_task(&self, id: &str) {
        for (path, text) in [
            ("task.toml", "[tests]\ncommand = 'sh check.sh'\n"),
            ("instruction.md", "Mend the answer."),
            ("workspace/answer", "broken\n"),
            ("solution/answer", "mended\nsecret-solution\n"),
            ("grading/check.sh", "grep -q mended answer # secret-test\n"),
        ] {
            self.0.write(&format!("tasks/{id}/{path}"), text);
        }
    }

    /// Adds tasks named `t0` and on, each of whose instructions holds its id in brackets.
    pub(crate) fn number_tasks(&self, count: usize) {
        fs::remove_dir_all(self.0.join("tasks/one")).unwrap();
        for id in (0..count).map(|task| format!("t{task}")) {
            self.add_task(&id);
            self.0.write(&format!("tasks/{id}/instruction.md"), format!("Mend the answer. [{id}]"));
        }
    }

    pub(crate) fn set_sweep(&self, url: &str, keys: &str, arms: &str) {
        self.0.write(
            "sweep.toml",
            format!("name = 'test'\ntasks = ['tasks/*']\n{keys}\n{arms}\n{}", providers(url)),
        );
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        self.command_under("", line)
    }

    /// The same, as the last arguments of another command.
    pub(crate) fn command_under(&self, wrapper: &str, line: &str) -> Command {
        let mut words =
            wrapper.split_whitespace().chain([env!("CARGO_BIN_EXE_loopyard")]).chain(line.split_whitespace());
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.0.path()).env("LOOPYARD_HOME", self.0.join("home"));
        let is_the_users = |name: &str| {
            name.ends_with("_API_KEY")
                || ["LOOPYARD_", "OTEL_", "AWS_", "KUBERNETES_"].iter().any(|it| name.starts_with(it))
        };
        for (name, _) in std::env::vars().filter(|(name, _)| is_the_users(name) && name != "LOOPYARD_HOME") {
            command.env_remove(name);
        }

        // The user's own cluster and engine are never touched, and no published set is looked for.
        command.env("LOOPYARD_DATASET_REGISTRY", "/nonexistent").env("HF_ENDPOINT", "http://127.0.0.1:0");
        command.env("KUBECONFIG", "/nonexistent");
        command.env(
            "DOCKER_HOST",
            std::env::var("LOOPYARD_TEST_DOCKER").unwrap_or("unix:///nonexistent".into()),
        );
        command
    }

    pub(crate) fn start(&self, line: &str) -> Process {
        Process::start(&mut self.command(line))
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        Ran::of(self.start(line))
    }

    /// The same, with further variables.
    pub(crate) fn run_with(&self, variables: &[(&str, &str)], line: &str) -> Ran {
        Ran::of(Process::start(self.command(line).envs(variables.iter().copied())))
    }

    pub(crate) fn run_under(&self, wrapper: &str, line: &str) -> Ran {
        Ran::of(Process::start(&mut self.command_under(wrapper, line)))
    }

    /// Starts a coordinator, and returns its address too.
    pub(crate) fn serve(&self, flags: &str) -> (Process, String) {
        let mut server = self.start(&format!("serve {flags}"));
        let address = server.wait_to_say("listening on ");
        (server, address)
    }

    /// Opens a browser on the page of the latest sweep, which the process serves.
    pub(crate) fn view(&self) -> (Process, Browser) {
        let (mut viewer, browser) = (self.start("view test --listen 127.0.0.1:0"), Browser::start());
        browser.open(&viewer.wait_to_say("The dashboard is at "));
        (viewer, browser)
    }

    /// The results so far of the latest sweep.
    pub(crate) fn rows(&self, flags: &str) -> Vec<Value> {
        self.run(&format!("export test {flags}"))
            .out
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Runs the sweep, which has one trial, and returns its result.
    #[track_caller]
    pub(crate) fn only_row(&self) -> Value {
        self.run("run sweep.toml").expect(0);
        let [row] = self.rows("").try_into().unwrap();
        row
    }

    #[track_caller]
    pub(crate) fn assert_clean(&self) {
        assert_eq!(fs::read_dir(self.0.join("home/scratch")).unwrap().count(), 0);
        eventually("no sandbox is left", || {
            processes_mentioning(&self.0.path().to_string_lossy()).is_empty().then_some(())
        });
    }
}

pub(crate) fn providers(url: &str) -> String {
    let priced = ["agent", "controller"].map(|id| {
        format!("[models.'lab/{id}']\nprice = {{ input = 2, output = 10 }}\nmax_output_tokens = 100\n")
    });
    format!("[providers.lab]\nbase_url = '{url}'\nretries = 0\n{}", priced.concat())
}

/// Some fields of a JSON object, as one line.
pub(crate) fn fields(value: &Value, names: &str) -> String {
    let shown =
        names.split(' ').map(|name| value[name].as_str().map_or(value[name].to_string(), String::from));
    shown.collect::<Vec<_>>().join(" ")
}

pub(crate) fn wait_for_requests(server: &ModelServer, count: usize) {
    eventually(&format!("the model has been asked {count} times"), || {
        (server.calls() >= count).then_some(())
    });
}
