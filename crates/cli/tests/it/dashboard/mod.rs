//! The dashboard, in a real Chromium.

mod alarms;
mod cheats;
mod failures;
mod lists;
mod live;
mod rounds;

use loopyard_testkit::{Browser, ModelServer, Process, Say, eventually};
use reqwest::{Client, StatusCode, header};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::project::{FIX_COMMAND, Project, SOLO, diligent, providers, role};

const TOKEN: &str = "the-token-of-a-reader";

/// Markup, a terminal's escape and a formula, each of which would show if it were obeyed.
const HOSTILE: &str = "=1+1<img id=planted src=x></pre><script>window.planted=1</script>[a](b)\u{1b}[31m";

/// Checks that the page has the hostile markup as text, at least so often, and has obeyed none of it.
#[track_caller]
pub(crate) fn assert_text(browser: &Browser, times: usize) {
    let shown = browser.texts("body").concat();
    assert!(shown.matches(markup()).count() >= times && !shown.contains('\u{1b}'), "{shown}");
    let is_inert = "window.planted === undefined && !document.querySelector('img, [id*=planted]')";
    assert_eq!(browser.evaluate(is_inert), true);
}

/// The same without its escape, as a name may be. A sweep refuses a name with a control character.
pub(crate) fn markup() -> &'static str {
    HOSTILE.split('\u{1b}').next().unwrap()
}

#[test]
fn a_live_sweep_is_followed_from_its_leaderboard_to_a_rounds_diff() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let model = ModelServer::start(move |asked| match (role(asked), asked.model(), asked.turn()) {
        ("controller", "controller", 0) => Say::contract("advance", "Mend it now.").after(&held),
        ("controller", ..) => Say::contract("stop", ""),
        ("reporter", ..) => Say::report("[E1]"),
        _ if asked.last().contains("Mend it now.") => Say::bash(FIX_COMMAND),
        _ => Say::text("Handing back."),
    });
    let project = Project::for_a_server(&model, "");
    project.add_task("two");
    let arms =
        "[[arms]]\nloop = 'controlled'\nagent = 'lab/agent'\ncontroller = ['lab/controller', 'lab/agent']";
    project.0.write("sweep.toml", format!("name = 'test'\ntasks = ['tasks/*']\nrepeats = 2\n{arms}"));
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let _worker = project.start(&format!("worker --server {address} --slots 8"));

    let browser = Browser::start();
    browser.open(&address);
    browser.wait_for("There is none yet");
    project.run(&format!("run sweep.toml --detach --server {address}")).expect(0);
    browser.wait_for("4 of 8");
    browser.inspect("sweeps");

    browser.click("//a[.='Workers']");
    browser.wait_for("lab/controller on two");
    browser.inspect("workers");

    browser.click("//a[.='Sweeps']");
    browser.click("//a[.='test']");
    browser.wait_for("So far");
    browser.inspect("live-sweep");

    // The page catches up where it is, and keeps the keyboard's place.
    browser.evaluate("window.stayed = document.querySelector('main .links a').focus() ?? true");
    gate.cancel();
    browser.wait_for("lab/controller has the highest success rate, 100.0%");
    eventually("the page is no longer live", || {
        (browser.evaluate("!!document.querySelector('[data-live]')") == false).then_some(())
    });
    assert_eq!(
        browser.evaluate("[window.stayed, document.activeElement.innerText]"),
        json!([true, "All trials"])
    );
    browser.inspect("sweep");

    browser.click("//tbody//a[contains(., 'lab/controller')]");
    browser.wait_for("4 trials");
    assert_eq!(browser.texts("tbody .badge"), ["success"; 4]);
    browser.inspect("trials");

    browser.enter("//tbody//a[.='two']", "");
    browser.wait_for("The whole transcript");
    browser.inspect("trial");

    browser.click("//a[.='Round 1']");
    assert!(browser.wait_for("Round 1 of").contains("Nothing."));
    assert!(
        browser
            .evaluate("document.querySelector('.facts').innerText")
            .as_str()
            .unwrap()
            .contains("Mend it now.")
    );
    browser.click("//a[.='Next round']");
    browser.wait_for("Round 2 of");
    assert!(browser.texts(".turn")[0].contains("Mend it now."));
    let changed =
        browser.evaluate("[...document.querySelectorAll('.removed, .added')].map(it => it.innerText)");
    assert_eq!(changed, json!(["-broken", "+mended"]));
    browser.inspect("round");
}

