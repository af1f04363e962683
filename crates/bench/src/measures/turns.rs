//! Each harness's own CPU a turn, against a model that answers at once.
//!
//! Own CPU is the time of the harness's process, without that of the commands that it runs. The time of a run with
//! one trial is taken off, which leaves out start-up. Loopyard also has a supervisor in each sandbox, whose time is
//! read by the trial's last command and is added.

use std::{
    env,
    path::PathBuf,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use clap::{Args, ValueEnum, value_parser};
use loopyard_testkit::Process;

use crate::{
    figure::Figure,
    model::{Model, Reply, printing},
    project::{Project, SCRIPTS, SOLO},
    usage,
};

const CONCURRENCY: u32 = 16;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Args)]
pub(crate) struct Options {
    /// Trials in `turns` and `long-turns` [default: 100, and 3]
    #[arg(long, value_parser = value_parser!(u32).range(2..))]
    trials: Option<u32>,
    /// Commands in each [default: 20, and 300]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    turns: Option<u32>,
    /// What each command prints [default: 0, and 20000]
    #[arg(long)]
    output_bytes: Option<usize>,
    /// The harnesses to run [default: all]
    #[arg(long, value_name = "NAME")]
    only: Vec<Harness>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Harness {
    Loopyard,
    MiniSweAgent,
    Inspect,
}

#[derive(Clone, Copy)]
struct Work {
    trials: u32,
    turns: u32,
    output_bytes: usize,
}

/// What one run took.
struct Run {
    turns: f64,
    cpu_seconds: f64,
    seconds: f64,
    megabytes: f64,
}

pub(crate) fn short(options: &Options) -> Vec<Figure> {
    compare(options, Work { trials: 100, turns: 20, output_bytes: 0 }, 20.0, Some(6.0))
}

/// A peer would take hours over a hundred such trials.
pub(crate) fn long(options: &Options) -> Vec<Figure> {
    compare(options, Work { trials: 3, turns: 300, output_bytes: 20_000 }, 15.0, None)
}

fn compare(options: &Options, usual: Work, cpu_target: f64, speed_target: Option<f64>) -> Vec<Figure> {
    let work = Work {
        trials: options.trials.unwrap_or(usual.trials),
        turns: options.turns.unwrap_or(usual.turns),
        output_bytes: options.output_bytes.unwrap_or(usual.output_bytes),
    };
    let is_wanted = |harness: &&Harness| options.only.is_empty() || options.only.contains(harness);

    let (mut figures, mut own, mut peers) = (Vec::new(), None, Vec::new());
    for &harness in Harness::value_variants().iter().filter(is_wanted) {
        let (one, many) = (harness.run(Work { trials: 1, ..work }), harness.run(work));
        let cpu = 1000.0 * (many.cpu_seconds - one.cpu_seconds) / (many.turns - one.turns);
        let speed = many.turns / many.seconds;

        let name = harness.name();
        figures.push(Figure::new(format!("{name}: own CPU a turn"), cpu, "ms"));
        figures.push(Figure::new(format!("{name}: turns a second"), speed, ""));
        figures.push(Figure::new(format!("{name}: peak memory"), many.megabytes, "MB"));
        match harness {
            Harness::Loopyard => own = Some((cpu, speed)),
            Harness::MiniSweAgent | Harness::Inspect => peers.push((cpu, speed)),
        }
    }

    let best = peers.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    if let Some(((cpu, speed), (best_cpu, best_speed))) = own.zip(best) {
        figures.push(
            Figure::new("The better peer's CPU over Loopyard's", best_cpu / cpu, "times")
                .at_least(cpu_target),
        );
        let speed =
            Figure::new("Loopyard's turns a second over the better peer's", speed / best_speed, "times");
        figures.extend(speed_target.map(|target| speed.at_least(target)));
    }
    figures
}

impl Harness {
    fn name(self) -> String {
        self.to_possible_value().unwrap().get_name().into()
    }

    fn run(self, work: Work) -> Run {
        let (turns, supervisors) = (Arc::<AtomicU64>::default(), Arc::<AtomicU64>::default());
        let model = self.model(work, Arc::clone(&turns), Arc::clone(&supervisors));
        let project = Project::new(&model, 1);

        let started = Instant::now();
        let mut process = Process::start(&mut self.command(&project, &model, work.trials));
        let mut megabytes = 0.0;
        usage::sample_until_it_ends(process.id(), SAMPLE_INTERVAL, |pid| {
            megabytes = usage::peak_megabytes(pid).unwrap_or(megabytes);
        });
        let (seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), usage::cpu_seconds(process.id()));

        let turns = turns.load(Relaxed);
        assert_eq!(
            (process.wait(), turns),
            (0, u64::from(work.trials * (work.turns + 1))),
            "it did not finish"
        );
        Run {
            turns: turns as f64,
            cpu_seconds: cpu_seconds + supervisors.load(Relaxed) as f64 / 1e9,
            seconds,
            megabytes,
        }
    }

    /// A model that counts its turns, and the nanoseconds that Loopyard's supervisors have run.
    fn model(self, work: Work, turns: Arc<AtomicU64>, supervisors: Arc<AtomicU64>) -> Model {
        Model::start(move |request| {
            turns.fetch_add(1, Relaxed);
            std::future::ready(match (work.turns as usize - request.turn, self) {
                (0, Self::Loopyard) => {
                    let nanoseconds = request.last_output().split(' ').next().unwrap().parse().unwrap();
                    supervisors.fetch_add(nanoseconds, Relaxed);
                    Reply::Done
                }
                (0, Self::MiniSweAgent) => Reply::Run("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT".into()),
                (0, Self::Inspect) => Reply::Done,
                (1, _) => Reply::Run("cat /proc/1/schedstat".into()),
                _ => Reply::Run(printing(work.output_bytes)),
            })
        })
    }

    fn command(self, project: &Project, model: &Model, trials: u32) -> Command {
        if self == Self::Loopyard {
            project.set_own_sweep(&format!("repeats = {trials}\nconcurrency = {CONCURRENCY}\n{SOLO}"));
            return project.command("run sweep.toml --sandbox local");
        }
        let environments = PathBuf::from(env::var_os("LOOPYARD_BENCH_PYTHONS").unwrap());
        let mut command = Command::new(environments.join(self.name()).join("bin/python"));
        command.arg(format!("{SCRIPTS}/lib/peers.py"));
        command.args([self.name(), model.url(), trials.to_string(), CONCURRENCY.to_string()]);
        command.current_dir(project.folder.path());
        command
    }
}
