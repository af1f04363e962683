//! Finds an audit that has been paid for, or runs one.

use loopyard_api::{Client, TrialFilter};
use loopyard_core::{Findings, InputError, Node, Phase, Plan, SweepStatus, Tree, TreePath, TrialId};
use loopyard_store::Blobs;

use super::{folder::Folder, subject::Subject};
use crate::{
    args::Place,
    commands::audit::subject::{SUBJECT_LABEL, Stored},
    connection::Connection,
    drive,
    exit::Exit,
    terminal::say,
};

/// How many earlier audits of a folder have their files compared with its own.
const AUDITS_TO_COMPARE: usize = 5;

/// The endings of the files that people save an audit's output and their notes in.
const PROSE: [&str; 5] = [".md", ".rst", ".txt", ".sarif", ".log"];

/// The audits of a folder or a trial that have a result, the latest first.
async fn audits_of(client: &Client, identity: &str) -> anyhow::Result<Vec<SweepStatus>> {
    let mut sweeps = client.list().await?;
    sweeps
        .retain(|sweep| sweep.graded > 0 && sweep.labels.get(SUBJECT_LABEL).is_some_and(|it| it == identity));
    Ok(sweeps)
}

/// The findings of a sweep's one trial, if it has any.
async fn fetch(client: &Client, blobs: &Blobs, sweep: &SweepStatus) -> anyhow::Result<Option<Stored>> {
    let (row, record) = client.trial(&TrialId { sweep: sweep.id, index: 0 }.to_string()).await?;
    let Some(record) = record.filter(|_| row.has_ended()) else { return Ok(None) };
    Ok(blobs.get_findings(&blobs.get_record(record).await?).await?.map(|findings| Stored { row, findings }))
}

async fn audited_files(plan: &Plan, blobs: &Blobs) -> anyhow::Result<Tree> {
    Ok(blobs.get_tree(plan.tasks.iter().filter_map(|task| task.case.as_ref()?.work)).await?)
}

/// A file that differs, and that could change what code does. Prose, and an audit's own JSON, could not.
fn first_change(before: &Tree, after: &Tree) -> Option<TreePath> {
    let is_inert = |node: Option<&Node>| match node.and_then(Node::content) {
        Some(bytes) => bytes.is_empty() || serde_json::from_slice::<Findings>(bytes).is_ok(),
        None => true,
    };
    before.changes_to(after).0.into_keys().find(|path| {
        let is_prose = PROSE.iter().any(|ending| path.as_bytes().ends_with(ending.as_bytes()));
        !is_prose && [before, after].iter().any(|tree| !is_inert(tree.get(path)))
    })
}

/// The latest audit that was this very one, but for what has been answered since.
pub(super) async fn same_as(subject: &Subject, place: &Place) -> anyhow::Result<Option<Stored>> {
    let Connection { client, blobs, .. } = &Connection::to_read(place).await?;
    let files = audited_files(&subject.launch.plan, &subject.launch.blobs).await?;

    let mut changes = Vec::new();
    for sweep in audits_of(client, &subject.identity).await? {
        let earlier = client.plan(&sweep.id.to_string()).await?;
        if changes.len() == AUDITS_TO_COMPARE || !subject.has_settings_of(&earlier) {
            continue;
        }
        match first_change(&audited_files(&earlier, blobs).await?, &files) {
            Some(path) => changes.push(format!("{path} has changed since the audit {}.", sweep.id)),
            None => {
                say(format!(
                    "Nothing has changed since the audit {}, so nothing is spent. --new audits again.",
                    sweep.id
                ));
                return fetch(client, blobs, &sweep).await;
            }
        }
    }
    changes.first().into_iter().for_each(say);
    Ok(None)
}

/// A folder's latest audit, whatever has changed since, for a file's ids are those of the cards that were shown.
pub(super) async fn latest_of(folder: &Folder, place: &Place) -> anyhow::Result<Stored> {
    let Connection { client, blobs, .. } = &Connection::to_read(place).await?;
    let none = || {
        InputError::of(&folder.path, "this folder has no stored audit to answer")
            .help("Run one without --answers first.")
    };
    let sweep =
        audits_of(client, &folder.whole.display().to_string()).await?.into_iter().next().ok_or_else(none)?;
    let stored = fetch(client, blobs, &sweep).await?.ok_or_else(none)?;

    let audited = audited_files(&client.plan(&sweep.id.to_string()).await?, blobs).await?;
    let mut sources = stored.findings.files.iter().filter_map(|file| TreePath::new(file).ok());
    match sources.find(|path| audited.get(path) != folder.files.get(path)) {
        Some(path) => say(format!(
            "{path} has changed since the audit {}, so its cards may no longer be true.",
            sweep.id
        )),
        None => say(format!("Answering the cards of the audit {}.", sweep.id)),
    }
    Ok(stored)
}

/// Runs an audit. If it has no findings, this says how to go on, and gives the exit status.
pub(super) async fn run(subject: &Subject, place: &Place) -> anyhow::Result<Result<Stored, Exit>> {
    let (driver, started) = subject.launch.clone().start(place).await?;
    let (blobs, is_embedded) = (driver.connection.blobs.clone(), driver.connection.leadership.is_some());

    let conclude = async |client: &Client, sweep: SweepStatus| {
        if let Some(stored) = fetch(client, &blobs, &sweep).await? {
            return Ok(Ok(stored));
        }
        let has_failed = client
            .trials(&sweep.id.to_string(), TrialFilter::default())
            .await?
            .iter()
            .any(|row| row.stop_detail.is_some());
        say(match sweep.phase {
            _ if has_failed && sweep.charged.0 + sweep.unpriced_calls > 0 => {
                format!("The audit could not be finished. `loopyard retry {}` goes on from what was paid for.", sweep.id)
            }
            _ if has_failed => "Nothing was spent. --setup COMMAND can install what the code needs, and --method review runs none of it.".into(),
            Phase::Paused if sweep.budget.is_some() => "Run the same command with a higher --budget-usd to go on. A call reserves room for its longest \
                 reply, which `max_output_tokens` in the [models] of --providers lowers."
                .into(),
            _ => return Ok(Err(drive::explain_gap(&sweep, is_embedded))),
        });
        Ok(Err(Exit::Incomplete))
    };
    driver.see_through(started, conclude).await
}