#[test]
fn names_transcripts_diffs_and_test_output_stay_text_everywhere() {
    let model = ModelServer::start(|asked| match asked.turn() {
        0 => Say::write("<b id=planted>", HOSTILE),
        _ => Say::text(HOSTILE),
    });
    let name = markup();
    let project = Project::new(&model, "", &SOLO.replace("name = 'solo'", &format!("name = '{name}'")));
    project.0.write("tasks/one/grading/check.sh", format!("echo '{HOSTILE}'; grep -q mended answer"));
    let trial = project.only_row()["trial"].as_str().unwrap().to_owned();

    let (_viewer, browser) = project.view();
    let is_text = |times| assert_text(&browser, times);
    is_text(1);
    let origin = browser.evaluate("origin").as_str().unwrap().to_owned();
    for (page, times) in [("", 4), ("/rounds/1", 6), ("/transcript", 4)] {
        browser.open(&format!("{origin}/trials/{trial}{page}"));
        is_text(times);
    }
    browser.inspect("transcript");
    assert!(!project.run(&format!("show {trial}")).says(name).out.contains('\u{1b}'));

    let row = |arm, task, cost| json!({"arm": format!("{HOSTILE}{arm}"), "task": format!("{HOSTILE}{task}"), "success": arm == task, "cost_usd": cost});
    project.0.write(
        "test.jsonl",
        [row(0, 0, 1), row(0, 1, 2), row(1, 0, 3), row(1, 1, 5)].map(|row| format!("{row}\n")).concat(),
    );
    for command in ["report test.jsonl", "compare test.jsonl test.jsonl"] {
        let print = |format: &str| project.run(&format!("{command} --format {format}")).expect(0).out;
        assert!(print("table").contains(name) && !print("table").contains('\u{1b}'));
        assert!(
            print("md").contains(r"\<script\>")
                && !["<script", "[a](b)", "\u{1b}"]
                    .iter()
                    .any(|it| print("md").replace(r"\<", "").contains(it))
        );

        browser.open(&format!("file://{}", project.0.write("report.html", print("html")).display()));
        is_text(2);
    }
    assert!(
        project
            .run("report test.jsonl --format csv")
            .out
            .lines()
            .skip(1)
            .all(|line| line.starts_with("'=1+1") && !line.contains('\u{1b}'))
    );

    let imported = project.run("import test.jsonl --json").expect(0).json();
    for page in ["", "/trials"] {
        browser.open(&format!("{origin}/sweeps/{}{page}", imported["sweep"].as_str().unwrap()));
        is_text(4);
    }
}

/// A coordinator of one finished trial, with a reader's token and a worker's.
fn guarded() -> (Project, Process, String) {
    let model = ModelServer::start(diligent);
    let project = Project::new(&model, "", SOLO);
    project.run("run sweep.toml").expect(0);
    project.0.write("providers.toml", providers(&model.url()));
    project.0.write("tokens/reader", TOKEN);
    project.0.write("tokens/worker", "the-token-of-a-worker");
    let (coordinator, address) =
        project.serve("--listen 127.0.0.1:0 --providers providers.toml --tokens tokens");
    (project, coordinator, address)
}

