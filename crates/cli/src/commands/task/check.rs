//! `loopyard task check`.

use std::{num::NonZeroU32, path::PathBuf};

use clap::Args;
use futures::StreamExt;
use loopyard_core::{Build, Category, InputError, text};
use loopyard_report::{Document, Grid};
use loopyard_tasks::TaskCheck;

use crate::{
    args::Place,
    commands::{
        task::{
            loading::load_all,
            sandbox::{SandboxFlags, with_runtime},
        },
        worker::usual_slots,
    },
    exit::Exit,
    home::Home,
    terminal::say,
    values,
};

#[derive(Args)]
pub(crate) struct Check {
    /// Task folders, folders that contain them, or published sets as NAME@VERSION
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// How many times to run each solution, to find flaky tests
    #[arg(long, default_value = "3", value_name = "N", value_parser = values::count::<NonZeroU32>)]
    runs: NonZeroU32,
    /// Pull Harbor tasks' images from this registry, as given to `task build --push`
    #[arg(long, value_name = "REGISTRY", value_parser = Build::check_registry)]
    registry: Option<String>,
    #[command(flatten)]
    bench: SandboxFlags,
}

impl Check {
    pub(super) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let mut tasks = load_all(&self.folders, &Home::open(place)?.loader()?).await?;
        if let Some(registry) = &self.registry {
            tasks.iter_mut().for_each(|task| task.pull_from(registry));
        }

        let checks = with_runtime(self.bench.sandbox.for_tasks(&tasks), place, async |runtime| {
            say(format!(
                "Checking {}, with {} of each solution.",
                text::count(tasks.len(), "task"),
                text::count(self.runs.get(), "run")
            ));

            let each = futures::stream::iter(&tasks)
                .map(|task| loopyard_tasks::check(runtime, task, self.runs.get()));
            Ok(each.buffered(usual_slots(false) as usize).collect::<Vec<_>>().await)
        });
        let checks = checks.await?;

        self.bench.form.print(&checks, || findings(&checks))?;
        match checks.iter().filter(|check| !check.sound).count() {
            0 => Ok(Exit::Done),
            unsound => Err(InputError::new(format!("found {}", text::count(unsound, "unsound task"))).into()),
        }
    }
}

fn findings(checks: &[TaskCheck]) -> Document {
    let mut grid = Grid::new([
        "Task",
        "Stage",
        ">Required tests",
        ">Pass at the start",
        ">Core",
        ">Core at the start",
        "Guarded",
        "Finding",
    ]);
    let mut remarks = Vec::new();

    for TaskCheck { task, stages, error, .. } in checks {
        if let Some(error) = error {
            grid.row([task.as_str(), "", "", "", "", "", "", "UNSOUND"].map(String::from));
            remarks.push(format!("{task}: {error}"));
        }
        for stage in stages {
            let core = stage.categories.get(&Category::Core);
            let finding = match (stage.problems.is_empty(), stage.unproven) {
                (false, _) => "UNSOUND",
                (true, true) => "unproven",
                (true, false) => "sound",
            };
            grid.row([
                task.clone(),
                stage.stage.clone(),
                stage.required.to_string(),
                stage.passed_at_start.to_string(),
                core.map(|core| core.required.to_string()).unwrap_or_default(),
                core.map(|core| core.passed.to_string()).unwrap_or_default(),
                if stage.canaries > 0 { "yes" } else { "no" }.into(),
                finding.into(),
            ]);
            remarks.extend(
                stage
                    .problems
                    .iter()
                    .chain(&stage.warnings)
                    .map(|remark| format!("{task}, stage {}: {remark}", stage.stage)),
            );
        }
    }

    let mut document = Document::default();
    document.grid(grid);
    for remark in remarks {
        document.verbatim(remark);
    }
    document
}
