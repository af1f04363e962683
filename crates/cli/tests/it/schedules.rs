//! Schedules, from `schedule add` to the webhook. The scheduler's own tests have the clock.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use loopyard_api::Client;
use loopyard_core::{Controls, Schedule, SweepSource, Usage};
use loopyard_testkit::{Browser, ModelServer, Process, Webhook, eventually};
use serde_json::{Value, json};

use crate::{
    project::{Project, Ran, SOLO, able_for, diligent, fields},
    storage::age_blobs,
};

/// A cron expression with no spaces in it, which does not fire while a test runs.
const RARELY: &str = "--cron @yearly";

/// A coordinator with a worker.
struct Served<'a> {
    project: &'a Project,
    coordinator: Process,
    address: String,
    _worker: Process,
}

impl<'a> Served<'a> {
    fn start(project: &'a Project, flags: &str) -> Self {
        let (coordinator, address) =
            project.serve(&format!("--listen 127.0.0.1:0 --providers providers.toml {flags}"));
        let _worker = project.start(&format!("worker --server {address} --sandbox local --home worker"));
        Self { project, coordinator, address, _worker }
    }

    fn run(&self, line: &str) -> Ran {
        self.project.run(&format!("{line} --server {}", self.address))
    }

    /// The latest run, once it meets a condition.
    fn latest(&self, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
        eventually("the run is as expected", || {
            Some(self.run(&format!("schedule list {name} --json")).json()["runs"][0].take())
                .filter(&condition)
        })
    }
}

#[test]
fn a_schedule_prints_its_next_three_times_and_a_bad_one_is_refused_with_the_cause() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "", SOLO);
    let add = |cron: &str, flags: &str| {
        Ran::of(Process::start(
            project.command(&format!("schedule add sweep.toml {flags}")).args(["--cron", cron]),
        ))
    };

    add("0 2 * *", "").expect(2).says("has 4 fields, not 5");
    add("0 2 * * *", "--time-zone Berlin").expect(2).says("Did you mean `Europe/Berlin`?");
    add("0 2 * * *", "--monthly-budget-usd -5").expect(2).says("not an amount of dollars");
    add("0 2 * * *", "--budget-usd 9 --monthly-budget-usd 5").expect(2).says("more than the month's");
    add("0 2 * * *", "--baseline nothing").expect(2).says("there is no sweep `nothing`");
    assert_eq!(project.run("schedule list --json").json(), json!([]));

    let printed = add("30 2 * * *", "--time-zone Asia/Tokyo")
        .expect(0)
        .says("It fires only while `loopyard serve`")
        .out;
    assert_eq!(printed.matches("02:30 JST").count(), 3, "{printed}");

    // With no server, a trigger runs it here, from the files as they were uploaded.
    fs::remove_dir_all(project.0.join("tasks")).unwrap();
    project.run("schedule trigger test").expect(0).says("Run 1: first");
    project.run("schedule trigger test").expect(0).says("Run 2: passed");
    assert_eq!(server.calls(), 4);

    project.run("schedule remove tset").expect(2).says("Did you mean `test`?");
    project.run("schedule remove test").expect(0);
    assert_eq!((project.run("schedule list --json").json(), project.rows("").len()), (json!([]), 1));

    project.set_sweep(&server.url(), "", &SOLO.replace("lab/agent", "lab/unpriced"));
    project.add_task("one");
    add("0 2 * * *", "--monthly-budget-usd 5").expect(2).says("no limit on spending could hold");
}

