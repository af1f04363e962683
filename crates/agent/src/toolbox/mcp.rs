//! As much of an MCP client as it takes to list a server's tools and call them.

use std::time::Duration;

use loopyard_core::{Digest, Image, JsonMap, McpServer, McpTransport, ToolSpec, VERSION};
use loopyard_sandbox::{Sandbox, SandboxError};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::transport::Transport;
use crate::tool_output::ToolOutput;

const PROTOCOL_VERSION: &str = "2025-06-18";

/// How long a server gets to start and to list its tools. One that `npx` or `uvx` starts is first installed.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A server at an address may not be listening yet. It is tried so often, for so long.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const RETRY_TIME: Duration = Duration::from_secs(30);

/// The longest name of a tool that every provider takes, in bytes.
const MAX_NAME_BYTES: usize = 64;

/// JSON-RPC's code for a method that does not exist.
const NO_SUCH_METHOD: i32 = -32601;

pub(super) struct Client {
    transport: Transport,
    last_id: u64,
    /// Each tool as a model is told of it, with the server's own name for it.
    tools: Vec<(ToolSpec, String)>,
}

impl Client {
    pub(super) async fn connect(
        server: &McpServer,
        is_named: bool,
        sandbox: &mut Sandbox,
    ) -> Result<Result<Self, String>, SandboxError> {
        let deadline = Instant::now() + RETRY_TIME;
        let transport = loop {
            match timeout(START_TIMEOUT, Transport::open(&server.transport, is_named, sandbox)).await {
                Ok(opened) => match opened? {
                    Ok(transport) => break transport,
                    Err(_)
                        if matches!(server.transport, McpTransport::Http { .. })
                            && Instant::now() < deadline => {}
                    Err(reason) => return Ok(Err(reason)),
                },
                Err(_) => return Ok(Err("it does not answer".into())),
            }
            sleep(RETRY_PAUSE).await;
        };

        let mut client = Self { transport, last_id: 0, tools: Vec::new() };
        let started = timeout(START_TIMEOUT, client.start(&server.name)).await;
        Ok(started.unwrap_or(Err("it does not answer".into())).map(|()| client))
    }

    async fn start(&mut self, server: &str) -> Result<(), String> {
        let own = json!({"name": "loopyard", "version": VERSION});
        let greeting = json!({"protocolVersion": PROTOCOL_VERSION, "capabilities": {}, "clientInfo": own});
        let theirs = self.request("initialize", greeting).await?;
        self.transport.agree_on(theirs["protocolVersion"].as_str().unwrap_or(PROTOCOL_VERSION));
        self.transport.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await?;

        let mut next = theirs["capabilities"].get("tools").map(|_| json!({}));
        while let Some(parameters) = next {
            let page = self.request("tools/list", parameters).await?;
            for tool in page["tools"].as_array().into_iter().flatten() {
                let own_name = tool["name"].as_str().unwrap_or_default();
                let description = tool["description"].as_str().unwrap_or_default().into();
                let parameters = tool.get("inputSchema").cloned().unwrap_or(json!({"type": "object"}));
                self.tools.push((
                    ToolSpec { name: tool_name(server, own_name), description, parameters },
                    own_name.into(),
                ));
            }
            next = page["nextCursor"].as_str().map(|cursor| json!({"cursor": cursor}));
        }
        Ok(())
    }

    pub(super) fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().map(|(spec, _)| spec)
    }

    pub(super) async fn call(
        &mut self,
        name: &str,
        arguments: JsonMap,
        time: Duration,
    ) -> Result<ToolOutput, String> {
        let own_name =
            self.tools.iter().find(|(spec, _)| spec.name == name).map(|(_, own_name)| own_name.clone());
        let called =
            timeout(time, self.request("tools/call", json!({"name": own_name, "arguments": arguments})))
                .await;
        let result = called.map_err(|_| format!("the tool gave no answer within {time:.1?}"))??;

        let (mut texts, mut images) = (Vec::new(), Vec::new());
        for part in result["content"].as_array().into_iter().flatten() {
            match (part["type"].as_str(), part["text"].as_str().or(part["resource"]["text"].as_str())) {
                (Some("image"), _) => images.push(Image {
                    caption: format!("from {name}"),
                    media_type: part["mimeType"].as_str().unwrap_or_default().into(),
                    data: part["data"].as_str().unwrap_or_default().into(),
                }),
                (_, Some(text)) => texts.push(text.to_owned()),
                (kind, None) => texts.push(format!("[content of the type {}]", kind.unwrap_or_default())),
            }
        }
        if texts.is_empty() {
            texts.extend(result.get("structuredContent").map(Value::to_string));
        }
        let opening = if result["isError"] == true { "Error: " } else { "" };
        Ok(ToolOutput { text: format!("{opening}{}", texts.join("\n")), images })
    }

    /// An answer to an earlier request that was given up on is passed over.
    async fn request(&mut self, method: &str, parameters: Value) -> Result<Value, String> {
        self.last_id += 1;
        self.transport
            .send(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": parameters}))
            .await?;
        loop {
            let mut message = self.transport.receive().await?;
            match (message.get("id"), message["method"].as_str()) {
                (Some(id), Some("ping")) => {
                    self.transport.send(&json!({"jsonrpc": "2.0", "id": id, "result": {}})).await?
                }
                (Some(id), Some(_)) => {
                    let error = json!({"code": NO_SUCH_METHOD, "message": "This client only calls tools."});
                    self.transport.send(&json!({"jsonrpc": "2.0", "id": id, "error": error})).await?;
                }
                (Some(id), None) if *id == self.last_id => {
                    return match message["error"]["message"].as_str() {
                        Some(error) => Err(error.into()),
                        None => Ok(message["result"].take()),
                    };
                }
                _ => {}
            }
        }
    }
}

/// A name that any provider takes, and that no other server's tool has.
fn tool_name(server: &str, tool: &str) -> String {
    let whole = format!("mcp__{server}__{tool}");
    let plain: String =
        whole.chars().map(|it| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' }).collect();
    if plain == whole && plain.len() <= MAX_NAME_BYTES {
        return plain;
    }
    format!("{plain:.0$}_{1:.6}", MAX_NAME_BYTES - 7, Digest::of(&whole).to_string())
}
