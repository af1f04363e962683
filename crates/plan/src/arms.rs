//! Expands a sweep's `[[arms]]`, crossing their lists.

use std::{collections::BTreeSet, path::Path};

use loopyard_audit::{METHOD, is_audit, method_of};
use loopyard_core::{Additions, Arm, Catalog, InputError, Limits, Method, Model, Source, text};
use loopyard_runtime::{LoopDefinition, loops::PREDICTIONS};
use loopyard_studies::RUNNERS;
use toml::{Spanned, Value};

use crate::{
    additions::{self, McpTables},
    audit,
    catalog::MODEL_HELP,
    draft::{Draft, Naming, blank},
    file::{ArmTable, Keys},
    limits::LimitsTable,
    predictions,
    programs::{self, PROGRAM, ProgramTables},
};

/// The keys of [`ArmTable`].
const COMMON_KEYS: [&str; 3] = ["name", "limits", "prompts"];

/// More than anyone can pay for, and few enough to expand at once.
const MAX_CROSSINGS: usize = 10_000;

/// One value of one key.
#[derive(Clone, Copy)]
struct Choice<'a> {
    key: &'a Spanned<String>,
    value: &'a Value,
    is_prompt: bool,
    varies: bool,
}

pub(crate) struct Expander<'a> {
    pub(crate) source: &'a Source,
    pub(crate) catalog: &'a Catalog,
    /// Those that the file sets for every arm.
    pub(crate) limits: &'a LimitsTable,
    /// The options that the file sets for every arm whose loop has them.
    pub(crate) options: Vec<&'static str>,
    pub(crate) programs: &'a ProgramTables,
    pub(crate) servers: &'a McpTables,
}

