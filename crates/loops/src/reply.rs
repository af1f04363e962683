//! Finds the answer in what a model said.

/// Reads the JSON object in a reply. Text before it, and a code fence around it, are forgiven.
pub(crate) fn json_in<T: serde::de::DeserializeOwned>(reply: &str) -> Result<T, String> {
    let start = reply.find('{').ok_or("it holds no JSON object")?;
    let json = reply[start..].trim_end().trim_end_matches(['`', '~']);
    serde_json::from_str(json).map_err(|error| error.to_string())
}
