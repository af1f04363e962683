//! Expanding and naming arms.

use std::num::NonZeroU32;

use loopyard_core::Grid;
use loopyard_plan::Overrides;

use crate::{IDLE, LAB, names, read, read_with};

#[tokio::test]
async fn lists_cross_and_each_arm_is_named_by_what_varies() {
    let sweep = read(&format!(
        "{LAB}[limits]\nturns = 9\nrounds = 7\n\
         [models.gpt-high]\nmodel = 'openai/gpt-5.5'\nparams = {{ reasoning_effort = 'high' }}\n\
         [[arms]]\nloop = 'controlled'\nagent = 'lab/org/qwen'\ncontroller = ['gpt-high', 'anthropic/claude-opus-4-8']\n\
         prompts.controller = ['terse.md', 'thorough.md']\nlimits.rounds = 3\n"
    ))
    .await;

    assert_eq!(
        names(&sweep),
        [
            "gpt-high+terse",
            "gpt-high+thorough",
            "anthropic/claude-opus-4-8+terse",
            "anthropic/claude-opus-4-8+thorough"
        ]
    );
    let arm = &sweep.plan.arms[1];
    assert_eq!(
        (arm.prompts["controller"].as_str(), arm.limits.turns, arm.limits.rounds),
        ("Be thorough.", 9, 3)
    );
    assert_eq!(
        (&arm.models["reporter"], arm.models["agent"].id.as_str()),
        (&arm.models["agent"], "org/qwen")
    );

    let controller = &arm.models["controller"];
    assert_eq!(
        (controller.name().as_str(), controller.params["reasoning_effort"].as_str()),
        ("openai/gpt-5.5", Some("high"))
    );
    assert_eq!(controller.price.as_ref().unwrap().rates.input.usd(), 5e-6);
}

#[tokio::test]
async fn names_that_would_collide_say_more() {
    let arm = |name| format!("[[arms]]\nloop = '{name}'\nagent = ['lab/a']\n");

    let sweep = read(&format!(
        "{LAB}{IDLE}{}{}[[arms]]\nname = 'mine'\nloop = 'solo'\nagent = ['lab/b']",
        arm("solo"),
        arm("fixed")
    ))
    .await;

    assert_eq!(names(&sweep), ["idle", "solo:lab/a", "fixed:lab/a", "mine:lab/b"]);
}

#[tokio::test]
async fn flags_narrow_and_override_the_file() {
    let overrides = Overrides {
        models: vec!["lab/new".into()],
        arms: vec!["id*".into()],
        tasks: vec!["t*".into()],
        repeats: NonZeroU32::new(5),
        labels: vec![("team".into(), "b".into())],
        ..Overrides::default()
    };
    let text = format!(
        "repeats = 2\nlabels = {{ team = 'a', kept = 'yes' }}\n{LAB}{IDLE}[[arms]]\nloop = 'solo'\nagent = 'lab/old'"
    );

    let sweep = read_with(&text, &overrides).await.unwrap();

    assert_eq!((names(&sweep), Grid::new(&sweep.plan).trials()), (vec!["idle", "lab/new"], 10));
    assert_eq!(sweep.controls.labels.values().collect::<Vec<_>>(), ["yes", "b"]);
}

#[tokio::test]
async fn trials_go_by_repeat_then_seeded_task_then_arm() {
    let order = async |seed: u32| {
        let plan = read(&format!("seed = {seed}\nrepeats = 2\n{IDLE}{IDLE}name = 'again'")).await.plan;
        let grid = Grid::new(&plan);
        (0..grid.trials())
            .map(|index| grid.cell(index))
            .map(|cell| (cell.repeat, cell.subject.task().unwrap(), cell.arm))
            .collect::<Vec<_>>()
    };

    let mut first_tasks = Vec::new();
    for seed in 0..8 {
        let order = order(seed).await;
        let (a, b) = (order[0].1, 1 - order[0].1);
        assert_eq!(
            order,
            [(0, a, 0), (0, a, 1), (0, b, 0), (0, b, 1), (1, a, 0), (1, a, 1), (1, b, 0), (1, b, 1)]
        );
        first_tasks.push(a);
    }
    assert!(first_tasks.contains(&0) && first_tasks.contains(&1));
}