impl Expander<'_> {
    pub(crate) fn expand(&self, table: &Spanned<ArmTable>, keys: &Keys) -> Result<Vec<Draft>, InputError> {
        let own = keys
            .iter()
            .filter(|(key, _)| !COMMON_KEYS.contains(&key.get_ref().as_str()))
            .map(|entry| (entry, false));
        let mut axes: Vec<_> = own.chain(table.get_ref().prompts.iter().map(|entry| (entry, true))).collect();
        axes.sort_by_key(|((key, _), _)| key.span().start);

        let mut crossings = vec![Vec::new()];
        for ((key, value), is_prompt) in axes {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            if values.is_empty() || crossings.len() * values.len() > MAX_CROSSINGS {
                let refusal = self.source.refuse(key.span(), "this list makes no arm, or more than 10,000");
                return Err(refusal.help("Each value of each list is crossed with those of the others."));
            }
            let choices =
                || values.iter().map(|each| Choice { key, value: each, is_prompt, varies: value.is_array() });
            crossings = crossings
                .iter()
                .flat_map(|so_far| choices().map(|choice| [&so_far[..], &[choice]].concat()))
                .collect();
        }
        let mut drafts =
            crossings.iter().map(|choices| self.draft(table, choices)).collect::<Result<Vec<_>, _>>()?;
        crossings[0].iter().try_for_each(|choice| self.refuse_unused(choice.key, &drafts))?;

        let mut seen = BTreeSet::new();
        drafts.retain(|Draft { arm, .. }| !is_audit(arm) || seen.insert(arm.keys.clone()));
        Ok(drafts)
    }

    /// Refuses the model or the prompt of a role that no arm of its table has, for want of an option.
    fn refuse_unused(&self, key: &Spanned<String>, drafts: &[Draft]) -> Result<(), InputError> {
        let mut roles = RUNNERS.loops.iter().flat_map(|definition| definition.roles);
        let needs = roles.find(|role| role.name == key.get_ref()).and_then(|role| role.needs);
        match needs.filter(|option| !drafts.iter().any(|draft| draft.arm.is_set(option))) {
            Some(option) => {
                let refusal = self
                    .source
                    .refuse(key.span(), format!("the arm has no {} without `{option}`", key.get_ref()));
                Err(refusal.help(format!("Add `{option} = true`, or remove this.")))
            }
            None => Ok(()),
        }
    }

    /// The arm that `--model` adds.
    pub(crate) fn solo(&self, name: &str) -> Result<Draft, InputError> {
        let model = self
            .catalog
            .resolve(name)
            .map_err(|error| InputError::new(format!("--model: {error}")).help(MODEL_HELP))?;
        let definition =
            RUNNERS.find_loop("solo").ok_or_else(|| InputError::new("there is no loop `solo`"))?;

        let mut arm = self.blank(definition, self.limits.over(&(definition.limits)()));
        arm.models.insert(Arm::AGENT.into(), model);
        arm.keys.extend([("loop".into(), definition.name.into()), ("agent".into(), name.into())]);
        cast(&mut arm, definition)
            .map_err(|role| InputError::new(format!("--model: the arm has no {role}")))?;
        Ok(Draft {
            arm,
            naming: Naming::new(Some(name), definition.name),
            span: None,
            patches: None,
            skills: Vec::new(),
        })
    }

    /// The arm that `--predictions` adds.
    pub(crate) fn predictions(&self, file: &Path) -> Result<Draft, InputError> {
        let (patches, name) = predictions::read(file)?;
        let mut arm = self.blank(&PREDICTIONS, self.limits.over(&(PREDICTIONS.limits)()));
        arm.keys.extend([
            ("loop".into(), PREDICTIONS.name.into()),
            (predictions::FILE.into(), file.display().to_string()),
        ]);
        Ok(Draft {
            arm,
            naming: Naming::new(Some(&name), PREDICTIONS.name),
            span: None,
            patches: Some(patches),
            skills: Vec::new(),
        })
    }

    fn draft(&self, table: &Spanned<ArmTable>, choices: &[Choice<'_>]) -> Result<Draft, InputError> {
        let definition = self.definition(table, choices)?;
        let mut arm =
            self.blank(definition, table.get_ref().limits.over(&self.limits.over(&(definition.limits)())));
        let mut naming =
            Naming::new(table.get_ref().name.as_ref().map(|name| name.get_ref().as_str()), definition.name);

        let (mut patches, mut skills) = (None, Vec::new());
        let words = choices.iter().map(|choice| match choice.key.get_ref() {
            key if key == predictions::FILE && definition.name == PREDICTIONS.name && !choice.is_prompt => {
                let path = self.source.folder().join(self.text(choice)?);
                crate::bounds::admit(self.source, choice.key.span(), &path)?;
                let (read, word) = predictions::read(&path)?;
                patches = Some(read);
                Ok(word)
            }
            key if additions::is_taken_by(definition, key) && !choice.is_prompt => {
                let choice = additions::Choice {
                    key,
                    value: choice.value,
                    span: choice.key.span(),
                    source: self.source,
                };
                choice.give(&mut arm, &mut skills, self.servers)
            }
            _ => self.choose(&mut arm, definition, choice),
        });
        for (choice, word) in choices.iter().zip(words.collect::<Result<Vec<_>, _>>()?) {
            if !choice.is_prompt && is_idle(&arm, choice.key.get_ref()) {
                continue;
            }
            naming.add(word, choice.varies);

            let key = format!("{}{}", if choice.is_prompt { "prompts." } else { "" }, choice.key.get_ref());
            arm.keys.insert(key, choice.value.as_str().map_or(choice.value.to_string(), String::from));
        }

        cast(&mut arm, definition).map_err(|role| {
            let message = format!("a `{}` arm needs a model as its `{role}`", definition.name);
            self.source.refuse(table.span(), message).help(format!("Add `{role} = \"PROVIDER/ID\"`."))
        })?;

        // The report must not credit a support with what other limits did.
        if arm.is_tested_each_round() && arm.limits != self.limits.over(&(definition.limits)()) {
            arm.keys.insert("limits".into(), serde_json::json!(arm.limits).to_string());
        }

        if let Some(judge) = audit::judges_itself(&arm) {
            let refusal = self.source.refuse(table.span(), format!("`{judge}` would judge its own findings"));
            return Err(refusal.help("Name a `judge` that is not under test."));
        }
        if definition.name == PREDICTIONS.name && patches.is_none() {
            let refusal = self.source.refuse(table.span(), "a `predictions` arm needs a `file`");
            return Err(refusal.help("Add `file = \"predictions.jsonl\"`, relative to the sweep file."));
        }
        self.give_program(&mut arm, choices)?;
        Ok(Draft { arm, naming, span: Some(table.span()), patches, skills })
    }

    fn give_program(&self, arm: &mut Arm, choices: &[Choice<'_>]) -> Result<(), InputError> {
        let chosen = |key: &str, is_prompt| {
            choices.iter().find(|it| it.key.get_ref() == key && it.is_prompt == is_prompt)
        };
        let Some(choice) = chosen(PROGRAM, false) else { return Ok(()) };
        programs::give(arm, self.text(choice)?, choice.key.span(), self.programs, self.source)?;

        // It has a system prompt of its own, and gets another only if the file gives it one.
        if arm.program.is_some() && chosen("agent", true).is_none() {
            arm.prompts.entry("agent".into()).and_modify(String::clear);
        }
        Ok(())
    }

    fn definition(
        &self,
        table: &Spanned<ArmTable>,
        choices: &[Choice<'_>],
    ) -> Result<&'static LoopDefinition, InputError> {
        let names = || RUNNERS.loops.iter().map(|definition| definition.name);
        let Some(choice) = choices.iter().find(|choice| choice.key.get_ref() == "loop" && !choice.is_prompt)
        else {
            let help =
                format!("Add `loop = \"…\"`, with one of: {}.", names().collect::<Vec<_>>().join(", "));
            return Err(self.source.refuse(table.span(), "the arm has no `loop`").help(help));
        };

        let name = self.text(choice)?;
        RUNNERS.find_loop(name).ok_or_else(|| {
            self.source
                .refuse(choice.key.span(), format!("unknown loop `{name}`"))
                .help(text::choices(name, names()))
        })
    }

    /// Gives an arm one key's value, and returns the word for it in the arm's name.
    fn choose(
        &self,
        arm: &mut Arm,
        definition: &LoopDefinition,
        choice: &Choice<'_>,
    ) -> Result<String, InputError> {
        let (key, span) = (choice.key.get_ref(), choice.key.span());

        if choice.is_prompt {
            let file = Path::new(self.text(choice)?);
            arm.prompts.insert(key.clone(), self.prompt(definition, choice.key, file)?);
            return Ok(file.with_extension("").display().to_string());
        }
        if key == "loop" {
            return Ok(definition.name.into());
        }
        let own_key = if definition.name == PREDICTIONS.name {
            Some(predictions::FILE)
        } else {
            programs::is_taken_by(definition).then_some(PROGRAM)
        };
        if own_key == Some(key) {
            return Ok(self.text(choice)?.into());
        }
        if definition.roles.iter().any(|role| role.name == key) {
            arm.models.insert(key.clone(), self.model(choice)?);
            return Ok(self.text(choice)?.into());
        }

        let Some(option) = definition.options.iter().find(|option| option.name == key) else {
            let known = definition
                .roles
                .iter()
                .map(|role| role.name)
                .chain(definition.options.iter().map(|option| option.name));
            let refusal =
                self.source.refuse(span, format!("unknown key `{key}` for the loop `{}`", definition.name));
            let known = known
                .chain(Additions::KEYS.into_iter().filter(|key| additions::is_taken_by(definition, key)));
            return Err(refusal.help(text::key_choices(key, known.chain(own_key).chain(COMMON_KEYS))));
        };
        let value =
            serde_json::to_value(choice.value).ok().as_ref().and_then(option.read).ok_or_else(|| {
                self.source
                    .refuse(span, format!("`{key}` cannot be {}", choice.value))
                    .help(format!("Write {}.", option.expects))
            })?;
        let word =
            value.as_str().filter(|_| key == METHOD.name).map_or(format!("{key}={value}"), String::from);
        arm.options.insert(key.clone(), value);
        Ok(word)
    }

    fn model(&self, choice: &Choice<'_>) -> Result<Model, InputError> {
        self.catalog
            .resolve(self.text(choice)?)
            .map_err(|error| self.source.refuse(choice.key.span(), error).help(MODEL_HELP))
    }

    fn prompt(
        &self,
        definition: &LoopDefinition,
        key: &Spanned<String>,
        file: &Path,
    ) -> Result<String, InputError> {
        let name = key.get_ref();
        if definition.prompts.iter().all(|(known, _)| known != name) {
            let refusal = self
                .source
                .refuse(key.span(), format!("the loop `{}` has no prompt `{name}`", definition.name));
            return Err(refusal.help(text::choices(name, definition.prompts.iter().map(|(known, _)| known))));
        }

        let path = self.source.folder().join(file);
        crate::bounds::admit(self.source, key.span(), &path)?;
        let help =
            "Name a text file, relative to the sweep file. `loopyard prompts` writes the built-in ones.";
        let refuse =
            |reason: &str| self.source.refuse(key.span(), format!("{}: {reason}", path.display())).help(help);

        let prompt = Source::read(&path).map_err(|refusal| refuse(&refusal.message))?;
        if prompt.text().trim().is_empty() {
            Err(refuse("the prompt is empty"))
        } else {
            Ok(prompt.text().to_owned())
        }
    }

    fn text<'a>(&self, choice: &Choice<'a>) -> Result<&'a str, InputError> {
        choice.value.as_str().ok_or_else(|| {
            let refusal = self
                .source
                .refuse(choice.key.span(), format!("`{}` cannot be {}", choice.key.get_ref(), choice.value));
            refusal.help("Write text in quotes, or a list of such.")
        })
    }

    fn blank(&self, definition: &LoopDefinition, limits: Limits) -> Arm {
        let shared = definition.options.iter().filter(|option| self.options.contains(&option.name));
        Arm {
            options: shared.map(|option| (option.name.into(), true.into())).collect(),
            ..blank(definition, limits)
        }
    }
}

