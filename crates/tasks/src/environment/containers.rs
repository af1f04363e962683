//! Starts what a sandbox's containers run by themselves, in the order that they depend on each other.

use std::{collections::BTreeMap, time::Duration};

use loopyard_core::{Container, Environment, Readiness, Restart, Script, StoredTree, text::shell_join};
use loopyard_sandbox::{
    Command, Exit, ImageSettings, NOW, Output, ProgramEvent, Refused, SUPERVISOR_PATH, Sandbox, SandboxError,
};
use loopyard_store::Blobs;

use crate::{LoadedScript, QUOTED_BYTES};

/// Starts an entry point in the background, and waits a while for it to reach the command that it is given.
const ENTER: &str = include_str!("enter.sh");

/// That script waits for five seconds at most.
const ENTER_TIMEOUT: Duration = Duration::from_secs(60);

/// How long a service may take that others wait for to complete.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(1800);

/// Lays each container's files, starts its command, and waits until every health check has passed.
pub(super) async fn start(
    sandbox: &mut Sandbox,
    environment: &Environment,
    entry_point: &[String],
    blobs: &Blobs,
) -> Result<(), SandboxError> {
    let services = environment.services.iter().map(|service| (service.name.as_str(), &service.environment));
    let mut waiting: Vec<_> = [(Container::MAIN, environment)].into_iter().chain(services).collect();
    let mut starter = Starter { main: sandbox, blobs, started: BTreeMap::new() };

    while !waiting.is_empty() {
        let can_start = |(_, it): &(&str, &Environment)| {
            it.container
                .iter()
                .flat_map(|it| it.depends_on.keys())
                .all(|name| starter.started.contains_key(name))
        };
        let next = waiting.iter().position(can_start);
        let (name, environment) =
            waiting.remove(next.ok_or_else(|| unfit("its services wait for each other"))?);

        let container = environment.container.as_deref().cloned().unwrap_or_default();
        for (other, readiness) in &container.depends_on {
            starter.wait_for(other, *readiness).await?;
        }
        let health_check = match name {
            Container::MAIN => start_main(starter.main, &container, entry_point, blobs).await?,
            _ => {
                start_service(&mut *starter.main.service(name).await?, name, environment, &container, blobs)
                    .await?
            }
        };
        starter.started.insert(name.into(), health_check);
    }

    for name in Vec::from_iter(starter.started.keys().cloned()) {
        starter.wait_for(&name, Readiness::Healthy).await?;
    }
    starter.main.act_as(None).await?.map_err(unfit)
}

struct Starter<'a> {
    main: &'a mut Sandbox,
    blobs: &'a Blobs,
    /// Each with its health check, until that has passed.
    started: BTreeMap<String, Option<Script>>,
}

impl Starter<'_> {
    async fn wait_for(&mut self, name: &str, readiness: Readiness) -> Result<(), SandboxError> {
        let mut service = if name == Container::MAIN { None } else { Some(self.main.service(name).await?) };
        let sandbox = service.as_deref_mut().unwrap_or(self.main);
        if readiness == Readiness::Healthy
            && let Some(script) = self.started.get_mut(name).and_then(Option::take)
        {
            let checked = LoadedScript { script, files: None }.run(sandbox, self.blobs, QUOTED_BYTES).await?;
            let Output { exit, text } =
                checked.map_err(|refused| unfit(format!("`{name}` cannot be checked: {refused}")))?;
            if exit != Exit::Status(0) {
                require_no_failure(sandbox, name, false).await?;
                return Err(failed(format!("`{name}` did not pass its health check\n{text}")));
            }
        }
        require_no_failure(sandbox, name, readiness == Readiness::Completed).await
    }
}

/// Fails if a service's command has failed. With `waits`, that command must end.
async fn require_no_failure(sandbox: &mut Sandbox, name: &str, waits: bool) -> Result<(), SandboxError> {
    if !sandbox.has_launched() {
        return Ok(());
    }
    let wake = async {
        if waits {
            std::future::pending::<()>().await;
        }
    };
    match sandbox.follow(COMPLETION_TIMEOUT, wake).await? {
        Some(ProgramEvent::Ended(Output { exit: Exit::Status(0), .. })) => Ok(()),
        Some(ProgramEvent::Ended(Output { exit: Exit::Status(status), text })) => {
            Err(failed(format!("`{name}` exited with {status}\n{text}")))
        }
        Some(ProgramEvent::Ended(Output { text, .. })) => {
            Err(failed(format!("`{name}` did not complete\n{text}")))
        }
        _ => Ok(()),
    }
}

