//! Reads a task in Harbor's format, where it stands.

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
use loopyard_core::{InputError, Slice, Source, Task, Tests, Tree, TreeId};

use self::{file::TaskFile, step::Step};
use crate::{
    Loader,
    files::task_folder,
    format::{TaskFormat, Variables},
    harbor::reader::Reader,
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
    environment.network = reader.network(&steps, environment.network)?;
    let mut stages = Vec::new();
    for step in &steps {
        stages.push(reader.stage(step).await?);
    }

    Ok(Task {
        id: task_folder::id_of(folder)?,
        source: file.source.clone(),
        environment,
        tests: Tests { command: step::TEST_SCRIPT.into(), ..Tests::NONE },
        workspace: reader.nothing().await?,
        stages,
        slice: reader.slice().await?,
        architecture: None,
        hints: None,
        history: Vec::new(),
        case: None,
        ignore: Vec::new(),
    })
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
    unknown.retain(|key| !key.ends_with("mcp_servers"));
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

    /// Whether the agent's sandbox has a network. All that runs in it must agree, since it cannot be changed.
    fn network(&self, steps: &[Step<'_>], baseline: bool) -> Result<bool, InputError> {
        let mut phases = Vec::new();
        for step in steps {
            phases.push(self.agent_network(step)?);
            if !self.is_separate(step)? {
                phases.push(self.verifier_network(step)?);
            }
        }
        let first = phases[0].as_ref().map_or(baseline, |(network, _)| *network);
        if phases.iter().all(|phase| phase.as_ref().map_or(baseline, |(network, _)| *network) == first) {
            return Ok(first);
        }
        let span =
            phases.into_iter().flatten().find(|(network, _)| *network != baseline).map(|(_, span)| span);
        Err(lacking::feature(
            self.source,
            span.unwrap_or_default(),
            "a network that is switched on or off inside one sandbox",
        ))
    }

    /// Harbor has no slices. A `slice/` folder adds one, with its own instruction and workspace, and perhaps tests and solution.
    async fn slice(&self) -> Result<Option<Slice>, InputError> {
        let folder = self.source.folder().join("slice");
        if !folder.is_dir() {
            return Ok(None);
        }
        let workspace = self.loader.folder(&folder.join("workspace")).await?;
        let stage =
            self.stage(&Step { name: task_folder::SLICE_STAGE, folder, table: None, is_first: true }).await?;
        Ok(Some(Slice { workspace, after: 0, stage }))
    }
}
