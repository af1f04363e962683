//! A sweep that is watched and steered while it runs.

use loopyard_testkit::{Answer, Browser, ModelServer, Process, Say, eventually};
use reqwest::{Client, header, redirect::Policy};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{HOSTILE, TOKEN, assert_text};
use crate::project::{Project, Ran, SOLO, diligent, fields, wait_for_requests};

const SUBMITTER: &str = "the-token-of-a-submitter";
const WORKER: &str = "the-token-of-a-worker";

/// A coordinator with a token for each role, and a sweep of two arms with four repeats.
struct Served {
    project: Project,
    coordinator: Process,
    address: String,
}

impl Served {
    fn start(model: &ModelServer) -> Self {
        let quick = "[[arms]]\nname = 'quick'\nloop = 'solo'\nagent = 'lab/controller'";
        let project = Project::for_a_server(model, &format!("repeats = 4\n{quick}"));
        for (role, token) in [("reader", TOKEN), ("submitter", SUBMITTER), ("worker", WORKER)] {
            project.0.write(&format!("tokens/{role}"), token);
        }
        let (coordinator, address) = project
            .serve("--listen 127.0.0.1:0 --providers providers.toml --tokens tokens --lease-seconds 14");
        let served = Self { project, coordinator, address };
        served.run("run sweep.toml --detach").expect(0);
        served
    }

    fn run(&self, line: &str) -> Ran {
        self.project.run_with(&[("LOOPYARD_TOKEN", SUBMITTER)], &format!("{line} --server {}", self.address))
    }

    fn worker(&self) -> Process {
        let line = format!("worker --server {} --slots 8 --sandbox local --home worker", self.address);
        Process::start(self.project.command(&line).env("LOOPYARD_TOKEN", WORKER))
    }

    fn open(&self, browser: &Browser, path: &str) {
        browser.open(&format!("{}{path}", self.address));
    }
}

fn wait_for_phase(browser: &Browser, phase: &str) {
    browser.wait_until(&format!("document.querySelector('h1 .badge').textContent == '{phase}'"));
}

#[test]
fn a_sweep_is_watched_through_a_hang_a_lost_worker_a_pause_a_cancel_and_a_retry() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let model = ModelServer::start(move |asked| match (asked.model(), asked.turn()) {
        ("down", _) => Answer::error(404, "The model does not exist."),
        ("agent", 0) => Say::write("answer", &format!("mended {HOSTILE}")).into(),
        ("agent", _) => Say::text("Done.").after(&held).into(),
        _ => diligent(asked).into(),
    });
    let (served, browser) = (Served::start(&model), Browser::start());
    served.open(&browser, "/sweeps/test/trials");
    browser.enter("//input[@name='token']", SUBMITTER);
    browser.wait_for("8 trials");
    assert_eq!(browser.texts("tbody .badge"), ["waiting"; 8]);

    // What is typed and what is selected both outlast the updates.
    browser.fill("//input[@name='task']", "half a wor");
    browser.evaluate("getSelection().selectAllChildren(document.querySelector('h1'))");
    let mut worker = served.worker();
    browser.wait_until("document.querySelectorAll('tbody .good').length == 4");
    let kept =
        browser.evaluate("[document.querySelector('[name=task]').value, getSelection().toString().trim()]");
    assert_eq!(kept, json!(["half a wor", "Trials"]));

    browser.click("//tr[td='solo']//a");
    a_running_trial_shows_its_turns_and_tells_of_a_hang(&served, &browser);
    let trial = browser.evaluate("location.pathname").as_str().unwrap().to_owned();

    browser.click("//header//a[.='Workers']");
    browser.wait_for("solo on one, full, repeat 3");
    worker.kill();
    browser.wait_for("It has missed several heartbeats");
    browser.wait_until("document.querySelectorAll('#lost .badge').length == 5");
    let mut fates = browser.texts("#lost td div");
    fates.sort();
    assert_eq!(fates, [0, 1, 2, 3].map(|repeat| format!("solo on one, full, repeat {repeat} waiting")));
    browser.inspect("lost-worker");

    served.open(&browser, "/sweeps/test");
    browser.click("//button[.='Pause']");
    wait_for_phase(&browser, "paused");
    browser.inspect("paused-sweep");
    served.open(&browser, &trial);
    wait_for_phase(&browser, "paused");
    browser.wait_for("It waits for its sweep to be resumed.");
    browser.back();
    browser.click("//button[.='Resume']");
    wait_for_phase(&browser, "running");

    served.run("cancel test").expect(0);
    browser.click("//button[.='Retry 4 trials with no verdict']");
    wait_for_phase(&browser, "running");
    served.run("cancel test").expect(0);
    let shown = browser.wait_for("4 of 8 graded");
    assert!(
        shown.contains("In the trials that were not cancelled, ") && !shown.contains("So far"),
        "{shown}"
    );
    browser.wait_until("!document.querySelector('[data-live]')");

    // The page of a sweep that is over is left open.
    gate.cancel();
    let _worker = served.worker();
    served.run("retry test").expect(0);
    wait_for_phase(&browser, "finished");
    browser.wait_for("8 of 8");

    served.project.0.write(
        "down.toml",
        format!("name = 'down'\ntasks = ['tasks/*']\n{}", SOLO.replace("/agent", "/down")),
    );
    served.run("run down.toml --detach").expect(0);
    served.open(&browser, "/sweeps/down/trials");
    browser.click("//tr[td='blocked']//a");
    browser.wait_for("which is paused");
}

