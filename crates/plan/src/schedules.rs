//! The file in which an operator declares schedules.

use std::{collections::BTreeSet, path::Path};

use loopyard_core::{
    GitSource, InputError, Invalid, Schedule, Source, SweepId, SweepSource,
    units::{Dollars, Retention},
};
use serde::Deserialize;
use toml::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SchedulesFile {
    #[serde(default)]
    schedules: Vec<Spanned<ScheduleTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScheduleTable {
    name: String,
    cron: String,
    time_zone: Option<String>,
    git: String,
    branch: Option<String>,
    file: Option<String>,
    budget_usd: Option<Dollars>,
    monthly_budget_usd: Option<Dollars>,
    baseline: Option<String>,
    recent: Option<u32>,
    webhook: Option<String>,
    keep_transcripts: Option<Retention>,
    #[serde(default)]
    reuse: bool,
}

/// Reads the file, and refuses at its place any schedule that fails `check`.
pub fn read_schedules(
    path: &Path,
    check: impl Fn(&Schedule) -> Result<(), Invalid>,
) -> Result<Vec<Schedule>, InputError> {
    let (source, mut names) = (Source::read(path)?, BTreeSet::new());
    let read = |table: Spanned<ScheduleTable>| {
        let (span, schedule) = (table.span(), table.into_inner().into_schedule(source.folder()));
        let refuse =
            |flaw: &str| source.refuse(span.clone(), format!("the schedule `{}`: {flaw}", schedule.name));

        if schedule.baseline.as_ref().is_some_and(|it| it.parse::<SweepId>().is_err()) {
            return Err(refuse("its baseline is not a sweep's whole id")
                .help("A name would come to mean a later sweep."));
        }
        check(&schedule).map_err(|error| refuse(&error.0))?;
        if names.insert(schedule.name.clone()) { Ok(schedule) } else { Err(refuse("another has its name")) }
    };
    source.parse::<SchedulesFile>()?.schedules.into_iter().map(read).collect()
}

/// A repository's address, in which a folder that is here stands by its whole path.
pub fn repository_address(address: &str, from: &Path) -> String {
    let local = from.join(address).canonicalize().ok().filter(|_| !address.is_empty());
    local.map_or(address.into(), |path| path.display().to_string())
}

impl ScheduleTable {
    fn into_schedule(self, folder: &Path) -> Schedule {
        let file = self.file.unwrap_or("sweep.toml".into());
        Schedule {
            name: self.name,
            cron: self.cron,
            time_zone: self.time_zone.unwrap_or("UTC".into()),
            source: SweepSource::Git(GitSource {
                repository: repository_address(&self.git, folder),
                branch: self.branch,
                file,
            }),
            budget: self.budget_usd.map(|dollars| dollars.0),
            monthly_budget: self.monthly_budget_usd.map(|dollars| dollars.0),
            baseline: self.baseline,
            recent: self.recent,
            webhook: self.webhook,
            keep_transcripts: self.keep_transcripts.map(|time| time.0),
            reuse: self.reuse,
        }
    }
}
