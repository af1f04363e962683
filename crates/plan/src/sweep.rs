//! A sweep file and its flags, read into a plan.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use loopyard_choice::Entry;
use loopyard_core::{Catalog, Controls, Money, Plan, Refusal, SandboxKind, Setting, Source, text};
use loopyard_loops::{GRADE_ROUNDS, ONE_TOOL_CALL, SUMMARISE};
use loopyard_store::Blobs;

use toml::{Spanned, Value};

use crate::{
    adaptive,
    arms::{Draft, Expander, evolve_baselines},
    audit, bounds, catalog,
    file::{ArmKeys, SweepFile},
    names, predictions, questions, tasks,
};

/// The settings that a sweep file may name.
const NAMED_SETTINGS: [Setting; 3] = [Setting::Choice, Setting::Slice, Setting::Full];

/// Flags that narrow or override a sweep file.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    /// Models that each get a `solo` arm.
    pub models: Vec<String>,
    /// Files of predictions that each get an arm.
    pub predictions: Vec<PathBuf>,
    /// Globs of the ids of the tasks and questions to keep.
    pub tasks: Vec<String>,
    /// The settings to keep.
    pub settings: Vec<Setting>,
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
    /// The priority.
    pub priority: Option<i32>,
    /// The sweeps to take finished trials from. An empty text stands for the sweep's own name.
    pub reuse: Option<Vec<String>>,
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
    read_source(Source::new(path, fs::read(path))?, overrides, operator, blobs).await
}

/// Reads a sweep file for a server, from a checkout that it may not lead out of. Paths are told from the checkout's top.
pub async fn read_within(top: &Path, file: &str, catalog: Catalog, blobs: &Blobs) -> Result<Sweep, Refusal> {
    let top = top.canonicalize().map_err(|error| Refusal::of(top, error))?;
    let (path, prefix) = (top.join(file), format!("{}/", top.display()));
    if bounds::escapes(&path, &top) {
        return Err(Refusal::new(format!("{file} leads out of the repository")));
    }

    let read = async {
        let source = Source::new(&path, fs::read(&path))?.within(top.clone());
        read_source(source, &Overrides::default(), Operator::Server(catalog), blobs).await
    };
    let mut sweep = read.await.map_err(|refusal| Refusal {
        message: refusal.message.replace(&prefix, ""),
        place: refusal.place.map(|place| place.replace(&prefix, "")),
        ..refusal
    })?;
    sweep.plan.file = file.into();
    Ok(sweep)
}

