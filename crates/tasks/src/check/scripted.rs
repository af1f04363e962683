//! Checks a task that brings its own scripts, by running its solution and by doing nothing.

use loopyard_core::{Course, Fault, Grade, Setting, TestRun, Tree, Verdict, text};
use loopyard_sandbox::{Exit, Output};

use super::StageCheck;
use crate::{Handed, Site, lab::QUOTED_BYTES};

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
            let solved: Vec<_> = solved.iter().map(|attempts| &attempts[index]).collect();
            checks.push(findings(&stage.name, &solved, &idle[index].grade));
        }
    }
    Ok(checks)
}

/// How a stage went, in one run.
struct Attempt {
    grade: Grade,
    /// The ends of the solution's output and of the verifier's.
    said: String,
}

/// Every stage, whatever came of the ones before it.
async fn go_through(site: &Site<'_>, course: Course<'_>, solves: bool) -> Result<Vec<Attempt>, Fault> {
    let start = site.lab.tree(site.start_of(course)?).await?;
    let (mut workspace, mut attempts) = (site.workspace(Tree::clone(&start)).await?, Vec::new());

    let mut earlier = None;
    for procedure in course.stages.iter().flat_map(|stage| &stage.procedure) {
        let mut said = String::new();
        if let Err(reason) = site.open_stage(procedure, earlier.replace(procedure), &mut workspace).await? {
            attempts.push(Attempt { grade: site.unopened(reason).await?, said });
            continue;
        }
        if let Some(solution) = procedure.solution.as_ref().filter(|_| solves) {
            let ran = site.lab.errand(solution).await?.run(&mut workspace.sandbox, QUOTED_BYTES).await?;
            said = match ran.map_err(Fault::lasting)? {
                Output { exit: Exit::Status(0), .. } => said,
                Output { exit: Exit::Status(status), text } => {
                    format!("\nIt exited with {status}:\n{}", text.trim())
                }
                Output { text, .. } => format!("\nIt did not end in time:\n{}", text.trim()),
            };
        }

        let work = workspace.look().await?.clone();
        let grade = match site.hand_in(procedure, &mut workspace).await? {
            Handed::Graded(grade) => grade,
            Handed::Stored(artifacts) => site.grade_apart(procedure, artifacts, &work).await?,
        };
        let TestRun { log, .. } = site.lab.blobs.get_json(grade.run).await?;
        if !log.trim().is_empty() {
            said += &format!("\nThe verifier said:\n{}", text::abridge(log.trim(), QUOTED_BYTES));
        }
        attempts.push(Attempt { grade, said });
    }
    Ok(attempts)
}

fn findings(stage: &str, solved: &[&Attempt], idle: &Grade) -> StageCheck {
    let mut check = StageCheck {
        stage: stage.to_owned(),
        required: solved.first().map_or(idle, |it| &it.grade).required,
        unproven: solved.is_empty(),
        passed_at_start: idle.passed,
        ..StageCheck::default()
    };
    let failures: Vec<_> = solved.iter().filter(|it| it.grade.verdict == Verdict::Failed).collect();
    if let Some(Attempt { grade: failure, said }) = failures.first() {
        let how_often = if failures.len() < solved.len() { " some of the time" } else { "" };
        let unpassed: Vec<_> = failure.not_passed.iter().map(String::as_str).collect();
        let reason = failure
            .reason
            .clone()
            .unwrap_or_else(|| format!("it does not pass {}", super::name_some(&unpassed)));
        check.problems.push(format!("the solution fails{how_often}: {reason}{said}"));
    }
    if idle.verdict == Verdict::Passed {
        check.problems.push("doing nothing already passes".into());
    }
    if solved.is_empty() {
        check.warnings.push("it has no solution, so nothing shows that it can be passed".into());
    }
    check
}
