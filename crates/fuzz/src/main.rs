//! Runs the target that `LOOPYARD_FUZZ_TARGET` names under libFuzzer.

#![no_main]

use std::{env, sync::LazyLock};

use loopyard_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = env::var("LOOPYARD_FUZZ_TARGET").unwrap_or_default();
    TARGETS.into_iter().find(|(name, _)| *name == wanted).expect("LOOPYARD_FUZZ_TARGET names a target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
