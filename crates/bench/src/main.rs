//! Measures a release build against its targets. `scripts/bench` builds and runs this.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot be set up should stop")]

mod figure;
mod fleet;
mod measures;
mod model;
mod project;
mod usage;

use std::{process::ExitCode, time::Duration};

use clap::{Parser, ValueEnum};
use loopyard_core::SandboxKind;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::{
    figure::Figure,
    measures::{
        checkpoint, commands, crowd, finished, harbor, million, python_loops, rounds, search, soak, speed_up,
        start_up, turns, workspace,
    },
};

/// The simulated workers share the machine with what is measured, so they should take little of it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures a release build against its targets
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Arguments {
    /// What to measure [default: all but the soak]
    measures: Vec<Measure>,
    #[command(flatten)]
    turns: turns::Options,
    /// How long the model takes over a call in `speed-up`
    #[arg(long, default_value_t = 2)]
    call_seconds: u64,
    /// How many transcripts `search` searches
    #[arg(long, default_value_t = 10_000)]
    transcripts: usize,
    /// How many trials are live in `python-loops`
    #[arg(long, default_value_t = 200)]
    live_trials: usize,
    /// How many files the repository has in `workspace`. Django has about 6,000
    #[arg(long, default_value_t = 6000, value_parser = clap::value_parser!(u32).range(1..))]
    files: u32,
    /// How many trials each harness runs in `harbor`
    #[arg(long, default_value_t = 200)]
    docker_trials: usize,
    /// How long the soak lasts
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    minutes: u64,
    /// Only print the median time of a command, in milliseconds. It is run beside an engine or a cluster
    #[arg(long, hide = true)]
    time_commands: Option<SandboxKind>,
    /// Only print what `harbor` compares, as JSON. It is run beside an engine
    #[arg(long, hide = true)]
    run_harnesses: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measure {
    /// Own CPU a turn, and turns a second, beside mini-swe-agent and Inspect AI
    Turns,
    /// The same, for long trials with much output
    LongTurns,
    /// A trial in a large repository, beside copying that repository
    Workspace,
    /// Short trials in Docker, beside Harbor
    Harbor,
    /// One command in an open sandbox of each kind
    Commands,
    /// A checkpoint of a large workspace
    Checkpoint,
    /// A worker's memory with a thousand live trials
    Crowd,
    /// What a Python loop adds to the memory of a live trial
    PythonLoops,
    /// Round results from 2,000 simulated workers
    Rounds,
    /// A sweep of a million trials, and a crash in the middle of it
    Million,
    /// A coordinator's memory and failover with 5,000 finished sweeps, beside one with 50
    Finished,
    /// A search of many long transcripts, beside grep
    Search,
    /// One, two, four and eight workers
    SpeedUp,
    /// `--help`, and a sweep of one trial
    StartUp,
    /// Sweeps under random faults, for growth in memory, descriptors and disk
    Soak,
}

impl Measure {
    fn take(self, arguments: &Arguments) -> Vec<Figure> {
        match self {
            Self::Turns => turns::short(&arguments.turns),
            Self::LongTurns => turns::long(&arguments.turns),
            Self::Workspace => workspace::measure(arguments.files),
            Self::Harbor => harbor::measure(arguments.docker_trials),
            Self::Commands => commands::measure(),
            Self::Checkpoint => checkpoint::measure(),
            Self::Crowd => crowd::measure(),
            Self::PythonLoops => python_loops::measure(arguments.live_trials),
            Self::Rounds => rounds::measure(),
            Self::Million => million::measure(),
            Self::Finished => finished::measure(),
            Self::Search => search::measure(arguments.transcripts),
            Self::SpeedUp => speed_up::measure(Duration::from_secs(arguments.call_seconds)),
            Self::StartUp => start_up::measure(),
            Self::Soak => soak::measure(arguments.minutes),
        }
    }
}

fn main() -> ExitCode {
    let mut arguments = Arguments::parse();
    if let Some(kind) = arguments.time_commands {
        println!("{}", commands::median_millis(kind));
        return ExitCode::SUCCESS;
    }
    if arguments.run_harnesses {
        println!("{}", serde_json::json!(harbor::run_harnesses(arguments.docker_trials)));
        return ExitCode::SUCCESS;
    }
    if arguments.measures.is_empty() {
        arguments.measures.extend(Measure::value_variants().iter().filter(|it| **it != Measure::Soak));
    }

    // Each simulated worker and each live trial holds a connection.
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();

    let mut misses = 0;
    for measure in &arguments.measures {
        println!("\n{}", measure.to_possible_value().unwrap().get_help().unwrap());
        for figure in measure.take(&arguments) {
            println!("{figure}");
            misses += u32::from(figure.is_missed());
        }
    }
    if misses == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
