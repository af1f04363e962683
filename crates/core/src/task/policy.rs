//! Categories of tests, and the pass policies that choose among them. Both are SCBench's.

use serde::{Deserialize, Serialize};

words! {
    /// What a test is for.
    Category {
        /// What the stage is chiefly about.
        Core = "core",
        /// The rest of its behaviour.
        Functionality = "functionality",
        /// What earlier stages asked for.
        Regression = "regression",
        /// How bad input is handled.
        Error = "error",
    }
}

words! {
    /// Which of the required tests decide a verdict, from the most lenient to the strictest.
    Policy {
        /// The core tests.
        Core = "core",
        /// All but the error tests.
        NonError = "non-error",
        /// Every one.
        All = "all",
    }
}

impl Policy {
    /// Every policy.
    pub const EACH: [Self; 3] = [Self::Core, Self::NonError, Self::All];

    /// Whether the tests of a category must pass.
    pub fn counts(self, category: Category) -> bool {
        match self {
            Self::Core => category == Category::Core,
            Self::NonError => category != Category::Error,
            Self::All => true,
        }
    }
}

/// How some required tests came out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    /// How many passed.
    pub passed: u32,
    /// How many there are.
    pub required: u32,
}
