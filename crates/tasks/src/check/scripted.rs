//! Checks a task that brings its own scripts, by running its solution and by doing nothing.

use loopyard_core::{Course, Fault, Grade, Setting, Tree, Verdict};

use super::StageCheck;
use crate::{Handed, Site};

pub(super) async fn check(site: &Site<'_>, runs: u32) -> Result<Vec<StageCheck>, Fault> {
    let mut checks = Vec::new();
    for course in [Setting::Full, Setting::Slice].into_iter().filter_map(|setting| site.task.course(setting))
    {
        let idle = go_through(site, course, false).await?;
        let mut solved = Vec::new();
        for _ in (0..runs).filter(|_| course.stages.iter().all(|stage| stage.is_solved())) {
            solved.push(go_through(site, course, true).await?);
        }
        for (index, stage) in course.stages.iter().enumerate() {
            let solved: Vec<_> = solved.iter().map(|grades| &grades[index]).collect();
            checks.push(findings(&stage.name, &solved, &idle[index]));
        }
    }
    Ok(checks)
}

/// The grade of every stage, whatever came of the ones before it.
async fn go_through(site: &Site<'_>, course: Course<'_>, solves: bool) -> Result<Vec<Grade>, Fault> {
    let start = site.lab.tree(site.start_of(course)?).await?;
    let (mut workspace, mut grades) = (site.workspace(Tree::clone(&start)).await?, Vec::new());

    for procedure in course.stages.iter().flat_map(|stage| &stage.procedure) {
        if let Err(reason) = site.open_stage(procedure, &mut workspace).await? {
            grades.push(site.unopened(reason).await?);
            continue;
        }
        if let Some(solution) = procedure.solution.as_ref().filter(|_| solves) {
            site.lab.errand(solution).await?.run(&mut workspace.sandbox, 0).await?.map_err(Fault::lasting)?;
        }
        let work = workspace.look().await?.clone();
        grades.push(match site.hand_in(procedure, &mut workspace).await? {
            Handed::Graded(grade) => grade,
            Handed::Stored(artifacts) => site.grade_apart(procedure, artifacts, &work).await?,
        });
    }
    Ok(grades)
}

fn findings(stage: &str, solved: &[&Grade], idle: &Grade) -> StageCheck {
    let mut check = StageCheck {
        stage: stage.to_owned(),
        required: solved.first().unwrap_or(&idle).required,
        passed_at_start: idle.passed,
        ..StageCheck::default()
    };
    let failures: Vec<_> = solved.iter().filter(|grade| grade.verdict == Verdict::Failed).collect();
    if let Some(failure) = failures.first() {
        let how_often = if failures.len() < solved.len() { " some of the time" } else { "" };
        let unpassed: Vec<_> = failure.not_passed.iter().map(String::as_str).collect();
        let reason = failure
            .reason
            .clone()
            .unwrap_or_else(|| format!("it does not pass {}", super::name_some(&unpassed)));
        check.problems.push(format!("the solution fails{how_often}: {reason}"));
    }
    if idle.verdict == Verdict::Passed {
        check.problems.push("doing nothing already passes".into());
    }
    if solved.is_empty() {
        check.warnings.push("it has no solution, so nothing shows that it can be passed".into());
    }
    check
}