/// The agent's container stays, whatever its command does. It returns the health check.
async fn start_main(
    sandbox: &mut Sandbox,
    container: &Container,
    entry_point: &[String],
    blobs: &Blobs,
) -> Result<Option<Script>, SandboxError> {
    lay_files(sandbox, container, blobs).await?;
    let entry_point = container.entry_point.as_ref().map_or(entry_point, |own| &own.words);
    let script = match &container.command {
        Some(command) => format!("{} >/dev/null 2>&1 &", shell_join(&[entry_point, &command.words].concat())),
        None if !entry_point.is_empty() => format!("set -- {}\n{ENTER}", shell_join(entry_point)),
        None => return Ok(container.health_check.clone()),
    };

    sandbox
        .run(Command { script: &script, timeout: ENTER_TIMEOUT, keep: 0, env: &[] })
        .await?
        .map_err(unfit)?;
    Ok(container.health_check.clone())
}

async fn start_service(
    sandbox: &mut Sandbox,
    name: &str,
    environment: &Environment,
    container: &Container,
    blobs: &Blobs,
) -> Result<Option<Script>, SandboxError> {
    let image = match sandbox.image_settings().await? {
        Some(settings) => settings,
        None if container.entry_point.is_some() => ImageSettings::default(),
        None => {
            return Err(unfit(format!(
                "a pod cannot tell how the image of `{name}` starts. Use `loopyard task build --push`"
            )));
        }
    };
    let first_set =
        |choices: [&str; 3]| choices.into_iter().find(|it| !it.is_empty()).unwrap_or_default().to_owned();
    let workdir = first_set([&environment.workdir, &image.workdir, "/"]);
    let user = first_set([environment.user.as_deref().unwrap_or_default(), &image.user, "0"]);

    sandbox.settle_in(workdir, user);
    lay_files(sandbox, container, blobs).await?;
    sandbox.act_as(None).await?.map_err(unfit)?;
    let command = Command { script: "", timeout: Duration::ZERO, keep: QUOTED_BYTES, env: &[] };
    let words = command_line(container, &image);
    if words.is_empty() {
        return Err(unfit(format!("`{name}` has no command")));
    }
    let launched = sandbox.launch_program(&words, command).await?;
    launched.map_err(|refused| unfit(format!("`{name}` cannot start {}: {refused}", words[0])))?;
    Ok(container.health_check.clone().or(image.health_check))
}

/// By Docker's rule: an entry point of its own sets the image's command aside.
fn command_line(container: &Container, image: &ImageSettings) -> Vec<String> {
    let own_command = container.command.as_ref().map(|command| &command.words[..]);
    let words = match &container.entry_point {
        Some(entry_point) => [&entry_point.words, own_command.unwrap_or_default()].concat(),
        None => [&image.entry_point, own_command.unwrap_or(&image.command)].concat(),
    };
    let wrapper = container
        .restart
        .filter(|_| !words.is_empty())
        .map(|restart| [SUPERVISOR_PATH, Restart::as_str(restart)]);
    wrapper.into_iter().flatten().map(String::from).chain(words).collect()
}

async fn lay_files(sandbox: &mut Sandbox, container: &Container, blobs: &Blobs) -> Result<(), SandboxError> {
    for (path, tree) in &container.files {
        let files: StoredTree = blobs.open_tree([tree.blob]).await?;
        let folder = format!("{}/", path.rsplit_once('/').unwrap_or_default().0);
        // A write makes the folders above it, and follows the links among those.
        let mark = format!("{folder}.loopyard-mark");
        let mut changes = files.to_changes();
        changes.0.extend(loopyard_core::TreePath::new(".loopyard-mark").map(|mark| (mark, None)));

        sandbox.act_as(Some("0")).await?.map_err(unfit)?;
        let laid =
            sandbox.write(&mark, Vec::new()).await?.and(sandbox.lay_at(&folder, blobs, &changes, NOW).await?);
        laid.map_err(|Refused(reason)| {
            unfit(format!("{path} cannot be copied into its container: {reason}"))
        })?;
    }
    sandbox.act_as(None).await?.map_err(unfit)
}

/// A fault of the task itself.
fn unfit(reason: impl ToString) -> SandboxError {
    SandboxError::Unavailable(reason.to_string())
}

/// A service may fail once for want of a mirror or of time.
fn failed(reason: String) -> SandboxError {
    SandboxError::Lost { phase: "starting its services", reason: reason.trim_end().into() }
}
