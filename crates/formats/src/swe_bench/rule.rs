//! Each harness's rule: its name, and which part of a log counts under it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::logs::{LogFormat, Statuses};

/// The line before the tests' output.
pub const START: &str = ">>>>> Start Test Output";
/// The line after it.
pub const END: &str = ">>>>> End Test Output";
/// The words before the tests' exit status.
pub const EXIT_STATUS: &str = ">>>>> Test Exit Code:";

/// A script that prints one of these did not get to test the work. SWE-smith knows only the first two.
const GIVING_UP: [&str; 4] =
    [">>>>> Patch Apply Failed", ">>>>> Tests Timed Out", ">>>>> Reset Failed", ">>>>> Tests Errored"];

const UNFINISHED: &str = "the test script did not get through its tests";

/// Whose rule judges a log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// SWE-bench 5's, also for Multilingual and Multimodal.
    #[default]
    SweBench,
    /// SWE-bench Pro's: every listed test has passed.
    Pro,
    /// SWE-smith's: no listed test has failed or is missing.
    Smith,
    /// SWE-rebench's, which asks the same as SWE-smith's.
    Rebench,
    /// SWE-rebench V2's: the tests that have passed are exactly those listed.
    RebenchV2,
}

impl Rule {
    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// The tests that a log reports, or why it does not count.
    pub(super) fn read(self, format: LogFormat, log: &str) -> Result<Statuses, String> {
        let giving_up = match self {
            Self::SweBench | Self::Rebench => &GIVING_UP[..],
            Self::Smith => &GIVING_UP[..2],
            Self::Pro | Self::RebenchV2 => &[],
        };
        if let Some(words) = giving_up.iter().find(|words| log.contains(*words)) {
            return Err(format!("the test script gave up: {}", words.trim_start_matches(['>', ' '])));
        }

        let statuses = format.read(self.output(log).ok_or(UNFINISHED)?)?;
        match self {
            Self::SweBench if statuses.0.is_empty() => believed(format.read(log)?, log),
            Self::SweBench => believed(statuses, log),
            Self::RebenchV2 => Ok(statuses.renamed(without_timing)),
            Self::Pro | Self::Smith | Self::Rebench => Ok(statuses),
        }
    }

    /// The part of a log that the tests printed.
    fn output(self, log: &str) -> Option<&str> {
        match self {
            Self::SweBench | Self::Rebench if log.contains(END) => log.split(START).nth(1)?.split(END).next(),
            Self::SweBench | Self::Rebench => None,
            Self::Smith => {
                let (_, rest) = log.split_once(&format!("+ : '{START}'"))?;
                Some(rest.split_once(&format!("+ : '{END}'"))?.0)
            }
            // Their harnesses have no marks, so one that the tests print means nothing.
            Self::Pro | Self::RebenchV2 => Some(log.split_once(START)?.1.rsplit_once(END)?.0),
        }
    }
}

/// SWE-bench believes a log only if the suite ran, and if the tests' exit status agrees with it.
fn believed(statuses: Statuses, log: &str) -> Result<Statuses, String> {
    if statuses.0.is_empty() {
        return if has_suite_run(log) { Ok(statuses) } else { Err("no test was reported".into()) };
    }
    let has_failure = statuses.0.values().any(|(_, status)| status.is_failure());
    match exit_status(log) {
        Some(status) if status != 0 && !has_failure => {
            Err(format!("the log shows no failure, but the tests exited with {status}"))
        }
        _ => Ok(statuses),
    }
}

/// Whether a runner's summary counts any test. A log that names only failures has no other sign of a clean run.
fn has_suite_run(log: &str) -> bool {
    regex!(
        r"(?mx)
          Executed\ [1-9]\d*\ of\ \d | TOTAL:\ [1-9]\d*\ (?:SUCCESS|FAILED)  # Karma
        | [1-9]\d*\ passing                                                  # Mocha
        | Tests:\s+[1-9] | Test\ Suites:\s+(?:\d+\ \w+,\ )*[1-9]\d*\ total   # Jest
        | ^\#\ tests\ [1-9]                                                  # TAP
        | [1-9]\d*\ specs?,\ \d+\ failure                                    # Jasmine
        | ':\ ok$                                                            # OpenLayers' renderings
        "
    )
    .is_match(log)
}

fn exit_status(log: &str) -> Option<i32> {
    log.split(EXIT_STATUS).skip(1).find_map(|rest| {
        rest.trim_start().split(|letter: char| !letter.is_ascii_digit() && letter != '-').next()?.parse().ok()
    })
}

/// An id without the time that its test took, which some of SWE-rebench V2's ids were recorded with.
pub(super) fn without_timing(id: &str) -> String {
    let id = regex!(r"(?i)\s*\[\s*\d+(?:\.\d+)?\s*m?s\s*\]\s*$").replace(id, "");
    let id = regex!(r"(?i)\s+in\s+\d+(?:\.\d+)?\s+m?sec\b").replace_all(&id, "");
    regex!(r"(?i)\s*\(\s*\d+(?:\.\d+)?\s*m?s\s*\)\s*$").replace(&id, "").trim().to_owned()
}
