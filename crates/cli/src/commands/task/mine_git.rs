//! `loopyard task mine git`.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use clap::Args;
use loopyard_core::{InputError, SandboxKind, text};
use loopyard_mining::mine::{self, Event, Funnel, Hurdle, Search, Span, Testing};
use loopyard_report::{Document, Grid};

use crate::{
    args::Place,
    commands::task::sandbox::{SandboxFlags, with_runtime},
    exit::Exit,
    terminal::say,
    values,
};

/// SWE-CI's thresholds: the lines of source that a span changes, and the tests that it fixes.
const SPAN_LINES: u64 = 500;
const SPAN_GAP: usize = 5;

#[derive(Args)]
pub(crate) struct MineGit {
    /// A repository's folder or URL. The repository is not modified
    #[arg(value_name = "REPO")]
    repository: String,
    /// The branch, tag or commit whose history is mined
    #[arg(long, default_value = "HEAD", value_name = "REVISION")]
    until: String,
    /// Mine only the commits after this date, tag or commit
    #[arg(long, value_name = "DATE|REVISION")]
    since: Option<String>,
    /// Make one task per commit that fixes a test, instead of one per span (range) of commits
    #[arg(long, conflicts_with_all = ["max_commits", "stages"])]
    fixes: bool,
    /// The minimum number of source lines that a span of commits must change [default: 500, or with --fixes, 1]
    #[arg(long, value_name = "N")]
    min_lines: Option<u64>,
    /// The minimum number of tests that pass at a span's end but not at its start [default: 5, or with --fixes, 1]
    #[arg(long, value_name = "N", value_parser = values::count::<NonZeroUsize>)]
    min_gap: Option<NonZeroUsize>,
    /// Cut a longer span into pieces of this many commits
    #[arg(long, default_value = "200", value_name = "N", value_parser = values::count::<NonZeroUsize>)]
    max_commits: NonZeroUsize,
    /// Make at most this many tasks, starting from the newest commits
    #[arg(long, default_value = "10", value_name = "N", value_parser = values::count::<NonZeroUsize>)]
    max_tasks: NonZeroUsize,
    /// The maximum number of stages per task. Each stage fixes at least one test
    #[arg(long, default_value = "3", value_name = "N", value_parser = values::count::<NonZeroUsize>)]
    stages: NonZeroUsize,
    /// A command that runs the tests and writes JUnit XML to "$LOOPYARD_JUNIT" [default: the project's own runner]
    #[arg(long, value_name = "COMMAND")]
    test_command: Option<String>,
    /// A command that installs what the tests need into /env [default: the project's dependencies]
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// An extra Python package that the tests need
    #[arg(long = "with", value_name = "REQUIREMENT", conflicts_with = "setup")]
    requirements: Vec<String>,
    /// A folder or file that holds the tests [default: found by name]
    #[arg(long, value_name = "PATH")]
    tests: Vec<String>,
    /// The image, for Docker and Kubernetes [default: the official image for the project's language]
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    /// The folder to write each task's own folder into
    #[arg(long, default_value = "tasks", value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    bench: SandboxFlags,
}

impl MineGit {
    pub(super) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let Self {
            repository,
            until,
            since,
            fixes,
            test_command: command,
            setup,
            requirements,
            tests,
            image,
            out,
            bench,
            ..
        } = self;
        let sandbox = if bench.sandbox == SandboxKind::Auto && image.is_some() {
            SandboxKind::Docker
        } else {
            bench.sandbox
        };
        let search = Search {
            repository,
            until,
            since,
            fixes,
            min_lines: self.min_lines.unwrap_or(if fixes { 1 } else { SPAN_LINES }),
            min_gap: self.min_gap.map_or(if fixes { 1 } else { SPAN_GAP }, NonZeroUsize::get),
            max_commits: self.max_commits.get(),
            max_tasks: self.max_tasks.get(),
            stages: self.stages.get(),
            testing: Testing { command, setup, requirements, tests, image },
        };

        let mut funnel = Funnel::default();
        let mined = with_runtime(sandbox, place, async |runtime| {
            Ok(mine::from_git(runtime, &search, &out, &mut funnel, print_event).await?)
        })
        .await;
        if mined.is_ok() || !funnel.spans.is_empty() {
            bench.form.print(&funnel, || document(&funnel, &search, &out))?;
        }
        mined?;
        if !funnel.spans.iter().any(Span::is_task) {
            let refusal = InputError::new("no span became a task");
            return Err(refusal
                .help("Lower the threshold at which they fell, or give --setup or --with what is missing.")
                .into());
        }
        Ok(Exit::Done)
    }
}

fn print_event(event: Event<'_>) {
    match event {
        Event::Began(span) => say(format!(
            "Testing {}, which changes {}.",
            span.name(),
            text::count(span.changed_lines, "line")
        )),
        Event::Ended(Span { task: Some(task), .. }) => {
            say(format!(
                "  Wrote {}, which fixes {} of {}.",
                task.id,
                task.gap,
                text::count(task.required, "test")
            ));
            task.warnings.iter().for_each(|warning| say(format!("  Note that {warning}.")));
        }
        Event::Ended(span) => {
            say(format!("  No task: {}", span.reason.as_deref().unwrap_or_default().replace('\n', "\n    ")))
        }
    }
}

fn document(funnel: &Funnel, search: &Search, out: &Path) -> Document {
    let mut document = Document::default();
    document.heading(format!("The funnel of {}", text::count(funnel.commits, "commit")));
    document.grid(steps(funnel, search));

    let mut grid = Grid::new(["Task", ">Commits", ">Lines", ">Required tests", ">Gap", ">Stages"]);
    let tasks: Vec<_> = funnel.spans.iter().filter_map(|span| Some((span, span.task.as_ref()?))).collect();
    for (span, task) in &tasks {
        let counts = [span.commits, span.changed_lines as usize, task.required, task.gap, task.stages];
        grid.row([task.id.clone()].into_iter().chain(counts.map(|count| count.to_string())));
    }
    if !tasks.is_empty() {
        document
            .heading(format!("Wrote {} under {}", text::count(tasks.len(), "task"), out.display()))
            .grid(grid);
    }
    document
}

fn steps(funnel: &Funnel, search: &Search) -> Grid {
    let mut left = funnel.spans.len();
    let mut grid = Grid::new(["Spans", ">Fell", ">Left"]);
    grid.row(["with unchanged dependencies".into(), String::new(), left.to_string()]);

    let tests = if search.fixes { ", and a test" } else { "" };
    for (hurdle, words) in [
        (
            Hurdle::Change,
            format!("that change {} of source (--min-lines){tests}", text::count(search.min_lines, "line")),
        ),
        (
            Hurdle::WorkspaceUse,
            format!("tried on the way to {} (--max-tasks)", text::count(search.max_tasks, "task")),
        ),
        (Hurdle::New, "that are not tasks already".into()),
        (Hurdle::Tests, "that have tests".into()),
        (Hurdle::Environment, "whose environment builds and runs them".into()),
        (Hurdle::Gap, format!("with a gap of {} (--min-gap)", text::count(search.min_gap, "test"))),
        (Hurdle::Check, "that pass `task check`".into()),
    ] {
        let fell = funnel.spans.iter().filter(|span| span.fell_at == Some(hurdle)).count();
        left -= fell;
        grid.row([words, fell.to_string(), left.to_string()]);
    }
    grid
}
