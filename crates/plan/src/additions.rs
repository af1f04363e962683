//! An arm's `skills`, `mcp` and `instructions`.

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
};

use loopyard_core::{Additions, Arm, InputError, McpTransport, Network, Source, Task, TreePath, text};
use loopyard_formats::{Loader, McpTable};
use loopyard_runtime::LoopDefinition;
use toml::{Spanned, Value};

use crate::{bounds, draft::Draft, programs};

pub(crate) type McpTables = BTreeMap<Spanned<String>, McpTable>;

const SKILL_FILE: &str = "SKILL.md";

/// Whether an arm of this loop may have such a key.
pub(crate) fn is_taken_by(definition: &LoopDefinition, key: &str) -> bool {
    Additions::KEYS.contains(&key) && programs::is_taken_by(definition)
}

/// One value of one of those keys, at its place in the file.
pub(crate) struct Choice<'a> {
    pub(crate) key: &'a str,
    pub(crate) value: &'a Value,
    pub(crate) span: Range<usize>,
    pub(crate) source: &'a Source,
}

impl Choice<'_> {
    /// Gives it to an arm, and returns the word for it in the arm's name. The folders of skills go to `skills`.
    pub(crate) fn give(
        &self,
        arm: &mut Arm,
        skills: &mut Vec<PathBuf>,
        servers: &McpTables,
    ) -> Result<String, InputError> {
        let names = self.value.as_array().map_or(std::slice::from_ref(self.value), Vec::as_slice);
        let names: Vec<_> = names.iter().map(Value::as_str).collect::<Option<_>>().ok_or_else(|| {
            self.refuse(format!("`{}` cannot be {}", self.key, self.value))
                .help("Write text in quotes, or a list of such.")
        })?;

        let mut additions = arm.additions.take().unwrap_or_default();
        for name in &names {
            match (self.key, *name) {
                ("skills", Additions::NONE) => additions.drops_task_skills = true,
                ("mcp", Additions::NONE) => additions.drops_task_servers = true,
                (_, Additions::NONE | Additions::TASK) => {}
                ("skills", folder) => skills.push(self.skills(folder)?),
                ("mcp", server) => additions.mcp_servers.push(self.server(server, servers)?),
                (_, file) => additions.instructions.push(self.instruction(file)?),
            }
        }
        arm.additions = Some(additions).filter(|additions| **additions != Additions::default());

        let stems: Vec<_> = names
            .iter()
            .map(|name| Path::new(name).file_stem().unwrap_or_default().to_string_lossy())
            .collect();
        Ok(format!("{}={}", self.key, stems.join(",")))
    }

    fn refuse(&self, message: String) -> InputError {
        self.source.refuse(self.span.clone(), message)
    }

    fn skills(&self, written: &str) -> Result<PathBuf, InputError> {
        let folder = self.source.folder().join(written);
        bounds::admit(self.source, self.span.clone(), &folder)?;
        let inside = std::fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        if !inside.chain([folder.clone()]).any(|skill| skill.join(SKILL_FILE).is_file()) {
            let help = "Name a skill's folder or a folder of skills, relative to the sweep file, or write \"none\" or \"task\".";
            return Err(self.refuse(format!("{} holds no {SKILL_FILE}", folder.display())).help(help));
        }
        Ok(folder)
    }

    fn server(&self, name: &str, servers: &McpTables) -> Result<loopyard_core::McpServer, InputError> {
        let (key, table) = servers.iter().find(|(key, _)| key.get_ref() == name).ok_or_else(|| {
            let known =
                servers.keys().map(|key| key.get_ref().as_str()).chain([Additions::NONE, Additions::TASK]);
            let help = format!("{} Or describe it under [mcp_servers.{name}].", text::choices(name, known));
            self.refuse(format!("unknown MCP server `{name}`")).help(help)
        })?;
        table.server(name).map_err(|flaw| self.source.refuse(key.span(), flaw))
    }

    fn instruction(&self, written: &str) -> Result<String, InputError> {
        let path = self.source.folder().join(written);
        bounds::admit(self.source, self.span.clone(), &path)?;
        let help = "Name a text file, relative to the sweep file, or write \"none\".";
        let refuse = |reason: &str| self.refuse(format!("{}: {reason}", path.display())).help(help);
        let file = Source::read(&path).map_err(|refusal| refuse(&refusal.message))?;
        if file.text().trim().is_empty() {
            Err(refuse("the file is empty"))
        } else {
            Ok(file.text().trim().into())
        }
    }
}

/// Stores the skills that an arm names.
pub(crate) async fn store_skills(
    Draft { arm, skills, .. }: &mut Draft,
    loader: &Loader,
) -> Result<(), InputError> {
    for folder in skills {
        let whole = folder.canonicalize().unwrap_or_default();
        let tree = match whole.file_name().map(|name| TreePath::new(name.as_encoded_bytes())) {
            Some(Ok(name)) if folder.join(SKILL_FILE).is_file() => loader.named_folder(folder, &name).await?,
            _ => loader.folder(folder).await?,
        };
        arm.additions.get_or_insert_default().skills.push(tree);
    }
    Ok(())
}

/// Why an arm's agent would go without what the arm gives it, in one task.
pub(crate) fn obstacle(arm: &Arm, task: &Task) -> Option<String> {
    let additions = arm.additions.as_ref()?;
    if arm.is_tested_each_round() && (!additions.skills.is_empty() || !additions.mcp_servers.is_empty()) {
        return Some(
            "an agent that is tested after each round has no shell, and so can use no skill or MCP server"
                .into(),
        );
    }

    // The built-in agent's connections are the worker's, and an outside agent's are its sandbox's.
    let is_out_of_reach = |url: &str| {
        let host = url::Url::parse(url)
            .ok()
            .and_then(|url| url.host_str().map(Network::normal_host))
            .unwrap_or_default();
        let is_own =
            text::is_loopback(&host) || task.environment.services.iter().any(|service| service.name == host);
        !is_own
            && task.stages.iter().any(|stage| match task.agent_network(stage) {
                Network::Public => false,
                Network::Allowlist { hosts } => !hosts.iter().any(|entry| Network::covers(entry, &host)),
                Network::Off | Network::Mirrors => true,
            })
    };
    let mut servers = additions.mcp_servers.iter().filter(|_| arm.program.is_some());
    let server =
        servers.find(|it| matches!(&it.transport, McpTransport::Http { url, .. } if is_out_of_reach(url)))?;
    Some(format!(
        "an outside agent cannot reach the MCP server `{}` from the task `{}`",
        server.name, task.id
    ))
}
