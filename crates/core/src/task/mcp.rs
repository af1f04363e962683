//! A server that offers an agent tools, by the Model Context Protocol.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// An MCP server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpServer {
    /// Its name, which goes into the names of its tools.
    pub name: String,
    /// How it is reached.
    pub transport: McpTransport,
}

/// How an MCP server is reached.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum McpTransport {
    /// It is started in the agent's sandbox, and speaks on its standard streams.
    Stdio {
        /// The program, and then each argument.
        command: Vec<String>,
    },
    /// It is at an address.
    Http {
        /// The address, as the agent's sandbox would write it.
        url: String,
        /// Headers for each request. A value may hold a [secret's mark](crate::Placeholder).
        headers: BTreeMap<String, String>,
        /// Whether it answers on one stream of events, as servers did before streamable HTTP.
        is_sse: bool,
    },
}

impl McpServer {
    /// The values that may hold a secret's mark.
    pub fn header_values(&self) -> impl Iterator<Item = &String> {
        let headers = match &self.transport {
            McpTransport::Http { headers, .. } => Some(headers),
            McpTransport::Stdio { .. } => None,
        };
        headers.into_iter().flat_map(BTreeMap::values)
    }
}
