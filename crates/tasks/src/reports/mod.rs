//! Reads what test runners report, in each of their forms.

mod cargo;
mod go;
pub mod junit;
mod tap;

use std::{borrow::Cow, collections::BTreeMap};

use loopyard_core::{Category, ReportFormat, TestRun, TestStatus, text};

/// How much is kept of what is said of one test, in bytes. Once so much is kept in all, only messages are.
const DETAIL_BYTES: usize = 4000;
const MESSAGE_BYTES: usize = 300;
const ALL_DETAILS_BYTES: usize = 16 << 20;

/// What a report says of its tests, by their ids.
#[derive(Debug, Default, PartialEq)]
pub struct Report {
    /// Each one's status. Of an id that is reported several times, it is the worst.
    pub tests: BTreeMap<String, TestStatus>,
    /// The category of each that states one.
    pub categories: BTreeMap<String, Category>,
    /// For each that did not pass: a line of its message, and then the rest of what is said of it.
    pub details: BTreeMap<String, String>,
    /// For each id that is reported several times: how often it passed, and whether it did the last time.
    repeats: BTreeMap<String, (u32, bool)>,
    detail_bytes: usize,
}

impl Report {
    pub(crate) fn add(&mut self, id: String, status: TestStatus) {
        let has_passed = status == TestStatus::Passed;
        let Some(known) = self.tests.get_mut(&id) else {
            self.tests.insert(id, status);
            return;
        };
        let (passes, is_last) =
            self.repeats.entry(id).or_insert(((*known == TestStatus::Passed).into(), false));
        (*passes, *is_last) = (*passes + u32::from(has_passed), has_passed);
        *known = status.max(*known);
    }

    /// Notes why a test did not pass, unless that has been done.
    fn explain(&mut self, id: &str, message: &str, said: &str) {
        let line = message.lines().chain(said.lines()).map(str::trim).find(|line| !line.is_empty());
        let has_room = self.detail_bytes < ALL_DETAILS_BYTES;
        let rest = if has_room { text::abridge(said.trim(), DETAIL_BYTES) } else { "".into() };
        let detail = format!("{}\n{rest}", text::shorten(line.unwrap_or_default(), MESSAGE_BYTES));

        self.detail_bytes += detail.len();
        self.details.entry(id.to_owned()).or_insert(detail);
    }

    pub(crate) fn fill(self, run: &mut TestRun) {
        let recovered = self.repeats.into_iter().filter(|(_, (_, is_last))| *is_last);
        run.repeated = recovered.map(|(id, (passes, _))| (id, passes)).collect();
        (run.tests, run.categories, run.details) = (self.tests, self.categories, self.details);
    }
}

/// Reads a command's output, or tells why that has no results.
pub fn read(format: ReportFormat, output: &str) -> Result<Report, String> {
    let report = match format {
        ReportFormat::Cargo => cargo::read(output),
        ReportFormat::Go => go::read(output),
        ReportFormat::Tap => tap::read(output),
    };
    if report.tests.is_empty() {
        return Err(format!("the tests printed no results in the format `{format}`"));
    }
    Ok(report)
}

/// A command's output, as a person would have it.
pub(crate) fn readable(format: ReportFormat, output: &str) -> Cow<'_, str> {
    match format {
        ReportFormat::Go => go::printed(output).into(),
        ReportFormat::Cargo | ReportFormat::Tap => output.into(),
    }
}
