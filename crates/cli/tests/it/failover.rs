//! A replicated Redis that fails over, again and again, under a sweep.

use std::{
    collections::BTreeSet,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use loopyard_testkit::{ModelServer, Proxy, RedisServer, Say, eventually};
use redis::{Commands, InfoDict, streams::StreamRangeReply};

use crate::project::{Project, Ran, diligent, fields};

const FAILOVERS: usize = 20;
const REPEATS: usize = 42;

/// How many calls the model answers for each failover, so that the sweep lasts through them all.
const CALLS_PER_FAILOVER: usize = 3 * REPEATS / (FAILOVERS + 1);

/// How long the old primary goes on being used after its replica was promoted.
const SPLIT: Duration = Duration::from_millis(500);

const ARMS: &str = "[[arms]]\nname = 'able'\nloop = 'solo'\nagent = 'lab/agent'\n[[arms]]\nname = 'lazy'\nloop = 'solo'\nagent = 'lab/controller'";

fn connect(server: &RedisServer) -> redis::Connection {
    redis::Client::open(server.url()).unwrap().get_connection().unwrap()
}

fn address(server: &RedisServer) -> SocketAddr {
    ([127, 0, 0, 1], server.port()).into()
}

fn follow(replica: &RedisServer, primary: &RedisServer) {
    redis::cmd("REPLICAOF").arg("127.0.0.1").arg(primary.port()).exec(&mut connect(replica)).unwrap();
    eventually("the replica has caught up", || {
        let info: InfoDict = redis::cmd("INFO").arg("replication").query(&mut connect(replica)).ok()?;
        (info.get::<String>("master_link_status")? == "up").then_some(())
    });
}

/// Waits until the journal has made a write that waited for the replica, and so knows of it.
fn wait_until_awaited(primary: &RedisServer) {
    let mut connection = connect(primary);
    redis::cmd("CONFIG").arg("RESETSTAT").exec(&mut connection).unwrap();
    eventually("the journal waits for the replica", || {
        let info: InfoDict = redis::cmd("INFO").arg("commandstats").query(&mut connection).unwrap();
        info.get::<String>("cmdstat_wait")
    });
}

#[test]
fn twenty_failovers_give_every_trial_its_own_result_once() {
    let mut servers = [(); 2].map(|()| RedisServer::start(&["--repl-diskless-sync-delay", "0"]));
    let proxy = Proxy::start("127.0.0.1", address(&servers[0]));
    let failovers = Arc::new(AtomicUsize::new(0));
    let begun = Arc::clone(&failovers);
    let model = ModelServer::start(move |asked| {
        eventually("it is this call's turn", || {
            (asked.number < begun.load(Ordering::Relaxed) * CALLS_PER_FAILOVER).then_some(())
        });
        if asked.model() == "agent" { diligent(asked) } else { Say::text("Done.") }
    });
    let project = Project::new(&model, &format!("repeats = {REPEATS}"), ARMS);
    let redis = format!("--redis redis://{}", proxy.address);
    let mut run = project.start(&format!("run sweep.toml {redis}"));
    run.wait_to_say("Running up to");

    follow(&servers[1], &servers[0]);
    for number in 1..=FAILOVERS {
        wait_until_awaited(&servers[0]);
        failovers.store(number, Ordering::Relaxed);
        thread::sleep(SPLIT * (number % 3) as u32 / 5);
        redis::cmd("REPLICAOF").arg("NO").arg("ONE").exec(&mut connect(&servers[1])).unwrap();
        thread::sleep(SPLIT);

        // Some services break the old connections, and some leave them on what is now a replica.
        proxy.point_at(address(&servers[1]));
        if number % 2 == 0 {
            proxy.cut();
        }
        servers.swap(0, 1);
        follow(&servers[1], &servers[0]);
    }
    failovers.store(FAILOVERS + 2, Ordering::Relaxed);
    Ran::of(run).expect(0);

    let rows = project.rows(&redis);
    let results: BTreeSet<_> = rows.iter().map(|row| fields(row, "arm verdict turns attempts")).collect();
    assert_eq!((rows.len(), model.calls()), (2 * REPEATS, 3 * REPEATS));
    assert_eq!(Vec::from_iter(results), ["able passed 2 1", "lazy failed 1 1"]);

    let sweep = project.run(&format!("list --json {redis}")).json()[0]["sweep"].as_str().unwrap().to_owned();
    let events: StreamRangeReply =
        connect(&servers[0]).xrange_all(format!("loopyard:{{{sweep}}}:events")).unwrap();
    let calls =
        events.ids.iter().filter(|event| event.get::<String>("kind").is_some_and(|kind| kind == "call"));
    assert_eq!(calls.count(), 3 * REPEATS);
}
