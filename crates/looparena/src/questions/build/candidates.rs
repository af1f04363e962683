//! Chooses the control points, and finds each its three other contracts.

use std::{collections::BTreeMap, path::Path};

use loopyard_core::{
    Arm, ControlPoint, InputError, Limits, Message, Model, Plan, Round, Row, Setting, Source, TrialId,
};
use loopyard_store::{Blobs, ObjectBlobs};

use super::{Author, Builder, Candidates, Frozen, Reason, Recorded, Server, read_supplied, sample};
use crate::{Contract, forks::control_point, questions::drafts_in};

/// The rounds of each trial that can be forked, with its task's id.
type Trials = BTreeMap<TrialId, (String, Vec<Round>)>;

impl<S: Server> Builder<'_, S> {
    /// The questions whose four candidates are fixed.
    pub(super) async fn freeze(&mut self) -> anyhow::Result<Vec<Frozen>> {
        let trials = self.trials().await?;
        let points = trials.iter().flat_map(|(trial, (task, rounds))| {
            let point = |round: &Round| {
                Some(ControlPoint { trial: *trial, round: round.number, record: round.control_point? })
            };
            rounds.iter().filter_map(point).map(|point| (task.as_str(), point)).collect::<Vec<_>>()
        });
        let points: Vec<_> = points.collect();

        self.manifest.funnel.recorded = points.len();
        if points.is_empty() {
            let refusal = InputError::new(format!("the sweep {} has no control point", self.sweep));
            return Err(refusal
                .help("Give the id of one that ran `controlled` on tasks without `restart`. A name means the latest under it.")
                .into());
        }

        match &self.options.candidates {
            Candidates::File(file) => self.supplied(file, &trials).await,
            Candidates::Drafted { drafter, points: count } => {
                self.drafted(sample(points, *count, self.options.seed), (**drafter).clone(), &trials).await
            }
        }
    }

    async fn trials(&self) -> anyhow::Result<Trials> {
        let plan = self.plan;
        let can_fork = |row: &Row| {
            let task = plan.tasks.iter().find(|task| task.id == row.task);
            row.models.contains_key(Arm::CONTROLLER) && task.is_some_and(|task| !task.environment.restart)
        };

        let mut trials = Trials::new();
        for row in self.server.rows(self.sweep).await? {
            if let Some(trial) = row.trial.as_ref().filter(|_| can_fork(&row)) {
                let trial = trial.parse()?;
                trials.insert(trial, (row.task.clone(), self.server.rounds(trial).await?));
            }
        }
        Ok(trials)
    }

    /// Reads a control point, and counts it as tried.
    async fn read(&mut self, point: ControlPoint, trials: &Trials) -> anyhow::Result<Option<Recorded>> {
        let (blobs, funnel) = (self.server.blobs(), &mut self.manifest.funnel);
        let (_, round) = control_point(point.trial, &trials[&point.trial].1, point.round)?;
        let transcript = blobs.get_transcript(&blobs.get_record(round.record).await?).await?;

        funnel.sampled += 1;
        let read = Recorded::read(point, &round.stage, &transcript);
        Ok(read
            .map_err(|flaw| {
                funnel.rejected.push(Reason::NoContract.of(point, format!("the recorded contract: {flaw}")))
            })
            .ok())
    }

    fn fix(
        &mut self,
        recorded: Recorded,
        others: Result<[Contract; 3], String>,
        author: &Author,
    ) -> Option<Frozen> {
        let others =
            others.map_err(|flaw| Reason::NoCandidates.of(recorded.point, format!("the drafts: {flaw}")));
        let frozen = others.and_then(|others| Frozen::new(recorded, others, author, self.options.seed));
        frozen.map_err(|rejection| self.manifest.funnel.rejected.push(rejection)).ok()
    }

    async fn supplied(&mut self, file: &Path, trials: &Trials) -> anyhow::Result<Vec<Frozen>> {
        let source = Source::read_data(file)?;
        let mut frozen = Vec::new();
        for supplied in read_supplied(&source)? {
            let rounds =
                trials.get(&supplied.trial).map(|(_, rounds)| rounds.as_slice()).ok_or_else(|| {
                    let refusal =
                        source.refuse_line(supplied.line, "this is no trial of the sweep that can be forked");
                    refusal.help(format!("`loopyard trials {}` lists its trials.", self.sweep))
                })?;
            let (point, _) = control_point(supplied.trial, rounds, supplied.round).map_err(
                |InputError { message, help, .. }| InputError {
                    help,
                    ..source.refuse_line(supplied.line, message)
                },
            )?;

            if let Some(recorded) = self.read(point, trials).await? {
                frozen.extend(self.fix(
                    recorded,
                    Ok(supplied.contracts),
                    &Author::Supplier(supplied.written_by),
                ));
            }
        }
        Ok(frozen)
    }

    async fn drafted(
        &mut self,
        points: Vec<ControlPoint>,
        (name, drafter): (String, Model),
        trials: &Trials,
    ) -> anyhow::Result<Vec<Frozen>> {
        let (blobs, author) = (Blobs::new(ObjectBlobs::memory()), Author::Drafter(drafter.name()));
        let (mut plan, mut all) = (self.plan_of_drafts(name, drafter)?, Vec::new());
        for point in points {
            if let Some(recorded) = self.read(point, trials).await? {
                plan.questions.push(recorded.request_drafts(&blobs).await?);
                all.push(recorded);
            }
        }
        if all.is_empty() {
            return Ok(Vec::new());
        }

        let results = self.run(plan, blobs).await?;
        let mut frozen = Vec::new();
        for (recorded, (trial, _)) in all.into_iter().zip(results.into_iter().flatten()) {
            let drafts = self
                .reply_of(trial)
                .await?
                .ok_or("the drafter gave no reply".into())
                .and_then(|it| drafts_in(&it));
            frozen.extend(self.fix(recorded, drafts, &author));
        }
        Ok(frozen)
    }

    /// The drafter is asked as a controller is, in an arm that runs no task.
    fn plan_of_drafts(&self, name: String, drafter: Model) -> anyhow::Result<Plan> {
        let source = self.plan;
        let controlled = source.arms.iter().find(|arm| arm.has_controller());
        let controlled = controlled.ok_or_else(|| anyhow::anyhow!("the sweep has no controller"))?;

        let arm = Arm {
            program: None,
            patches: None,
            additions: None,
            loop_file: None,
            name,
            loop_name: controlled.loop_name.clone(),
            loop_version: controlled.loop_version,
            models: BTreeMap::from([(Arm::CONTROLLER.into(), drafter)]),
            prompts: BTreeMap::new(),
            options: Default::default(),
            limits: Limits::default(),
            keys: BTreeMap::new(),
        };
        let name = format!("{}-drafts", source.name);
        Ok(Plan {
            name,
            seed: self.options.seed,
            settings: vec![Setting::Draft],
            arms: vec![arm],
            ..source.emptied()
        })
    }

    async fn reply_of(&self, trial: TrialId) -> anyhow::Result<Option<String>> {
        let blobs = self.server.blobs();
        let Some(record) = self.server.record(trial).await? else { return Ok(None) };

        let transcript = blobs.get_transcript(&blobs.get_record(record).await?).await?;
        Ok(match transcript.0.last().and_then(|conversation| conversation.messages.last()) {
            Some(Message::Assistant(reply)) => Some(reply.text.clone()),
            _ => None,
        })
    }
}
