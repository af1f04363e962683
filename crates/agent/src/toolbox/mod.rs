//! What an agent is given beside its own tools: skills, and the tools of MCP servers.

mod mcp;
mod settings;
mod skills;
mod transport;

use std::time::Duration;

use loopyard_core::{Additions, Fault, Halt, JsonMap, McpServer, Task, ToolSpec};
use loopyard_sandbox::{Sandbox, Workspace};

use self::mcp::Client;
use crate::tool_output::ToolOutput;

/// The skills and servers of one stage's agent.
#[derive(Default)]
pub struct Toolbox {
    /// What the agent is told of its skills.
    skills: String,
    /// Each with whether the sweep's author named it, and not the task's.
    servers: Vec<(McpServer, bool)>,
    /// The built-in agent's connections to those.
    clients: Vec<Client>,
    /// Whether the built-in agent is shown images.
    pub(crate) sees_images: bool,
}

impl Toolbox {
    /// Puts a task's and an arm's skills in their place in a workspace.
    pub async fn open(
        task: &Task,
        additions: &Additions,
        sees_images: bool,
        workspace: &mut Workspace,
    ) -> Result<Self, Halt> {
        let is_replaced = |own: &McpServer| additions.mcp_servers.iter().any(|added| added.name == own.name);
        let own = task.mcp_servers.iter().filter(|own| !additions.drops_task_servers && !is_replaced(own));
        let added = additions.mcp_servers.iter().map(|server| (server.clone(), true));
        let servers: Vec<_> = own.map(|server| (server.clone(), false)).chain(added).collect();

        let values = servers.iter().flat_map(|(server, _)| server.header_values());
        let secrets =
            values.flat_map(|value| loopyard_core::Placeholder::all_in(value)).filter_map(|it| it.secret());
        if let Some(lack) = workspace.sandbox.secrets().lacking(secrets) {
            return Err(Fault::permanent(lack).into());
        }
        let skills = skills::install(&task.skill_folders, additions, workspace).await?;
        Ok(Self { skills, servers, clients: Vec::new(), sees_images })
    }

    /// Connects to its servers for the built-in agent. An outside agent makes its own connections.
    pub async fn connect(&mut self, sandbox: &mut Sandbox) -> Result<(), Halt> {
        for (server, is_named) in &self.servers {
            let client = Client::connect(server, *is_named, sandbox).await?;
            let unreachable = |reason| {
                Fault::transient(format!("the MCP server `{}` cannot be used: {reason}", server.name))
            };
            self.clients.push(client.map_err(unreachable)?);
        }
        Ok(())
    }

    /// A prompt, with the list of skills after it.
    pub(crate) fn with_skills(&self, prompt: &str) -> String {
        format!("{prompt}{}", self.skills)
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.clients.iter().flat_map(Client::specs)
    }

    /// Calls one of those tools. A server that fails is the model's to deal with, since its own commands may have broken it.
    pub(crate) async fn call(&mut self, name: &str, arguments: JsonMap, time: Duration) -> ToolOutput {
        let client = self.clients.iter_mut().find(|client| client.specs().any(|spec| spec.name == name));
        let called = match client {
            Some(client) => client.call(name, arguments, time).await,
            None => Err("its server is gone".into()),
        };
        called.unwrap_or_else(|reason| format!("Error: {reason}").into())
    }
}
