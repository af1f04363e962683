//! Tells an outside agent of its skills and MCP servers: in the settings files that the presets read, or else in words.

use loopyard_core::{JsonMap, McpServer, McpTransport, Program, text};
use loopyard_sandbox::TaskSecrets;
use serde_json::{Value, json};

use super::{Toolbox, skills};

impl Toolbox {
    /// The value of `$LOOPYARD_SKILLS`, which is empty if there are none.
    pub(crate) fn skills_folder(&self) -> &'static str {
        if self.skills.is_empty() { "" } else { skills::FOLDER }
    }

    /// The files of the folder `$LOOPYARD_MCP`, each in one agent's format.
    pub(crate) fn server_settings(&self, secrets: &TaskSecrets) -> Vec<(&'static str, String)> {
        if self.servers.is_empty() {
            return Vec::new();
        }
        let in_format = |format: usize| -> JsonMap {
            let entry = |(server, _): &(McpServer, bool)| {
                (server.name.clone(), entries(server, secrets)[format].take())
            };
            self.servers.iter().map(entry).collect()
        };
        vec![
            ("claude.json", json!({"mcpServers": in_format(0)}).to_string()),
            ("codex.toml", toml::to_string(&json!({"mcp_servers": in_format(1)})).unwrap_or_default()),
            ("opencode.json", Value::Object(in_format(2)).to_string()),
        ]
    }

    /// What a program must be told in its assignment, since its commands do not use those variables.
    pub(crate) fn described_for(&self, program: &Program) -> String {
        let uses =
            |variable: &str| program.env.values().chain([&program.start]).any(|text| text.contains(variable));
        let mut words = if uses("LOOPYARD_SKILLS") { String::new() } else { self.skills.clone() };
        if !self.servers.is_empty() && !uses("LOOPYARD_MCP") {
            words += "\n\nYou may use these MCP servers.";
            for (McpServer { name, transport }, _) in &self.servers {
                words += &match transport {
                    McpTransport::Stdio { command } => {
                        format!("\n- {name}: stdio, started by {}", text::shell_join(command))
                    }
                    McpTransport::Http { url, is_sse: true, .. } => format!("\n- {name}: SSE, at {url}"),
                    McpTransport::Http { url, .. } => format!("\n- {name}: streamable HTTP, at {url}"),
                };
            }
        }
        words
    }
}

/// One server as Claude Code, Codex and OpenCode write it.
fn entries(server: &McpServer, secrets: &TaskSecrets) -> [Value; 3] {
    match &server.transport {
        McpTransport::Stdio { command } => {
            let usual = json!({"command": command.first(), "args": command.get(1..)});
            [usual.clone(), usual, json!({"type": "local", "command": command})]
        }
        McpTransport::Http { url, headers, is_sse } => {
            let headers: JsonMap =
                headers.iter().map(|(name, value)| (name.clone(), secrets.fill(value).into())).collect();
            [
                json!({"type": if *is_sse { "sse" } else { "http" }, "url": url, "headers": headers}),
                json!({"url": url, "http_headers": headers}),
                json!({"type": "remote", "url": url, "headers": headers}),
            ]
        }
    }
}
