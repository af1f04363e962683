//! The exports that are made from trials' records: trajectories, predictions and Harbor's jobs.

use std::{collections::BTreeMap, path::Path};

use anyhow::Context;
use loopyard_core::{InputError, Record, Row, Stop, text};
use loopyard_report::{atif, harbor_job};
use serde_json::{Value, json};

use crate::{connection::Connection, output::write_file, terminal::say};

/// Longer names are cut, in bytes, so that a file's stays under every file system's limit.
const NAME_BYTES: usize = 100;

/// A trial's latest record. One that was imported, pruned or never begun has none.
async fn record_of(
    Connection { client, blobs, .. }: &Connection,
    row: &Row,
) -> anyhow::Result<Option<Record>> {
    let Some(trial) = row.trial.as_ref().filter(|_| row.trial_key.is_some()) else { return Ok(None) };
    match client.trial(trial).await?.1 {
        Some(record) => Ok(Some(blobs.get_record(record).await?)),
        None => Ok(None),
    }
}

async fn trajectory_of(connection: &Connection, row: &Row) -> anyhow::Result<Option<Value>> {
    let Some(record) = record_of(connection, row).await? else { return Ok(None) };
    let inherited: Vec<_> = record.conversations.iter().map(|stored| stored.inherited).collect();
    Ok(Some(atif::trajectory(row, &connection.blobs.get_transcript(&record).await?.0, &inherited)))
}

fn report_missing(found: usize, all: usize) -> Result<(), InputError> {
    if found == 0 {
        let refusal = InputError::new("no trial of this sweep has stored work");
        return Err(refusal.help("A trial that was imported, pruned or never run has only its row."));
    }
    if found < all {
        say(format!("This leaves out {} with no stored work.", text::count(all - found, "trial")));
    }
    Ok(())
}

pub(super) async fn write_trajectories(
    connection: &Connection,
    rows: &[Row],
    out: &Path,
) -> anyhow::Result<()> {
    let mut written = 0;
    for row in rows {
        let Some(trajectory) = trajectory_of(connection, row).await? else { continue };
        let name = format!("{}.json", plain(row.trial.as_deref().unwrap_or_default()));
        write_file(&out.join(name), &format!("{trajectory:#}\n"))?;
        written += 1;
    }
    report_missing(written, rows.len())?;
    say(format!("Wrote {} under {}, one for each trial.", text::count(written, "file"), out.display()));
    Ok(())
}

/// Writes a job's folder, with a folder for each trial that has ended.
pub(super) async fn write_harbor_job(
    connection: &Connection,
    rows: &[Row],
    out: &Path,
) -> anyhow::Result<()> {
    if out.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        let refusal = InputError::of(out, "this folder is not empty, and Harbor would count what is in it");
        return Err(refusal.help("Give --out a new folder, such as jobs/NAME.").into());
    }
    let out = std::path::absolute(out)?;
    let write = |path: &Path, value: &Value| write_file(path, &format!("{value:#}\n"));

    let has_run = |row: &&Row| row.has_ended() && row.stop != Some(Stop::Dropped);
    let name = |(number, row): (usize, &Row)| format!("{}__{}", plain(&row.task), number + 1);
    let ended: Vec<_> = rows.iter().filter(has_run).collect();
    let trials: Vec<_> = ended.iter().copied().enumerate().map(name).zip(ended.iter().copied()).collect();

    for (name, row) in &trials {
        let folder = out.join(name);
        let uri = url::Url::from_file_path(&folder).map(String::from).unwrap_or_default();
        write(&folder.join("config.json"), &harbor_job::trial_config(row, name))?;
        write(&folder.join("result.json"), &harbor_job::trial_result(row, name, &uri))?;
        if let Some(rewards) = harbor_job::rewards(row) {
            write(&folder.join("verifier/reward.json"), &rewards)?;
        }
        if let Some(trajectory) = trajectory_of(connection, row).await? {
            write(&folder.join("agent/trajectory.json"), &trajectory)?;
        }
    }
    let job = out.file_name().unwrap_or_default().to_string_lossy();
    write(&out.join("config.json"), &harbor_job::job_config(&job, &trials))?;
    write(&out.join("result.json"), &harbor_job::job_result(&job, &trials))?;
    say(format!("Wrote a job of {} in {}", text::count(trials.len(), "trial"), out.display()));
    Ok(())
}

/// Writes a file for each arm, setting and repeat, since SWE-bench takes one patch for each task. With no folder, it
/// gives the only one.
pub(super) async fn predictions(
    connection: &Connection,
    rows: &[Row],
    out: Option<&Path>,
) -> anyhow::Result<String> {
    let mut sets = BTreeMap::<_, Vec<_>>::new();
    let tested: Vec<_> = rows.iter().filter(|row| row.contract_choice.is_none()).collect();
    for row in &tested {
        sets.entry((&row.arm, row.setting_name(), row.repeat.unwrap_or_default())).or_default().push(*row);
    }
    if out.is_none() && sets.len() > 1 {
        let refusal = InputError::new(format!(
            "this makes {} files of predictions, one for each arm, setting and repeat",
            sets.len()
        ));
        return Err(refusal.help("Give --out DIR, or narrow it with --arm.").into());
    }

    let (mut files, mut found) = (BTreeMap::new(), 0);
    for ((arm, setting, repeat), rows) in sets {
        let mut lines = String::new();
        for row in rows {
            let Some(record) = record_of(connection, row).await? else { continue };
            let [before, after] =
                loopyard_store::trees_around(&connection.blobs, &record, None, None).await?;
            let (patch, ignored) = loopyard_formats::git_patch(&connection.blobs, &before, &after)
                .await
                .with_context(|| format!("cannot make the patch of {}", row.task))?;
            if let Some(first) = ignored.first() {
                let files = text::count(ignored.len(), "new file");
                tracing::warn!(
                    "the patch of {arm} for {} lacks {files} that git ignores, such as {first}",
                    row.task
                );
            }
            lines += &format!(
                "{}\n",
                json!({"instance_id": row.task, "model_name_or_path": arm, "model_patch": patch})
            );
            found += 1;
        }
        // Two arms' names may differ only in what a file's cannot hold.
        let names =
            (1..).map(|number| format!("{}{}.{setting}.{repeat}.jsonl", plain(arm), "_".repeat(number - 1)));
        let name = names.into_iter().find(|name| !files.contains_key(name)).unwrap_or_default();
        files.insert(name, lines);
    }
    report_missing(found, tested.len())?;

    let Some(out) = out else { return Ok(files.into_values().collect()) };
    for (name, lines) in files.iter().filter(|(_, lines)| !lines.is_empty()) {
        write_file(&out.join(name), lines)?;
        say(format!("Wrote {}", out.join(name).display()));
    }
    Ok(String::new())
}

/// A name with only what any file's can hold.
fn plain(name: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_+=.".contains(letter);
    let plain: String =
        name.chars().map(|letter| if is_plain(letter) { letter } else { '_' }).take(NAME_BYTES).collect();
    plain.replacen('.', if plain.starts_with('.') { "_" } else { "." }, 1)
}
