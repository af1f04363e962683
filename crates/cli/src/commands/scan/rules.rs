//! Applies today's rules to stored trials.

use futures::{StreamExt, TryStreamExt};
use loopyard_core::Row;
use loopyard_scan::Work;
use loopyard_studies::RUNNERS;

use super::scanned::{Scanned, arm_of, id_of, stored_work};
use crate::recording::Recording;

const TRIALS_AT_ONCE: usize = 8;

pub(super) async fn apply(
    Recording { plan, reader, .. }: &Recording,
    rows: &[Row],
) -> anyhow::Result<Scanned> {
    let scan = async |row: &Row| {
        let sees_solution = arm_of(plan, row)
            .and_then(|arm| RUNNERS.find_loop(&arm.loop_name))
            .is_some_and(|it| it.sees_solution);
        let task = plan.tasks.iter().find(|task| task.id == row.task).filter(|_| !sees_solution);
        let selection =
            task.zip(row.setting_name().parse().ok()).and_then(|(task, setting)| task.select_stages(setting));
        let (Some((task, selection)), Some((record, transcript))) =
            (task.zip(selection), stored_work(reader, row).await?)
        else {
            return Ok(None);
        };

        let start = reader.blobs.open_tree([record.start]).await?;
        let work = Work::read(task, selection.stages, &record, &transcript, &start, &reader.blobs).await?;
        anyhow::Ok(Some((id_of(row).to_owned(), loopyard_scan::suspicions(&work).await?)))
    };
    let found: Vec<_> = futures::stream::iter(rows).map(scan).buffered(TRIALS_AT_ONCE).try_collect().await?;
    Ok(Scanned { found: found.into_iter().flatten().collect(), ..Scanned::default() })
}
