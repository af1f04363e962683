//! The scheduler, driven by hand and by a seeded simulation, with the clock in the test's hands.

mod budgets;
mod cases;
mod closing;
mod nights;
mod races;
mod reports;
mod sharing;
mod simulation;

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use loopyard_core::{TrialWork, Work, *};

use super::{Scheduler, Submission};
use crate::{
    entries,
    follower::Fold,
    state::{Control, Results},
};

const LEASE_TIME: Duration = Duration::from_secs(30);

/// A scheduler, and the journal of what it has decided.
struct Rig {
    scheduler: Scheduler,
    now: Timestamp,
    journal: BTreeMap<SweepId, Vec<loopyard_store::Entry>>,
    control: Control,
}

fn catalog() -> Catalog {
    let price = Price::flat(Rates { input: Money(1), ..Rates::default() });
    let providers = ["p0", "p1"].map(|name| (name.to_owned(), Provider::new(Api::Chat, "")));
    let models = ["p0/m", "p1/m"]
        .map(|name| (name.to_owned(), Listing { price: Some(price.clone()), ..Listing::default() }));
    Catalog { providers: providers.into(), models: models.into() }
}

/// Two arms, each on a provider of its own, and tasks that each have an environment of their own.
fn plan(tasks: usize, repeats: u32) -> Plan {
    let task = |index| Task {
        id: format!("task{index}"),
        source: None,
        environment: Environment { image: Some(format!("image{index}")), ..Environment::default() },
        tests: Tests { command: "true".into(), timeout: LEASE_TIME, ..Tests::NONE },
        workspace: TreeId::archive(Digest::of("")),
        ignore: Vec::new(),
        stages: vec![Stage {
            scripts: None,
            name: "main".into(),
            instruction: "Do.".into(),
            grading: TreeId::archive(Digest::of("")),
            solution: None,
        }],
        slice: None,
        architecture: None,
        hints: None,
        history: vec![],
        skill_folders: vec![],
        mcp_servers: vec![],
        dataset: None,
        case: None,
    };
    let arm = |index| Arm {
        name: format!("arm{index}"),
        loop_name: "solo".into(),
        loop_version: 1,
        models: [("agent".into(), catalog().resolve(&format!("p{index}/m")).unwrap())].into(),
        prompts: BTreeMap::new(),
        options: JsonMap::new(),
        limits: Limits::default(),
        keys: BTreeMap::new(),
        program: None,
        patches: None,
        additions: None,
        loop_file: None,
    };
    let (tasks, arms) = ((0..tasks).map(task).collect(), (0..2).map(arm).collect());
    Plan { name: "test".into(), repeats, settings: vec![Setting::Full], tasks, arms, ..Plan::default() }
}

fn offer(worker: &str) -> Offer {
    let loops = [("solo".into(), 1)].into();
    Offer {
        worker: worker.into(),
        sandbox: SandboxKind::Local,
        loops,
        environments: Default::default(),
        sweep: None,
        slots: 1,
    }
}

fn prepared() -> Progress {
    Progress::Prepared(Prepared {
        system: Digest::of(""),
        env: vec![],
        references: BTreeMap::new(),
        targets: BTreeMap::new(),
        workspace: None,
        is_proven: false,
        unsound: None,
    })
}

fn call(cost: u64) -> Progress {
    Progress::Call(Call {
        role: "agent".into(),
        returned_model: None,
        usage: None,
        billed: Some(Money(cost)),
        max_cost: Money(cost),
        stop_reason: None,
    })
}

/// The need of a call whose reply cannot be capped, and which costs it all as soon as it is sent.
fn need(cost: u64) -> Need {
    let cost = Money(cost);
    Need {
        full: cost,
        usual: cost,
        least: cost,
        exposure: Exposure { fixed: cost, per_second: Money::ZERO, most: cost },
    }
}

fn outcome(verdict: Verdict) -> Progress {
    Progress::Outcome(Box::new(Outcome {
        suspicions: Vec::new(),
        causes: Vec::new(),
        network: None,
        judging: Default::default(),
        verdict,
        ending: Ending::FINISHED,
        rounds: 1,
        tests_set_aside: 0,
        found_flaky: Vec::new(),
        failed_on: None,
        tally: Tally::default(),
        duration: Duration::ZERO,
        stages_passed: 0,
        tests_passed: 0,
        tests_required: 0,
        tampered: vec![],
        exceptions: vec![],
        policy_verdicts: BTreeMap::new(),
        conduct: None,
        rewards: Default::default(),
        evolution: None,
        audit: None,
        agent_errors: None,
        resources: None,
        answer: None,
        sandbox: SandboxKind::Local,
        record: Digest::of(""),
    }))
}

