//! Fuzz targets. Each reads any bytes, and panics if the reader does or if something that must hold does not.
//!
//! `seeds/TARGET` holds inputs to start from, and those that once found a fault. The tests run them all.

#![allow(clippy::unwrap_used, reason = "a panic is how a target tells of a fault")]

mod contracts;
mod layers;
mod results;
mod streams;
mod supervisor;
mod test_reports;
mod tunnel;

/// A function to fuzz.
pub type Target = fn(&[u8]);

/// Every target, by its name.
pub const TARGETS: [(&str, Target); 7] = [
    ("contracts", contracts::read),
    ("layers", layers::read),
    ("results", results::read),
    ("streams", streams::read),
    ("supervisor", supervisor::read),
    ("test-reports", test_reports::read),
    ("tunnel", tunnel::read),
];

/// The size of the pieces that an input is fed in, which the fuzzer changes with its length.
fn piece_bytes(input: &[u8]) -> usize {
    1 + input.len() % 13
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use proptest::{prelude::*, sample::Index, test_runner::TestRunner};

    use super::*;

    fn seeds(target: &str) -> Vec<Vec<u8>> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target);
        let mut seeds: Vec<_> =
            fs::read_dir(folder).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
        seeds.sort();
        seeds
    }

    #[test]
    fn every_target_holds_for_its_seeds_and_for_any_two_of_them_spliced() {
        for (name, target) in TARGETS {
            let seeds = seeds(name);
            seeds.iter().for_each(|seed| target(seed));

            let part = || (prop::sample::select(seeds.clone()), any::<Index>());
            let splices = (part(), prop::collection::vec(any::<u8>(), 0..3), part());
            let run = TestRunner::deterministic().run(&splices, |((head, end), between, (tail, start))| {
                target(
                    &[&head[..end.index(head.len())], &between, &tail[start.index(tail.len())..]].concat(),
                );
                Ok(())
            });
            run.unwrap_or_else(|error| panic!("{name}: {error}"));
        }
    }
}
