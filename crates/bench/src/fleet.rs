//! Simulated workers. Each has a connection of its own, and leases, beats and delivers as a real one does, but
//! makes its results up.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use loopyard_api::{
    Transport, Wire,
    pb::{self, worker_service_client::WorkerServiceClient},
};
use loopyard_core::{
    Assignment, Digest, Ending, Job, LeaseId, Money, Offer, Outcome, Plan, Prepared, Progress, RoleTally,
    Round, SandboxKind, Tally, Update, VERSION, Verdict,
};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use crate::project::Cluster;

/// Real workers start one by one, and so do not all beat in the same instant.
const STAGGER: Duration = Duration::from_secs(5);

/// As a real worker's.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) struct Habits {
    pub(crate) workers: u32,
    pub(crate) slots: u32,
    pub(crate) rounds_a_trial: u32,
    /// How many rounds end each second in all the fleet, at random times, whether or not the coordinator keeps up.
    pub(crate) rounds_a_second: f64,
}

/// The workers, which stop when this is dropped.
pub(crate) struct Fleet {
    pub(crate) counts: Arc<Counts>,
    _workers: JoinSet<()>,
}

pub(crate) struct Counts {
    /// A round's note holds when it ended, in microseconds from this.
    pub(crate) start: Instant,
    /// What the coordinator has acknowledged.
    pub(crate) rounds: AtomicU64,
    pub(crate) results: AtomicU64,
}

struct Worker {
    service: WorkerServiceClient<Transport>,
    offer: Offer,
    habits: Habits,
    held: Mutex<Vec<Held>>,
    counts: Arc<Counts>,
    records: Arc<Mutex<Vec<Digest>>>,
}

struct Held {
    lease: LeaseId,
    rounds: u32,
}

impl Fleet {
    pub(crate) fn start(cluster: &Cluster, plan: &Plan, habits: Habits) -> Self {
        Self::with_records(cluster, plan, habits, Vec::new())
    }

    /// The same, where each trial ends with one of these stored records while they last.
    pub(crate) fn with_records(cluster: &Cluster, plan: &Plan, habits: Habits, records: Vec<Digest>) -> Self {
        let records = Arc::new(Mutex::new(records));
        let counts = Arc::new(Counts { start: Instant::now(), rounds: 0.into(), results: 0.into() });
        let workers = (0..habits.workers).map(|number| {
            let offer = offer(plan, format!("simulated-{number}"), habits.slots);
            let service = WorkerServiceClient::new(cluster.client().transport());
            Worker {
                service,
                offer,
                habits,
                held: Mutex::default(),
                counts: Arc::clone(&counts),
                records: Arc::clone(&records),
            }
            .run()
        });
        Self { _workers: workers.collect(), counts }
    }
}

impl Worker {
    async fn run(self) {
        let delay = STAGGER.mul_f64(rand::random());
        sleep(delay).await;
        tokio::join!(self.beat(), self.work());
    }

    async fn beat(&self) {
        loop {
            let leases: Vec<_> = self.held.lock().unwrap().iter().map(|held| held.lease).collect();
            let request = pb::HeartbeatRequest {
                worker: self.offer.worker.clone(),
                leases: leases.to_wire(),
                ..Default::default()
            };
            let answer = self.service.clone().heartbeat(request).await;
            let interval = answer.map(|orders| Duration::from_wire(orders.into_inner().interval).unwrap());
            sleep(interval.unwrap_or(RETRY_INTERVAL)).await;
        }
    }

    async fn work(&self) {
        while self.held.lock().unwrap().is_empty() {
            self.fill_slots().await;
        }

        let mut due = Instant::now() + self.pause();
        loop {
            sleep_until(due).await;
            let mut updates = Vec::new();
            while due <= Instant::now() && self.end_round(due, &mut updates) {
                due += self.pause();
            }
            self.deliver(updates).await;
            self.fill_slots().await;
        }
    }

    /// The time until its next round ends.
    fn pause(&self) -> Duration {
        let mean = f64::from(self.habits.workers) / self.habits.rounds_a_second;
        Duration::from_secs_f64(-mean * (1.0 - rand::random::<f64>()).ln())
    }

