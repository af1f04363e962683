//! A sweep file and its flags, read into a plan.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use loopyard_core::{
    Catalog, Controls, Limits, Money, Plan, Refusal, SandboxKind, Setting, Source, Task, text,
};
use loopyard_store::Blobs;

use crate::{
    arms::{Draft, Expander},
    catalog,
    file::{ArmKeys, SweepFile, unbuilt},
    names, tasks,
};

/// Flags that narrow or override a sweep file.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    /// Models that each get a `solo` arm.
    pub models: Vec<String>,
    /// Globs of the task ids to keep.
    pub tasks: Vec<String>,
    /// Globs of the names of the file's arms to keep.
    pub arms: Vec<String>,
    /// The number of repeats.
    pub repeats: Option<NonZeroU32>,
    /// Trials at once.
    pub concurrency: Option<NonZeroU32>,
    /// The kind of sandbox.
    pub sandbox: Option<SandboxKind>,
    /// The budget.
    pub budget: Option<Money>,
    /// Further labels.
    pub labels: Vec<(String, String)>,
}

/// Who decides on providers and prices.
pub enum Operator {
    /// The user, who may add to this catalog in the sweep file.
    User(Catalog),
    /// A server with this catalog, to which a sweep file may add only aliases and parameters.
    Server(Catalog),
}

/// A sweep that is ready to submit.
pub struct Sweep {
    /// What it runs.
    pub plan: Plan,
    /// How it is run.
    pub controls: Controls,
    /// The providers and prices that it was read with.
    pub catalog: Catalog,
    /// The folders of its tasks.
    pub folders: Vec<PathBuf>,
    /// What its user should know.
    pub notes: Vec<String>,
}

/// Reads and checks a sweep file with all its tasks, whose trees go into `blobs`.
pub async fn read(
    path: &Path,
    overrides: &Overrides,
    operator: Operator,
    blobs: &Blobs,
) -> Result<Sweep, Refusal> {
    let source = Source::new(path, fs::read(path))?;
    let file: SweepFile = source.parse()?;

    let mut catalog = match operator {
        Operator::User(catalog) => catalog,
        Operator::Server(catalog) => catalog::refuse_operators_keys(&source).map(|()| catalog)?,
    };
    catalog::amend(&mut catalog, &source)?;

    let reader = Reader { source: &source, file: &file, overrides, catalog: &catalog };
    let (name, settings, sandbox, controls) =
        (reader.name()?, reader.settings()?, reader.sandbox()?, reader.controls());
    let drafts = reader.arms()?;
    let mut notes = reader.check_prices(&drafts, &controls)?;

    notes.extend(twins(&drafts));

    let folders = reader.folders()?;
    let mut tasks = Vec::new();
    for folder in &folders {
        let task = loopyard_tasks::load(folder, blobs).await?;
        reader.check_task(&task, folder, &drafts, &settings, sandbox)?;
        tasks.push(task);
    }
    notes.extend(reader.check_slices(&tasks, &settings)?);

    let plan = Plan {
        name,
        file: std::path::absolute(path).unwrap_or_default().display().to_string(),
        seed: file.seed,
        repeats: overrides.repeats.or(file.repeats).map_or(1, NonZeroU32::get),
        settings,
        sandbox,
        tasks,
        arms: drafts.into_iter().map(|draft| draft.arm).collect(),
    };
    plan.validate().map_err(|error| Refusal::of(path, error).help("Run fewer repeats, arms or tasks."))?;
    Ok(Sweep { plan, controls, catalog, folders, notes })
}

/// Running one arm twice can be meant, to see the noise, but is more often a flag that repeats the file.
fn twins(drafts: &[Draft]) -> impl Iterator<Item = String> {
    let mut seen = BTreeMap::new();
    drafts.iter().filter_map(move |Draft { arm, .. }| {
        let twin = seen.insert(arm.key(), &arm.name)?;
        Some(format!("The arms `{twin}` and `{}` differ only in name, and both will be run.", arm.name))
    })
}

struct Reader<'a> {
    source: &'a Source,
    file: &'a SweepFile,
    overrides: &'a Overrides,
    catalog: &'a Catalog,
}

