//! The supports that an arm may give its models, and the levels of autonomy that name sets of them.

use loopyard_core::{Arm, JsonMap};
use loopyard_runtime::{LoopOption, loops::flag};
use serde_json::Value;

pub(super) const RUN_TESTS: LoopOption = flag("run_tests");
/// The programmer may add tests of its own, which never count.
pub(crate) const ADD_TESTS: LoopOption = flag("add_tests");
pub(super) const ARCHITECTURE_NOTE: LoopOption = flag("architecture_note");
pub(super) const HINTS: LoopOption = flag("hints");
/// The models are told which code depends on the last change.
pub(crate) const DEPENDENTS: LoopOption = flag("dependents");
pub(super) const MODEL_REVIEW: LoopOption = flag("model_review");
pub(super) const PERSON_REVIEW: LoopOption = flag("person_review");

pub(super) const AUTONOMY: LoopOption = LoopOption {
    name: "autonomy",
    expects: "5 (left alone, as in the paper), 4, 3 or 2 (everyday use)",
    read: |value| value.as_u64().filter(|level| (2..=5).contains(level)).map(Value::from),
};

/// Each support, with the levels that have it.
const LEVELS: [(LoopOption, &[u64]); 7] = [
    (RUN_TESTS, &[4, 3, 2]),
    (ADD_TESTS, &[4, 3, 2]),
    (ARCHITECTURE_NOTE, &[3, 2]),
    (HINTS, &[3, 2]),
    (DEPENDENTS, &[3, 2]),
    (MODEL_REVIEW, &[3]),
    (PERSON_REVIEW, &[2]),
];

/// Replaces a level by its supports, under those that the arm sets itself, and leaves only what is true.
pub(super) fn spell_out(options: &mut JsonMap) {
    let level = options.shift_remove(AUTONOMY.name).and_then(|level| level.as_u64());
    for (support, levels) in LEVELS {
        options.entry(support.name).or_insert(level.is_some_and(|level| levels.contains(&level)).into());
    }
    options.retain(|_, value| *value != false);
    options.insert(Arm::EVOLVES.into(), true.into());
}