async fn read_source(
    source: Source,
    overrides: &Overrides,
    operator: Operator,
    blobs: &Blobs,
) -> Result<Sweep, Refusal> {
    let (path, file) = (source.path(), source.parse::<SweepFile>()?);

    let is_embedded = matches!(operator, Operator::User(_));
    let mut catalog = match operator {
        Operator::User(catalog) => catalog,
        Operator::Server(catalog) => catalog::refuse_operators_keys(&source).map(|()| catalog)?,
    };
    catalog::amend(&mut catalog, &source)?;

    let reader = Reader { source: &source, file: &file, overrides, catalog: &catalog };
    let (name, settings, sandbox, controls) =
        (reader.name()?, reader.settings()?, reader.sandbox()?, reader.controls());
    let mut drafts = reader.arms()?;
    for Draft { arm, patches, .. } in &mut drafts {
        if let Some(patches) = patches {
            arm.patches = Some(blobs.put_tree(patches).await.map_err(|error| Refusal::of(path, error))?);
        }
    }
    let mut notes = reader.check_prices(&drafts, &controls)?;

    notes.extend(twins(&drafts));

    let (folders, entries) = reader.subjects(&settings)?;
    let mut questions = Vec::new();
    for entry in &entries {
        questions.push(entry.store(blobs).await.map_err(|error| Refusal::of(path, error))?);
    }
    notes.extend(reader.check_controllers(&drafts, &settings)?);

    let tasks = tasks::load_all(&folders, &source, &file, blobs).await?;
    // A server finds a worker that has containers.
    let sandbox = if is_embedded { sandbox.for_tasks(&tasks) } else { sandbox };
    for (task, folder) in tasks.iter().zip(&folders) {
        reader.check_image(task, folder, &drafts, sandbox)?;
        reader.check_task(task, folder, &drafts, &settings, sandbox)?;
        reader.check_case(task, folder, &drafts, &settings, blobs).await?;
    }
    for draft in &drafts {
        notes.extend(predictions::check(draft, &tasks)?);
    }
    notes.extend(reader.check_slices(&tasks, &settings)?);

    let mut plan = Plan {
        reuse: reader.reuse(&name)?,
        name,
        file: std::path::absolute(path).unwrap_or_default().display().to_string(),
        seed: file.seed,
        repeats: overrides.repeats.or(file.repeats).map_or(1, NonZeroU32::get),
        settings,
        sandbox,
        tasks,
        arms: drafts.into_iter().map(|draft| draft.arm).collect(),
        questions,
        ..Plan::default()
    };
    if let Some(table) = &file.adaptive {
        notes.extend(adaptive::add_to(&mut plan, table, !overrides.settings.is_empty(), &source)?);
    }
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

pub(crate) struct Reader<'a> {
    pub(crate) source: &'a Source,
    pub(crate) file: &'a SweepFile,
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
        let help = "Write a list of \"choice\", \"slice\" and \"full\".";
        let mut settings = BTreeSet::new();
        for word in self.file.settings.iter().flat_map(Spanned::get_ref) {
            let setting = NAMED_SETTINGS.into_iter().find(|setting| setting.as_str() == word.get_ref());
            let message = || format!("`{}` is not one of: choice, slice, full", word.get_ref());
            settings.insert(setting.ok_or_else(|| self.source.refuse(word.span(), message()).help(help))?);
        }
        match &self.file.settings {
            None => settings.extend([Setting::Full]),
            Some(words) if settings.is_empty() => {
                return Err(self.source.refuse(words.span(), "the sweep has no setting").help(help));
            }
            Some(_) => {}
        }

        if let Some(questions) = self.file.questions.as_ref().filter(|_| !settings.contains(&Setting::Choice))
        {
            let refusal = self.source.refuse(questions.span(), "only the setting `choice` asks questions");
            return Err(refusal.help("Add \"choice\" to `settings`, or remove this."));
        }
        if let Some(other) = self.overrides.settings.iter().find(|setting| !settings.contains(setting)) {
            let known = settings.iter().map(|setting| setting.as_str());
            let refusal = Refusal::new(format!("--setting `{other}` is not a setting of the sweep"));
            return Err(refusal.help(text::choices(other.as_str(), known)));
        }
        let narrowed = &self.overrides.settings;
        Ok(settings.into_iter().filter(|setting| narrowed.is_empty() || narrowed.contains(setting)).collect())
    }

    pub(crate) fn refuse_settings(&self, message: &str) -> Refusal {
        self.source.refuse(self.file.settings.as_ref().map(Spanned::span).unwrap_or_default(), message)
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
            priority: self.overrides.priority.unwrap_or(self.file.priority),
            labels: self.file.labels.clone().into_iter().chain(self.overrides.labels.clone()).collect(),
        }
    }

    fn reuse(&self, own_name: &str) -> Result<Vec<String>, Refusal> {
        let names = |value: &Value| match value {
            Value::Boolean(is_set) => Some(is_set.then(String::new).into_iter().collect()),
            Value::String(name) => Some(vec![name.clone()]),
            other => other.as_array()?.iter().map(|name| name.as_str().map(String::from)).collect(),
        };
        let written = self.file.reuse.as_ref().map(|value| {
            names(value.get_ref()).ok_or_else(|| {
                let refusal =
                    self.source.refuse(value.span(), format!("`reuse` cannot be {}", value.get_ref()));
                refusal.help(
                    "Write true, for the earlier sweeps of this name, or a list of sweeps' names or ids.",
                )
            })
        });
        let names = self.overrides.reuse.clone().or(written.transpose()?).unwrap_or_default();
        Ok(names.into_iter().map(|name| if name.is_empty() { own_name.into() } else { name }).collect())
    }

    fn arms(&self) -> Result<Vec<Draft>, Refusal> {
        let is_strict = self.file.strict.as_ref().is_some_and(|strict| *strict.get_ref());
        let options = [
            (ONE_TOOL_CALL, is_strict),
            (SUMMARISE, self.file.summarise),
            (GRADE_ROUNDS, self.file.grade_rounds),
        ];
        let expander = Expander {
            options: options
                .into_iter()
                .filter(|(_, is_set)| *is_set)
                .map(|(option, _)| option.name)
                .collect(),
            source: self.source,
            catalog: self.catalog,
            limits: &self.file.limits,
            programs: &self.file.programs,
        };

        let mut drafts = Vec::new();
        for (table, keys) in self.file.arms.iter().zip(&self.source.parse::<ArmKeys>()?.arms) {
            drafts.append(&mut expander.expand(table, keys)?);
        }
        for model in &self.overrides.models {
            drafts.push(expander.solo(model)?);
        }
        for file in &self.overrides.predictions {
            drafts.push(expander.predictions(file)?);
        }
        if drafts.is_empty() {
            let refusal = Refusal::of(self.source.path(), "the sweep has no arm");
            return Err(refusal.help("Add an [[arms]] table with a `loop`, or give --model PROVIDER/ID."));
        }
        names::assign(&mut drafts, self.source)?;
        evolve_baselines(&mut drafts);
        if let Some(table) = &self.file.audit {
            audit::add_to(&mut drafts, table, self.source, self.catalog)?;
        }

        let departs = |Draft { arm, .. }: &&Draft| {
            arm.is_set(SUMMARISE.name)
                || arm.options.get(ONE_TOOL_CALL.name).is_some_and(|value| value == false)
        };
        if let Some(draft) = drafts.iter().find(departs).filter(|_| is_strict) {
            let refusal =
                self.refuse_arm(draft, format!("the arm `{}` departs from the strict rules", draft.arm.name));
            return Err(refusal
                .help("They allow one tool call a reply, and no summary. Remove `strict`, or the option."));
        }

        let names: Vec<_> = drafts.iter().map(|draft| draft.arm.name.as_str()).collect();
        let keeps = tasks::narrow("arm", &self.overrides.arms, &names)?;
        drafts.retain(|draft| draft.span.is_none() || keeps(&draft.arm.name));
        Ok(drafts)
    }

    /// The folders of the tasks that the settings run, and the questions that they ask.
    fn subjects(&self, settings: &[Setting]) -> Result<(Vec<PathBuf>, Vec<Entry>), Refusal> {
        let mut found = BTreeMap::new();
        if settings != [Setting::Choice] {
            found = tasks::find(self.source, self.file.tasks.as_ref())?;
        }
        let mut entries = Vec::new();
        if settings.contains(&Setting::Choice) {
            let lacking = || {
                self.refuse_settings("the setting `choice` needs questions")
                    .help("Add `questions = \"FILE\"`.")
            };
            entries = questions::read(self.source, self.file.questions.as_ref().ok_or_else(lacking)?)?;
        }

        let ids = found.keys().chain(entries.iter().map(|entry| &entry.id));
        let keeps =
            tasks::narrow("task", &self.overrides.tasks, &ids.map(String::as_str).collect::<Vec<_>>())?;
        entries.retain(|entry| keeps(&entry.id));
        Ok((found.into_iter().filter(|(id, _)| keeps(id)).map(|(_, folder)| folder).collect(), entries))
    }

    fn check_controllers(&self, drafts: &[Draft], settings: &[Setting]) -> Result<Option<String>, Refusal> {
        if !settings.contains(&Setting::Choice) {
            return Ok(None);
        }
        let controllers: Vec<_> = drafts.iter().filter_map(|draft| draft.arm.question_key()).collect();
        if !controllers.is_empty() {
            let is_shared = controllers.iter().collect::<BTreeSet<_>>().len() < controllers.len();
            return Ok(is_shared
                .then(|| "Of the arms that share a controller, only the first takes `choice`.".into()));
        }
        if settings == [Setting::Choice] {
            let refusal =
                self.refuse_settings("only an arm with a controller takes `choice`, and there is none");
            return Err(refusal.help("Add an arm whose `loop` is \"controlled\"."));
        }
        Ok(Some("No arm has a controller, so the setting `choice` has no trial.".into()))
    }

    pub(crate) fn refuse_arm(&self, draft: &Draft, message: String) -> Refusal {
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
}
