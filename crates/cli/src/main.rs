//! The `loopyard` command.

mod args;
mod commands;
mod connection;
mod credentials;
mod drive;
mod exit;
mod help;
mod home;
mod journal;
mod launch;
mod listener;
mod logging;
mod output;
mod peers;
mod progress;
mod recording;
mod service;
mod signals;
mod sweep_loader;
mod terminal;
mod values;

use std::{process::ExitCode, time::Duration};

use loopyard_core::InputError;
use loopyard_telemetry::Telemetry;

/// With thousands of connections, the C library's takes a third of a coordinator's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The pool's threads take turns, and the allocator keeps the most memory that each has used. So spare ones must end soon.
const IDLE_THREAD_LIFETIME: Duration = Duration::from_millis(20);

fn main() -> ExitCode {
    let arguments = args::Arguments::read();
    let server = arguments.place.server.clone();
    run(arguments).unwrap_or_else(|error| exit::explain(&error, server.as_deref())).into()
}

fn run(args::Arguments { place, command }: args::Arguments) -> anyhow::Result<exit::Exit> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_keep_alive(IDLE_THREAD_LIFETIME)
        .build()?;
    let (name, service) = command.service().unzip();

    let is_monitored = service.is_some_and(|service| service.monitor.is_some());
    let telemetry = runtime.block_on(async { Telemetry::start(name.unwrap_or("loopyard"), is_monitored) });
    let telemetry = telemetry.map_err(InputError::new)?;
    let format = service.map(|service| service.log_format);
    logging::start(format, &telemetry);
    raise_descriptor_limit();

    let ran = runtime.block_on(command.run(&place, &telemetry.monitor()));
    let ran = ran.or_else(|error| {
        if format == Some(service::LogFormat::Json) {
            Ok(exit::log(&error, place.server.as_deref()))
        } else {
            Err(error)
        }
    });
    telemetry.finish();
    runtime.shutdown_background();
    ran
}

/// Each live trial holds a few descriptors, and each worker one of its coordinator's, so the usual soft limit of 1,024 is soon reached.
fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const ENOUGH: u64 = 65_536;

    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(ENOUGH, |maximum| maximum.min(ENOUGH));
    if current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}
