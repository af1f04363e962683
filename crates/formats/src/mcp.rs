//! An MCP server as a task or a sweep file describes it, with Harbor's keys.

use std::collections::BTreeMap;

use loopyard_core::{McpServer, McpTransport};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::{format::Variables, variables::Lookup};

/// An MCP server: a `command` that is started in the agent's sandbox, or a `url`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct McpTable {
    /// In a task, its name. In a sweep file, its table's heading names it.
    pub(crate) name: Option<String>,
    /// By default, `stdio` for a command, and `streamable-http` for an address that does not end in /sse.
    pub(crate) transport: Option<Transport>,
    /// Its address, as the agent's sandbox would write it.
    url: Option<String>,
    /// The program.
    command: Option<String>,
    /// The program's arguments.
    #[serde(default)]
    args: Vec<String>,
    /// Headers for each request. `${NAME}` in a value is the worker's `LOOPYARD_SECRET_NAME`.
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Transport {
    Stdio,
    #[serde(alias = "http")]
    StreamableHttp,
    Sse,
}

impl McpTable {
    /// The server, or what is wrong with the table.
    pub fn server(&self, name: &str) -> Result<McpServer, String> {
        let lacking = |key: &str| format!("the MCP server `{name}` has no `{key}`");
        let transport = if self.transport == Some(Transport::Stdio)
            || (self.transport.is_none() && self.url.is_none())
        {
            let program = self.command.as_ref().ok_or_else(|| lacking("command` or `url"))?;
            McpTransport::Stdio { command: [program].into_iter().chain(&self.args).cloned().collect() }
        } else {
            let url = self.url.clone().ok_or_else(|| lacking("url"))?;
            if !Url::parse(&url).is_ok_and(|url| url.scheme().starts_with("http") && url.password().is_none())
            {
                return Err(format!(
                    "the `url` of the MCP server `{name}` must be http:// or https://, with no password"
                ));
            }
            let is_sse =
                self.transport.map_or(url.ends_with("/sse"), |transport| transport == Transport::Sse);
            let headers =
                self.headers.iter().map(|(header, value)| Ok((header.clone(), header_value(header, value)?)));
            McpTransport::Http { url, headers: headers.collect::<Result<_, String>>()?, is_sse }
        };
        Ok(McpServer { name: name.into(), transport })
    }
}

/// A plan is stored and shown, so a credential may only be named in it.
fn header_value(header: &str, value: &str) -> Result<String, String> {
    let nothing: Variables = |_| None;
    let filled = Lookup { all_are_secret: true, ..Lookup::new(nothing) }.interpolate(value)?;
    if filled == value && crate::variables::sounds_secret(header) {
        return Err(format!(
            "the header `{header}` must name its secret, as in \"Bearer ${{TOKEN}}\", and not hold it"
        ));
    }
    Ok(filled)
}
