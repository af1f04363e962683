//! One step of a Harbor task as a stage: its instruction, and the scripts around the agent's work.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

use loopyard_core::{
    Artifact, Container, Environment, Grading, InputError, Network, Retries, Rewards, Script, Stage,
    StageScripts, TreePath, text,
};
use loopyard_tasks::verifier::TESTS_FOLDER;

use super::{
    compose::COMPOSE_FILE,
    file::{
        AgentTable, ArtifactEntry, Healthcheck, MinReward, Mode, Seconds, StepTable, Strategy, User,
        VerifierTable,
    },
    folders,
};
use crate::{
    files::{
        listing::{Kind, Listing},
        task_folder,
    },
    harbor::reader::Reader,
};

pub(super) const TEST_SCRIPT: &str = "/tests/test.sh";

/// What is in it always goes to a separate verifier.
const ARTIFACTS_FOLDER: &str = "/logs/artifacts";

/// Harbor's own timeouts, in seconds.
const VERIFIER_TIMEOUT: u64 = 600;
const HOOK_TIMEOUT: u64 = 60;

/// Harbor sets none on a step's `setup.sh` or on a solution, and every wait needs an end.
const UNLIMITED: Duration = Duration::from_secs(24 * 3600);

/// A step, or the whole of a task that has none.
pub(super) struct Step<'a> {
    pub(super) name: &'a str,
    pub(super) folder: PathBuf,
    pub(super) table: Option<&'a StepTable>,
    pub(super) is_first: bool,
}

impl<'a> Reader<'a> {
    /// A step's own table and then the task's, so that the first to have a key decides it.
    fn agents(&self, step: &Step<'a>) -> impl Iterator<Item = &'a AgentTable> + use<'a> {
        step.table.map(|table| &table.agent).into_iter().chain([&self.file.agent])
    }

    fn verifiers(&self, step: &Step<'a>) -> impl DoubleEndedIterator<Item = &'a VerifierTable> + use<'a> {
        step.table.map(|table| &table.verifier).into_iter().chain([&self.file.verifier])
    }

    fn agent_network(&self, step: &Step<'a>) -> Result<Option<Network>, InputError> {
        let table = self.agents(step).find(|table| table.network_mode.is_some());
        table.map_or(Ok(None), |table| self.network(table.network_mode.as_ref(), &table.allowed_hosts))
    }

    fn verifier_network(&self, step: &Step<'a>) -> Result<Option<Network>, InputError> {
        let table = self.verifiers(step).find(|table| table.network_mode.is_some());
        table.map_or(Ok(None), |table| self.network(table.network_mode.as_ref(), &table.allowed_hosts))
    }

    /// The service that a hook or an artifact names, unless that is the agent's own container.
    fn service(
        &self,
        name: Option<&str>,
        span: Range<usize>,
        environment: &Environment,
    ) -> Result<Option<String>, InputError> {
        match name.map(str::trim).filter(|name| *name != Container::MAIN) {
            Some(name) if environment.services.iter().all(|service| service.name != name) => {
                let known = environment.services.iter().map(|service| &service.name);
                Err(self
                    .source
                    .refuse(span, format!("the task has no service `{name}`"))
                    .help(text::choices(name, known)))
            }
            name => Ok(name.map(String::from)),
        }
    }

    fn is_separate(&self, step: &Step<'a>) -> Result<bool, InputError> {
        let table = self
            .verifiers(step)
            .find(|table| table.environment_mode.is_some() || table.environment.is_some());
        match table.map(|table| (&table.environment_mode, table.environment.is_some())) {
            Some((Some(mode), true)) if *mode.get_ref() == Mode::Shared => {
                let refusal = self
                    .source
                    .refuse(mode.span(), "a shared verifier cannot have an environment of its own");
                Err(refusal.help("Write \"separate\", or remove [verifier.environment]."))
            }
            Some((Some(mode), _)) => Ok(*mode.get_ref() == Mode::Separate),
            other => Ok(other.is_some()),
        }
    }

