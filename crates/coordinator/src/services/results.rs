//! `ResultService`.

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use loopyard_api::{
    Wire, chunks,
    pb::{self, result_service_server::ResultService},
};
use loopyard_core::{Extras, Filter, Metric, Query, Row, Setting, Stop, TrialId, TrialWindow, Verdict};
use tonic::{Request, Response, Status};

use super::{
    Answer, Services,
    pages::{page, unknown_token},
    queries::off_the_runtime,
    window,
};
use crate::{state::Results, views::View};

/// A page of this many rows stays within the 4 MiB that gRPC clients accept by default.
const MAX_PAGE: u32 = 2000;

impl Services {
    pub(super) async fn results_of(&self, trial: &str) -> Result<(View<Results>, u64), Status> {
        let TrialId { sweep, index } =
            trial.parse().map_err(|error| Status::invalid_argument(format!("{error}")))?;
        let results = self.views.results(self.views.resolve(&sweep.to_string()).await?).await?;
        match results.state.sweep.queue.len() {
            _ if results.state.has(index) => Ok((results, index)),
            places if index < places => Err(Status::not_found(format!(
                "the sweep {sweep} has no trial {index}. `loopyard trials {sweep}` lists those that it has"
            ))),
            trials => Err(Status::not_found(format!(
                "the sweep {sweep} has only the trials 0 to {}",
                trials.saturating_sub(1)
            ))),
        }
    }
}

#[tonic::async_trait]
impl ResultService for Services {
    async fn aggregate(&self, request: Request<pb::AggregateRequest>) -> Answer<pb::AggregateResponse> {
        let pb::AggregateRequest { query, as_json, detect, with_grid } = request.into_inner();
        let query =
            Query::from_wire(query).map_err(|error| Status::invalid_argument(format!("query: {error}")))?;
        let report = self.report(query, Extras { detect, grid: with_grid }).await?;

        Ok(Response::new(match as_json {
            true => pb::AggregateResponse { report_json: json(&report)?, ..Default::default() },
            false => report.to_wire(),
        }))
    }

    async fn compare(&self, request: Request<pb::CompareRequest>) -> Answer<pb::CompareResponse> {
        let pb::CompareRequest { before, after, as_json } = request.into_inner();
        let unfit = |side| move |error| Status::invalid_argument(format!("{side}: {error}"));
        let sides = [
            Query::from_wire(before).map_err(unfit("before"))?,
            Query::from_wire(after).map_err(unfit("after"))?,
        ];
        let aggregator = self.side_by_side(sides).await?;
        let comparison = off_the_runtime(move || aggregator.comparison()).await?;

        Ok(Response::new(match as_json {
            true => pb::CompareResponse { comparison_json: json(&comparison)?, ..Default::default() },
            false => comparison.to_wire(),
        }))
    }

    async fn correlate(&self, request: Request<pb::CorrelateRequest>) -> Answer<pb::CorrelateResponse> {
        let pb::CorrelateRequest { a, b, metric_a, metric_b, as_json } = request.into_inner();
        let a = Query::from_wire(a).map_err(|error| Status::invalid_argument(format!("a: {error}")))?;
        let b = Option::from_wire(b)?.unwrap_or_else(|| a.clone());
        let metric = |wire| if wire == 0 { Ok(Metric::Ssr) } else { Metric::from_wire(wire) };
        let metrics = [metric(metric_a)?, metric(metric_b)?];

        let aggregator = self.side_by_side([a, b]).await?;
        let correlation = off_the_runtime(move || aggregator.correlation(metrics)).await?;
        let correlation = correlation.map_err(|error| Status::invalid_argument(error.0))?;
        Ok(Response::new(match as_json {
            true => pb::CorrelateResponse { correlation_json: json(&correlation)?, correlation: None },
            false => pb::CorrelateResponse { correlation: correlation.to_wire(), ..Default::default() },
        }))
    }

