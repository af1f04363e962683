//! Runs a task's `setup`, and keeps what it leaves in `/env` as blobs.

use std::{fs, io::Write, path::Path, time::Duration};

use loopyard_core::{Digest, Fault, Task, Tree, text};
use loopyard_sandbox::{Command, ENV_PATH, Exit, Purpose, Sandboxes, Secrets};
use loopyard_store::Blobs;

/// Enough to compile a scientific stack from source.
const TIMEOUT: Duration = Duration::from_secs(3600);

/// How much of a failed command's output is shown, in bytes.
const SHOWN_BYTES: usize = 1500;

/// Blobs keep no file times. With this set, Python checks its bytecode by content, and so can still use it.
const REPRODUCIBLE: (&str, &str) = ("SOURCE_DATE_EPOCH", "315532800");

/// The layers of a task's `/env`. `cache` is a folder that remembers them, so that `setup` runs only once.
pub(crate) async fn env_layers(
    task: &Task,
    start: &Tree,
    sandboxes: &Sandboxes,
    blobs: &Blobs,
    cache: &Path,
) -> Result<Vec<Digest>, Fault> {
    let fingerprint = sandboxes.fingerprint(&task.environment).await?;
    let Some(script) = &task.environment.setup else { return Ok(Vec::new()) };

    // The command sees the starting workspace, whose files may list what to install.
    let key = Digest::of(format!("{fingerprint} {} {}", task.environment.key(), task.workspace));
    let note = cache.join(format!("{key}.json"));

    let remembered = fs::read(&note).ok().and_then(|json| serde_json::from_slice::<Vec<Digest>>(&json).ok());
    if let Some(layers) = remembered
        && blobs.store().missing(&layers).await?.is_empty()
    {
        return Ok(layers);
    }

    let layers = run(task, script, start, sandboxes, blobs).await?;
    if let Err(error) = remember(cache, &note, &layers) {
        tracing::warn!("cannot write {}, so `setup` will run again: {error}", note.display());
    }
    Ok(layers)
}

async fn run(
    task: &Task,
    script: &str,
    start: &Tree,
    sandboxes: &Sandboxes,
    blobs: &Blobs,
) -> Result<Vec<Digest>, Fault> {
    let mut sandbox = sandboxes.open(&task.environment, Purpose::Setup).await?;
    sandbox.apply(&start.to_changes()).await?;
    sandbox.track(ENV_PATH).await?;

    let command = Command { script, timeout: TIMEOUT, keep: SHOWN_BYTES, env: &[REPRODUCIBLE] };
    let output = sandbox
        .run(command)
        .await?
        .map_err(|refused| Fault::lasting(format!("`setup` cannot start: {refused}")))?;
    let secrets = Secrets::of_mirrors();
    let said = text::without_credentials(&secrets.redact(output.text.trim()));
    match output.exit {
        Exit::Status(0) => {}
        // A mirror's hiccup looks like any other failure, so it is worth another attempt.
        Exit::Status(status) => return Err(Fault::passing(format!("`setup` exited with {status}:\n{said}"))),
        Exit::TimedOut | Exit::Interrupted => {
            return Err(Fault::lasting(format!("`setup` took over an hour:\n{said}")));
        }
    }

    let mut layers = Vec::new();
    loop {
        let (layer, more) = sandbox.changes().await?;
        if let Some(path) = secrets.find_in(&layer) {
            return Err(Fault::lasting(format!(
                "`setup` left a package index's secret in {ENV_PATH}/{path}, where every agent could read it. \
                 Have it remove that file"
            )));
        }
        layers.push(blobs.put_layer(&layer).await?);
        if !more {
            return Ok(layers);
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
