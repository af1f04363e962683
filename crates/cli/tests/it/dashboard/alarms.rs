//! From a schedule's alarm to the trials that raised it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use loopyard_testkit::{Browser, ModelServer, Say, Webhook};

use crate::project::{Project, diligent, fields};

#[test]
fn an_alarm_links_to_its_run_and_each_flipped_task_to_its_trials_and_the_bad_turn() {
    let is_bad_night = Arc::new(AtomicBool::new(false));
    let is_bad = Arc::clone(&is_bad_night);
    let model = ModelServer::start(move |asked| match asked.turn() {
        0 if is_bad.load(SeqCst) => Say::write("answer", "ruined\n"),
        _ => diligent(asked),
    });
    let (project, webhook) = (Project::for_a_server(&model, ""), Webhook::start("127.0.0.1", |_| 200));
    project.number_tasks(14);
    let (_coordinator, address) = project
        .serve(&format!("--listen 127.0.0.1:0 --providers providers.toml --webhook {}", webhook.url()));
    let _worker = project.start(&format!("worker --server {address} --sandbox local --home worker"));
    let run = |line: &str| project.run(&format!("{line} --server {address}"));
    run("schedule add sweep.toml --cron @yearly").expect(0);
    run("schedule trigger test").expect(0);
    is_bad_night.store(true, SeqCst);
    run("schedule trigger test").expect(4);

    let message = webhook.taken(1).remove(0);
    let link = fields(&message["loopyard"], "url");
    assert!(fields(&message, "text").lines().any(|line| line == link), "{message}");

    // The link is the first click of three.
    let browser = Browser::start();
    browser.open(&link);
    assert!(browser.wait_for("Run 2 of test regression").contains("Success fell from 100.00% to 0.00%"));
    assert_eq!(browser.texts("#flips .before a"), ["success"; 14]);
    assert_eq!(browser.texts("#flips .after a"), ["failure"; 14]);
    browser.inspect("alarm");
    browser.click("//tr[th='t9']/td[@class='after']/a");
    browser.click("//summary[starts-with(., 'answer')]//a");
    browser.wait_for("Transcript of solo on t9");
    assert!(browser.texts(".turn[open]")[0].contains("ruined"));

    browser.open(&format!("{address}/schedules?name=test"));
    assert_eq!(browser.texts("#flips tbody th").len(), 14);
    browser.inspect("alarmed-schedule");
    browser.click("//tr[th='t9']//a[.='Side by side']");
    browser.wait_for("Two trials of t9");
    assert_eq!(browser.texts(".added"), ["+mended", "+ruined"]);

    project.run("serve --public-url https://loopyard.example/below").expect(2).says("with no path");
}