/// Spells out an arm's options, and gives each role that it then has its model, or names the first that can have none.
fn cast(arm: &mut Arm, definition: &LoopDefinition) -> Result<(), &'static str> {
    (definition.normalise)(&mut arm.options);
    for role in definition.roles {
        if is_idle(arm, role.name) {
            arm.models.remove(role.name);
            continue;
        }
        if role.needs.is_some_and(|option| !arm.is_set(option)) {
            arm.models.remove(role.name);
            arm.prompts.remove(role.name);
            continue;
        }
        let named = arm.models.get(role.name).or_else(|| arm.models.get(role.default?)).cloned();
        arm.models.insert(role.name.into(), named.ok_or(role.name)?);
    }
    Ok(())
}

/// Whether a key is a role that an audit's method does not call, so that its value makes no other arm.
fn is_idle(arm: &Arm, key: &str) -> bool {
    let is_role = loopyard_audit::AUDIT.roles.iter().any(|role| role.name == key);
    is_audit(arm) && is_role && !audit::is_called(method_of(arm).unwrap_or(Method::USUAL), key)
}

/// Beside an arm that evolves, a baseline does too, and over as many rounds as the models, so that it has the same scores.
pub(crate) fn evolve_baselines(drafts: &mut [Draft]) {
    let evolving = drafts.iter().map(|draft| &draft.arm).filter(|arm| arm.is_tested_each_round());
    let longest = evolving.map(|arm| (!arm.models.is_empty(), arm.limits.rounds)).max();
    let Some((_, rounds)) = longest else { return };
    for Draft { arm, .. } in
        drafts.iter_mut().filter(|draft| draft.arm.models.is_empty() && draft.patches.is_none())
    {
        arm.options.insert(Arm::EVOLVES.into(), true.into());
        arm.limits.rounds = rounds;
    }
}
