//! Finds the finished trials of earlier sweeps that a plan can take as its own.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use loopyard_core::{Digest, GRADER_VERSION, Grid, Plan, Reuse, SweepId, TrialId, TrialKeys};
use tonic::Status;

use super::{Services, queries::off_the_runtime};
use crate::state::Results;

struct Search {
    plan: Arc<Plan>,
    grid: Grid,
    /// The trials that have found nothing yet, by their key. Arms that differ only in name share one.
    wanted: HashMap<Digest, VecDeque<u64>>,
    /// The trials whose work has been taken, so that none counts twice.
    origins: HashSet<TrialId>,
    found: Vec<Reuse>,
}

impl Services {
    pub(crate) async fn reusable(&self, plan: &Plan) -> Result<Vec<Reuse>, Status> {
        let sources = self.sources_of(plan).await?;
        if sources.is_empty() {
            return Ok(Vec::new());
        }
        if Grid::new(plan).trials() > Plan::MAX_REUSING_TRIALS {
            let reason = format!(
                "a sweep that reuses trials may have at most {}. Split it, or give --no-reuse",
                Plan::MAX_REUSING_TRIALS
            );
            return Err(Status::invalid_argument(reason));
        }

        let plan = Arc::new(plan.clone());
        let mut search = off_the_runtime(|| Search::new(plan)).await?;
        for id in sources {
            if search.wanted.is_empty() {
                break;
            }
            let view = self.views.results(id).await?;
            search = off_the_runtime(move || search.through(&view.state)).await?;
        }
        Ok(search.found)
    }

    /// In the order that they are named, and under one name, the latest first. The plan's own name may be new.
    async fn sources_of(&self, plan: &Plan) -> Result<Vec<SweepId>, Status> {
        let mut sources = Vec::new();
        for wanted in &plan.reuse {
            let named: Vec<_> = self.views.control().await?.state.named(wanted).collect();
            if named.is_empty() && *wanted != plan.name {
                sources.push(self.views.resolve(wanted).await?);
            }
            sources.extend(named);
        }
        Ok(sources)
    }
}

impl Search {
    fn new(plan: Arc<Plan>) -> Self {
        let (grid, mut wanted) = (Grid::new(&plan), HashMap::<_, VecDeque<_>>::new());
        let mut keys = TrialKeys::new(&plan);
        for trial in (0..grid.places()).filter(|trial| grid.has(*trial)) {
            wanted.entry(keys.of(grid.cell(trial))).or_default().push_back(trial);
        }
        Self { plan, grid, wanted, origins: HashSet::new(), found: Vec::new() }
    }

    fn through(mut self, results: &Results) -> Self {
        let source = &results.sweep;
        let (mut keys, mut tests_differ) = (TrialKeys::new(&source.plan), HashMap::new());
        for (index, outcome, history) in results.outcomes().filter(|_| !source.is_pruned) {
            let (theirs, origin) =
                (source.grid.cell(index), history.origin.unwrap_or(TrialId { sweep: source.id, index }));
            let key = keys.of(theirs);
            let Some(&trial) = self.wanted.get(&key).and_then(VecDeque::front) else { continue };

            let ours = self.grid.cell(trial);
            let arm = &self.plan.arms[ours.arm];
            let subjects = (self.plan.id_of(ours.subject), source.plan.id_of(theirs.subject), ours.setting);
            let has_new_tests = *tests_differ
                .entry(subjects)
                .or_insert_with(|| self.plan.subject_hash(ours) != source.plan.subject_hash(theirs));
            let is_tested = ours.subject.task().is_some() && arm.is_tested();
            let has_new_rules = is_tested && source.plan.grader_version != GRADER_VERSION;
            let can_be_graded = ours.subject.task().is_some() && arm.traits().can_be_regraded;
            if (has_new_tests && !can_be_graded) || !self.origins.insert(origin) {
                continue;
            }

            let annotations = results.annotations.get(&index);
            self.found.push(Reuse {
                ruling: annotations.and_then(|it| it.ruling.clone()),
                scans: annotations.map(|it| it.scans.clone()).unwrap_or_default(),
                trial,
                origin,
                outcome,
                rounds: results.rounds(index).collect(),
                needs_grading: has_new_tests || has_new_rules,
            });
            if let Some(mut twins) = self.wanted.remove(&key).filter(|twins| twins.len() > 1) {
                twins.pop_front();
                self.wanted.insert(key, twins);
            }
        }
        self
    }
}
