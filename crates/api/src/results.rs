//! The calls that read results.

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use loopyard_core::{
    Conversation, Digest, Evidence, Extras, Filter, Metric, Query, Round, RoundRow, Row, Setting, Stop,
    TranscriptMatch, Verdict,
};
use serde::de::DeserializeOwned;
use tonic::Status;

use crate::{
    Client, MAX_MESSAGE_BYTES, Transport, Wire,
    client::received,
    pb::{self, result_service_client::ResultServiceClient},
};

/// Which of a sweep's trials to list. Each field that is set must match.
#[derive(Debug, Clone, Default)]
pub struct TrialFilter {
    /// The arm's name.
    pub arm: Option<String>,
    /// The task's id.
    pub task: Option<String>,
    /// The setting.
    pub setting: Option<Setting>,
    /// The verdict.
    pub verdict: Option<Verdict>,
    /// The stop reason.
    pub stop: Option<Stop>,
}

/// Some of a sweep's trials.
#[derive(Debug, Clone)]
pub struct Page {
    /// The trials.
    pub rows: Vec<Row>,
    /// The token for the next page, if there is one.
    pub next: Option<String>,
}

impl Client {
    pub(crate) fn results(&self) -> ResultServiceClient<Transport> {
        ResultServiceClient::new(self.transport()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// The report on some results.
    pub async fn aggregate<Report: Wire<pb::AggregateResponse>>(
        &self,
        query: Query,
        extras: Extras,
    ) -> Result<Report, Status> {
        let request = pb::AggregateRequest {
            query: query.to_wire(),
            as_json: false,
            detect: extras.detect,
            with_grid: extras.grid,
        };
        received(self.results().aggregate(request).await?.into_inner())
    }

    /// The comparison of two sets of results.
    pub async fn compare<Comparison: Wire<pb::CompareResponse>>(
        &self,
        [before, after]: [Query; 2],
    ) -> Result<Comparison, Status> {
        let request = pb::CompareRequest { before: before.to_wire(), after: after.to_wire(), as_json: false };
        received(self.results().compare(request).await?.into_inner())
    }

    /// The correlation of two orders.
    pub async fn correlate<Correlation: Wire<Option<pb::Correlation>>>(
        &self,
        [a, b]: [(Query, Metric); 2],
    ) -> Result<Correlation, Status> {
        let request = pb::CorrelateRequest {
            a: a.0.to_wire(),
            b: b.0.to_wire(),
            metric_a: a.1.to_wire(),
            metric_b: b.1.to_wire(),
            as_json: false,
        };
        received(self.results().correlate(request).await?.into_inner().correlation)
    }

    /// A page of the trials that match both filters: the first, or the one that a token is for.
    pub async fn page(
        &self,
        sweep: &str,
        (exact, filter): (TrialFilter, Filter),
        size: u32,
        token: Option<String>,
    ) -> Result<Page, Status> {
        let request = pb::ListTrialsRequest {
            sweep: sweep.into(),
            arm: exact.arm,
            task: exact.task,
            setting: exact.setting.to_wire(),
            verdict: exact.verdict.to_wire(),
            stop: exact.stop.to_wire(),
            filter: filter.to_wire(),
            page_size: size,
            page_token: token.unwrap_or_default(),
            window: None,
        };
        let page = self.results().list_trials(request).await?.into_inner();
        Ok(Page {
            rows: received(page.trials)?,
            next: Some(page.next_page_token).filter(|token| !token.is_empty()),
        })
    }

    /// All of a sweep's trials that match, from every page.
    pub async fn trials(&self, sweep: &str, filter: TrialFilter) -> Result<Vec<Row>, Status> {
        let (mut rows, mut token) = (Vec::new(), None);
        loop {
            let mut page = self.page(sweep, (filter.clone(), Filter::default()), 0, token).await?;
            rows.append(&mut page.rows);
            let Some(next) = page.next else { return Ok(rows) };
            token = Some(next);
        }
    }

    /// The rounds of a sweep's trials, or of one arm's.
    pub async fn round_rows(
        &self,
        sweep: &str,
        arm: Option<String>,
        with_unfinished: bool,
    ) -> Result<Vec<RoundRow>, Status> {
        let request =
            pb::ExportRowsRequest { sweep: sweep.into(), rounds: true, with_unfinished, arm, from: 0 };
        let (mut pages, mut rows) = (self.results().export_rows(request).await?.into_inner(), Vec::new());
        while let Some(page) = pages.try_next().await? {
            for line in page.lines.split_inclusive(|byte| *byte == b'\n') {
                rows.push(parsed(line)?);
            }
        }
        Ok(rows)
    }

    /// One trial, and its latest record.
    pub async fn trial(&self, trial: &str) -> Result<(Row, Option<Digest>), Status> {
        let request = pb::GetTrialRequest { trial: trial.into(), with_activity: false };
        let answer = self.results().get_trial(request).await?.into_inner();
        Ok((received(answer.trial)?, received(answer.record)?))
    }

    /// One trial's rounds.
    pub async fn rounds(&self, trial: &str) -> Result<Vec<Round>, Status> {
        let request = pb::ListRoundsRequest { trial: trial.into(), ..Default::default() };
        received(self.results().list_rounds(request).await?.into_inner().rounds)
    }

    /// A trial as it stands, or as it stood at the end of a round. It lacks the conversations, which can be very long.
    pub async fn evidence(&self, trial: &str, round: Option<u32>) -> Result<Evidence, Status> {
        let request = pb::GetEvidenceRequest { trial: trial.into(), round, with_test_runs: true };
        let mut evidence: Evidence = received(self.results().get_evidence(request).await?.into_inner())?;
        if !evidence.is_pruned {
            evidence.diff = self.diff(trial, round).await?;
        }
        Ok(evidence)
    }

    /// The same, with the conversations.
    pub async fn evidence_with_transcript(
        &self,
        trial: &str,
        round: Option<u32>,
    ) -> Result<Evidence, Status> {
        let mut evidence = self.evidence(trial, round).await?;
        if !evidence.is_pruned {
            evidence.transcript = self.transcript(trial, round).await?;
        }
        // A trial that is running may have opened a conversation since.
        evidence.inherited.resize(evidence.transcript.len(), 0);
        Ok(evidence)
    }

    /// One trial's conversations, or those that it had by the end of a round.
    pub async fn transcript(&self, trial: &str, round: Option<u32>) -> Result<Vec<Conversation>, Status> {
        let chunks =
            self.results().get_transcript(pb::GetTranscriptRequest { trial: trial.into(), round }).await?;
        parsed(chunks.into_inner().map_ok(|it| Vec::from(it.chunk)).try_concat().await?)
    }

    /// The lines that match a regular expression, in the transcripts of the trials that a filter keeps. A limit of 0
    /// stands for the server's own. Dropping the stream ends the search.
    pub async fn search(
        &self,
        sweep: &str,
        pattern: &str,
        filter: Filter,
        lines_a_trial: u32,
    ) -> Result<BoxStream<'static, Result<TranscriptMatch, Status>>, Status> {
        let request = pb::SearchTranscriptsRequest {
            sweep: sweep.into(),
            pattern: pattern.into(),
            filter: filter.to_wire(),
            lines_a_trial,
        };
        let lines = self.results().search_transcripts(request).await?.into_inner();
        Ok(lines.map(|line| received(line?)).boxed())
    }

    /// What a trial changed, or one of its rounds did.
    pub async fn diff(&self, trial: &str, round: Option<u32>) -> Result<String, Status> {
        let chunks = self.results().get_diff(pb::GetDiffRequest { trial: trial.into(), round }).await?;
        let bytes = chunks.into_inner().map_ok(|it| Vec::from(it.chunk)).try_concat().await?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn parsed<T: DeserializeOwned>(json: impl AsRef<[u8]>) -> Result<T, Status> {
    serde_json::from_slice(json.as_ref())
        .map_err(|error| Status::internal(format!("cannot read the coordinator's answer: {error}")))
}