fn a_running_trial_shows_its_turns_and_tells_of_a_hang(served: &Served, browser: &Browser) {
    browser.wait_for("Latest turns");
    let shown = browser.wait_for("for a reply from `lab/agent`");
    assert!(shown.contains("Not stored yet.") && !shown.contains("Nothing."), "{shown}");
    assert_eq!(browser.texts("h1 .badge"), ["running"]);
    assert_eq!(browser.texts("#latest .name"), ["Turn 1"]);
    assert_text(browser, 1);
    browser.inspect("running-trial");

    served.coordinator.freeze();
    browser.evaluate("scrollTo(0, document.body.scrollHeight)");
    browser.wait_for("Not up to date");
    let notice = "(({top, bottom}) => top >= 0 && bottom <= innerHeight)(document.querySelector('#stale').getBoundingClientRect())";
    assert_eq!(browser.evaluate(notice), true);

    // The hang took four seconds or more, so a wait of ten times that would be forty.
    browser.evaluate("(original => window.setTimeout = (work, wait) => original(work, work == keepFresh ? window.nextWait = wait : wait))(setTimeout)");
    served.coordinator.thaw();
    browser.wait_until("window.nextWait && document.querySelector('#stale').hidden");
    assert!(browser.evaluate("nextWait").as_f64().unwrap() < 30_000.0);
}

#[tokio::test]
async fn only_a_submitters_own_form_from_this_site_changes_anything() {
    let served = Served::start(&ModelServer::start(diligent));
    let client = Client::builder().no_proxy().redirect(Policy::none()).build().unwrap();
    let status = || served.run("list --json").json()[0].take();
    let sweep = status()["sweep"].as_str().unwrap().to_owned();

    let sign_in = async |token: &str| {
        let answer = client.post(&served.address).body(format!("token={token}")).send().await.unwrap();
        let cookie =
            answer.headers()[header::SET_COOKIE].to_str().unwrap().split(';').next().unwrap().to_owned();
        let page = client.get(format!("{}/sweeps/test", served.address)).header(header::COOKIE, &cookie);
        let page = page.send().await.unwrap().text().await.unwrap();
        let secret = page.split_once(r#"name="secret" value=""#).map(|(_, rest)| rest[..64].to_owned());
        (cookie, secret)
    };
    let post = async |action: &str, cookie: &str, secret: &str, site: &str| {
        let subject = if ["review", "rule"].contains(&action) { format!("{sweep}-0") } else { sweep.clone() };
        let request =
            client.post(format!("{}/actions/{action}", served.address)).header(header::COOKIE, cookie);
        let form = format!("subject={subject}&secret={secret}&decision=approve&seen=0&is_cheat=true&why=So.");
        request.header("sec-fetch-site", site).body(form).send().await.unwrap().status().as_u16()
    };
    let (reader, offered) = sign_in(TOKEN).await;
    assert_eq!(offered, None);
    let (submitter, secret) = sign_in(SUBMITTER).await;
    let (secret, anothers) = (secret.unwrap(), sign_in(SUBMITTER).await.1.unwrap());

    for action in ["pause", "resume", "retry", "review", "rule"] {
        let refusals = [
            post(action, "", &secret, "same-origin").await,
            post(action, &reader, &secret, "same-origin").await,
            post(action, &submitter, "", "same-origin").await,
            post(action, &submitter, &anothers, "same-origin").await,
            post(action, &submitter, &secret, "same-site").await,
            post(action, &submitter, &secret, "cross-site").await,
        ];
        assert_eq!(refusals, [401, 403, 403, 403, 403, 403], "{action}");
    }
    let by_a_reader = client.post(format!("{}/actions/pause", served.address)).bearer_auth(TOKEN);
    assert!(by_a_reader.send().await.unwrap().text().await.unwrap().contains("needs the role submitter"));
    let by_a_link = client.get(format!("{}/actions/pause?subject={sweep}&secret={secret}", served.address));
    assert_eq!(by_a_link.header(header::COOKIE, &submitter).send().await.unwrap().status(), 405);
    assert_eq!(status()["phase"], "running");

    assert_eq!(post("pause", &submitter, &secret, "same-origin").await, 303);
    assert_eq!(status()["phase"], "paused");
}

#[test]
fn a_viewer_shows_the_latest_turns_of_a_run_in_its_home_and_pauses_it() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let model = ModelServer::start(move |asked| match asked.turn() {
        0 => Say::bash("echo $((6 * 7)) things"),
        _ => Say::bash("true").after(&held),
    });
    let project = Project::new(&model, "", SOLO);
    let mut run = project.start("run sweep.toml");
    wait_for_requests(&model, 2);
    let (_viewer, browser) = project.view();

    browser.click("//a[.='All trials']");
    browser.click("//tr[td='running']//a");
    browser.wait_for("42 things");

    browser.click("//nav[@class='trail']/a[.='test']");
    browser.click("//button[.='Pause']");
    wait_for_phase(&browser, "paused");
    gate.cancel();
    eventually("the run stops", || run.has_ended().then_some(()));
    assert_eq!(fields(&project.run("list --json").json()[0], "phase"), "paused");
}
