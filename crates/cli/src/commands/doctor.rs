//! `loopyard doctor`.

use std::{fmt::Display, path::PathBuf, time::Duration};

use bytesize::ByteSize;
use clap::Args;
use loopyard_core::{Catalog, Environment, InputError, Provider, SandboxKind, SweepStatus};
use loopyard_models::Endpoint;
use loopyard_report::Document;
use loopyard_sandbox::{Command, Options, Purpose, Sandboxes};
use loopyard_store::Blobs;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{providers::Providers, worker::LEAST_FREE_BYTES};
use crate::{
    args::Place,
    connection,
    exit::{self, Exit},
    home::Home,
    journal, signals,
    terminal::Form,
};

/// How often a pod that has not started is asked what it waits for, and how many times.
const POD_LOOK_INTERVAL: Duration = Duration::from_secs(5);
const POD_LOOKS: u32 = 12;

#[derive(Args)]
pub(crate) struct Doctor {
    /// Also check the providers that this sweep file defines
    file: Option<PathBuf>,
    #[command(flatten)]
    providers: Providers,
    #[command(flatten)]
    form: Form,
}

#[derive(Serialize)]
struct Check {
    check: String,
    status: Health,
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Health {
    Ok,
    /// It does not work, or not fully, and is not needed.
    Warning,
    Failed,
}

fn check(name: &str, status: Health, detail: impl Display) -> Check {
    Check { check: name.to_owned(), status, detail: detail.to_string() }
}

impl Doctor {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let mut catalog = self.providers.catalog(place)?;
        if let Some(file) = &self.file {
            catalog = loopyard_plan::catalog_of_sweep(file, catalog)?;
        }

        let home = Home::open(place)?;
        let mut checks = sandboxes(&home, place.server.is_none() && place.pods.is_none()).await?;
        if place.pods.is_some() {
            checks.push(
                pods(&home.sandbox_options(SandboxKind::Kubernetes, &[])?, &signals::stop_token()?).await,
            );
        }
        if place.blobs.is_some() {
            checks.push(blobs(&home.blobs()?).await);
        }
        checks.extend(redis(place).await);
        match connection::server(place)? {
            Some(client) => checks.push(match client.list().await {
                Ok(sweeps) => server(&sweeps),
                Err(status) => {
                    check("server", Health::Failed, exit::of_status(&status, place.server.as_deref()).0)
                }
            }),
            None => checks.extend(providers(&catalog).await),
        }

        self.form.print(&checks, || document(&checks))?;
        Ok(if checks.iter().any(|check| check.status == Health::Failed) { Exit::Failed } else { Exit::Done })
    }
}

async fn sandboxes(home: &Home, is_needed: bool) -> Result<Vec<Check>, InputError> {
    let kinds = [SandboxKind::Local, SandboxKind::Docker];
    let options = kinds.iter().map(|kind| home.sandbox_options(*kind, &[])).collect::<Result<Vec<_>, _>>()?;
    let found = futures::future::join_all(options.iter().map(Sandboxes::connect)).await;
    let absence =
        if is_needed && found.iter().all(Result::is_err) { Health::Failed } else { Health::Warning };

    let mut checks = Vec::from_iter(found.iter().flatten().next().map(|sandboxes| disk(home, sandboxes)));
    for (kind, found) in kinds.into_iter().zip(found) {
        let name = format!("{kind} sandbox");
        let Ok(sandboxes) =
            found.inspect_err(|error| checks.push(check(&name, absence, format!("Not usable: {error}"))))
        else {
            continue;
        };

        checks.push(match &sandboxes.caveats()[..] {
            [] => check(&name, Health::Ok, "It works, and enforces every limit."),
            caveats => check(
                &name,
                Health::Warning,
                format!("It works, but {}. The docker sandbox can do better.", caveats.join("; ")),
            ),
        });
        if kind == SandboxKind::Local {
            checks.push(python(&sandboxes).await);
        }
        sandboxes.close().await;
    }
    Ok(checks)
}

/// Starts a real sealed pod, of the init container's image.
async fn pods(options: &Options, stop: &CancellationToken) -> Check {
    const NAME: &str = "pod sandbox";
    let sandboxes = match Sandboxes::connect(options).await {
        Ok(sandboxes) => sandboxes,
        Err(error) => return check(NAME, Health::Failed, format!("Not usable: {error}")),
    };

    let environment = Environment { image: Some(options.pods.init_image.clone()), ..Environment::default() };
    let opened = tokio::select! {
        opened = sandboxes.open(&environment, Purpose::Work(None)) => opened.map(drop).map_err(|error| error.to_string()),
        wait_reason = wait_reason(&sandboxes) => Err(wait_reason),
        () = stop.cancelled() => Err("the check was interrupted".into()),
    };
    sandboxes.close().await;

    match opened {
        Ok(()) if sandboxes.is_unsealed() => {
            check(NAME, Health::Warning, "It works, but a sealed pod has a network. Results will say so.")
        }
        Ok(()) => {
            check(NAME, Health::Ok, "It works, and a sealed pod reaches neither the API server nor DNS.")
        }
        Err(reason) => check(NAME, Health::Failed, format!("Not usable: {reason}")),
    }
}