#[test]
fn a_reader_signs_in_and_out_and_loses_the_pages_with_the_token() {
    let ((project, _coordinator, address), browser) = (guarded(), Browser::start());
    let sign_in = |token| browser.enter("//input[@name='token']", token);

    browser.open(&format!("{address}/sweeps/test"));
    sign_in("the-token-of-a-worker");
    browser.wait_for("may not read results");
    browser.inspect("sign-in");
    sign_in(TOKEN);
    browser.wait_for("success rate of solo");
    assert_eq!(browser.evaluate("document.cookie"), "");

    browser.click("//button[.='Sign out']");
    sign_in(TOKEN);
    browser.wait_for("Trials done");

    project.0.write("tokens/reader", "another-token-altogether");
    browser.wait_for("Give a token");

    // A mistake in the file keeps no token alive, and a token that is put back brings back no sign-in.
    let is_known = |token| {
        project.run_with(&[("LOOPYARD_TOKEN", token)], &format!("list --server {address}")).status == 0
    };
    let set_token = |written: &str, is_valid: bool| {
        project.0.write("tokens/reader", written);
        eventually("the tokens are read again", || (is_known(TOKEN) == is_valid).then_some(()));
    };
    set_token(TOKEN, true);
    sign_in(TOKEN);
    browser.wait_for("Trials done");
    browser.open("about:blank");
    set_token("revoked", false);
    assert!(is_known_to_be_a_worker(&project, &address));
    set_token(TOKEN, true);
    browser.open(&address);
    assert_eq!(browser.texts("h1"), ["Sign in"]);
}

fn is_known_to_be_a_worker(project: &Project, address: &str) -> bool {
    let token = [("LOOPYARD_TOKEN", "the-token-of-a-worker")];
    project.run_with(&token, &format!("list --server {address}")).err.contains("the token has worker")
}

#[tokio::test]
async fn every_page_needs_a_token_and_mistakes_get_their_status() {
    let (project, _coordinator, address) = guarded();
    let (client, rows) = (Client::builder().no_proxy().build().unwrap(), project.rows(""));
    let trial = format!("/trials/{}", rows[0]["trial"].as_str().unwrap());
    let status = async |path: &str, token| {
        client.get(format!("{address}{path}")).bearer_auth(token).send().await.unwrap().status().as_u16()
    };

    for (path, expected) in [
        ("/", 200),
        ("/workers", 200),
        ("/sweeps/test", 200),
        ("/sweeps/test/trials?result=failure&from=18446744073709551615", 200),
        ("/sweeps/test/state", 200),
        ("/sweeps/test/search?pattern=(", 200),
        ("/compare?before=test&after=test", 200),
        ("/compare?before=test", 400),
        ("/compare/trials?a=7&b=8", 400),
        ("/?since=yesterday", 400),
        (&format!("{trial}/diff"), 200),
        (&format!("{trial}/tests"), 200),
        (&format!("{trial}/transcript?turn=4000000000"), 200),
        (&trial, 200),
        (&format!("{trial}/transcript"), 200),
        (&format!("{trial}/rounds/1"), 200),
        (&format!("{trial}/rounds/2"), 404),
        ("/trials/7", 404),
        ("/sweeps/nothing", 404),
        ("/sweeps/test?gamma=-1", 400),
        ("/sweeps/test/trials?stop=soon", 400),
    ] {
        assert_eq!(
            [status(path, TOKEN).await, status(path, "the-token-of-a-worker").await],
            [expected, 401],
            "{path}"
        );
    }
}

#[tokio::test]
async fn without_tokens_another_site_can_neither_read_a_page_nor_make_a_call() {
    let project = Project::for_a_server(&ModelServer::start(diligent), "");
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0");
    let client = Client::builder().no_proxy().build().unwrap();

    let rebound = client.get(&address).header(header::HOST, "other.example").send().await.unwrap();
    let call = client.post(format!("{address}/loopyard.v1.SweepService/ListSweeps")).body(vec![0; 5]);
    let posted = call.header(header::CONTENT_TYPE, "application/grpc").send().await.unwrap();

    assert_eq!([rebound.status(), posted.status()], [StatusCode::FORBIDDEN, StatusCode::NOT_FOUND]);
    let forged = client.post(format!("{address}/actions/pause")).body("subject=0123456789ab&secret=guess");
    assert_eq!(forged.send().await.unwrap().status(), StatusCode::FORBIDDEN);
    project.run("view --listen 0.0.0.0:0").expect(2).says("--tokens");
}
