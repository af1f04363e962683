//! Streams a sweep's trials or rounds as JSON Lines, no faster than the caller reads them.

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use loopyard_api::pb::{ExportRowsRequest, ExportRowsResponse};
use loopyard_core::{RoundRow, Row, SweepId, TrialId, text};
use serde::Serialize;
use tonic::Status;

use super::{Services, queries::off_the_runtime};

/// A page ends with the trial that takes it past this many bytes.
const PAGE_BYTES: usize = 512 << 10;

/// How many trials are looked at for a page of rounds, and how many of their records are read at once.
const TRIALS_A_PAGE: usize = 200;
const RECORDS_AT_ONCE: usize = 16;

/// The trials that are asked for.
#[derive(Clone)]
struct Selection {
    sweep: SweepId,
    arm: Option<String>,
    with_unfinished: bool,
}

impl Selection {
    fn keeps(&self, row: &Row) -> bool {
        (self.with_unfinished || row.has_ended()) && self.arm.as_ref().is_none_or(|arm| *arm == row.arm)
    }
}

impl Services {
    pub(super) async fn export(
        &self,
        request: ExportRowsRequest,
    ) -> Result<BoxStream<'static, Result<ExportRowsResponse, Status>>, Status> {
        let ExportRowsRequest { sweep, rounds, with_unfinished, arm, from } = request;
        let selection = Selection { sweep: self.views.resolve(&sweep).await?, arm, with_unfinished };
        self.require_arm(&selection).await?;

        let services = self.clone();
        let pages = stream::try_unfold(from, move |from| {
            let (services, selection) = (services.clone(), selection.clone());
            async move {
                let page = match rounds {
                    true => services.page_of_rounds(selection, from).await?,
                    false => services.page_of_trials(selection, from).await?,
                };
                let next = page.next;
                Ok((next > from).then_some((page, next)))
            }
        });
        Ok(pages.boxed())
    }

    async fn require_arm(&self, selection: &Selection) -> Result<(), Status> {
        let Some(arm) = selection.arm.clone() else { return Ok(()) };
        let view = self.views.results(selection.sweep).await?;
        off_the_runtime(move || {
            let mut names = std::collections::BTreeSet::new();
            for (_, row) in view.state.rows(0) {
                if row.arm == arm {
                    return Ok(());
                }
                names.insert(row.arm);
            }
            Err(Status::not_found(format!("the sweep has no arm `{arm}`. {}", text::choices(&arm, names))))
        })
        .await?
    }

    async fn page_of_trials(&self, selection: Selection, from: u64) -> Result<ExportRowsResponse, Status> {
        let view = self.views.results(selection.sweep).await?;
        off_the_runtime(move || {
            let (mut lines, mut next, mut add_key) = (Vec::new(), from, view.state.key_adder());
            for (trial, row) in view.state.rows(from).filter(|(_, row)| selection.keeps(row)) {
                write_line(&mut lines, &add_key((trial, row)))?;
                next = trial + 1;
                if lines.len() > PAGE_BYTES {
                    break;
                }
            }
            Ok(ExportRowsResponse { lines: lines.into(), next })
        })
        .await?
    }

    async fn page_of_rounds(&self, selection: Selection, from: u64) -> Result<ExportRowsResponse, Status> {
        let (sweep, view) = (selection.sweep, self.views.results(selection.sweep).await?);
        let trials: Vec<_> = off_the_runtime(move || {
            view.state.rows(from).filter(|(_, row)| selection.keeps(row)).take(TRIALS_A_PAGE).collect()
        })
        .await?;

        let read = stream::iter(trials).map(|(index, row)| async move {
            let rounds = self.rounds(&TrialId { sweep, index }.to_string()).await?;
            Ok::<_, Status>((index, row, rounds))
        });
        let (mut read, mut lines, mut next) = (read.buffered(RECORDS_AT_ONCE).boxed(), Vec::new(), from);
        while lines.len() <= PAGE_BYTES
            && let Some((index, row, rounds)) = read.try_next().await?
        {
            for round in rounds {
                write_line(&mut lines, &RoundRow::new(&row, round))?;
            }
            next = index + 1;
        }
        Ok(ExportRowsResponse { lines: lines.into(), next })
    }
}

fn write_line(lines: &mut Vec<u8>, row: &impl Serialize) -> Result<(), Status> {
    serde_json::to_writer(&mut *lines, row).map_err(|error| Status::internal(error.to_string()))?;
    lines.push(b'\n');
    Ok(())
}
