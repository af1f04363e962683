//! Many sweeps, many arms and many tasks, all imported.

use loopyard_api::Client;
use loopyard_core::{Money, Row};
use loopyard_testkit::{Browser, ModelServer};
use serde_json::json;

use super::{assert_text, markup};
use crate::project::{Project, diligent};

const TASKS: usize = 130;

/// The results of so many arms. The arm `model-N` solves the first 2N + 2 tasks, less a few on a bad night.
fn results(arms: usize, lost: usize) -> Vec<Row> {
    let row = |arm: usize, task: usize| Row {
        arm: format!("model-{arm}"),
        task: if task == 0 { markup().into() } else { format!("task-{task:03}") },
        success: Some((lost..2 * arm + 2).contains(&task)),
        cost: Some(Money::from_usd(0.01 * (1 + arm + task) as f64).unwrap()),
        ..Row::default()
    };
    (0..arms).flat_map(|arm| (0..TASKS).map(move |task| row(arm, task))).collect()
}

#[tokio::main(flavor = "current_thread")]
async fn import_sixty_sweeps(address: &str) {
    let client = Client::to(address).unwrap();
    let others = (0..57).map(|number| (format!("other-{number}"), results(1, 0)[..1].to_vec()));
    let sweeps = [("nightly".to_owned(), results(2, 0))].into_iter().chain(others);
    for (name, rows) in sweeps.chain([("nightly".into(), results(2, 2)), ("wide".into(), results(59, 0))]) {
        client.import(format!("{:032x}", rand::random::<u128>()), name, rows).await.unwrap();
    }
}

#[test]
fn sixty_sweeps_and_fifty_nine_arms_are_searched_sorted_and_compared() {
    let project = Project::for_a_server(&ModelServer::start(diligent), "");
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0");
    import_sixty_sweeps(&address);
    let browser = Browser::start();

    browser.open(&address);
    two_sweeps_of_one_name_are_compared(&browser);
    browser.open(&format!("{address}/?until=2001-01-01"));
    browser.wait_for("0 sweeps");

    browser.open(&format!("{address}/sweeps/wide"));
    browser.inspect("wide-sweep");
    the_grid_names_a_task_and_leads_to_its_trials(&browser);
    browser.back();
    browser.click("//tbody//a[.='model-1']");
    an_arms_trials_are_filtered_sorted_and_paged(&browser);

    browser.open(&format!("{address}/sweeps/wide"));
    browser.click("//select[@name='arm']/option[.='model-30']");
    browser.click("//button[.='Show the pairs']");
    browser.wait_for("Against model-30");
    assert_eq!(browser.texts("tbody th").len(), 58);
    let row = |arm: &str| browser.texts("tbody tr").into_iter().find(|row| row.starts_with(arm)).unwrap();
    assert!(row("model-58+43.1").ends_with("better") && row("model-0-46.2").ends_with("worse"));
    browser.inspect("pairs");

    let report = project.run(&format!("report wide --format html --server {address}")).expect(0).out;
    browser.open(&format!("file://{}", project.0.write("report.html", report).display()));
    the_file_fits_a_phone(&browser);
}

fn two_sweeps_of_one_name_are_compared(browser: &Browser) {
    browser.wait_for("60 sweeps");
    browser.enter("//input[@name='search']", "NIGHT");
    browser.wait_for("2 sweeps");
    browser.click("//tbody/tr[2]//input[@name='before']");
    browser.click("//tbody/tr[1]//input[@name='after']");
    browser.inspect("found-sweeps");
    browser.click("//button[.='Compare']");

    browser.wait_for("4 flips");
    assert_eq!(browser.texts("#flips .before a"), ["success"; 4]);
    assert_eq!(browser.texts("#flips .after a"), ["failure"; 4]);
    assert_text(browser, 2);
    browser.inspect("comparison");
}

fn the_grid_names_a_task_and_leads_to_its_trials(browser: &Browser) {
    let pointed_at = "(cells => {
        cells.scrollIntoView({block: 'center'});
        const {left, top, width} = cells.getBoundingClientRect();
        return document.elementFromPoint(left + width * 40.5 / 130, top + 5).textContent;
    })(document.querySelector('.wide .cells'))";
    assert_eq!(browser.evaluate(pointed_at), "task-040");

    browser.click("//*[contains(@class, 'wide')]//*[name()='rect'][.='task-040']");
    browser.wait_for("59 trials");
    assert_eq!(browser.texts("tbody th"), ["task-040"; 59]);
}

/// It begins at the trials of `model-1`, whose name is also the start of ten others.
fn an_arms_trials_are_filtered_sorted_and_paged(browser: &Browser) {
    browser.wait_for("1 to 100 of 130 trials");
    browser.click("//option[.='failure']");
    browser.click("//button[.='Filter']");
    browser.wait_for("1 to 100 of 126 trials");

    browser.click("//a[.='Cost']");
    browser.wait_for("Cost ↑");
    browser.click("//a[.='Cost']");
    browser.wait_for("Cost ↓");
    assert_eq!(browser.texts("tbody th")[0], "task-129");
    browser.click("//a[.='Next page']");
    browser.wait_for("101 to 126 of 126 trials");
    assert_eq!(browser.texts("tbody th")[25], "task-004");
    browser.inspect("sorted-trials");
    browser.click("//a[.='Previous page']");
    browser.wait_for("1 to 100 of 126 trials");

    browser.enter("//input[@name='task']", "SK-12");
    browser.wait_for("\n10 trials");
    browser.back();
    browser.wait_for("1 to 100 of 126 trials");
    let form = "['arm', 'task', 'result'].map(name => document.querySelector('form.filters')[name].value)";
    assert_eq!(browser.evaluate(form), json!(["model-1", "", "failure"]));
}

fn the_file_fits_a_phone(browser: &Browser) {
    browser.inspect("wide-html-file");
    browser.resize(390);
    assert!(browser.wait_for("Imported").contains("task-129"));

    let charts = "[...document.querySelectorAll('.chart')].filter(it => it.checkVisibility()).map(it => {
        const {left, right, width} = it.getBoundingClientRect();
        return left >= 0 && right <= 390 && width / it.viewBox.baseVal.width > 0.9;
    })";
    assert_eq!(browser.evaluate(charts), json!([true, true]), "each chart fits, at nearly its own size");

    let scrolled = "(box => {
        box.scrollLeft = 1000;
        return [box.scrollLeft > 0, box.querySelector('tbody th').getBoundingClientRect().left > 0];
    })(document.querySelector('.scroll'))";
    assert_eq!(browser.evaluate(scrolled), json!([true, true]), "a row's name stays in view");
}
