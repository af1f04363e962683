//! Gives a `task` command its sandbox.

use clap::Args;
use loopyard_core::SandboxKind;
use loopyard_tasks::TaskRuntime;

use crate::{args::Place, home::Home, signals, terminal::Form};

/// Where the tests are run, and how the findings are printed.
#[derive(Args)]
pub(super) struct SandboxFlags {
    /// auto, local, docker or kubernetes
    #[arg(long, default_value = "auto", value_name = "KIND")]
    pub(super) sandbox: SandboxKind,
    #[command(flatten)]
    pub(super) form: Form,
}

/// Does some work in a runtime, and leaves no sandbox behind even on Ctrl-C.
pub(super) async fn with_runtime<T>(
    sandbox: SandboxKind,
    place: &Place,
    work: impl AsyncFnOnce(&TaskRuntime) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let home = Home::open(place)?;
    let runtime = home.runtime(&home.sandbox_options(sandbox, &[])?, home.blobs()?).await?;
    let done = signals::stop_token()?.run_until_cancelled(work(&runtime)).await;
    runtime.close().await;
    done.unwrap_or_else(|| Err(anyhow::anyhow!("interrupted")))
}
