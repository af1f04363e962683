//! Expands a sweep's `[[arms]]`, crossing their lists.

use std::{collections::BTreeSet, path::Path};

use loopyard_audit::{METHOD, is_audit, method_of};
use loopyard_core::{Additions, Arm, Catalog, InputError, Limits, LoopFile, Method, Model, Source, text};
use loopyard_python::PYTHON;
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
    loop_file::{self, built_in_loops},
    predictions,
    program_files::ProgramFile,
    programs::{self, PROGRAM, ProgramTables},
    roles,
};

/// The keys of [`ArmTable`].
const COMMON_KEYS: [&str; 5] = ["name", "limits", "prompts", "roles", "options"];

/// More than anyone can pay for, and few enough to expand at once.
const MAX_CROSSINGS: usize = 10_000;

/// One value of one key.
#[derive(Clone, Copy)]
struct Choice<'a> {
    key: &'a Spanned<String>,
    value: &'a Value,
    table: Table,
    varies: bool,
}

/// The table that a key is in: the arm's own, or one within it.
#[derive(Clone, Copy, PartialEq)]
enum Table {
    Own,
    Prompts,
    Roles,
    Options,
}

impl Choice<'_> {
    fn is(&self, table: Table, key: &str) -> bool {
        self.table == table && self.key.get_ref() == key
    }

    /// Its key, as it is written in the arm's own table.
    fn path(&self) -> String {
        let prefix = match self.table {
            Table::Own => "",
            Table::Prompts => "prompts.",
            Table::Roles => "roles.",
            Table::Options => "options.",
        };
        format!("{prefix}{}", self.key.get_ref())
    }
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
            .map(|entry| (entry, Table::Own));
        let ArmTable { prompts, roles, options, .. } = table.get_ref();
        let inner = [(prompts, Table::Prompts), (roles, Table::Roles), (options, Table::Options)];
        let inner = inner.into_iter().flat_map(|(keys, table)| keys.iter().map(move |entry| (entry, table)));
        let mut axes: Vec<_> = own.chain(inner).collect();
        axes.sort_by_key(|((key, _), _)| key.span().start);

        let mut crossings = vec![Vec::new()];
        for ((key, value), table) in axes {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            if values.is_empty() || crossings.len() * values.len() > MAX_CROSSINGS {
                let refusal = self.source.refuse(key.span(), "this list makes no arm, or more than 10,000");
                return Err(refusal.help("Each value of each list is crossed with those of the others."));
            }
            let choices =
                || values.iter().map(|each| Choice { key, value: each, table, varies: value.is_array() });
            crossings = crossings
                .iter()
                .flat_map(|so_far| choices().map(|choice| [&so_far[..], &[choice]].concat()))
                .collect();
        }
        let mut drafts =
            crossings.iter().map(|choices| self.draft(table, choices)).collect::<Result<Vec<_>, _>>()?;
        let mut built_in =
            crossings[0].iter().filter(|choice| matches!(choice.table, Table::Own | Table::Prompts));
        built_in.try_for_each(|choice| self.refuse_unused(choice.key, &drafts))?;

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
        Ok(Draft::new(arm, Naming::new(Some(name), definition.name)))
    }

    /// The arm that `--predictions` adds.
    pub(crate) fn predictions(&self, file: &Path) -> Result<Draft, InputError> {
        let (patches, name) = predictions::read(file)?;
        let mut arm = self.blank(&PREDICTIONS, self.limits.over(&(PREDICTIONS.limits)()));
        arm.keys.extend([
            ("loop".into(), PREDICTIONS.name.into()),
            (predictions::FILE.into(), file.display().to_string()),
        ]);
        Ok(Draft { patches: Some(patches), ..Draft::new(arm, Naming::new(Some(&name), PREDICTIONS.name)) })
    }

    fn draft(&self, table: &Spanned<ArmTable>, choices: &[Choice<'_>]) -> Result<Draft, InputError> {
        let (definition, loop_file) = self.definition(table, choices)?;
        let mut arm =
            self.blank(definition, table.get_ref().limits.over(&self.limits.over(&(definition.limits)())));
        arm.loop_file = loop_file.map(Box::new);
        let mut naming =
            Naming::new(table.get_ref().name.as_ref().map(|name| name.get_ref().as_str()), loop_word(&arm));

        let (mut patches, mut skills) = (None, Vec::new());
        let words = choices.iter().map(|choice| match choice.key.get_ref() {
            key if key == predictions::FILE
                && definition.name == PREDICTIONS.name
                && choice.table == Table::Own =>
            {
                let path = self.source.folder().join(self.text(choice)?);
                crate::bounds::admit(self.source, choice.key.span(), &path)?;
                let (read, word) = predictions::read(&path)?;
                patches = Some(read);
                Ok(word)
            }
            key if additions::is_taken_by(definition, key) && choice.table == Table::Own => {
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
            if choice.table == Table::Own && is_idle(&arm, choice.key.get_ref()) {
                continue;
            }
            naming.add(word, choice.varies);

            arm.keys
                .insert(choice.path(), choice.value.as_str().map_or(choice.value.to_string(), String::from));
        }

        cast(&mut arm, definition).map_err(|role| {
            let message = format!("a `{}` arm needs a model as its `{role}`", arm.loop_label());
            self.source.refuse(table.span(), message).help(format!("Add `{role} = \"PROVIDER/ID\"`."))
        })?;

        // The report must not credit a support with what other limits did.
        if arm.is_tested_each_round() && arm.limits != self.limits.over(&(definition.limits)()) {
            arm.keys.insert("limits".into(), serde_json::json!(arm.limits).to_string());
        }

        if let Some(judge) = audit::judges_itself(&arm).filter(|_| is_audit(&arm)) {
            let refusal = self.source.refuse(table.span(), format!("`{judge}` would judge its own findings"));
            return Err(refusal.help("Name a `judge` that is not under test."));
        }
        if definition.name == PREDICTIONS.name && patches.is_none() {
            let refusal = self.source.refuse(table.span(), "a `predictions` arm needs a `file`");
            return Err(refusal.help("Add `file = \"predictions.jsonl\"`, relative to the sweep file."));
        }
        let files = self.give_program(&mut arm, choices)?;
        Ok(Draft { arm, naming, span: Some(table.span()), patches, skills, files })
    }

    fn give_program(&self, arm: &mut Arm, choices: &[Choice<'_>]) -> Result<Vec<ProgramFile>, InputError> {
        // A loop from a file has the arm's roles to itself.
        let roles = choices.iter().filter(|choice| choice.table == Table::Roles && arm.loop_file.is_none());
        let roles: Vec<_> = roles.map(|choice| choice.key).collect();

        let Some(choice) = choices.iter().find(|choice| choice.is(Table::Own, PROGRAM)) else {
            let Some(role) = roles.first() else { return Ok(Vec::new()) };
            let refusal =
                self.source.refuse(role.span(), format!("nothing in this arm would call the role `{role}`"));
            return Err(refusal.help("`roles` are for a loop in Python, or for a `program`."));
        };
        let names: Vec<_> = roles.iter().map(|role| role.get_ref().clone()).collect();
        let files = programs::give(
            arm,
            self.text(choice)?,
            names.clone(),
            choice.key.span(),
            self.programs,
            self.source,
        )?;

        if arm.program.is_none() {
            // The built-in agent is in a list beside a program, and calls no other model.
            arm.models.retain(|role, _| !names.contains(role));
        } else if !choices.iter().any(|choice| choice.is(Table::Prompts, Arm::AGENT)) {
            // A program has a system prompt of its own, and gets another only if the file gives it one.
            arm.prompts.entry(Arm::AGENT.into()).and_modify(String::clear);
        }
        Ok(files)
    }

    fn definition(
        &self,
        table: &Spanned<ArmTable>,
        choices: &[Choice<'_>],
    ) -> Result<(&'static LoopDefinition, Option<LoopFile>), InputError> {
        let names = || built_in_loops().map(|definition| definition.name);
        let Some(choice) = choices.iter().find(|choice| choice.is(Table::Own, "loop")) else {
            let help =
                format!("Add `loop = \"…\"`, with one of: {}.", names().collect::<Vec<_>>().join(", "));
            return Err(self.source.refuse(table.span(), "the arm has no `loop`").help(help));
        };

        let name = self.text(choice)?;
        if loop_file::is_file(name) {
            return Ok((&PYTHON, Some(loop_file::read(name, choice.key.span(), self.source)?)));
        }
        let definition = built_in_loops().find(|definition| definition.name == name).ok_or_else(|| {
            let help =
                format!("{} Or name a Python file, such as \"best_of.py\".", text::choices(name, names()));
            self.source.refuse(choice.key.span(), format!("unknown loop `{name}`")).help(help)
        })?;
        Ok((definition, None))
    }

    /// Gives an arm one key's value, and returns the word for it in the arm's name.
    fn choose(
        &self,
        arm: &mut Arm,
        definition: &LoopDefinition,
        choice: &Choice<'_>,
    ) -> Result<String, InputError> {
        let (key, span) = (choice.key.get_ref(), choice.key.span());

        match choice.table {
            Table::Own => {}
            Table::Prompts => {
                let file = Path::new(self.text(choice)?);
                arm.prompts.insert(key.clone(), self.prompt(definition, arm.loop_label(), choice.key, file)?);
                return Ok(file.with_extension("").display().to_string());
            }
            Table::Roles => {
                if let Some(flaw) = roles::flaw(key, arm, definition) {
                    return Err(self.source.refuse(span, flaw));
                }
                arm.models.insert(key.clone(), self.model(choice)?);
                return Ok(self.text(choice)?.into());
            }
            Table::Options => return self.give_loop_option(arm, choice),
        }
        if key == "loop" {
            return Ok(loop_word(arm).into());
        }
        if let Some(file) = arm.loop_file.as_mut().filter(|_| key == loop_file::IMAGE) {
            file.image = self.text(choice)?.into();
            return Ok(file.image.clone());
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
                self.source.refuse(span, format!("unknown key `{key}` for the loop `{}`", arm.loop_label()));
            let known = known
                .chain(Additions::KEYS.into_iter().filter(|key| additions::is_taken_by(definition, key)));
            let help = match arm.loop_file {
                Some(_) => {
                    let known = known.chain(own_key).chain(COMMON_KEYS).chain([loop_file::IMAGE]);
                    format!(
                        "{} The loop's own keys are `roles.{key}` and `options.{key}`.",
                        text::key_choices(key, known)
                    )
                }
                None => text::key_choices(key, known.chain(own_key).chain(COMMON_KEYS.into_iter().take(3))),
            };
            return Err(refusal.help(help));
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

    /// Gives a loop from a file one of its own options, and returns the word for that.
    fn give_loop_option(&self, arm: &mut Arm, choice: &Choice<'_>) -> Result<String, InputError> {
        let key = choice.key.get_ref();
        if arm.loop_file.is_none() {
            let refusal = self
                .source
                .refuse(choice.key.span(), format!("the loop `{}` has no `options`", arm.loop_name));
            return Err(refusal
                .help(format!("Those are for a loop in Python. Write `{key} = …` for a built-in loop's.")));
        }
        let value = loop_file::option(choice.value).ok_or_else(|| {
            let refusal = self
                .source
                .refuse(choice.key.span(), format!("the option `{key}` cannot be {}", choice.value));
            refusal.help("Write a date, `inf` or `nan` as text in quotes.")
        })?;
        let word = format!("{key}={}", value.as_str().map_or(value.to_string(), String::from));

        arm.options.entry(LoopFile::OPTIONS).or_insert(serde_json::json!({}))[key] = value;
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
        label: &str,
        key: &Spanned<String>,
        file: &Path,
    ) -> Result<String, InputError> {
        let name = key.get_ref();
        if definition.prompts.iter().all(|(known, _)| known != name) {
            let refusal =
                self.source.refuse(key.span(), format!("the loop `{label}` has no prompt `{name}`"));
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

/// An arm's loop, as a word in its name.
fn loop_word(arm: &Arm) -> &str {
    let label = arm.loop_label();
    label.strip_suffix(".py").unwrap_or(label)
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
