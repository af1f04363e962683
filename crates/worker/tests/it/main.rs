//! The worker, with a coordinator and a runner that the tests script, all in one process.

#![allow(clippy::unwrap_used)]

mod coordinator;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use loopyard_core::{
    Arm, Assignment, Digest, Fault, Halt, Job, LeaseId, Limits, Outcome, Progress, Question, QuestionWork,
    SandboxKind, Setting, Suspension, Work,
};
use loopyard_models::Models;
use loopyard_runtime::{QuestionRunner, Runners};
use loopyard_sandbox::Sandboxes;
use loopyard_store::{Blobs, ObjectBlobs};
use loopyard_tasks::TaskRuntime;
use loopyard_testkit::Folder;
use loopyard_worker::{CHECKPOINT_INTERVAL, Options, Worker};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use self::coordinator::Coordinator;

/// Does what a question's id says.
struct Obedient;

#[async_trait]
impl QuestionRunner for Obedient {
    fn accepts(&self, _: Setting) -> bool {
        true
    }

    async fn ask(&self, work: &QuestionWork, models: &Models, _: &TaskRuntime) -> Result<Outcome, Halt> {
        match work.question.id.as_str() {
            "panic" => panic!("a runner has a bug"),
            "wait" => {
                models.interrupt.cancelled().await;
                Err(Suspension::Drained.into())
            }
            other => Err(Fault::permanent(other).into()),
        }
    }
}

static RUNNERS: Runners = Runners { loops: &[], trials: &[], measures: &[], questions: &[&Obedient] };

struct Rig {
    coordinator: Coordinator,
    stop: CancellationToken,
    worker: JoinHandle<Result<(), Status>>,
    _home: Folder,
}

impl Rig {
    async fn start(questions: &[&str], script: impl FnOnce(&mut coordinator::State)) -> Self {
        let (coordinator, client) = Coordinator::start().await;
        coordinator.change(|state| {
            state.jobs.extend((1..).zip(questions).map(|(number, id)| question(number, id)));
            script(state);
        });

        let home = Folder::with(&[]);
        let sandboxes =
            Sandboxes::absent(&loopyard_sandbox::Options::new(SandboxKind::Auto, home.path())).unwrap();
        let blobs = Blobs::new(ObjectBlobs::memory());
        let runtime = TaskRuntime::new(sandboxes, blobs, home.path(), |_| unreachable!("no task is graded"));
        let options = Options {
            label: String::new(),
            slots: 1,
            sweep: None,
            least_free_bytes: 0,
            checkpoint_interval: CHECKPOINT_INTERVAL,
        };

        let stop = CancellationToken::new();
        let worker =
            tokio::spawn(Worker::new(&client, Arc::new(runtime), &RUNNERS, options).run(stop.clone()));
        Self { coordinator, stop, worker, _home: home }
    }

    /// The first so many updates, each with its lease's number.
    async fn updates(&self, count: usize) -> Vec<(u64, Progress)> {
        let state = self.coordinator.wait_until(|state| state.updates.len() >= count).await;
        state.updates.into_iter().map(|update| (update.lease.number, update.progress)).collect()
    }
}

fn question(number: u64, id: &str) -> Assignment {
    let question =
        Question { id: id.into(), input: Digest::of(id), ideal: None, shortcuts: Default::default() };
    let arm = Arm {
        name: "arm".into(),
        loop_name: "none".into(),
        loop_version: 1,
        models: Default::default(),
        prompts: Default::default(),
        options: Default::default(),
        limits: Limits::default(),
        keys: Default::default(),
        program: None,
        patches: None,
        additions: None,
        loop_file: None,
    };
    Assignment {
        lease: LeaseId { sweep: "0123456789ab".parse().unwrap(), number, token: 1 },
        job: Job::Trial(number),
        work: Work::Question(Box::new(QuestionWork { question, arm, setting: Setting::Choice })),
        providers: Default::default(),
        judge: None,
        budgeted: false,
        priority: 0,
    }
}

#[tokio::test]
async fn a_runner_that_panics_costs_one_attempt_and_the_worker_goes_on() {
    let rig = Rig::start(&["panic", "next"], |_| {}).await;

    let updates = rig.updates(2).await;
    assert!(matches!(&updates[0], (1, Progress::Fault(fault)) if !fault.is_permanent));
    assert_eq!(updates[1], (2, Progress::Fault(Fault::permanent("next"))));
}

#[tokio::test]
async fn an_update_is_sent_until_the_coordinator_takes_it() {
    let rig = Rig::start(&["result"], |state| state.failing_deliveries = 2).await;

    assert_eq!(rig.updates(1).await, [(1, Progress::Fault(Fault::permanent("result")))]);
    rig.coordinator.wait_until(|state| state.failing_deliveries == 0).await;
}

#[tokio::test]
async fn a_recalled_job_is_interrupted_and_handed_back() {
    let rig = Rig::start(&["wait"], |state| state.recalls = true).await;

    assert_eq!(rig.updates(1).await, [(1, Progress::Suspended(Suspension::Drained))]);
}

#[tokio::test]
async fn a_worker_that_is_stopped_hands_its_job_back_before_it_leaves() {
    let mut rig = Rig::start(&["wait", "never taken"], |_| {}).await;
    rig.coordinator.wait_until(|state| !state.held.is_empty()).await;

    rig.stop.cancel();
    tokio::time::timeout(Duration::from_secs(60), &mut rig.worker).await.unwrap().unwrap().unwrap();

    let state = rig.coordinator.wait_until(|state| state.has_left).await;
    assert_eq!(rig.updates(1).await, [(1, Progress::Suspended(Suspension::Drained))]);
    assert_eq!(state.jobs.len(), 1);
}

#[tokio::test]
async fn a_worker_that_is_refused_jobs_says_why_and_takes_them_once_it_may() {
    let rig = Rig::start(&["later"], |state| state.refusal = Some("another release".into())).await;

    let state = rig.coordinator.wait_until(|state| !state.wait_reasons.is_empty()).await;
    assert_eq!(state.wait_reasons, ["The coordinator gives this worker no job: another release"]);

    rig.coordinator.change(|state| state.refusal = None);
    rig.coordinator.wait_until(|state| state.updates.len() == 1 && state.wait_reasons.is_empty()).await;
}