async fn wait_reason(sandboxes: &Sandboxes) -> String {
    for _ in 0..POD_LOOKS {
        tokio::time::sleep(POD_LOOK_INTERVAL).await;
        if let Some(wait_reason) = sandboxes.wait_reasons().pop_first() {
            return wait_reason;
        }
    }
    format!("no pod ran within {:?}", POD_LOOK_INTERVAL * POD_LOOKS)
}

async fn blobs(blobs: &Blobs) -> Check {
    match async { blobs.get(blobs.put(b"doctor".into()).await?).await }.await {
        Ok(_) => check("blobs", Health::Ok, "One was stored and read back."),
        Err(error) => check("blobs", Health::Failed, error),
    }
}

fn disk(home: &Home, sandboxes: &Sandboxes) -> Check {
    match sandboxes.free_bytes() {
        Ok(free) if free >= LEAST_FREE_BYTES => {
            check("home", Health::Ok, format!("{} has {} free.", home.path.display(), ByteSize(free)))
        }
        Ok(free) => check(
            "home",
            Health::Failed,
            format!("Only {} is free. Make room, or give --home another disk.", ByteSize(free)),
        ),
        Err(error) => check("home", Health::Failed, error),
    }
}

/// Most tasks' `setup` makes a virtual environment, which Debian's and Ubuntu's Python cannot by itself.
async fn python(sandboxes: &Sandboxes) -> Check {
    let script = "python3 -c 'import ensurepip, venv' && python3 --version";
    let ran = async {
        let mut sandbox = sandboxes.open(&Environment::default(), Purpose::Work(None)).await.ok()?;
        sandbox
            .run(Command { script, timeout: Duration::from_secs(30), keep: 200, env: &[] })
            .await
            .ok()?
            .ok()
    };
    match ran.await.filter(|output| output.exit == loopyard_sandbox::Exit::Status(0)) {
        Some(output) => check(
            "local python",
            Health::Ok,
            format!("{} can make virtual environments.", output.text.trim()),
        ),
        None => check(
            "local python",
            Health::Warning,
            "Python tasks need the system's python3 with venv. Install the package `python3-venv`.",
        ),
    }
}

fn server(sweeps: &[SweepStatus]) -> Check {
    let unfinished = sweeps.iter().filter(|sweep| !sweep.phase.is_over());
    match unfinished.flat_map(|sweep| sweep.notices.iter().map(move |notice| (sweep, notice))).next() {
        Some((sweep, notice)) => {
            check("server", Health::Warning, format!("It answers. The sweep `{}` says: {notice}", sweep.name))
        }
        None => check("server", Health::Ok, "It answers, and no sweep is held up."),
    }
}

async fn redis(place: &Place) -> Option<Check> {
    let address = place.redis.as_ref()?;
    let warnings = async { anyhow::Ok(journal::redis(address, place).await?.check_durability().await?) };
    Some(match warnings.await {
        Ok(warnings) if warnings.is_empty() => {
            check("redis", Health::Ok, "It answers, and syncs every write.")
        }
        Ok(warnings) => check("redis", Health::Warning, warnings.join(" ")),
        Err(error) => check("redis", Health::Failed, error),
    })
}

/// Contacts only the providers that the user has set up, with a table or with a key.
async fn providers(catalog: &Catalog) -> Vec<Check> {
    let builtin = loopyard_plan::builtin_catalog().providers;
    let has_key = |provider: &Provider| {
        provider.api_key_env.as_ref().and_then(std::env::var_os).is_some_and(|key| !key.is_empty())
    };
    let wanted = catalog
        .providers
        .iter()
        .filter(|(name, provider)| builtin.get(*name) != Some(provider) || has_key(provider));

    let checks =
        wanted.map(async |(name, provider)| match async { Endpoint::new(provider)?.check().await }.await {
            Ok(()) => check(
                &format!("provider {name}"),
                Health::Ok,
                "It can be reached, and any key is at hand. No model was called.",
            ),
            Err(error) => check(&format!("provider {name}"), Health::Failed, format!("Not usable: {error}.")),
        });
    let checks = futures::future::join_all(checks).await;
    if !checks.is_empty() {
        return checks;
    }

    let variables: Vec<_> = builtin.values().filter_map(|provider| provider.api_key_env.as_deref()).collect();
    vec![check(
        "providers",
        Health::Warning,
        format!("No key is set. Baselines need none. For a model, set one of {}.", variables.join(", ")),
    )]
}

fn document(checks: &[Check]) -> Document {
    let lines = checks.iter().map(|Check { check, status, detail }| {
        let word = match status {
            Health::Ok => "ok",
            Health::Warning => "warning",
            Health::Failed => "FAILED",
        };
        let start = format!("{word:<8} {check:<15} ");
        let indent = " ".repeat(start.len());
        let wrapping =
            textwrap::Options::new(80).initial_indent(&start).subsequent_indent(&indent).break_words(false);
        // Commands are printed whole, so that they can be copied.
        let (words, commands) = detail
            .split_once("\n  ")
            .map_or((&**detail, String::new()), |(words, rest)| (words, format!("  {}\n", rest.trim_end())));
        textwrap::fill(words, wrapping.word_splitter(textwrap::WordSplitter::NoHyphenation))
            + "\n"
            + &commands
    });
    let mut document = Document::default();
    document.verbatim(lines.collect::<String>());
    document
}
