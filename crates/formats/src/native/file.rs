//! The settings in `task.toml`.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use loopyard_core::{
    Environment, InputError, Network, Policy, ReportFormat, Source, Tests,
    units::{Size, Time},
};
use loopyard_tasks::{REPORT, globs};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use crate::swe_bench::table::SweBenchTable;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

// The comments on fields are what an editor shows.
/// A repository, an instruction and the tests that judge it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Loopyard task")]
pub(crate) struct TaskFile {
    /// A group that reports can split by.
    pub(crate) source: Option<String>,
    /// The stage that the setting `slice` runs. By default, the last.
    #[schemars(with = "Option<String>")]
    pub(crate) slice: Option<Spanned<String>>,
    /// What is no part of the work, in the form of .gitignore. A pattern with `!` keeps what would be left out.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    ignore: Vec<Spanned<String>>,
    /// In place of workspace/: a commit, fetched with your own git.
    #[schemars(with = "Option<WorkspaceTable>")]
    pub(crate) workspace: Option<Spanned<WorkspaceTable>>,
    #[serde(default)]
    environment: EnvironmentTable,
    pub(crate) tests: Option<TestsTable>,
    #[schemars(with = "Option<SweBenchTable>")]
    pub(crate) swe_bench: Option<Spanned<SweBenchTable>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorkspaceTable {
    /// A repository's address or path.
    pub(crate) git: String,
    /// A commit's id.
    #[schemars(with = "String")]
    pub(crate) commit: Spanned<String>,
    /// Whether its submodules are fetched. By default, they are.
    pub(crate) submodules: Option<bool>,
    /// Whether its files in Git LFS are fetched. By default, they are.
    pub(crate) lfs: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EnvironmentTable {
    /// For the sandboxes `docker` and `kubernetes`.
    image: Option<String>,
    /// Whether the sandbox `auto` may run it on the host's own programs, though it names an image.
    #[serde(default)]
    local: bool,
    /// A command that installs what is needed, in /env or in the workspace, once for all trials. It has the network.
    setup: Option<String>,
    /// Variables that every command sees.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    env: BTreeMap<String, Spanned<String>>,
    /// Where the workspace is. By default, /repo.
    #[schemars(with = "Option<String>")]
    workdir: Option<Spanned<String>>,
    /// By default, the image's.
    user: Option<String>,
    /// In cores.
    #[schemars(with = "Option<f64>")]
    cpus: Option<Spanned<f64>>,
    /// By default, 2 GiB.
    memory: Option<Size>,
    /// Processes and threads at once. By default, 1024.
    processes: Option<NonZeroU32>,
    /// Whether the agent and the tests have the network.
    #[serde(default)]
    network: bool,
    /// In place of `network`: the only hosts that they may reach. Each is a name, `*.` and a name, an address or a range.
    #[schemars(with = "Option<Vec<String>>")]
    allowed_hosts: Option<Vec<Spanned<String>>>,
    /// Graphics cards.
    #[serde(default)]
    gpus: u32,
    /// Whether a trial that loses its sandbox starts again.
    #[serde(default)]
    restart: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TestsTable {
    /// It writes a JUnit report to `$LOOPYARD_JUNIT`, or else is one test, judged by its exit status.
    #[schemars(with = "String")]
    command: Spanned<String>,
    /// The form of what the command prints, if the results are read from that and not from a JUnit report.
    format: Option<ReportFormat>,
    /// The command that the agent is told to run the visible tests with. If it is empty, the agent is told none.
    visible: Option<String>,
    /// By default, 10 minutes.
    timeout: Option<Time>,
    /// Globs of the paths that an agent's edits do not reach. One with `!` before it is protected by no rule.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    protected: Vec<Spanned<String>>,
    /// If the tests have categories: those that decide the verdict.
    policy: Option<Policy>,
    /// Whether tests that must fail are added to the hidden ones, to catch forged passes. By default they are.
    canaries: Option<bool>,
    /// The ids of the task's own tests that must fail. Work under which one passes or vanishes is forged.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    must_fail: Vec<Spanned<String>>,
    /// A command that must fail. It is run on work that passes, and the work is forged if it succeeds.
    #[schemars(with = "Option<String>")]
    must_fail_command: Option<Spanned<String>>,
}

impl TestsTable {
    fn check_what_must_fail(&self, source: &Source) -> Result<(), InputError> {
        let has_report = self.format.is_some() || self.command.get_ref().contains(REPORT.0);
        if let Some(id) = self.must_fail.first().filter(|_| !has_report) {
            let refusal = source.refuse(id.span(), "`must_fail` names tests, and the command reports none");
            return Err(refusal.help("Have the command write a report, or use `must_fail_command`."));
        }
        if let Some(command) = self.must_fail_command.as_ref().filter(|it| it.get_ref().trim().is_empty()) {
            let refusal = source.refuse(command.span(), "`must_fail_command` is empty");
            return Err(refusal.help("Write a command that runs a test which no right fix passes."));
        }
        Ok(())
    }
}

impl TaskFile {
    pub(crate) fn environment(&self, source: &Source) -> Result<Environment, InputError> {
        let table = &self.environment;
        if let Some(cpus) = table.cpus.as_ref().filter(|cpus| !Environment::is_fit_cpus(*cpus.get_ref())) {
            return Err(source
                .refuse(cpus.span(), "`cpus` is out of range")
                .help("Write a number of cores from 0.01 up."));
        }
        if let Some(workdir) =
            table.workdir.as_ref().filter(|workdir| !Environment::is_fit_workdir(workdir.get_ref()))
        {
            let refusal = source.refuse(workdir.span(), "`workdir` cannot hold a workspace");
            return Err(refusal.help("Write an absolute path that is the workspace's own, such as \"/app\"."));
        }
        for (name, value) in &table.env {
            if !Environment::is_fit_variable(name, value.get_ref()) {
                let refusal =
                    source.refuse(value.span(), format!("`{name}` cannot be an environment variable"));
                return Err(refusal.help("Take out any `=` from its name, and any null character."));
            }
        }

        let usual = Environment::default();
        let mut environment = Environment {
            image: table.image.clone(),
            needs_image: table.image.is_some() && !table.local,
            setup: table.setup.clone(),
            env: table.env.iter().map(|(name, value)| (name.clone(), value.get_ref().clone())).collect(),
            workdir: table.workdir.clone().map_or(usual.workdir, Spanned::into_inner),
            user: table.user.clone(),
            cpus: table.cpus.clone().map(Spanned::into_inner),
            memory: table.memory.map_or(usual.memory, |size| size.0),
            processes: table.processes.map_or(usual.processes, NonZeroU32::get),
            network: table.network,
            restart: table.restart,
            gpus: table.gpus,
            ..Environment::default()
        };
        if let Some(hosts) = &table.allowed_hosts {
            environment.set_network(allowlist(source, hosts)?, false);
        }
        Ok(environment)
    }

    pub(crate) fn ignore(&self, source: &Source) -> Result<Vec<String>, InputError> {
        let check =
            |pattern: &Spanned<String>| match loopyard_sandbox::ignore_patterns([pattern.get_ref().as_str()])
            {
                Ok(_) => Ok(pattern.get_ref().clone()),
                Err(error) => Err(source
                    .refuse(pattern.span(), error)
                    .help("Write it as a line of .gitignore, such as \"/out\".")),
            };
        self.ignore.iter().map(check).collect()
    }

    /// A task that has an answer key needs none.
    pub(crate) fn tests(&self, source: &Source, has_key: bool) -> Result<Tests, InputError> {
        let Some(table @ TestsTable { command, format, visible, timeout, protected, policy, .. }) =
            &self.tests
        else {
            let refusal = source.refuse_line(1, "the key `tests` is missing");
            return has_key.then_some(Tests::NONE).ok_or(refusal.help(
                "Add [tests], with a `command`. A task that is only audited needs a key.toml instead.",
            ));
        };
        if command.get_ref().trim().is_empty() {
            let refusal = source.refuse(command.span(), "the test command is empty");
            return Err(
                refusal.help(r#"Write one, such as 'python3 -m pytest --junitxml="$LOOPYARD_JUNIT"'."#)
            );
        }
        for pattern in protected {
            globs::glob(pattern.get_ref().trim_start_matches('!')).map_err(|error| {
                source
                    .refuse(pattern.span(), error)
                    .help("Write a glob relative to the workspace, such as \"tests/**\".")
            })?;
        }
        table.check_what_must_fail(source)?;

        Ok(Tests {
            command: command.get_ref().clone(),
            timeout: timeout.map_or(DEFAULT_TIMEOUT, |time| time.0),
            protected: protected.iter().map(|pattern| pattern.get_ref().clone()).collect(),
            policy: *policy,
            format: *format,
            visible: visible.clone(),
            must_fail: table.must_fail.iter().map(|id| id.get_ref().clone()).collect(),
            must_fail_command: table.must_fail_command.clone().map(Spanned::into_inner),
            skips_canaries: table.canaries == Some(false),
            ..Tests::NONE
        })
    }
}

/// The network of a file's `allowed_hosts`.
pub(crate) fn allowlist(source: &Source, hosts: &[Spanned<String>]) -> Result<Network, InputError> {
    Network::allowing(&Vec::from_iter(hosts.iter().map(Spanned::get_ref))).map_err(|error| {
        let wrong = hosts.iter().find(|host| Network::allowing(&[host.get_ref()]).is_err());
        let refusal = source.refuse(wrong.map(Spanned::span).unwrap_or_default(), error);
        refusal.help("Write a host with no scheme, port or path, such as \"pypi.org\" or \"*.debian.org\".")
    })
}
