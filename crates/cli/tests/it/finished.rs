//! Finished sweeps are not in a coordinator's memory, and their reports need no replay.

use loopyard_api::{
    Client, Wire,
    pb::{self, worker_service_client::WorkerServiceClient},
};
use loopyard_core::{Assignment, Call, Money, Offer, Progress, SandboxKind, Update, VERSION};
use loopyard_testkit::{ModelServer, RedisServer, eventually};
use redis::{Commands, streams::StreamMaxlen};

use crate::project::{Project, diligent, fields};

const IDLE: &str = "[[arms]]\nloop = 'idle'";

#[test]
fn a_new_leader_does_not_read_a_finished_sweep() {
    let (server, redis) = (ModelServer::start(diligent), RedisServer::start(&[]));
    let project = Project::new(&server, "", IDLE);
    let run = || project.run(&format!("run sweep.toml --json --redis {}", redis.url())).expect(0).json();
    let first = fields(&run(), "sweep");

    let keys = ["events", "snapshot"].map(|part| format!("loopyard:{{{first}}}:{part}"));
    assert_eq!(redis::Client::open(redis.url()).unwrap().del::<_, u32>(&keys).unwrap(), 2);

    assert_ne!(fields(&run(), "sweep"), first);
}

#[tokio::test]
async fn what_a_lost_worker_spent_is_still_added_to_a_sweep_that_has_left_memory() {
    let server = ModelServer::start(diligent);
    let project = Project::for_a_server(&server, "");
    let (mut coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let sweep = fields(
        &project.run(&format!("run sweep.toml --json --detach --server {address}")).expect(0).json(),
        "sweep",
    );
    let client = Client::to(&address).unwrap();
    let arm = client.plan(&sweep).await.unwrap().arms.remove(0);
    let offer = Offer {
        worker: "lost".into(),
        sandbox: SandboxKind::Local,
        loops: [(arm.loop_name, arm.loop_version)].into(),
        environments: Default::default(),
        sweep: None,
        slots: 1,
    };
    let request = pb::TakeJobsRequest { version: VERSION.into(), offer: offer.to_wire() };
    let taken = WorkerServiceClient::new(client.transport()).take_jobs(request).await.unwrap().into_inner();
    let lease = Vec::<Assignment>::from_wire(taken.assignments).unwrap()[0].lease;
    client.cancel(&sweep, Vec::new()).await.unwrap();
    coordinator.kill();

    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let client = Client::to(&address).unwrap();
    client.workers().await.unwrap();
    assert_eq!(client.list().await.unwrap()[0].billed, Money::ZERO);
    let cost = Money(7_000_000_000_000);
    let call = Call {
        role: "judge".into(),
        returned_model: None,
        usage: None,
        billed: Some(cost),
        max_cost: cost,
        stop_reason: None,
    };
    let updates = vec![Update { lease, number: 1, progress: Progress::Call(call) }].to_wire();
    let request = pb::DeliverRequest { updates };
    for _ in 0..2 {
        WorkerServiceClient::new(client.transport()).deliver(request.clone()).await.unwrap();
    }

    assert_eq!(client.list().await.unwrap()[0].billed, cost);
}

#[test]
fn after_an_upgrade_a_leader_gives_finished_sweeps_snapshots_again() {
    let (server, redis) = (ModelServer::start(diligent), RedisServer::start(&[]));
    let project = Project::new(&server, "", IDLE);
    let run = || project.run(&format!("run sweep.toml --json --redis {}", redis.url())).expect(0).json();
    let keys = [&fields(&run(), "sweep"), "control"].map(|stream| format!("loopyard:{{{stream}}}:snapshot"));
    let mut client = redis::Client::open(redis.url()).unwrap();
    keys.iter().for_each(|key| client.hset::<_, _, _, ()>(key, "state", "of another version").unwrap());

    run();

    for key in keys {
        assert_ne!(client.hget::<_, _, Vec<u8>>(key, "state").unwrap(), b"of another version");
    }
}

#[test]
fn after_an_upgrade_a_damaged_finished_sweep_does_not_keep_a_leader_from_starting() {
    let (server, redis) = (ModelServer::start(diligent), RedisServer::start(&[]));
    let project = Project::new(&server, "", IDLE);
    let run = || project.run(&format!("run sweep.toml --json --redis {}", redis.url())).expect(0);
    let [damaged, _] = [run(), run()].map(|ran| fields(&ran.json(), "sweep"));
    let mut client = redis::Client::open(redis.url()).unwrap();
    client.del::<_, ()>(&[&damaged, "control"].map(|it| format!("loopyard:{{{it}}}:snapshot"))).unwrap();
    client.xtrim::<_, ()>(format!("loopyard:{{{damaged}}}:events"), StreamMaxlen::Equals(1)).unwrap();

    run().says("cannot read a finished sweep");
}

#[test]
fn a_large_sweeps_report_is_stored_for_the_next_coordinator() {
    let (server, redis) = (ModelServer::start(diligent), RedisServer::start(&[]));
    let project = Project::new(&server, "", IDLE);
    let rows: String =
        (0..20_000).map(|row| format!("arm{},task{},{}\n", row % 2, row / 2, row % 3 == 0)).collect();
    project.0.write("large.csv", format!("arm,task,success\n{rows}"));
    let (_coordinator, address) = project.serve(&format!("--listen 127.0.0.1:0 --redis {}", redis.url()));
    let sweep = fields(
        &project.run(&format!("import large.csv --json --server {address}")).expect(0).json(),
        "sweep",
    );
    let mut client = redis::Client::open(redis.url()).unwrap();

    let key = |part| format!("loopyard:{{{sweep}}}:{part}");
    eventually("the report is stored", || client.exists::<_, bool>(key("report")).unwrap().then_some(()));

    // With its stream's rows gone, only the stored report can answer.
    client.xtrim::<_, ()>(key("events"), StreamMaxlen::Equals(1)).unwrap();
    let arms =
        |subject: &str| project.run(&format!("report --json {subject}")).expect(0).json()["arms"].take();
    assert_eq!(arms(&format!("large --redis {}", redis.url())), arms("large.csv"));
}
