//! The `[programs]` tables, which describe outside agents, and the presets that they may start from.

use std::{collections::BTreeMap, ops::Range, sync::LazyLock};

use loopyard_core::{Api, Arm, Environment, InputError, JsonMap, Program, Source, text};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use crate::program_files::{self, ProgramFile};

/// The key of an arm that names its outside agent.
pub(crate) const PROGRAM: &str = "program";

/// What that key calls Loopyard's own agent, so that a list can compare it with others.
pub(crate) const BUILT_IN: &str = "builtin";

/// The preset of a table that names one of Harbor's agents.
const HARBOR: &str = "harbor";

pub(crate) static PRESETS: LazyLock<BTreeMap<String, ProgramTable>> = LazyLock::new(|| {
    let tables: BTreeMap<String, ProgramTable> =
        toml::from_str(include_str!("presets.toml")).expect("the embedded file is valid");
    let whole = |table: &ProgramTable| {
        table.clone().over(table.preset.as_ref().map(|it| tables[it].clone()).unwrap_or_default())
    };
    tables.iter().map(|(name, table)| (name.clone(), whole(table))).collect()
});

pub(crate) type ProgramTables = BTreeMap<Spanned<String>, ProgramTable>;

/// An outside agent. Each key that it leaves out is its preset's.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProgramTable {
    /// The preset that it starts from. By default, the one of its own name, if there is one.
    preset: Option<String>,
    /// What `install` finds in `$version`.
    version: Option<String>,
    /// A command that fills /agent. It has the network.
    install: Option<String>,
    /// The image that this runs in. By default, or if it is "", each task's own.
    install_image: Option<String>,
    /// The command that works on the assignment in the file `$LOOPYARD_ASSIGNMENT`.
    start: Option<String>,
    /// The command that works on a further one, in the same conversation.
    #[serde(rename = "continue")]
    resume: Option<String>,
    /// Variables for those two. Each `$LOOPYARD_…` in a value is filled in.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// The APIs that it speaks. By default, all.
    apis: Option<Vec<Api>>,
    /// Files and folders, relative to the sweep file, that are in /agent under their own names before `install` runs.
    #[serde(default)]
    files: Vec<String>,
    /// One of Harbor's agents by name, or a subclass of Harbor's agent as `module:Class`.
    harbor_agent: Option<String>,
    /// That agent's keyword arguments.
    #[serde(default)]
    harbor_options: JsonMap,
}

impl ProgramTable {
    /// The table with its preset's value for each key that it leaves out.
    fn over(self, preset: Self) -> Self {
        Self {
            preset: self.preset,
            version: self.version.or(preset.version),
            install: self.install.or(preset.install),
            install_image: self.install_image.or(preset.install_image),
            start: self.start.or(preset.start),
            resume: self.resume.or(preset.resume),
            env: preset.env.into_iter().chain(self.env).collect(),
            apis: self.apis.or(preset.apis),
            files: self.files,
            harbor_agent: self.harbor_agent.or(preset.harbor_agent),
            harbor_options: preset.harbor_options.into_iter().chain(self.harbor_options).collect(),
        }
    }
}

/// Whether an arm of this loop may have one: it has an agent that edits code.
pub(crate) fn is_taken_by(definition: &loopyard_runtime::LoopDefinition) -> bool {
    definition.name != Arm::AUDIT && !definition.roles.is_empty()
}