    pub(super) async fn stage(
        &self,
        step: &Step<'a>,
        environment: &Environment,
    ) -> Result<Stage, InputError> {
        let instruction = without_canary(&task_folder::instruction(&step.folder)?);
        let user = self.agents(step).find_map(|table| table.user.as_ref()).map(User::text);
        let time = self.agents(step).find_map(|table| table.timeout_sec).map(|seconds| seconds.0);

        let (verifier_environment, has_tests) = match self.is_separate(step)? {
            true => self
                .verifier_environment(step)
                .await
                .map(|(environment, has_tests)| (Some(environment), has_tests))?,
            false => (None, false),
        };
        let artifacts = self.artifacts(step, environment)?;
        let scripts = StageScripts {
            opening: self.opening(step, user.as_ref()).await?,
            solution: self.solution(step, user.as_ref(), time).await?,
            closing: self.closing(step, environment)?,
            verifier: self.verifier(step, has_tests).await?,
            artifacts: if verifier_environment.is_some() { artifacts } else { Vec::new() },
            min_rewards: match step.table.and_then(|table| table.min_reward.as_ref()) {
                Some(MinReward::Main(least)) => Rewards::of(*least),
                Some(MinReward::Named(least)) => Rewards(least.clone()),
                None => Rewards::default(),
            },
            supersedes: self.file.multi_step_reward_strategy == Strategy::Final,
            grading: Grading::Reward,
            agent_network: self.agent_network(step)?,
            verifier_network: if verifier_environment.is_none() {
                self.verifier_network(step)?
            } else {
                None
            },
            verifier_environment,
            user,
            time,
        };
        let grading = self.nothing().await?;
        Ok(Stage { name: step.name.into(), instruction, grading, solution: None, scripts: Some(scripts) })
    }

    async fn opening(&self, step: &Step<'a>, user: Option<&String>) -> Result<Vec<Script>, InputError> {
        let (mut scripts, environment) = (Vec::new(), self.source.folder().join("environment"));
        if step.is_first {
            // Beside a ready image and no Dockerfile, the folder holds files for the workspace.
            if [folders::DOCKERFILE, COMPOSE_FILE].iter().all(|file| !environment.join(file).exists()) {
                scripts.extend(self.laying(&environment, "true", None).await?);
            }
            scripts.extend(self.file.environment.healthcheck.iter().map(|check| healthcheck(check, None)));
        }
        if let Some(table) = step.table {
            let folder = step.folder.join("workdir");
            let command = if folder.join("setup.sh").exists() { "bash setup.sh" } else { "true" };
            scripts.extend(self.laying(&folder, command, user).await?);
            scripts.extend(table.healthcheck.iter().map(|check| healthcheck(check, user)));
        }
        Ok(scripts)
    }

    /// The script that lays files over the workspace and then runs a command, if there are any.
    async fn laying(
        &self,
        folder: &Path,
        command: &str,
        user: Option<&String>,
    ) -> Result<Option<Script>, InputError> {
        let files = folders::all(folder)?;
        if files.0.is_empty() {
            return Ok(None);
        }
        Ok(Some(Script {
            files: Some(self.loader.listed(folder, files).await?),
            user: user.cloned(),
            ..Script::new(command, UNLIMITED)
        }))
    }

    async fn solution(
        &self,
        step: &Step<'a>,
        user: Option<&String>,
        time: Option<Duration>,
    ) -> Result<Option<Script>, InputError> {
        // The task's solution starts from the task's workspace, and not from a slice's.
        let shared = step.table.map(|_| self.source.folder().join("solution"));
        let folder = [step.folder.join("solution")].into_iter().chain(shared).find(|folder| folder.exists());
        let Some(folder) = folder else { return Ok(None) };
        let Some(files) = runnable(folders::scripts(&folder)?, "solve.sh") else { return Ok(None) };

        let mut env = self.variables(&self.file.solution.env)?;
        env.entry("DEBIAN_FRONTEND".into()).or_insert("noninteractive".into());
        Ok(Some(Script {
            env,
            user: user.cloned(),
            files: Some(self.loader.listed(&folder, files).await?),
            folder: Some("/solution".into()),
            ..Script::new("/solution/solve.sh", time.unwrap_or(UNLIMITED))
        }))
    }

    fn closing(&self, step: &Step<'a>, environment: &Environment) -> Result<Vec<Script>, InputError> {
        let mut scripts = Vec::new();
        for hook in self.verifiers(step).rev().flat_map(|table| &table.collect) {
            let (span, hook) = (hook.span(), hook.get_ref());
            let service = self.service(hook.service.as_deref(), span, environment)?;
            let script = Script::new(&hook.command, Seconds::or(hook.timeout_sec, HOOK_TIMEOUT));
            scripts.push(Script { user: hook.user.as_ref().map(User::text), service, ..script });
        }
        Ok(scripts)
    }