impl Reader<'_> {
    fn name(&self) -> Result<String, Refusal> {
        match &self.file.name {
            Some(name) if name.get_ref().trim().is_empty() => {
                Err(self.source.refuse(name.span(), "the sweep's name is blank").help("Write a name."))
            }
            Some(name) => Ok(name.get_ref().clone()),
            None => Ok(self.source.path().file_stem().unwrap_or_default().to_string_lossy().into_owned()),
        }
    }

    fn settings(&self) -> Result<Vec<Setting>, Refusal> {
        if let Some(questions) = &self.file.questions {
            return Err(unbuilt(self.source, questions.span(), "`questions`, like the setting `choice`,"));
        }
        let Some(words) = &self.file.settings else { return Ok(vec![Setting::Full]) };

        let help = "Write [\"full\"], [\"slice\"] or [\"slice\", \"full\"].";
        let mut settings = BTreeSet::new();
        for word in words.get_ref() {
            if word.get_ref() == "choice" {
                return Err(unbuilt(self.source, word.span(), "the setting `choice`"));
            }
            settings.insert(
                word.get_ref().parse().map_err(|error| self.source.refuse(word.span(), error).help(help))?,
            );
        }
        if settings.is_empty() {
            return Err(self.source.refuse(words.span(), "the sweep has no setting").help(help));
        }
        Ok(settings.into_iter().collect())
    }

    fn sandbox(&self) -> Result<SandboxKind, Refusal> {
        let written = match &self.file.sandbox {
            None => SandboxKind::Auto,
            Some(word) => word.get_ref().parse().map_err(|error| {
                self.source
                    .refuse(word.span(), error)
                    .help("Commands always run in a sandbox. Write \"auto\" for whichever works.")
            })?,
        };
        Ok(self.overrides.sandbox.unwrap_or(written))
    }

    fn controls(&self) -> Controls {
        Controls {
            concurrency: self.overrides.concurrency.or(self.file.concurrency).map(NonZeroU32::get),
            budget: self.overrides.budget.or(self.file.budget_usd.map(|dollars| dollars.0)),
            labels: self.file.labels.clone().into_iter().chain(self.overrides.labels.clone()).collect(),
        }
    }

    fn arms(&self) -> Result<Vec<Draft>, Refusal> {
        let expander = Expander {
            source: self.source,
            catalog: self.catalog,
            limits: self.file.limits.over(&Limits::default()),
        };

        let mut drafts = Vec::new();
        for (table, keys) in self.file.arms.iter().zip(&self.source.parse::<ArmKeys>()?.arms) {
            drafts.append(&mut expander.expand(table, keys)?);
        }
        for model in &self.overrides.models {
            drafts.push(expander.solo(model)?);
        }
        if drafts.is_empty() {
            let refusal = Refusal::of(self.source.path(), "the sweep has no arm");
            return Err(refusal.help("Add an [[arms]] table with a `loop`, or give --model PROVIDER/ID."));
        }
        names::assign(&mut drafts, self.source)?;

        let names: Vec<_> = drafts.iter().map(|draft| draft.arm.name.as_str()).collect();
        let keeps = tasks::narrow("arm", &self.overrides.arms, &names)?;
        drafts.retain(|draft| draft.span.is_none() || keeps(&draft.arm.name));
        Ok(drafts)
    }

    fn folders(&self) -> Result<Vec<PathBuf>, Refusal> {
        let found = tasks::find(self.source, &self.file.tasks)?;
        let keeps = tasks::narrow(
            "task",
            &self.overrides.tasks,
            &found.keys().map(String::as_str).collect::<Vec<_>>(),
        )?;
        Ok(found.iter().filter(|(id, _)| keeps(id)).map(|(_, folder)| folder.clone()).collect())
    }

    fn refuse_arm(&self, draft: &Draft, message: String) -> Refusal {
        draft.span.clone().map_or(Refusal::new(&message), |span| self.source.refuse(span, &message))
    }

    /// Refuses a model with no price where spending is limited, and elsewhere notes it.
    fn check_prices(&self, drafts: &[Draft], controls: &Controls) -> Result<Vec<String>, Refusal> {
        let mut notes = BTreeMap::new();
        for draft in drafts {
            for name in
                draft.arm.models.values().filter(|model| model.price.is_none()).map(|model| model.name())
            {
                if controls.budget.is_some() || draft.arm.limits.cost.is_some() {
                    let help = format!(
                        "Give [models.\"{name}\"] a `price = {{ input = …, output = … }}`, in dollars a million tokens. {}",
                        catalog::nearest_priced(self.catalog, &name)
                    );
                    let message = format!("`{name}` has no price, so no limit on spending could hold");
                    return Err(self.refuse_arm(draft, message).help(help.trim()));
                }
                notes.insert(
                    name.clone(),
                    format!("`{name}` has no price, so its cost will be unknown. Add one in [models]."),
                );
            }
        }
        Ok(notes.into_values().collect())
    }

    fn check_task(
        &self,
        task: &Task,
        folder: &Path,
        drafts: &[Draft],
        settings: &[Setting],
        sandbox: SandboxKind,
    ) -> Result<(), Refusal> {
        if matches!(sandbox, SandboxKind::Docker | SandboxKind::Kubernetes)
            && task.environment.image.is_none()
        {
            let refusal =
                Refusal::of(&folder.join("task.toml"), format!("the {sandbox} sandbox needs an image"));
            return Err(refusal.help("Add `image = \"python:3.11-slim\"`, or another, under [environment]."));
        }

        let mut stages =
            settings.iter().filter_map(|setting| task.course(*setting)).flat_map(|course| course.stages);
        let needs_solution =
            |draft: &&Draft| loopyard_loops::find(&draft.arm.loop_name).is_some_and(|it| it.sees_solution);
        match stages.find(|stage| stage.solution.is_none()).zip(drafts.iter().find(needs_solution)) {
            Some((stage, draft)) => {
                let message = format!(
                    "this arm applies the solution, and the stage `{}` of {} has none",
                    stage.name,
                    folder.display()
                );
                Err(self
                    .refuse_arm(draft, message)
                    .help("Add solution/ or solution.patch to the task, or remove the arm."))
            }
            None => Ok(()),
        }
    }

    fn check_slices(&self, tasks: &[Task], settings: &[Setting]) -> Result<Option<String>, Refusal> {
        let without = tasks.iter().filter(|task| task.slice.is_none()).count();
        match &self.file.settings {
            Some(words) if settings == [Setting::Slice] && without == tasks.len() => Err(self
                .source
                .refuse(words.span(), "no task has a slice")
                .help("A slice needs several stages with solutions, or a slice/ folder. Add \"full\".")),
            _ if settings.contains(&Setting::Slice) && without > 0 => Ok(Some(format!(
                "The setting `slice` leaves out {} with no slice.",
                text::count(without, "task")
            ))),
            _ => Ok(None),
        }
    }
}
