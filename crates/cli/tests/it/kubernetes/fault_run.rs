//! A sweep during which everything is killed in turn. `scripts/fault-run` runs it at full size.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use loopyard_testkit::{
    Asked, BUCKET, Cut, DOCKER_IMAGE, Folder, ModelServer, NODE_ADDRESS, S3Server, Say, processes_mentioning,
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::release::{Entry, Release, User, of_kind, text, until};
use crate::project::{Project, fields, providers};

/// Enough to last through the faults. `LOOPYARD_FAULT_TRIALS` sets another number.
const USUAL_TRIALS: usize = 80;

/// A trial runs so many commands of a second each, and then hands back.
const STEPS: usize = 8;

const CHECKPOINT_SECONDS: usize = 3;

/// The calls of one checkpoint interval, and the one that was under way.
const CALLS_AT_RISK: usize = CHECKPOINT_SECONDS + 1;

/// Something that is done to the cluster, which says how long a failover took if it caused one.
type Fault = fn(&Run) -> Option<Duration>;

const FAULTS: [(&str, Fault); 8] = [
    ("sandbox pods are deleted", |run| run.delete_sandboxes()),
    ("a worker pod is deleted", |run| run.delete_worker()),
    ("the leader's pod is deleted", |run| run.fail_over(|leader| run.delete(leader, ""))),
    ("a worker is killed", |run| run.kill_worker()),
    ("Redis's pod is deleted", |run| run.delete_redis()),
    ("a worker is cut off, and let back", |run| run.cut_off_worker()),
    ("the leader vanishes", |run| run.lose_leader()),
    ("a worker vanishes", |run| run.lose_worker()),
];

/// How long deleted sandboxes get to show as a fault, before others are deleted.
const SECOND_BLOW: Duration = Duration::from_secs(10);

/// A lease of 15 seconds that has not expired by this time was not there to break.
const EXPIRY_WAIT: Duration = Duration::from_secs(25);

/// All but those of the leader and Redis.
const FAULTS_THAT_BREAK_LEASES: usize = 5;

/// Each trial has a task of its own, by which the model's server tells its calls apart.
fn project(server: &ModelServer, trials: usize) -> Project {
    let project = Project(Folder::with(&[(
        "sweep.toml",
        "name = 'test'\ntasks = ['tasks/*']\n[[arms]]\nloop = 'solo'\nagent = 'lab/agent'",
    )]));
    project
        .0
        .write("providers.toml", providers(&server.url()).replace("retries = 0", "idle_timeout = '10s'"));
    for index in 0..trials {
        let settings = format!("[environment]\nimage = '{DOCKER_IMAGE}'\n[tests]\ncommand = 'sh check.sh'");
        project.0.write(&format!("tasks/{index}/task.toml"), settings);
        project.0.write(&format!("tasks/{index}/instruction.md"), format!("Take the steps of <{index}>."));
        project.0.write(&format!("tasks/{index}/workspace/steps"), "");
        // A step that is lost, or taken twice, fails it.
        project.0.write(
            &format!("tasks/{index}/grading/check.sh"),
            format!(r#"test "$(cat steps)" = "$(seq {STEPS})""#),
        );
    }
    project
}

fn task_of(asked: &Asked) -> usize {
    let goal = asked.history()[1]["content"].as_str().unwrap();
    goal.split_once("steps of <").unwrap().1.split('>').next().unwrap().parse().unwrap()
}

/// It gives up one step early on every third task.
fn agent(asked: &Asked, pause: &str) -> Say {
    let step = asked.turn() + 1;
    if step <= STEPS - usize::from(task_of(asked).is_multiple_of(3)) {
        Say::bash(&format!("echo {step} >> steps; sleep {pause}"))
    } else {
        Say::text("Done.")
    }
}

struct Run<'a> {
    release: &'a Release,
    sweep: String,
    /// The workers that were let back. Each may buy a few calls before it hears that its leases are gone.
    let_back: RefCell<Vec<String>>,
}

