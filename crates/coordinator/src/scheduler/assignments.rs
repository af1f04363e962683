//! Gathers what a worker needs to do one job.

use loopyard_core::{
    Assignment, Catalog, Job, LeaseId, Plan, QuestionWork, Setting, Subject, TaskNeeds, Testing, TrialWork,
    Work,
};

use crate::state::{Readiness, Sweep};

/// Returns nothing for a trial whose task is not prepared.
pub(super) fn assignment(sweep: &Sweep, catalog: &Catalog, lease: LeaseId, job: Job) -> Option<Assignment> {
    let plan = &sweep.plan;
    let work = match job {
        Job::Prepare(task) => Work::Prepare {
            task: Box::new(plan.tasks[task as usize].clone()),
            needs: task_needs(plan, plan.settings.clone()),
        },
        Job::Trial(trial) => trial_work(sweep, trial, Work::Trial)?,
        Job::Grade(trial) => trial_work(sweep, trial, Work::Regrade)?,
    };

    let arm = job.trial().map(|trial| &plan.arms[sweep.grid.cell(trial).arm]);
    let judge = plan.judge.as_ref().filter(|_| work.task().is_some_and(|task| task.tests.judge.is_some()));
    let models = arm.iter().flat_map(|arm| arm.models.values()).chain(judge);
    let providers = models.filter_map(|model| catalog.providers.get_key_value(&model.provider));

    Some(Assignment {
        lease,
        job,
        work,
        providers: providers.map(|(name, provider)| (name.clone(), provider.clone())).collect(),
        judge: judge.cloned(),
        budgeted: sweep.controls.budget.is_some(),
        priority: sweep.controls.priority,
    })
}

/// `kind` says what to do with a trial of a task. A question is always asked.
fn trial_work(sweep: &Sweep, trial: u64, kind: fn(Box<TrialWork>) -> Work) -> Option<Work> {
    let plan = &sweep.plan;
    let cell = sweep.grid.cell(trial);
    let arm = plan.arms[cell.arm].clone();

    let (task, origin) = match cell.subject {
        Subject::Task(task) => (task, None),
        Subject::Fork { fork, task } => (task, plan.forks[fork].origin(cell.arm)),
        Subject::Question(question) => {
            let question = plan.questions[question].clone();
            return Some(Work::Question(Box::new(QuestionWork { setting: cell.setting, question, arm })));
        }
    };
    let Readiness::Ready(prepared) = &sweep.tasks[task] else { return None };
    let begun = sweep.begun.get(&trial);

    Some(kind(Box::new(TrialWork {
        task: plan.tasks[task].clone(),
        arm,
        setting: cell.setting,
        repeat: cell.repeat,
        seed: plan.seed,
        prepared: prepared.clone(),
        needs: task_needs(plan, vec![cell.setting]),
        origin,
        record: begun.and_then(|begun| begun.record),
        review: begun.and_then(|begun| begun.review.clone()),
        flaky: sweep.flaky.tests_of(task),
        grader_version: plan.grader_version,
    })))
}

fn task_needs(plan: &Plan, settings: Vec<Setting>) -> TaskNeeds {
    let is_used = |testing| plan.arms.iter().any(|arm| arm.traits().testing == testing);
    TaskNeeds {
        settings,
        tests_each_stage: is_used(Testing::EachStage),
        tests_each_round: is_used(Testing::EachRound),
        keep_unsound: plan.keep_unsound,
    }
}
