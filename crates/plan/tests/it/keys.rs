//! What makes two sweeps' trials the same.

use loopyard_core::{Grid, Setting};
use loopyard_plan::{Operator, builtin_catalog};

use crate::{IDLE, LAB, TASKS, project, read, read_in};

const SOLO: &str = "[[arms]]\nname = 'a'\nloop = 'solo'\nagent = 'lab/m'\n";

#[tokio::test]
async fn addresses_prices_budgets_labels_and_order_change_no_trial() {
    let before = read(&format!("{LAB}{IDLE}{SOLO}")).await.plan;
    let after = read(&format!(
        "concurrency = 9\nbudget_usd = 1\nlabels.a = 'b'\n{}[models.'lab/m']\nprice = {{ input = 1, output = 2 }}\n{SOLO}{IDLE}",
        LAB.replace(":1/", ":2/")
    ))
    .await
    .plan;

    assert_eq!(after.differences(&before), [""; 0]);
    assert_eq!(before.trial_key(Grid::new(&before).cell(1)), after.trial_key(Grid::new(&after).cell(0)));
}

#[tokio::test]
async fn whatever_can_change_an_outcome_changes_the_key_and_is_named() {
    let before = read(&format!("{LAB}{SOLO}")).await.plan;

    for (text, difference) in [
        (format!("{LAB}{SOLO}prompts.agent = 'terse.md'"), "the prompts of the arm `a` changed"),
        (format!("{LAB}{SOLO}limits.time = 5"), "the limits of the arm `a` changed"),
        (format!("{LAB}{SOLO}one_tool_call = true"), "the options of the arm `a` changed"),
        (format!("{LAB}{SOLO}[models.'lab/m']\nparams.top_p = 1"), "the models of the arm `a` changed"),
        (format!("seed = 2\n{LAB}{SOLO}"), "the seed changed"),
    ] {
        let after = read(&text).await.plan;
        let cell = Grid::new(&before).cell(0);

        assert_eq!(after.differences(&before), [difference]);
        assert_ne!(after.trial_key(cell), before.trial_key(cell), "{difference}");
    }
}

#[tokio::test]
async fn grading_is_hashed_apart_from_the_work() {
    let folder = project();
    let plan = async || {
        read_in(&folder, &format!("{TASKS}{IDLE}"), &Default::default(), Operator::User(builtin_catalog()))
            .await
            .unwrap()
            .plan
    };
    let before = plan().await;
    folder.write("é [1]/tasks/one/grading/test_more.py", "");
    let after = plan().await;

    assert_eq!(after.differences(&before), ["the tests or solution of the task `one` changed"]);
    assert_eq!(after.tasks[0].work_key(Setting::Full), before.tasks[0].work_key(Setting::Full));
    assert_ne!(after.tasks[0].hash(Setting::Full), before.tasks[0].hash(Setting::Full));
}

/// Stored sweeps are resumed and compared by these, so they may change only with a migration.
#[tokio::test]
async fn keys_are_the_same_in_every_release() {
    let plan = read(&format!("{LAB}{SOLO}prompts.agent = 'terse.md'")).await.plan;
    let cell = Grid::new(&plan).cell(0);

    assert_eq!(
        format!(
            "{} {:.16} {:.16}",
            cell.subject.task().unwrap(),
            plan.trial_key(cell),
            plan.tasks[0].hash(Setting::Full)
        ),
        "0 d9e3855cde593416 bbbc751c2c42ee75"
    );
}
