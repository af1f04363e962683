//! SWE-bench's own results: the report that a run of its harness ends with, `MODEL.RUN.json`.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::{InputError, Row, Source, Stop, Verdict, text};
use serde::Deserialize;

type Ids = BTreeSet<String>;

#[derive(Deserialize)]
struct RunReport {
    resolved_ids: Ids,
    unresolved_ids: Ids,
    #[serde(default)]
    empty_patch_ids: Ids,
    /// Their patch did not apply, or their tests hung, or something else went wrong.
    #[serde(default)]
    error_ids: Ids,
    /// They had no prediction.
    #[serde(default)]
    incomplete_ids: Ids,
    #[serde(default)]
    infra_failure_ids: Ids,
    /// In a report of the cloud's client, one that is on no list above is still pending, or has failed to be run.
    #[serde(default)]
    submitted_ids: Ids,
    #[serde(default)]
    pending_ids: Ids,
    #[serde(default)]
    failed_ids: Ids,
    #[serde(default)]
    failure_reasons: BTreeMap<String, String>,
}

/// Whether a file that begins with this text is one.
pub fn is_swe_benchs(head: &str) -> bool {
    head.trim_start_matches('\u{feff}').trim_start().starts_with('{') && head.contains(r#""total_instances""#)
}

/// A row for each instance, and what their reader should know.
pub fn read_swe_bench_run(source: &Source) -> Result<(Vec<Row>, Vec<String>), InputError> {
    let help = "Name the report that SWE-bench's harness wrote at the end of its run.";
    let run: RunReport = source.parse_json().map_err(|refusal| refusal.help(help))?;
    let arm = source.path().file_stem().unwrap_or_default().to_string_lossy();

    let lists =
        [&run.resolved_ids, &run.unresolved_ids, &run.empty_patch_ids, &run.error_ids, &run.incomplete_ids];
    let lost = [&run.infra_failure_ids, &run.pending_ids, &run.failed_ids];
    let row = |id: &String| {
        let is_graded =
            lists.iter().any(|list| list.contains(id)) && !lost.iter().any(|list| list.contains(id));
        let is_resolved = run.resolved_ids.contains(id);
        Row {
            arm: arm.to_string(),
            task: id.clone(),
            source: id.rsplit_once('-').map(|(repository, _)| repository.replace("__", "/")),
            verdict: is_graded.then(|| Verdict::passed_if(is_resolved)),
            stop: Some(if is_graded { Stop::Finished } else { Stop::Error }),
            stop_detail: run.failure_reasons.get(id).filter(|_| !is_graded).cloned(),
            success: is_graded.then_some(is_resolved),
            ..Row::default()
        }
    };
    let ids: BTreeSet<_> = lists.into_iter().chain(lost).chain([&run.submitted_ids]).flatten().collect();
    let rows: Vec<_> = ids.into_iter().map(row).collect();
    if rows.is_empty() {
        return Err(InputError::of(source.path(), "the run has no instance").help(help));
    }

    let unsolved = [
        (run.incomplete_ids.len(), "no prediction"),
        (run.error_ids.iter().filter(|id| !lost.iter().any(|list| list.contains(*id))).count(), "an error"),
    ];
    let warning = |(count, what): (usize, &str)| {
        format!(
            "{}: {} had {what}. As in SWE-bench, each counts as unsolved",
            source.path().display(),
            text::count(count, "instance")
        )
    };
    Ok((rows, unsolved.into_iter().filter(|(count, _)| *count > 0).map(warning).collect()))
}