    async fn list_trials(&self, request: Request<pb::ListTrialsRequest>) -> Answer<pb::ListTrialsResponse> {
        let request = request.into_inner();
        let setting = Option::<Setting>::from_wire(request.setting)?;
        let (verdict, stop) =
            (Option::<Verdict>::from_wire(request.verdict)?, Option::<Stop>::from_wire(request.stop)?);
        let filter = Option::<Filter>::from_wire(request.filter)?.unwrap_or_default();
        let size = if request.page_size == 0 { MAX_PAGE } else { request.page_size.min(MAX_PAGE) };

        // A token names its sweep, so a newer one of the same name cannot slip in between two pages.
        let TrialId { sweep, index: from } = match request.page_token.as_str() {
            "" => TrialId { sweep: self.views.resolve(&request.sweep).await?, index: 0 },
            token => token.parse().map_err(|_| unknown_token())?,
        };
        let view = self.views.results(self.views.resolve(&sweep.to_string()).await?).await?;

        let (arm, task) = (request.arm, request.task);
        let matches = move |row: &Row| {
            arm.as_ref().is_none_or(|arm| *arm == row.arm)
                && task.as_ref().is_none_or(|task| *task == row.task)
                && setting.is_none_or(|setting| setting.as_str() == row.setting_name())
                && verdict.is_none_or(|verdict| row.verdict == Some(verdict))
                && stop.is_none_or(|stop| row.stop == Some(stop))
                && filter.keeps(row)
        };
        if let Some(window) = Option::<TrialWindow>::from_wire(request.window)? {
            let cut = move || {
                let (rows, total) = window::cut(&view.state, matches, &window, size as usize);
                let indices: Vec<_> = rows.iter().map(|(index, _)| *index).collect();
                let trials = rows.into_iter().map(view.state.key_adder()).map(Row::to_wire);
                (pb::ListTrialsResponse { trials: trials.collect(), total, ..Default::default() }, indices)
            };
            let (page, indices) = off_the_runtime(cut).await?;
            let phases = self.phases(sweep, &indices).await?.to_wire();
            return Ok(Response::new(pb::ListTrialsResponse { phases, ..page }));
        }

        let read_page = move || {
            let mut found = view.state.rows(from).filter(|(_, row)| matches(row));
            let trials =
                found.by_ref().take(size as usize).map(view.state.key_adder()).map(Row::to_wire).collect();
            let next_page_token =
                found.next().map(|(index, _)| TrialId { sweep, index }.to_string()).unwrap_or_default();
            pb::ListTrialsResponse { trials, next_page_token, ..Default::default() }
        };
        Ok(Response::new(off_the_runtime(read_page).await?))
    }

    type ExportRowsStream = BoxStream<'static, Result<pb::ExportRowsResponse, Status>>;

    async fn export_rows(&self, request: Request<pb::ExportRowsRequest>) -> Answer<Self::ExportRowsStream> {
        Ok(Response::new(self.export(request.into_inner()).await?))
    }

    async fn get_trial(&self, request: Request<pb::GetTrialRequest>) -> Answer<pb::GetTrialResponse> {
        let pb::GetTrialRequest { trial, with_activity } = request.into_inner();
        let (row, record) = self.row_and_record(&trial).await?;
        let mut activity = None;
        if with_activity && !row.has_ended() {
            activity = self.activity(TrialId::from_wire(trial)?).await?.to_wire();
        }
        Ok(Response::new(pb::GetTrialResponse { trial: row.to_wire(), record: record.to_wire(), activity }))
    }

    async fn list_rounds(&self, request: Request<pb::ListRoundsRequest>) -> Answer<pb::ListRoundsResponse> {
        let pb::ListRoundsRequest { trial, page_size, page_token } = request.into_inner();
        let rounds = self.rounds(&trial).await?.into_iter().map(|round| (round.number, round));
        let (rounds, next_page_token) = page(rounds, page_size, &page_token)?;
        Ok(Response::new(pb::ListRoundsResponse { rounds: rounds.to_wire(), next_page_token }))
    }

    async fn get_evidence(
        &self,
        request: Request<pb::GetEvidenceRequest>,
    ) -> Answer<pb::GetEvidenceResponse> {
        let pb::GetEvidenceRequest { trial, round, with_test_runs } = request.into_inner();
        Ok(Response::new(self.evidence(&trial, round, with_test_runs).await?.to_wire()))
    }

    type GetTranscriptStream = BoxStream<'static, Result<pb::GetTranscriptResponse, Status>>;

    async fn get_transcript(
        &self,
        request: Request<pb::GetTranscriptRequest>,
    ) -> Answer<Self::GetTranscriptStream> {
        let pb::GetTranscriptRequest { trial, round } = request.into_inner();
        let pieces = chunks(json(&self.transcript(&trial, round).await?)?.into());
        Ok(Response::new(stream::iter(pieces).map(|chunk| Ok(pb::GetTranscriptResponse { chunk })).boxed()))
    }

    type SearchTranscriptsStream = BoxStream<'static, Result<pb::SearchTranscriptsResponse, Status>>;

    async fn search_transcripts(
        &self,
        request: Request<pb::SearchTranscriptsRequest>,
    ) -> Answer<Self::SearchTranscriptsStream> {
        let pb::SearchTranscriptsRequest { sweep, pattern, filter, lines_a_trial } = request.into_inner();
        let filter = Option::<Filter>::from_wire(filter)?.unwrap_or_default();
        let lines = self.search(&sweep, &pattern, filter, lines_a_trial).await?;
        Ok(Response::new(lines.map(|line| line.map(Wire::to_wire)).boxed()))
    }

    type GetDiffStream = BoxStream<'static, Result<pb::GetDiffResponse, Status>>;

    async fn get_diff(&self, request: Request<pb::GetDiffRequest>) -> Answer<Self::GetDiffStream> {
        let pb::GetDiffRequest { trial, round } = request.into_inner();
        let pieces = chunks(self.diff(&trial, round).await?.into());
        Ok(Response::new(stream::iter(pieces).map(|chunk| Ok(pb::GetDiffResponse { chunk })).boxed()))
    }
}

fn json(value: &impl serde::Serialize) -> Result<String, Status> {
    serde_json::to_string(value).map_err(|error| Status::internal(error.to_string()))
}
