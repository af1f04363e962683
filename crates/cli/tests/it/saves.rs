//! Each loop is killed at every save, and ends as an undisturbed run does. `scripts/test --all` tries every pair of saves too.
//!
//! A worker that is killed leaves only the last record that it told of. So the test stands in for the coordinator, and
//! gives a real worker the same job again from each such record, with a fresh sandbox.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, future, stream::BoxStream};
use loopyard_api::{
    Client, Wire,
    pb::{
        self,
        worker_service_client::WorkerServiceClient,
        worker_service_server::{WorkerService, WorkerServiceServer},
    },
};
use loopyard_core::{Assignment, Digest, Job, Offer, Outcome, Progress, SandboxKind, Update, VERSION, Work};
use loopyard_sandbox::Sandboxes;
use loopyard_store::{Blobs, RemoteBlobs};
use loopyard_studies::RUNNERS;
use loopyard_tasks::TaskRuntime;
use loopyard_testkit::{Asked, ModelServer, Say};
use loopyard_worker::{Options, Worker};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{Mutex, mpsc},
    time::Duration,
};
use tonic::{Request, Response, Status, Streaming, transport::Server};

use crate::{
    audit, evolve,
    project::{FIX_COMMAND, Project, providers, role},
};

type Answer<T> = Result<Response<T>, Status>;

/// A coordinator that hands out the jobs that the test gives it, and passes every update back.
struct Dispatcher {
    jobs: Mutex<mpsc::UnboundedReceiver<Assignment>>,
    updates: mpsc::UnboundedSender<Progress>,
}

#[tonic::async_trait]
impl WorkerService for Dispatcher {
    async fn take_jobs(&self, _: Request<pb::TakeJobsRequest>) -> Answer<pb::TakeJobsResponse> {
        let job = self.jobs.lock().await.recv().await.ok_or(Status::unavailable("the test is over"))?;
        Ok(Response::new(pb::TakeJobsResponse { assignments: vec![job.to_wire()] }))
    }

    async fn heartbeat(&self, _: Request<pb::HeartbeatRequest>) -> Answer<pb::HeartbeatResponse> {
        let hour = Duration::from_secs(3600);
        Ok(Response::new(pb::HeartbeatResponse {
            interval: hour.to_wire(),
            lease_time: hour.to_wire(),
            ..Default::default()
        }))
    }

    async fn deliver(&self, request: Request<pb::DeliverRequest>) -> Answer<pb::DeliverResponse> {
        for update in Vec::<Update>::from_wire(request.into_inner().updates)? {
            self.updates.send(update.progress).unwrap();
        }
        Ok(Response::new(pb::DeliverResponse {}))
    }

    async fn allow(&self, _: Request<pb::AllowRequest>) -> Answer<pb::AllowResponse> {
        Err(Status::unimplemented("these sweeps have no budget"))
    }

    type PermitStream = BoxStream<'static, Result<pb::PermitResponse, Status>>;

    async fn permit(&self, request: Request<Streaming<pb::PermitRequest>>) -> Answer<Self::PermitStream> {
        let asked = request.into_inner().try_filter(|request| future::ready(request.report.is_none()));
        Ok(Response::new(asked.map_ok(|request| pb::PermitResponse { call: request.call }).boxed()))
    }

    async fn leave(&self, _: Request<pb::LeaveRequest>) -> Answer<pb::LeaveResponse> {
        Ok(Response::new(pb::LeaveResponse {}))
    }
}

/// A real worker, which saves after every step.
struct Rig {
    jobs: mpsc::UnboundedSender<Assignment>,
    updates: mpsc::UnboundedReceiver<Progress>,
    blobs: Blobs,
    leases: u64,
}

