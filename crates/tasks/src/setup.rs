//! Runs a task's `setup` or an outside agent's `install`, and keeps what that leaves in its folder as blobs.

use std::{fs, io::Write, path::Path, time::Duration};

use loopyard_core::{Digest, Environment, Fault, Program, Task, Tree, text};
use loopyard_sandbox::{AGENT_PATH, Command, ENV_PATH, Exit, Purpose, Sandboxes, Secrets};

use crate::Lab;

/// Enough to compile a scientific stack from source.
const TIMEOUT: Duration = Duration::from_secs(3600);

/// How much of a failed command's output is shown, in bytes.
const SHOWN_BYTES: usize = 1500;

/// Blobs keep no file times. With this set, Python checks its bytecode by content, and so can still use it.
const REPRODUCIBLE: (&str, &str) = ("SOURCE_DATE_EPOCH", "315532800");

/// A command that fills a folder, with the network.
pub(crate) struct Installation<'a> {
    /// A hash of all that it depends on.
    pub(crate) key: Digest,
    /// What messages call it.
    name: String,
    script: &'a str,
    environment: Environment,
    purpose: Purpose,
    folder: &'static str,
}

impl<'a> Installation<'a> {
    pub(crate) async fn of_task(task: &'a Task, sandboxes: &Sandboxes) -> Result<Option<Self>, Fault> {
        let fingerprint = sandboxes.fingerprint(&task.environment).await?;
        Ok(task.environment.setup.as_deref().map(|script| Self {
            // The command sees the starting workspace, whose files may list what to install.
            key: Digest::of(format!("{fingerprint} {} {}", task.environment.key(), task.workspace)),
            name: "`setup`".into(),
            script,
            environment: task.environment.clone(),
            purpose: Purpose::Setup,
            folder: ENV_PATH,
        }))
    }

    /// It takes nothing from the task but its image, so that many tasks can share it.
    pub(crate) async fn of_program(
        program: &'a Program,
        task: &Task,
        sandboxes: &Sandboxes,
    ) -> Result<Option<Self>, Fault> {
        let Some(script) = &program.install else { return Ok(None) };
        let image = program.install_image.clone().or_else(|| task.environment.image.clone());
        let environment = Environment { image, ..Environment::default() };
        Ok(Some(Self {
            key: Digest::of(format!("{} {AGENT_PATH} {script}", sandboxes.fingerprint(&environment).await?)),
            name: format!("the `install` of `{}`", program.name),
            script,
            environment,
            purpose: Purpose::Install,
            folder: AGENT_PATH,
        }))
    }

    /// The layers of its folder. `cache` is a folder that remembers them, so that it runs only once.
    pub(crate) async fn layers(&self, start: &Tree, lab: &Lab, cache: &Path) -> Result<Vec<Digest>, Fault> {
        let note = cache.join(format!("{}.json", self.key));
        let remembered =
            fs::read(&note).ok().and_then(|json| serde_json::from_slice::<Vec<Digest>>(&json).ok());
        if let Some(layers) = remembered
            && lab.blobs.store().missing(&layers).await?.is_empty()
        {
            return Ok(layers);
        }

        let layers = self.run(start, lab).await?;
        if let Err(error) = remember(cache, &note, &layers) {
            tracing::warn!("cannot write {}, so {} will run again: {error}", note.display(), self.name);
        }
        Ok(layers)
    }

    async fn run(&self, start: &Tree, lab: &Lab) -> Result<Vec<Digest>, Fault> {
        let Self { name, script, folder, .. } = self;
        let mut sandbox = lab.sandboxes.open(&self.environment, self.purpose.clone()).await?;
        sandbox.apply(&start.to_changes()).await?;
        sandbox.track(folder).await?;

        let command = Command { script, timeout: TIMEOUT, keep: SHOWN_BYTES, env: &[REPRODUCIBLE] };
        let output = sandbox
            .run(command)
            .await?
            .map_err(|refused| Fault::lasting(format!("{name} cannot start: {refused}")))?;
        let secrets = Secrets::of_mirrors();
        let said = text::without_credentials(&secrets.redact(output.text.trim()));
        match output.exit {
            Exit::Status(0) => {}
            // A mirror's hiccup looks like any other failure, so it is worth another attempt.
            Exit::Status(status) => {
                return Err(Fault::passing(format!("{name} exited with {status}:\n{said}")));
            }
            Exit::TimedOut | Exit::Interrupted => {
                return Err(Fault::lasting(format!("{name} took over an hour:\n{said}")));
            }
        }

        let mut layers = Vec::new();
        loop {
            let (layer, more) = sandbox.changes().await?;
            if let Some(path) = secrets.find_in(&layer) {
                return Err(Fault::lasting(format!(
                    "{name} left a package index's secret in {folder}/{path}, where every agent could read it. \
                     Have it remove that file"
                )));
            }
            layers.push(lab.blobs.put_layer(&layer).await?);
            if !more {
                return Ok(layers);
            }
        }
    }
}

fn remember(cache: &Path, note: &Path, layers: &[Digest]) -> std::io::Result<()> {
    fs::create_dir_all(cache)?;
    let mut file = tempfile::NamedTempFile::new_in(cache)?;
    file.write_all(&serde_json::to_vec(layers)?)?;
    file.persist(note)?;
    Ok(())
}