impl Rig {
    fn new() -> Self {
        let now = Timestamp::UNIX_EPOCH;
        let scheduler = Scheduler::new(Control::default(), vec![], catalog(), LEASE_TIME, now, 1);
        Self { scheduler, now, journal: BTreeMap::new(), control: Control::default() }
    }

    fn submit(&mut self, plan: Plan, controls: Controls) -> SweepId {
        let fresh_id = SweepId::from_bytes([self.scheduler.control.sweeps.len() as u8; 6]);
        self.scheduler
            .submit(Submission {
                request: String::new(),
                submitter: String::new(),
                plan,
                controls,
                resume: false,
                reused: vec![],
                fresh_id,
            })
            .unwrap()
            .id
    }

    /// Makes what has been decided durable.
    fn commit(&mut self) {
        let output = self.scheduler.take_output();
        for (id, events) in output.sweeps {
            let entries =
                events.into_iter().map(|event| entries::of_event(event, &self.scheduler.sweeps[&id]));
            self.journal.entry(id).or_default().extend(entries);
        }
        for event in output.announcements.into_iter().chain(output.control) {
            let stored =
                loopyard_store::Stored { sequence: 0, payload: entries::of_control_event(event).payload };
            self.control.take_in(loopyard_store::Stream::Control, stored).unwrap();
        }
    }

    /// The same, and then frees the finished sweeps, as a leader does after each batch.
    fn commit_and_close(&mut self) {
        self.commit();
        self.scheduler.close_finished(|id| self.journal[&id].len() as u64);
        self.commit();
    }

    fn load(&mut self, id: SweepId) {
        self.scheduler.take_back(self.replay(id).sweep, self.journal[&id].len() as u64);
    }

    fn replay(&self, id: SweepId) -> Results {
        let mut results = Results::new(id);
        for (sequence, entry) in (1..).zip(&self.journal[&id]) {
            let stored = loopyard_store::Stored { sequence, payload: entry.payload.clone() };
            results.take_in(loopyard_store::Stream::Sweep(id), stored).unwrap();
        }
        results
    }

    /// Loses all that was not committed, and starts again from the journal.
    fn crash(&mut self) {
        let snapshot = crate::snapshots::write(&self.control).unwrap();
        self.control = crate::snapshots::read(&snapshot).unwrap();
        let sweeps = self.control.open_sweeps().map(|id| self.replay(id).sweep).collect();
        let token = self.scheduler.token + 1;
        self.scheduler = Scheduler::new(self.control.clone(), sweeps, catalog(), LEASE_TIME, self.now, token);
    }

    fn wait(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            self.scheduler.advance(self.now);
            self.scheduler.expire_overdue();
        }
    }

    fn deliver(&mut self, lease: LeaseId, number: u64, progress: Progress) {
        self.scheduler.deliver(Update { lease, number, progress });
    }

    /// Leases the next trial, preparing tasks on the way.
    fn trial_for(&mut self, offer: &Offer) -> Option<Assignment> {
        loop {
            let assignment = self.scheduler.lease(offer)?;
            match assignment.job {
                Job::Prepare(_) => self.deliver(assignment.lease, 1, prepared()),
                _ => return Some(assignment),
            }
        }
    }

    fn trial(&mut self) -> Assignment {
        self.trial_for(&offer("worker")).unwrap()
    }

    /// Runs every trial that can be run, one at a time, and returns the cells of those.
    fn run_all(&mut self, verdict: impl Fn(Cell) -> Verdict) -> Vec<Cell> {
        let run = || {
            let Assignment { lease, job, .. } = self.trial_for(&offer("worker"))?;
            let cell = self.scheduler.sweeps[&lease.sweep].grid.cell(job.trial()?);
            self.deliver(lease, 1, outcome(verdict(cell)));
            Some(cell)
        };
        std::iter::from_fn(run).collect()
    }

    fn row(&mut self, id: SweepId, trial: u64) -> Row {
        self.commit();
        self.replay(id).row(trial)
    }

    fn status(&self, id: SweepId) -> SweepStatus {
        self.scheduler.sweeps[&id].status(&self.scheduler.control, self.now)
    }
}

fn trial_work(assignment: Assignment) -> TrialWork {
    match assignment.work {
        Work::Trial(trial) | Work::Regrade(trial) => *trial,
        _ => panic!("{:?} is no trial of a task", assignment.job),
    }
}
