//! What `gc` finds.

use serde::Serialize;

/// What a collection of garbage found, in blobs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Collected {
    /// Those that the journal names.
    pub named: u64,
    /// Those that it does not, and that are within their grace period.
    pub recent: u64,
    /// The rest.
    pub removed: u64,
    /// Their size as stored.
    pub removed_bytes: u64,
}

impl std::ops::Add for Collected {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            named: self.named + other.named,
            recent: self.recent + other.recent,
            removed: self.removed + other.removed,
            removed_bytes: self.removed_bytes + other.removed_bytes,
        }
    }
}
