//! Settles each part of a plan, from a sweep file and the flags that override it.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
};

use loopyard_core::{Catalog, Controls, InputError, Model, Money, SandboxKind, Setting, Source, text};
use loopyard_formats::Loader;
use loopyard_looparena::questions::Entry;
use loopyard_runtime::loops::{GRADE_ROUNDS, ONE_TOOL_CALL, SUMMARISE};
use toml::{Spanned, Value};

use crate::{
    Overrides,
    arms::{Expander, evolve_baselines},
    audit, catalog,
    draft::Draft,
    file::{ArmKeys, SweepFile},
    names, questions,
    tasks::{self, Found},
};

/// A tenth of a cent for a million tokens. No model's output costs less, and no single token costs more.
const LEAST_LIKELY_RATE: Money = Money(1000);

/// The settings that a sweep file may name.
const NAMED_SETTINGS: [Setting; 3] = [Setting::Choice, Setting::Slice, Setting::Full];

pub(crate) struct Reader<'a> {
    pub(crate) source: &'a Source,
    pub(crate) file: &'a SweepFile,
    pub(crate) overrides: &'a Overrides,
    pub(crate) catalog: &'a Catalog,
}

impl Reader<'_> {
    pub(crate) fn name(&self) -> Result<String, InputError> {
        match &self.file.name {
            Some(name) if name.get_ref().trim().is_empty() => {
                Err(self.source.refuse(name.span(), "the sweep's name is blank").help("Write a name."))
            }
            Some(name) => Ok(name.get_ref().clone()),
            None => Ok(self.source.path().file_stem().unwrap_or_default().to_string_lossy().into_owned()),
        }
    }

    pub(crate) fn settings(&self) -> Result<Vec<Setting>, InputError> {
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
            let refusal = InputError::new(format!("--setting `{other}` is not a setting of the sweep"));
            return Err(refusal.help(text::choices(other.as_str(), known)));
        }
        let narrowed = &self.overrides.settings;
        Ok(settings.into_iter().filter(|setting| narrowed.is_empty() || narrowed.contains(setting)).collect())
    }

    pub(crate) fn refuse_settings(&self, message: &str) -> InputError {
        self.source.refuse(self.file.settings.as_ref().map(Spanned::span).unwrap_or_default(), message)
    }

    pub(crate) fn sandbox(&self) -> Result<SandboxKind, InputError> {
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

    /// The model that answers when a task's verifier calls one.
    pub(crate) fn judge(&self) -> Result<Option<Model>, InputError> {
        let resolved = match (&self.overrides.judge, &self.file.judge) {
            (Some(name), _) => {
                self.catalog.resolve(name).map_err(|error| InputError::new(format!("--judge: {error}")))
            }
            (None, Some(name)) => {
                self.catalog.resolve(name.get_ref()).map_err(|error| self.source.refuse(name.span(), error))
            }
            (None, None) => return Ok(None),
        };
        resolved.map(Some).map_err(|refusal| refusal.help(catalog::MODEL_HELP))
    }

    pub(crate) fn controls(&self) -> Controls {
        Controls {
            concurrency: self.overrides.concurrency.or(self.file.concurrency).map(NonZeroU32::get),
            budget: self.overrides.budget.or(self.file.budget_usd.map(|dollars| dollars.0)),
            priority: self.overrides.priority.unwrap_or(self.file.priority),
            labels: self.file.labels.clone().into_iter().chain(self.overrides.labels.clone()).collect(),
        }
    }

    pub(crate) fn reuse(&self, own_name: &str) -> Result<Vec<String>, InputError> {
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

    pub(crate) fn arms(&self) -> Result<Vec<Draft>, InputError> {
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
            servers: &self.file.mcp_servers,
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
            let refusal = InputError::of(self.source.path(), "the sweep has no arm");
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

    /// The tasks that the settings run, and the questions that they ask.
    pub(crate) async fn subjects(
        &self,
        settings: &[Setting],
        loader: &Loader,
    ) -> Result<(BTreeMap<String, Found>, Vec<Entry>), InputError> {
        let mut found = BTreeMap::new();
        if settings != [Setting::Choice] {
            found = tasks::find(self.source, self.file.tasks.as_ref(), loader).await?;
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
        found.retain(|id, _| keeps(id));
        Ok((found, entries))
    }

    pub(crate) fn check_controllers(
        &self,
        drafts: &[Draft],
        settings: &[Setting],
    ) -> Result<Option<String>, InputError> {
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

    pub(crate) fn refuse_arm(&self, draft: &Draft, message: String) -> InputError {
        draft.span.clone().map_or(InputError::new(&message), |span| self.source.refuse(span, &message))
    }

    /// Refuses a model with no price where spending is limited, and elsewhere notes it. It notes a doubtful price
    /// and a retired model too.
    pub(crate) fn check_prices(
        &self,
        drafts: &[Draft],
        controls: &Controls,
    ) -> Result<Vec<String>, InputError> {
        let mut notes = BTreeMap::new();
        for (draft, model) in
            drafts.iter().flat_map(|draft| draft.arm.models.values().map(move |it| (draft, it)))
        {
            let name = model.name();
            let note = match &model.price {
                Some(price) if (Money(1)..LEAST_LIKELY_RATE).contains(&price.rates.output) => {
                    format!(
                        "`{name}` costs next to nothing. Check that its price is for a million tokens, and not for one."
                    )
                }
                Some(_) => continue,
                None if controls.budget.is_some() || draft.arm.limits.cost.is_some() => {
                    let message = format!("`{name}` has no price, so no limit on spending could hold");
                    return Err(self.refuse_arm(draft, message).help(self.how_to_price(&name)));
                }
                None => format!(
                    "`{name}` has no price, so its cost will be unknown. {}",
                    self.how_to_price(&name)
                ),
            };
            notes.insert(name, note);
        }
        Ok(notes.into_values().chain(self.retirements(drafts)).collect())
    }

    fn retirements(&self, drafts: &[Draft]) -> BTreeSet<String> {
        let note = |name: String| {
            let listing = self.catalog.models.get(&name)?;
            let day = listing.retired.as_ref()?;
            let next =
                listing.successor.as_ref().map(|it| format!(" Its successor is `{it}`.")).unwrap_or_default();
            Some(format!(
                "`{name}` is retired as of {day}, after which its name may serve another model, or none.{next}"
            ))
        };
        drafts
            .iter()
            .flat_map(|draft| draft.arm.models.values())
            .filter_map(|model| note(model.name()))
            .collect()
    }

    fn how_to_price(&self, name: &str) -> String {
        let opening =
            catalog::nearest_priced(self.catalog, name).map_or("Give".into(), |hint| hint + " If not, give");
        format!(
            "{opening} [models.\"{name}\"] a `price = {{ input = …, output = … }}`, in dollars a million tokens."
        )
    }
}
