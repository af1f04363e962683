//! What a task gives to a study that reads its code.

use serde::{Deserialize, Serialize};

use crate::Digest;

/// What an audit of a task is given beside the task's instruction, which is its plan.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// The tree to audit, if that is not the workspace, which is all that `setup` sees.
    pub work: Option<Digest>,
    /// The tree that it was changed from, if only the changes are audited.
    pub base: Option<Digest>,
    /// The [`Conversation`](crate::Conversation) in which it was written.
    pub author: Option<Digest>,
    /// Its [`AnswerKey`].
    pub key: Option<Digest>,
    /// What people have chosen in earlier audits, as further sentences of the plan.
    pub settled: Vec<String>,
}
