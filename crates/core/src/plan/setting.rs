//! How much of a task a trial runs.

words! {
    /// How much of a task is run.
    Setting {
        /// None of it: a model reads the transcript of another sweep's trial. No sweep file can name this.
        Scan = "scan",
        /// None of it: a controller drafts the candidates of a question. No sweep file can name this.
        Draft = "draft",
        /// One decision: a controller answers a question.
        Choice = "choice",
        /// One stage, from where the reference left the stage before.
        Slice = "slice",
        /// Every stage in order.
        Full = "full",
    }
}