impl Rig {
    async fn start(project: &Project, coordinator: &Client) -> Self {
        let ((jobs, queue), (sender, updates)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Client::to(&listener.local_addr().unwrap().to_string()).unwrap();
        let service = WorkerServiceServer::new(Dispatcher { jobs: queue.into(), updates: sender });
        let incoming = tonic::transport::server::TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::spawn(Server::builder().add_service(service).serve_with_incoming(incoming));

        let home = project.0.join("worker");
        let sandboxes =
            Sandboxes::connect(&loopyard_sandbox::Options::new(SandboxKind::Local, &home)).await.unwrap();
        let blobs = Blobs::new(RemoteBlobs::new(coordinator, Duration::from_secs(60)));
        let blobs = blobs.cached_in(&sandboxes.scratch_folder().join("blobs")).unwrap();
        let runtime =
            Arc::new(TaskRuntime::new(sandboxes, blobs.clone(), &home, loopyard_formats::verifier_for));

        let options = Options {
            label: String::new(),
            slots: 1,
            sweep: None,
            least_free_bytes: 0,
            checkpoint_interval: Duration::ZERO,
        };
        let worker = Worker::new(&client, runtime, &RUNNERS, options);
        tokio::spawn(worker.run(Default::default()));
        Self { jobs, updates, blobs, leases: 0 }
    }

    /// Runs a job from a record, and gives the records that it saved, and its last update.
    async fn run(&mut self, job: &Assignment, record: Option<Digest>) -> (Vec<Digest>, Progress) {
        self.leases += 1;
        let mut job = job.clone();
        if let Work::Trial(trial) = &mut job.work {
            trial.record = record;
        }
        job.lease.number = self.leases;
        assert!(self.jobs.send(job).is_ok());

        let mut saves = Vec::new();
        loop {
            match self.updates.recv().await.unwrap() {
                Progress::Call(_) => {}
                Progress::Checkpoint(record) => saves.push(record),
                Progress::Round(round) => saves.push(round.record),
                last => return (saves, last),
            }
        }
    }

    /// The same, with all that a trial's result says but for its time and that it was resumed.
    async fn finish(&mut self, job: &Assignment, record: Option<Digest>) -> (Vec<Digest>, (Outcome, Value)) {
        let (saves, Progress::Outcome(mut outcome)) = self.run(job, record).await else {
            panic!("the trial has no outcome")
        };
        let record = self.blobs.get_record(outcome.record).await.unwrap();
        let work = json!({
            "transcript": self.blobs.get_transcript(&record).await.unwrap().0,
            "workspace": format!("{:?}", self.blobs.open_tree(record.layers()).await.unwrap()),
        });

        outcome.exceptions.retain(|exception| exception != "resumed");
        (
            saves,
            (Outcome { duration: Duration::ZERO, resources: None, record: Digest::of(""), ..*outcome }, work),
        )
    }
}

/// Returns the undisturbed run's outcome.
async fn kill_at_every_save(project: &Project, server: &ModelServer, sweep: &str) -> Outcome {
    project.0.write("sweep.toml", format!("name = 'test'\ntasks = ['tasks/*']\n{sweep}"));
    project.0.write("providers.toml", providers(&server.url()));
    let (_serve, address) =
        project.serve("--listen 127.0.0.1:0 --providers providers.toml --lease-seconds 3600");
    project.run(&format!("run sweep.toml --detach --server {address}")).expect(0);

    let client = Client::to(&address).unwrap();
    let (mut rig, mut coordinator) =
        (Rig::start(project, &client).await, WorkerServiceClient::new(client.channel()));
    let job = loop {
        let offer = Offer {
            worker: "test".into(),
            sandbox: SandboxKind::Local,
            loops: RUNNERS.loops.iter().map(|it| (it.name.into(), it.version)).collect(),
            environments: Default::default(),
            sweep: None,
            slots: 1,
        };
        let request = pb::TakeJobsRequest { version: VERSION.into(), offer: offer.to_wire() };
        let leased = coordinator.take_jobs(request).await.unwrap().into_inner();
        let job = Vec::<Assignment>::from_wire(leased.assignments).unwrap().remove(0);
        let Job::Prepare(_) = job.job else { break job };

        let update = Update { lease: job.lease, number: 1, progress: rig.run(&job, None).await.1 };
        coordinator.deliver(pb::DeliverRequest { updates: vec![update.to_wire()] }).await.unwrap();
    };

    let kills_twice = std::env::var_os("LOOPYARD_TEST_ALL").is_some();
    let (saves, undisturbed) = rig.finish(&job, None).await;
    for (first, record) in saves.iter().enumerate() {
        let (later, ending) = rig.finish(&job, Some(*record)).await;
        assert_eq!(ending, undisturbed, "killed at save {first}");
        if !kills_twice {
            continue;
        }
        for (second, record) in later.into_iter().enumerate() {
            assert_eq!(
                rig.finish(&job, Some(record)).await.1,
                undisturbed,
                "killed at save {first}, and {second} later"
            );
        }
    }
    println!("{} saves, and {} runs", saves.len(), rig.leases - 1);
    assert!(!saves.is_empty());
    undisturbed.0
}

/// An agent that needs two assignments, and whose second edit needs its first.
fn in_two_rounds(asked: &Asked) -> Say {
    match (role(asked), asked.turn()) {
        ("controller", 0) => Say::contract("advance", "Go on."),
        ("controller", _) => Say::contract("stop", ""),
        ("reporter", _) => Say::report("See [E1]."),
        (_, 0) => Say::bash("echo once >>log"),
        (_, 1) => Say::text("Half done."),
        (_, 2) => Say::bash(&format!("test -e log && {FIX_COMMAND}")),
        _ => Say::text("Goal complete."),
    }
}

async fn with_the_usual_task(sweep: &str) -> Outcome {
    let server = ModelServer::start(in_two_rounds);
    kill_at_every_save(&Project::new(&server, "", ""), &server, sweep).await
}

#[tokio::test(flavor = "multi_thread")]
async fn solo_does_and_so_does_a_baseline() {
    assert_eq!(with_the_usual_task("[[arms]]\nloop = 'solo'\nagent = 'lab/agent'").await.tally.turns(), 2);
    assert!(with_the_usual_task("[[arms]]\nloop = 'reference'").await.success());
}

#[tokio::test(flavor = "multi_thread")]
async fn fixed_does_with_each_round_graded() {
    let outcome =
        with_the_usual_task("grade_rounds = true\n[[arms]]\nloop = 'fixed'\nagent = 'lab/agent'").await;
    assert!(outcome.success() && outcome.rounds == 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn controlled_does_with_each_round_graded() {
    let outcome = with_the_usual_task(&format!("grade_rounds = true\n{}", crate::project::CONTROLLED)).await;
    assert!(outcome.success() && outcome.rounds == 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn evolve_does() {
    let server = evolve::team(|round| evolve::source(&evolve::passing(1, 10 + 5 * round)));
    let outcome = kill_at_every_save(&evolve::project(&server, "", ""), &server, evolve::EVOLVE).await;
    assert!(outcome.success() && outcome.rounds == 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_audit_does() {
    let server = ModelServer::start(audit::sound);
    let project = Project::new(&server, "", "");
    project.0.write("tasks/one/instruction.md", audit::PLAN);
    project.0.write("tasks/one/workspace/wallet.py", audit::WALLET);
    project.0.write("tasks/one/solution/wallet.py", audit::WALLET);
    let sweep = "[[arms]]\nloop = 'reference'\n[audit]\nmodel = 'lab/agent'";

    assert!(kill_at_every_save(&project, &server, sweep).await.audit.is_some());
}