    async fn fill_slots(&self) {
        let slots = self.habits.slots - self.held.lock().unwrap().len() as u32;
        if slots == 0 {
            return;
        }
        let offer = Offer { slots, ..self.offer.clone() };
        let request = pb::TakeJobsRequest { version: VERSION.into(), offer: offer.to_wire() };
        let Ok(answer) = self.service.clone().take_jobs(request).await else {
            return sleep(RETRY_INTERVAL).await;
        };

        let mut prepared = Vec::new();
        for Assignment { lease, job, .. } in Vec::from_wire(answer.into_inner().assignments).unwrap() {
            match job {
                Job::Prepare(_) => prepared.push(Update { lease, number: 1, progress: preparation() }),
                Job::Trial(_) | Job::Grade(_) => self.held.lock().unwrap().push(Held { lease, rounds: 0 }),
            }
        }
        self.deliver(prepared).await;
    }

    /// Ends a round of one of its trials, and with the last round that trial. Tells whether it had one.
    fn end_round(&self, at: Instant, updates: &mut Vec<Update>) -> bool {
        let mut held = self.held.lock().unwrap();
        if held.is_empty() {
            return false;
        }
        let index = rand::random_range(0..held.len());
        held[index].rounds += 1;

        let Held { lease, rounds } = held[index];
        updates.push(Update {
            lease,
            number: rounds.into(),
            progress: round(rounds, at - self.counts.start),
        });
        if rounds == self.habits.rounds_a_trial {
            let record = self.records.lock().unwrap().pop().unwrap_or_else(digest);
            updates.push(Update { lease, number: u64::from(rounds) + 1, progress: outcome(rounds, record) });
            held.swap_remove(index);
        }
        true
    }

    async fn deliver(&self, updates: Vec<Update>) {
        if updates.is_empty() {
            return;
        }
        let count =
            |is: fn(&Progress) -> bool| updates.iter().filter(|update| is(&update.progress)).count() as u64;
        let rounds = count(|progress| matches!(progress, Progress::Round(_)));
        let results = count(|progress| matches!(progress, Progress::Outcome(_)));

        let request = pb::DeliverRequest { updates: updates.to_wire() };
        while self.service.clone().deliver(request.clone()).await.is_err() {
            sleep(RETRY_INTERVAL).await;
        }
        self.counts.rounds.fetch_add(rounds, Relaxed);
        self.counts.results.fetch_add(results, Relaxed);
    }
}

/// The offer of a worker that can run all of a plan.
pub(crate) fn offer(plan: &Plan, worker: String, slots: u32) -> Offer {
    Offer {
        worker,
        sandbox: SandboxKind::Local,
        loops: plan.arms.iter().map(|arm| (arm.loop_name.clone(), arm.loop_version)).collect(),
        environments: Default::default(),
        sweep: None,
        slots,
    }
}

fn digest() -> Digest {
    Digest::of(rand::random::<[u8; 8]>())
}

fn cost() -> Option<Money> {
    Money::from_usd(rand::random()).ok()
}

fn preparation() -> Progress {
    let (references, targets) = Default::default();
    Progress::Prepared(Prepared {
        system: digest(),
        env: Vec::new(),
        references,
        targets,
        workspace: None,
        is_proven: false,
        unsound: None,
    })
}

fn round(number: u32, ended: Duration) -> Progress {
    Progress::Round(Round {
        number,
        stage: "main".into(),
        action: "advance".into(),
        note: ended.as_micros().to_string(),
        turns: 10,
        cost: cost(),
        tests_passed: Some(90),
        tests_required: Some(100),
        record: digest(),
        shift: None,
        control_point: None,
    })
}

fn outcome(rounds: u32, record: Digest) -> Progress {
    let agent = RoleTally {
        returned_models: ["scripted".into()].into(),
        turns: 10,
        cost: cost(),
        ..RoleTally::default()
    };
    Progress::Outcome(Box::new(Outcome {
        suspicions: Vec::new(),
        causes: Vec::new(),
        network: None,
        judging: Default::default(),
        verdict: Verdict::passed_if(rand::random()),
        ending: Ending::FINISHED,
        rounds,
        tally: Tally([("agent".into(), agent)].into()),
        duration: Duration::from_secs(60),
        stages_passed: 1,
        tests_passed: 90,
        tests_required: 100,
        tests_set_aside: 0,
        found_flaky: Vec::new(),
        failed_on: None,
        tampered: Vec::new(),
        exceptions: Vec::new(),
        policy_verdicts: Default::default(),
        rewards: Default::default(),
        conduct: None,
        evolution: None,
        agent_errors: Some(Default::default()),
        resources: Some(Default::default()),
        audit: None,
        answer: None,
        sandbox: SandboxKind::Local,
        record,
    }))
}