#[test]
fn a_real_fall_or_a_dearer_night_tells_the_webhook_once_through_its_failures_and_a_restart() {
    let (able, is_wordy) = (Arc::new(AtomicUsize::new(10)), Arc::new(AtomicBool::new(false)));
    let (ability, wordiness, is_up) =
        (Arc::clone(&able), Arc::clone(&is_wordy), Arc::new(AtomicBool::new(false)));
    let server = ModelServer::start(move |asked| {
        let output = if wordiness.load(SeqCst) { 900 } else { 100 };
        able_for(ability.load(SeqCst), asked).using(Usage { input: 1000, output, ..Usage::default() })
    });
    let answers = Arc::clone(&is_up);
    let webhook = Webhook::start("127.0.0.1", move |_| if answers.load(SeqCst) { 200 } else { 503 });
    let project = Project::for_a_server(&server, "reuse = true");
    project.number_tasks(10);
    fs::rename(project.0.join("tasks/t3"), project.0.join("tasks/<!channel>")).unwrap();
    project.0.write("hooks/team", webhook.url());

    let mut served = Served::start(&project, "--webhooks hooks");
    served
        .run(&format!("schedule add sweep.toml {RARELY} --webhook http://127.0.0.1:1"))
        .expect(2)
        .says("and not an address");
    served
        .run(&format!("schedule add sweep.toml {RARELY} --webhook team"))
        .expect(0)
        .says("`reuse` is left out");
    served.run("schedule trigger test").expect(0);
    let steady = fields(&served.run("schedule trigger test --json").expect(0).json(), "sweep");
    able.store(2, SeqCst);
    served.run("schedule trigger test").expect(4).says("Success fell from 100.00% to 20.00%");

    eventually("the webhook has failed twice", || (webhook.tries() >= 2).then_some(()));
    served.coordinator.kill();
    assert!(!served.coordinator.stderr().contains("planted-path"));
    is_up.store(true, SeqCst);
    let served = Served::start(&project, "--webhooks hooks");
    served.latest("test", |run| run["assessment"]["alert"] == "sent");

    let [message] = webhook.taken(1).try_into().unwrap();
    let (text, arm) = (fields(&message, "text"), &message["loopyard"]["run"]["assessment"]["arms"][0]);
    assert!(
        text.contains("run 3 of test shows a regression")
            && text.contains("It fell on &lt;!channel&gt;, t2, t4"),
        "{text}"
    );
    assert_eq!((arm["lost"].as_array().unwrap().len(), &arm["lost"][0]), (8, &json!("<!channel>")));

    able.store(10, SeqCst);
    is_wordy.store(true, SeqCst);
    let dearer = served.run("schedule trigger test --json").expect(4).json();
    assert_eq!(
        dearer["assessment"]["against"].as_array().unwrap().len(),
        2,
        "the bad night is no part of the baseline"
    );
    assert!(fields(&webhook.taken(2)[1], "text").contains("% more."));
    served.run(&format!("compare {steady} test --fail-on-regression")).expect(4).says("COSTLIER");

    let browser = Browser::start();
    browser.open(&format!("{}/schedules", served.address));
    browser.inspect("schedules");
    browser.click("//a[text()='test']");
    browser.wait_for("A trial costs");
    assert_eq!(
        browser.evaluate("[...document.querySelectorAll('.wide .cross')].map(it => it.textContent)"),
        json!(["Run 3: regression", "Run 4: costlier"])
    );
    browser.inspect("schedule");
}

#[test]
fn a_repository_is_read_afresh_and_a_changed_task_is_checked_first_and_is_no_regression() {
    let (server, webhook) = (ModelServer::start(diligent), Webhook::start("127.0.0.1", |_| 200));
    let (repository, project) = (Project::for_a_server(&server, ""), Project::for_a_server(&server, ""));
    repository.number_tasks(4);
    let first = repository.0.commit();
    let served = Served::start(&project, &format!("--webhook {}", webhook.url()));
    let add = |flags: &str| {
        served
            .run(&format!("schedule add sweep.toml {RARELY} --git {} {flags}", repository.0.path().display()))
    };
    add("--branch mian").expect(2).says("couldn't find remote ref");
    add("--branch main").expect(0);

    assert_eq!(served.run("schedule trigger nightly --json").expect(0).json()["commit"], first);
    repository.0.write("tasks/t0/grading/check.sh", "grep -q secret-solution answer\n");
    let second = repository.0.commit();
    served.run("schedule trigger nightly").expect(0).says("Run 2: passed").says("left out: t0");
    assert_eq!(
        served.run("list --json").json()[0]["labels"],
        json!({"commit": second, "schedule": "nightly"})
    );

    repository.0.write("tasks/t1/grading/check.sh", "true\n");
    repository.0.commit();
    let calls = server.calls();
    served.run("schedule trigger nightly").expect(3);
    assert!(fields(&webhook.taken(1)[0], "text").contains("doing nothing already passes"));
    assert!(server.asked()[calls..].iter().all(|asked| !asked.mentions("[t1]")));

    repository.0.write("sweep.toml", "repeets = 2\n");
    repository.0.commit();
    served.run("schedule trigger nightly").expect(3);
    assert!(fields(&webhook.taken(2)[1], "text").contains("sweep.toml:1: unknown key `repeets`"));
}

#[test]
fn a_repository_cannot_have_the_server_read_a_file_outside_it() {
    let server = ModelServer::start(diligent);
    let (repository, project) = (Project::for_a_server(&server, ""), Project::for_a_server(&server, ""));
    let (private, sweep) = (project.0.write("private.md", "planted"), repository.0.read("sweep.toml"));
    let add = || {
        repository.0.commit();
        project.run(&format!(
            "schedule add sweep.toml {RARELY} --providers providers.toml --git {}",
            repository.0.path().display()
        ))
    };

    for text in [
        format!("{sweep}prompts.agent = '{}'", private.display()),
        sweep.replace("tasks/*", &format!("{}/tasks/*", project.0.path().display())),
        format!("settings = ['choice']\nquestions = '{}'\n{sweep}", private.display()),
    ] {
        repository.0.write("sweep.toml", text);
        add().expect(2).says("leads out of the repository");
    }

    // In a workspace, a link is stored as a link.
    repository.0.write("sweep.toml", sweep);
    std::os::unix::fs::symlink(&private, repository.0.join("tasks/one/workspace/link")).unwrap();
    add().expect(0);
    std::os::unix::fs::symlink(&private, repository.0.join("tasks/one/hints.md")).unwrap();
    add().expect(2).says("tasks/one/hints.md leads out of the repository");
}