    fn artifacts(&self, step: &Step<'a>, environment: &Environment) -> Result<Vec<Artifact>, InputError> {
        let mut artifacts =
            vec![Artifact { path: ARTIFACTS_FOLDER.into(), exclude: Vec::new(), service: None }];
        for entry in
            self.file.artifacts.iter().chain(step.table.into_iter().flat_map(|table| &table.artifacts))
        {
            let (path, exclude, service) = match entry.get_ref() {
                ArtifactEntry::Path(path) => (path, Vec::new(), None),
                ArtifactEntry::Table { source, exclude, service } => {
                    (source, exclude.clone(), service.as_deref())
                }
            };
            let service = self.service(service, entry.span(), environment)?;

            let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
            let flaw = TreePath::new(parts.join("/")).err().map(|error| error.0);
            if let Some(flaw) =
                flaw.or_else(|| exclude.iter().find_map(|it| Some(globset::Glob::new(it).err()?.to_string())))
            {
                let refusal = self.source.refuse(entry.span(), format!("this cannot be an artifact: {flaw}"));
                return Err(
                    refusal.help("Write the absolute path of a file or folder, such as \"/app/out\".")
                );
            }
            let path = format!("/{}", parts.join("/"));
            artifacts.retain(|artifact| artifact.path != path);
            artifacts.push(Artifact { path, exclude, service });
        }
        Ok(artifacts)
    }

    /// A separate verifier's environment, and whether its image has the tests.
    async fn verifier_environment(&self, step: &Step<'a>) -> Result<(Environment, bool), InputError> {
        let task = self.source.folder();
        let table = self
            .verifiers(step)
            .find_map(|table| table.environment.as_ref())
            .unwrap_or(&self.file.environment);

        let own = step.table.map(|table| (&table.verifier, step.folder.join("tests")));
        let mut bundled = None;
        for (verifier, folder) in own.into_iter().chain([(&self.file.verifier, task.join("tests"))]) {
            let image = verifier.environment.as_ref().and_then(|table| table.docker_image.as_ref());
            if bundled.is_none()
                && (image.is_some()
                    || [folders::DOCKERFILE, COMPOSE_FILE].iter().any(|file| folder.join(file).is_file()))
            {
                bundled = Some((image, folder));
            }
        }

        let has_tests = bundled.is_some();
        let (image, folder) =
            bundled.unwrap_or((self.file.environment.docker_image.as_ref(), task.join("environment")));
        let mut environment = self.environment(table, image, &folder).await?;
        if let Some(network) = self.verifier_network(step)? {
            environment.set_network(network, false);
        }
        Ok((environment, has_tests))
    }

    async fn verifier(&self, step: &Step<'a>, image_has_tests: bool) -> Result<Script, InputError> {
        let env = self
            .verifier_variables(&self.verifiers(step).rev().flat_map(|table| table.env.clone()).collect())?;

        // As in Harbor, a step that sets no timeout has the usual one, and not the task's.
        let timeout = step.table.map_or(&self.file.verifier, |table| &table.verifier).timeout_sec;
        let user = self.verifiers(step).find_map(|table| table.user.as_ref()).map(User::text);
        let script = Script { env, user, ..Script::new(TEST_SCRIPT, Seconds::or(timeout, VERIFIER_TIMEOUT)) };
        if image_has_tests {
            return Ok(script);
        }

        let (shared, own) = (self.source.folder().join("tests"), step.folder.join("tests"));
        let mut files = folders::scripts(&shared)?;
        if own != shared {
            files.0.extend(folders::scripts(&own)?.0);
        }
        let files = runnable(files, "test.sh").ok_or_else(|| {
            InputError::of(&own.join("test.sh"), "this Harbor task has no verifier")
                .help("Add this script, which writes a reward to /logs/verifier/reward.txt.")
        })?;
        Ok(Script {
            files: Some(self.loader.listed(&own, files).await?),
            folder: Some(TESTS_FOLDER.into()),
            ..script
        })
    }
}

/// The same files with one of them executable, if they have it.
fn runnable(mut files: Listing, name: &str) -> Option<Listing> {
    if let Kind::File { is_executable } = &mut files.0.get_mut(&TreePath::new(name).ok()?)?.kind {
        *is_executable = true;
    }
    Some(files)
}

/// The usual values are Harbor's.
fn healthcheck(check: &Healthcheck, user: Option<&String>) -> Script {
    let retries = Retries {
        count: check.retries.unwrap_or(3),
        interval: Seconds::or(check.interval_sec, 5),
        grace: Seconds::or(check.start_period_sec, 0),
        grace_interval: Seconds::or(check.start_interval_sec, 5),
    };
    Script {
        user: user.cloned(),
        retries: Some(retries),
        ..Script::new(&check.command, Seconds::or(check.timeout_sec, 30))
    }
}

/// Takes out the comments at the top that mark a text as a benchmark's.
fn without_canary(instruction: &str) -> String {
    let is_canary = |line: &&str| {
        let line = line.trim().to_lowercase();
        line.contains("canary")
            && (line.starts_with('#') || (line.starts_with("<!--") && line.ends_with("-->")))
    };
    instruction
        .lines()
        .skip_while(is_canary)
        .collect::<Vec<_>>()
        .join("\n")
        .trim_start_matches('\n')
        .to_owned()
}