/// Gives an arm the program of a name, which its file gives at this place, with some roles to call. Returns its files.
pub(crate) fn give(
    arm: &mut Arm,
    name: &str,
    roles: Vec<String>,
    span: Range<usize>,
    tables: &ProgramTables,
    source: &Source,
) -> Result<Vec<ProgramFile>, InputError> {
    let own = tables.iter().find(|(key, _)| key.get_ref() == name);
    if name == BUILT_IN && own.is_none() {
        return Ok(Vec::new());
    }
    let mut table = match own {
        Some((key, table)) => over_preset(key, table, &roles, source)?,
        None => PRESETS.get(name).cloned().ok_or_else(|| {
            let known = tables.keys().map(Spanned::get_ref).chain(PRESETS.keys()).map(String::as_str);
            let help = format!(
                "{} Or describe it under [programs.{name}].",
                text::choices(name, known.chain([BUILT_IN]))
            );
            source.refuse(span.clone(), format!("unknown program `{name}`")).help(help)
        })?,
    };

    if let Some((apis, model)) =
        table.apis.as_ref().zip(arm.models.get(Arm::AGENT)).filter(|(apis, model)| !apis.contains(&model.api))
    {
        let apis = apis.iter().map(|api| format!("`{api}`")).collect::<Vec<_>>().join(" or ");
        let message = format!(
            "`{name}` speaks the API {apis}, and the provider of `{}` speaks `{}`",
            model.name(),
            model.api
        );
        return Err(source
            .refuse(span, message)
            .help("The gateway does not translate. Give it a model whose provider has that `api`."));
    }

    let span = own.map_or(span, |(key, _)| key.span());
    let mut files = program_files::find(&table.files, span.clone(), source)?;
    if let Some(agent) = table.harbor_agent {
        let options = serde_json::Value::from(table.harbor_options).to_string();
        table.env.extend([("HARBOR_AGENT".into(), agent), ("HARBOR_AGENT_OPTIONS".into(), options)]);
        files.push(ProgramFile::HarborAdapter);
    } else if !table.harbor_options.is_empty() || table.preset.as_deref().unwrap_or(name) == HARBOR {
        let refusal = source.refuse(span, format!("the program `{name}` has no `harbor_agent`"));
        return Err(refusal
            .help(format!("Add `harbor_agent = \"terminus-2\"`, or another, under [programs.{name}].")));
    }

    let version =
        table.version.map(|version| format!("version={}\n", loopyard_core::text::shell_join(&[version])));
    arm.program = Some(Program {
        name: name.into(),
        install: table
            .install
            .filter(|it| !it.trim().is_empty())
            .map(|install| version.unwrap_or_default() + &install),
        install_image: table.install_image.filter(|image| !image.is_empty()),
        start: table.start.unwrap_or_default(),
        resume: table.resume.filter(|it| !it.trim().is_empty()),
        env: table.env,
        files: Vec::new(),
        roles,
    });
    Ok(files)
}

fn over_preset(
    name: &Spanned<String>,
    table: &ProgramTable,
    roles: &[String],
    source: &Source,
) -> Result<ProgramTable, InputError> {
    let refuse = |message: String| source.refuse(name.span(), message);
    let preset = match &table.preset {
        Some(preset) => PRESETS.get(preset).cloned().ok_or_else(|| {
            refuse(format!("unknown preset `{preset}`")).help(text::choices(preset, PRESETS.keys()))
        })?,
        None if table.harbor_agent.is_some() => PRESETS[HARBOR].clone(),
        None => PRESETS.get(name.get_ref()).cloned().unwrap_or_default(),
    };

    let whole = table.clone().over(preset);
    if whole.start.as_ref().is_none_or(|start| start.trim().is_empty()) {
        let refusal = refuse(format!("the program `{}` has no `start`", name.get_ref()));
        return Err(refusal.help(
            r#"Add one, such as 'my-agent --prompt-file "$LOOPYARD_ASSIGNMENT"', or name a `preset`."#,
        ));
    }
    let of_roles = roles.iter().flat_map(|role| Program::variables_of(role));
    let known: Vec<_> = Program::VARIABLES
        .map(String::from)
        .into_iter()
        .chain(of_roles)
        .chain(whole.env.keys().cloned())
        .collect();
    let scripts = whole.start.iter().chain(&whole.resume);
    if let Some(unknown) = whole.env.values().chain(scripts).find_map(|text| unknown_variable(text, &known)) {
        return Err(refuse(format!("there is no variable `{unknown}`"))
            .help(text::choices(unknown, known.iter().filter(|it| it.starts_with("LOOPYARD_")))));
    }
    match whole.env.iter().find(|(name, value)| !Environment::is_fit_variable(name, value)) {
        Some((variable, _)) => Err(refuse(format!("`{variable}` cannot be an environment variable"))),
        None => Ok(whole),
    }
}

/// The first `$LOOPYARD_…` in a text that neither Loopyard nor the program's own table gives.
fn unknown_variable<'a>(text: &'a str, known: &[String]) -> Option<&'a str> {
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let mut names = text
        .split('$')
        .skip(1)
        .filter_map(|rest| rest.trim_start_matches('{').split(|it| !is_in_name(it)).next());
    names.find(|name| name.starts_with("LOOPYARD_") && !known.iter().any(|it| it == name))
}