#[test]
fn a_night_that_runs_out_of_money_says_so_and_the_month_holds() {
    let (server, webhook) = (ModelServer::start(diligent), Webhook::start("127.0.0.1", |_| 200));
    let project = Project::for_a_server(&server, "repeats = 10");
    let served = Served::start(&project, &format!("--webhook {}", webhook.url()));
    served.run(&format!("schedule add sweep.toml {RARELY} --monthly-budget-usd 0.05")).expect(0);

    served
        .run("schedule trigger test")
        .expect(3)
        .says("Run 1: unfinished")
        .says("all that the month has left");
    assert!(fields(&webhook.taken(1)[0], "text").contains("could not finish.\n• The budget has"));
    served.run("resume test --budget-usd 1").expect(2).says("leaves this sweep at most $0.0500");
    assert!(server.calls() <= 16);

    served
        .run(&format!("schedule add sweep.toml {RARELY} --monthly-budget-usd 0.1"))
        .expect(0)
        .says("This replaces");
    served.run("resume test --budget-usd 0.1").expect(0);
    served.latest("test", |run| run["assessment"]["conclusion"] == "first");
    served.run("schedule trigger test").expect(3).says("budget has $0.0400 left");
    assert_eq!((server.calls(), webhook.taken(2).len()), (20, 2));
}

#[test]
fn retention_removes_an_old_runs_transcripts_and_keeps_its_figures_and_the_schedules_tasks() {
    let server = ModelServer::start(diligent);
    let project = Project::for_a_server(&server, "");
    let served = Served::start(&project, "");
    served.run(&format!("schedule add sweep.toml {RARELY}")).expect(0);
    served.run("schedule trigger test").expect(0);
    let figures = || ["export test", "report test --json"].map(|line| served.run(line).expect(0).out);
    let (before, trial) = (figures(), fields(&project.rows("")[0], "trial"));
    let transcripts = || {
        let files = walkdir::WalkDir::new(project.0.join("home/blobs")).into_iter().flatten();
        let blobs = files.filter_map(|file| zstd::decode_all(fs::File::open(file.path()).ok()?).ok());
        blobs.filter(|blob| String::from_utf8_lossy(blob).contains("echo mended > answer")).count()
    };
    assert!(transcripts() > 0);

    age_blobs(&project);
    served
        .run(&format!("schedule add sweep.toml {RARELY} --keep-transcripts 30"))
        .expect(2)
        .says("from a day to a year");
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = Client::to(&served.address).unwrap();
        let source = SweepSource::Uploaded {
            plan: client.plan("test").await.unwrap().into(),
            controls: Controls::default(),
        };
        let schedule = client.schedule("test", 0).await.unwrap().schedule;
        client
            .put_schedule(Schedule { source, keep_transcripts: Some(Duration::from_secs(1)), ..schedule })
            .await
            .unwrap();
    });
    eventually("the transcripts are gone", || (transcripts() == 0).then_some(()));

    assert_eq!(figures(), before);
    served.run(&format!("show {trial}")).expect(0).says("keeps its figures").says("passed");
    served.run("regrade test").expect(2).says("removed its transcripts");
    served.run("schedule trigger test").expect(0).says("Run 2: passed");
}

#[test]
fn the_operators_file_is_the_one_place_for_its_schedules() {
    let server = ModelServer::start(diligent);
    let project = Project::for_a_server(&server, "");
    let declare = |zone: &str| {
        project.0.write(
            "schedules.toml",
            format!("\n[[schedules]]\nname = 'test'\ncron = '@yearly'\ngit = '.'\ntime_zone = '{zone}'\n"),
        )
    };
    declare("Mars");
    project
        .run("serve --schedules schedules.toml")
        .expect(2)
        .says("schedules.toml:2: the schedule `test`: there is no time zone `Mars`");

    declare("UTC");
    let served = Served::start(&project, "--schedules schedules.toml");
    eventually("it is declared", || {
        (served.run("schedule list --json").json()[0]["is_declared"] == true).then_some(())
    });
    served.run("schedule remove test").expect(2).says("Change it there");
    served.run(&format!("schedule add sweep.toml {RARELY}")).expect(2).says("Change it there");
    served.run(&format!("schedule add sweep.toml {RARELY} --name own")).expect(0).says("nobody is told");
    drop(served);

    let served = Served::start(&project, "");
    eventually("only the other is left", || {
        (served.run("schedule list --json").json().as_array()?.len() == 1).then_some(())
    });
    served.run("schedule list own").expect(0);
}
