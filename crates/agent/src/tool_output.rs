//! What a tool gives back.

use loopyard_core::Image;

/// What a model is given for a call.
pub(crate) struct ToolOutput {
    pub(crate) text: String,
    pub(crate) images: Vec<Image>,
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self { text, images: Vec::new() }
    }
}
