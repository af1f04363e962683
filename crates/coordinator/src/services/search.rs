//! Searches a sweep's transcripts, a few at a time, and no faster than the caller reads the matches.

use std::sync::Arc;

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use loopyard_core::{Digest, Filter, Message, SweepId, Transcript, TranscriptMatch, TrialName};
use regex::{Match, Regex, RegexBuilder};
use tonic::Status;

use super::{Services, evidence::unreadable, queries::off_the_runtime};

/// How many trials are listed while the sweep's results are held, and how many transcripts are in memory at once.
const TRIALS_A_PAGE: usize = 200;
const TRANSCRIPTS_AT_ONCE: usize = 8;

const MAX_LINES_A_TRIAL: u32 = 1000;

/// How much of a long line is kept before the start of its match, and in all, in bytes.
const BYTES_BEFORE: usize = 80;
const LINE_BYTES: usize = 300;

/// A bound on a compiled pattern, and so on the time for each byte that is searched.
const MAX_PATTERN_BYTES: usize = 2 << 20;

impl Services {
    pub(super) async fn search(
        &self,
        sweep: &str,
        pattern: &str,
        filter: Filter,
        lines_a_trial: u32,
    ) -> Result<BoxStream<'static, Result<TranscriptMatch, Status>>, Status> {
        let pattern =
            RegexBuilder::new(pattern).multi_line(true).crlf(true).size_limit(MAX_PATTERN_BYTES).build();
        let pattern = Arc::new(
            pattern
                .map_err(|error| Status::invalid_argument(format!("the pattern is not valid: {error}")))?,
        );
        let limit = if lines_a_trial == 0 { MAX_LINES_A_TRIAL } else { lines_a_trial.min(MAX_LINES_A_TRIAL) };

        let (id, services, filter) = (self.views.resolve(sweep).await?, self.clone(), Arc::new(filter));
        let pages = stream::try_unfold(0, move |from| {
            let (services, filter) = (services.clone(), Arc::clone(&filter));
            async move { services.records_from(id, from, filter).await }
        });
        let blobs = self.blobs.clone();
        let searched =
            pages.map_ok(|page| stream::iter(page).map(Ok)).try_flatten().map_ok(move |(name, record)| {
                let (blobs, pattern) = (blobs.clone(), Arc::clone(&pattern));
                async move {
                    let record = blobs.get_record(record).await.map_err(unreadable)?;
                    let transcript = blobs.get_transcript(&record).await.map_err(unreadable)?;
                    off_the_runtime(move || matches(&transcript, &pattern, &name, limit as usize)).await
                }
            });
        Ok(searched
            .try_buffered(TRANSCRIPTS_AT_ONCE)
            .map_ok(|lines| stream::iter(lines).map(Ok))
            .try_flatten()
            .boxed())
    }

    /// The next page of the trials that have a record, and the index after that page, unless there are no more.
    async fn records_from(
        &self,
        id: SweepId,
        from: u64,
        filter: Arc<Filter>,
    ) -> Result<Option<(Vec<(TrialName, Digest)>, u64)>, Status> {
        let view = self.views.results(id).await?;
        off_the_runtime(move || {
            let kept = view.state.rows(from).filter(|(_, row)| filter.keeps(row));
            let stored = kept.filter_map(|(trial, _)| Some((trial, view.state.history(trial)?.record?)));
            let page: Vec<_> = stored
                .take(TRIALS_A_PAGE)
                .map(|(trial, record)| (view.state.sweep.name_of(trial), record))
                .collect();
            let next = page.last()?.0.trial.index + 1;
            Some((page, next))
        })
        .await
    }
}

fn matches(transcript: &Transcript, pattern: &Regex, name: &TrialName, limit: usize) -> Vec<TranscriptMatch> {
    let mut lines = Vec::new();
    for (turn, role, message) in transcript.turns() {
        let role = match message {
            Message::User(_) => "user",
            Message::Assistant(_) => role,
            Message::Tool { .. } | Message::Image(_) => "tool",
        };
        let (text, mut from) = (message.text(), 0);
        while lines.len() < limit
            && from < text.len()
            && let Some(found) = pattern.find_at(&text, from)
        {
            let (line, end) = line_around(&text, found);
            let TrialName { trial, arm, task, .. } = name;
            lines.push(TranscriptMatch {
                trial: trial.to_string(),
                arm: arm.clone(),
                task: task.clone(),
                turn,
                role: role.into(),
                line,
            });
            from = end + 1;
        }
    }
    lines
}

/// The line in which a match starts, and the place where that line ends.
fn line_around(text: &str, found: Match<'_>) -> (String, usize) {
    let start = text[..found.start()].rfind('\n').map_or(0, |newline| newline + 1);
    let end = text[found.start()..].find('\n').map_or(text.len(), |length| found.start() + length);

    let is_long = end - start > LINE_BYTES;
    let from = if is_long {
        text.floor_char_boundary(found.start().saturating_sub(BYTES_BEFORE)).max(start)
    } else {
        start
    };
    let opening = if from > start { "…" } else { "" };
    (format!("{opening}{}", loopyard_core::text::shorten(text[from..end].trim(), LINE_BYTES)), end)
}
