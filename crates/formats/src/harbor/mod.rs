//! Reads a task in Harbor's format, where it stands.

mod compose;
mod environment;
mod file;
mod folders;
mod lacking;
mod reader;
mod rewards;
mod step;
mod verifier;

use std::{collections::BTreeSet, path::Path};

use async_trait::async_trait;
use loopyard_core::{
    Environment, InputError, McpServer, Slice, Source, StageScripts, Task, Tests, Tree, TreeId,
};
use toml::Spanned;

use self::{file::TaskFile, step::Step};
use crate::{
    Loader, McpTable,
    files::task_folder,
    format::{TaskFormat, Variables},
    harbor::reader::Reader,
    mcp::Transport,
};

pub use self::folders::whole;
pub(crate) use self::verifier::RewardVerifier;

/// Harbor's format.
pub(crate) struct Harbor;

#[async_trait]
impl TaskFormat for Harbor {
    /// The task has some of Harbor's folders, and nothing that only Loopyard's formats have.
    fn recognises(&self, source: &Source) -> bool {
        let has = |names: &[&str]| names.iter().any(|name| source.folder().join(name).exists());
        let keys = source.parse::<toml::Table>().unwrap_or_default();
        has(&["environment", "tests", "steps"])
            && !has(&["workspace"])
            && !["tests", "workspace", "swe_bench"].iter().any(|key| keys.contains_key(*key))
    }

    async fn read(&self, source: &Source, loader: &Loader, variables: Variables) -> Result<Task, InputError> {
        read(source, loader, variables).await
    }
}

async fn read(source: &Source, loader: &Loader, variable: Variables) -> Result<Task, InputError> {
    let (folder, file) = (source.folder(), source.parse::<TaskFile>()?);
    warn_of_unknown_keys(source);
    lacking::in_file(source, &file)?;

    let reader = Reader { source, file: &file, loader, variable };
    let image = file.environment.docker_image.as_ref();
    let mut environment = reader.environment(&file.environment, image, &folder.join("environment")).await?;

    let steps = reader.steps()?;
    let mut stages = Vec::new();
    for step in &steps {
        stages.push(reader.stage(step, &environment).await?);
    }
    let mut slice = reader.slice(&environment).await?;
    let all_stages = stages.iter_mut().chain(slice.iter_mut().map(|slice| &mut slice.stage));
    simplify_networks(&mut environment, all_stages.flat_map(|stage| &mut stage.scripts).collect());

    let own_skills = file.environment.skills_dir.iter().map(|folder| folder.get_ref().clone());
    let tests = Tests { command: step::TEST_SCRIPT.into(), ..Tests::NONE };
    Ok(Task {
        source: file.source.clone(),
        slice,
        skill_folders: own_skills.chain(folders::skill_folders(&folder.join("environment"))).collect(),
        mcp_servers: reader.mcp_servers()?,
        ..Task::new(task_folder::id_of(folder)?, environment, tests, reader.nothing().await?, stages)
    })
}

/// Only a network that changes from one phase to the next has to go through the worker.
fn simplify_networks(environment: &mut Environment, stages: Vec<&mut StageScripts>) {
    let usual = environment.usual_network();
    let phases_of = |scripts: &&mut StageScripts| {
        let verifier = scripts.is_in_place().then(|| scripts.verifier_network.clone());
        [scripts.agent_network.clone()].into_iter().chain(verifier)
    };
    let mut phases: Vec<_> =
        stages.iter().flat_map(phases_of).map(|it| it.unwrap_or(usual.clone())).collect();
    // What runs before the agent has the usual network.
    if !environment.services.is_empty() || stages.iter().any(|scripts| !scripts.opening.is_empty()) {
        phases.push(usual.clone());
    }

    phases.dedup();
    match &phases[..] {
        [only] => {
            environment.set_network(only.clone(), false);
            stages.into_iter().for_each(|it| (it.agent_network, it.verifier_network) = (None, None));
        }
        _ => environment.set_network(usual, true),
    }
}

/// Harbor passes over such a key in silence, so real tasks have them, and a refusal would keep those from running.
fn warn_of_unknown_keys(source: &Source) {
    let Ok(document) = toml::Deserializer::parse(source.text()) else { return };
    let mut unknown = Vec::new();
    let _: Result<TaskFile, _> = serde_ignored::deserialize(document, |path| {
        // An option, a place in the file and a list's index each add a part that the user never wrote.
        let path = path.to_string();
        let parts = path
            .split('.')
            .filter(|part| *part != "?" && !part.starts_with('$') && part.parse::<u32>().is_err());
        unknown.push(parts.collect::<Vec<_>>().join("."));
    });
    if !unknown.is_empty() {
        let (path, keys) = (source.path().display(), unknown.join(", "));
        tracing::warn!("{path}: these keys are not in Harbor's schema 1.4, and have no effect: {keys}");
    }
}

impl Reader<'_> {
    async fn nothing(&self) -> Result<TreeId, InputError> {
        self.loader.tree(self.source.folder(), &Tree::default()).await
    }

    fn steps(&self) -> Result<Vec<Step<'_>>, InputError> {
        let folder = self.source.folder();
        if self.file.steps.is_empty() {
            return Ok(vec![Step {
                name: task_folder::ONLY_STAGE,
                folder: folder.to_owned(),
                table: None,
                is_first: true,
            }]);
        }

        let (mut steps, mut seen) = (Vec::new(), BTreeSet::new());
        for table in &self.file.steps {
            let name = table.name.get_ref();
            let own = folder.join("steps").join(name);
            let flaw = match Path::new(name).file_name() {
                plain if plain != Some(name.as_ref()) => Some("cannot be a folder's name"),
                _ if !seen.insert(name) => Some("is named twice"),
                _ => (!own.is_dir()).then_some("has no folder in steps/"),
            };
            if let Some(flaw) = flaw {
                let refusal = self.source.refuse(table.name.span(), format!("the step `{name}` {flaw}"));
                return Err(refusal.help("Give each step the name of its own folder in steps/."));
            }
            steps.push(Step { name, folder: own, table: Some(table), is_first: steps.is_empty() });
        }
        Ok(steps)
    }

    fn mcp_servers(&self) -> Result<Vec<McpServer>, InputError> {
        let server = |table: &Spanned<McpTable>| {
            let mut own = table.get_ref().clone();
            // Harbor's default.
            own.transport.get_or_insert(Transport::Sse);
            let name = own.name.as_deref().ok_or("an MCP server has no `name`".to_owned());
            name.and_then(|name| own.server(name)).map_err(|flaw| self.source.refuse(table.span(), flaw))
        };
        self.file.environment.mcp_servers.iter().map(server).collect()
    }

    /// Harbor has no slices. A `slice/` folder adds one, with its own instruction and workspace, and perhaps tests and solution.
    async fn slice(&self, environment: &Environment) -> Result<Option<Slice>, InputError> {
        let folder = self.source.folder().join("slice");
        if !folder.is_dir() {
            return Ok(None);
        }
        let workspace = self.loader.folder(&folder.join("workspace")).await?;
        let stage = self
            .stage(&Step { name: task_folder::SLICE_STAGE, folder, table: None, is_first: true }, environment)
            .await?;
        Ok(Some(Slice { workspace, after: 0, stage }))
    }
}