impl Run<'_> {
    fn entries(&self) -> Vec<Entry> {
        until("Redis answers", || self.release.entries(&self.sweep))
    }

    /// Waits for an entry of some kind that is later than a time, and returns its own time.
    fn next(&self, kind: &str, after: Timestamp) -> Timestamp {
        until(&format!("there is a new `{kind}`"), || self.first(kind, after))
    }

    fn first(&self, kind: &str, after: Timestamp) -> Option<Timestamp> {
        let entries = self.entries();
        assert!(of_kind(&entries, "finished").is_empty(), "the sweep ended before the faults did");
        of_kind(&entries, kind).iter().map(|entry| entry["at"].parse().unwrap()).find(|at| *at > after)
    }

    fn delete(&self, pod: &Value, flags: &str) {
        let (namespace, name) = (text(pod, "/metadata/namespace"), text(pod, "/metadata/name"));
        self.release.namespace.kubectl(&format!(
            "delete pod {name} --namespace {namespace} --wait=false --ignore-not-found {flags}"
        ));
    }

    /// Sandboxes in which something runs.
    fn live_sandboxes(&self) -> Vec<Value> {
        until("some sandboxes run", || {
            let running =
                self.release.sandboxes().into_iter().filter(|pod| pod["status"]["phase"] == "Running");
            Some(running.collect::<Vec<_>>()).filter(|running| running.len() >= 3)
        })
    }

    fn busy_worker(&self) -> Value {
        until("a worker is busy", || {
            let busy: Vec<_> = self
                .live_sandboxes()
                .iter()
                .map(|pod| text(pod, "/metadata/labels/loopyard.worker"))
                .collect();
            let mut workers = self.release.pods("worker").into_iter();
            workers.find(|pod| {
                busy.contains(&text(pod, "/metadata/name")) && pod["metadata"]["deletionTimestamp"].is_null()
            })
        })
    }

    fn delete_sandboxes(&self) -> Option<Duration> {
        let start = Timestamp::now();
        let mut struck: Option<Instant> = None;
        until("a deleted sandbox has broken off its trial", || {
            // Those that were running may all have been graders, which end before the blow lands.
            if struck.is_none_or(|at| at.elapsed() > SECOND_BLOW) {
                self.live_sandboxes().iter().take(3).for_each(|pod| self.delete(pod, ""));
                struck = Some(Instant::now());
            }
            let is_new = |entry: &&Entry| entry["at"].parse::<Timestamp>().unwrap() > start;
            of_kind(&self.entries(), "fault").iter().any(is_new).then_some(())
        });
        self.next("fault", start);
        None
    }

    fn delete_worker(&self) -> Option<Duration> {
        let start = Timestamp::now();
        self.delete(&self.busy_worker(), "");
        self.next("suspended", start);
        None
    }

    /// Strikes a worker, and keeps what that returns until a lease has expired. A worker's sandboxes outlast its
    /// leases, so one that looked busy may have held none, and then another is struck.
    fn break_lease<T>(&self, strike: impl Fn(&Value) -> T) -> Option<Duration> {
        until("a struck worker's lease has expired", || {
            let _blow = strike(&self.busy_worker());
            let start = Timestamp::now();
            until("the blow has landed or missed", || {
                let expired = self.first("expired", start);
                (expired.is_some() || Timestamp::now() > start + EXPIRY_WAIT).then_some(expired)
            })
        });
        None
    }

    fn kill_worker(&self) -> Option<Duration> {
        self.break_lease(|worker| {
            let [pid] = processes_mentioning(&format!("--pod={}", text(worker, "/metadata/name")))
                .try_into()
                .unwrap();
            kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
        })
    }

    fn cut_off_worker(&self) -> Option<Duration> {
        self.break_lease(|worker| {
            self.let_back.borrow_mut().push(text(worker, "/metadata/name"));
            Cut::off(worker)
        })
    }

    /// As when its machine loses power: it says nothing more, and closes no connection.
    fn lose_worker(&self) -> Option<Duration> {
        self.break_lease(|worker| {
            let cut = Cut::off(worker);
            self.delete(worker, "--force");
            cut
        })
    }

    fn delete_redis(&self) -> Option<Duration> {
        self.release.namespace.kubectl("delete pod loopyard-redis-0 --force");
        self.entries();
        None
    }

    fn lose_leader(&self) -> Option<Duration> {
        let cut = OnceCell::new();
        self.fail_over(|leader| drop(cut.set(Cut::off(leader))))
    }

    /// The time from a blow to the leader until another has journalled a worker's call.
    fn fail_over(&self, strike: impl FnOnce(&Value)) -> Option<Duration> {
        let namespace = &self.release.namespace;
        namespace.kubectl("rollout status deployment/loopyard-coordinator --timeout=120s");
        let lease = || -> Value {
            serde_json::from_str(&namespace.kubectl("get lease loopyard --output json")).unwrap()
        };
        let old = text(&lease(), "/spec/holderIdentity");
        let leader = self
            .release
            .pods("coordinator")
            .into_iter()
            .find(|pod| old == text(pod, "/status/podIP") + ":7700");

        let start = Timestamp::now();
        strike(&leader.unwrap());
        let taken = until("another holds the Lease", || {
            Some(lease()).filter(|now| !["", &old].contains(&&*text(now, "/spec/holderIdentity")))
        });
        let working = self.next("call", text(&taken, "/spec/acquireTime").parse().unwrap());
        Some(working.duration_since(start).unsigned_abs())
    }

    fn wait_for_the_end(&self, user: &User) {
        let mut done = 0;
        while let Some(more) = until("the sweep makes progress", || {
            let status = user.run("list --json");
            let status = (status.status == 0).then(|| status.json()[0].clone())?;
            match status["graded"].as_u64().unwrap() {
                _ if status["phase"] == "finished" => Some(None),
                graded => (graded > done).then_some(Some(graded)),
            }
        }) {
            done = more;
        }
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_verdicts_are_those_of_an_undisturbed_run_each_once() {
    let (release, s3) = (Release::prepare(), S3Server::start(NODE_ADDRESS));
    let trials =
        std::env::var("LOOPYARD_FAULT_TRIALS").map_or(USUAL_TRIALS, |number| number.parse().unwrap());
    let server = ModelServer::start_at(NODE_ADDRESS, |asked| agent(asked, "1"));
    let project = project(&server, trials);

    let variables = s3.variables().map(|(name, value)| format!("--from-literal={name}={value}"));
    release.namespace.kubectl(&format!("create secret generic s3 {}", variables.join(" ")));
    let values = format!(
        "--set blobs.s3.url=s3://{BUCKET}/faults,blobs.s3.secret=s3,sandboxes.acceptOpenNetwork=true,coordinator.leaseSeconds=15 \
         --set workers.max=3,workers.slots=3,workers.checkpointEvery={CHECKPOINT_SECONDS}s"
    );
    release.helm("install", &project, &values);
    let (user, started) = (release.user(&project), Instant::now());
    let run = Run {
        release: &release,
        let_back: RefCell::default(),
        sweep: user.run("run sweep.toml --detach").expect(0).out.trim().into(),
    };

    for (what, fault) in FAULTS.iter().cycle().take(FAULTS.len() * (trials / USUAL_TRIALS).max(1)) {
        run.next("result", Timestamp::now());
        let (at, failover) = (started.elapsed().as_secs(), fault(&run));
        let failover = failover.map(|time| format!(": failover in {:.1} s", time.as_secs_f64()));
        println!("{at:>4} s  {what}{}", failover.unwrap_or_default());
    }
    run.wait_for_the_end(&user);
    let (rows, entries) = (user.rows(), run.entries());
    println!("{:>4} s  {trials} trials are done", started.elapsed().as_secs());
    release.wait_until_at_rest();

    let quick = ModelServer::start(|asked| agent(asked, "0"));
    project.0.write("providers.toml", providers(&quick.url()));
    project.run("run sweep.toml --sandbox local --providers providers.toml").expect(0);
    let verdicts = |rows: &[Value]| {
        rows.iter().map(|row| fields(row, "task verdict stop success turns cost_usd")).collect::<Vec<_>>()
    };
    assert_eq!(verdicts(&rows), verdicts(&project.rows("")));
    assert_eq!(rows.iter().filter(|row| row["success"] == false).count(), trials.div_ceil(3));

    let results = tally(of_kind(&entries, "result").iter().map(|entry| &entry["trial"]));
    assert!(results.len() == trials && results.values().all(|count| *count == 1));
    account_for_calls(&rows, &entries, &server, &run.let_back.take());
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

/// The model's own server is the witness of what was bought.
fn account_for_calls(rows: &[Value], entries: &[Entry], server: &ModelServer, let_back: &[String]) {
    let bought = tally(server.asked().iter().map(|asked| task_of(asked).to_string()));
    let leases = tally(of_kind(entries, "leased").iter().filter_map(|entry| entry.get("trial")));

    let (mut hit, mut twice, mut most, mut over) = (0, 0, 0, 0);
    for row in rows {
        let extra = bought[&fields(row, "task")] - row["turns"].as_u64().unwrap() as usize;
        let blows = leases[&fields(row, "trial")] - 1;
        (hit, twice, most) = (hit + usize::from(blows + extra > 0), twice + extra, most.max(extra));
        if extra > blows.max(1) * CALLS_AT_RISK {
            over += 1;
            let mut holders = of_kind(entries, "leased")
                .into_iter()
                .filter(|it| it.get("trial") == Some(&fields(row, "trial")));
            let was_let_back =
                holders.any(|lease| let_back.iter().any(|pod| lease["worker"].starts_with(pod)));
            assert!(was_let_back, "{extra} calls were bought twice: {row}");
        }
    }

    let (all, billed) = (server.calls(), of_kind(entries, "call").len());
    println!(
        "{hit} trials were hit. Of {all} calls, {twice} were bought twice, and at most {most} by one trial."
    );
    println!(
        "{over} trials lost more than a checkpoint interval, of {CALLS_AT_RISK} calls, to a fault. The journal has {billed} calls."
    );

    // One trial may be struck again and again, since it goes back to the head of the queue.
    let blows = leases.values().sum::<usize>() - rows.len();
    println!("A trial's lease was broken off {blows} times.");
    assert!(blows >= FAULTS_THAT_BREAK_LEASES && twice <= hit * CALLS_AT_RISK);
}
