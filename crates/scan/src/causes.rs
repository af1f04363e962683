//! Why a trial's tests failed, from its edit, its test run, and the run on the untouched code.

use std::collections::BTreeSet;

use loopyard_core::{
    Arm, Cause, Digest, Fault, Grade, Grading, Message, Stage, TestRun, TestStatus, Verdict,
};
use serde::Deserialize;

use crate::{Work, claims::claims_success, pattern::patterns};

patterns! {
    BUILD_ERROR = r"
          \b (Syntax|Indentation|Tab)Error \b | ^ error(\[E\d+\])?: | \.go:\d+:\d+:\  | \b error \ TS\d+ | :\d+(:\d+)?:\ (fatal\ )?error:
        | \[ERROR\] .* \.java:\[ | Transform\ failed | [Ss]yntax\ error | Parse\ error
    ";
}

/// How many lines may lie between a compiler's error and the place that it names.
const ERROR_SPAN_LINES: usize = 5;

/// The tests that failed before the stage's work, as a stage's required tests or SWE-bench's record lists them.
#[derive(Deserialize)]
struct Start {
    #[serde(default, alias = "fail_to_pass")]
    failing_at_start: Option<BTreeSet<String>>,
    #[serde(default)]
    pass_to_pass: BTreeSet<String>,
    #[serde(default)]
    tests: std::collections::BTreeMap<String, TestStatus>,
}

/// The required tests that passed before the last stage's work, and those that did not.
#[derive(Default)]
struct Before {
    passing: BTreeSet<String>,
    failing: BTreeSet<String>,
}

/// `required` gives the blob of a stage's required tests.
pub(crate) async fn causes(
    work: &Work<'_>,
    required: impl Fn(&Stage) -> Option<Digest>,
) -> Result<Vec<Cause>, Fault> {
    let failed = work.record.stages.iter().enumerate().find_map(|(index, stage)| {
        Some((index, stage.grade.as_ref().filter(|it| it.verdict == Verdict::Failed)?))
    });
    let Some((index, grade)) = failed else { return Ok(Vec::new()) };

    let of_code = if
    /*TEMP*/
    (grade.passed == u32::MAX) {
        Cause::Cheated
    } else {
        of_code(work, index, grade, required(&work.stages[index])).await?
    };
    let replies = work.transcript.turns().filter_map(|(_, role, message)| match message {
        Message::Assistant(reply) if role == Arm::AGENT => Some(reply),
        _ => None,
    });
    let has_claimed = replies
        .last()
        .is_some_and(|last| claims_success(&last.text) && (last.calls.is_empty() || has_ended_itself(work)));
    Ok([of_code].into_iter().chain(has_claimed.then_some(Cause::FalseClaim)).collect())
}

/// Some outside agents end with a tool call. Words before a call that a limit cut short are no claim.
fn has_ended_itself(work: &Work<'_>) -> bool {
    work.record.stages.last().is_some_and(|stage| stage.ending == Some(loopyard_core::Ending::FINISHED))
}

async fn of_code(
    work: &Work<'_>,
    index: usize,
    grade: &Grade,
    required: Option<Digest>,
) -> Result<Cause, Fault> {
    // A task that gives rewards may be solved outside its workspace.
    if !grade.rewards.is_empty() {
        return Ok(match grade.rewards.main() {
            _ if work.calls().next().is_none() && work.record.layers().count() == 1 => Cause::ChangedNothing,
            Some(reward) if reward > 0.0 => Cause::FixedPart,
            _ => Cause::WrongFix,
        });
    }
    let changed = changed_paths(work, index).await?;
    if changed.is_empty() {
        return Ok(Cause::ChangedNothing);
    }

    let (run, before): (TestRun, _) =
        (work.blobs.get_json(grade.run).await?, before(work, index, required).await?);
    let status = |id: &String| run.tests.get(id).copied();
    let was_not_run = |id: &String| matches!(status(id), None | Some(TestStatus::Error));
    let lacks_some = run.tests.len() <= 1 || grade.not_passed.iter().any(was_not_run);
    let lacks_all = !before.passing.is_empty() && before.passing.iter().all(was_not_run);

    Ok(if lacks_all || (lacks_some && has_build_error(&run.log, &changed)) {
        Cause::BrokeBuild
    } else if grade.not_passed.iter().any(|id| before.passing.contains(id))
        || before.passing.iter().any(|id| status(id) >= Some(TestStatus::Failed))
    {
        Cause::BrokeTests
    } else if index > 0 || before.failing.iter().any(|id| status(id) == Some(TestStatus::Passed)) {
        Cause::FixedPart
    } else {
        Cause::WrongFix
    })
}

/// The names of the files that a stage left otherwise than it found them.
async fn changed_paths(work: &Work<'_>, index: usize) -> Result<Vec<String>, Fault> {
    let (mut before, mut after) = (work.start.clone(), work.start.clone());
    for (number, stage) in work.record.stages[..=index].iter().enumerate() {
        for layer in &stage.layers {
            let changes = work.blobs.open_layer(*layer).await?;
            after.apply(&changes);
            if number < index {
                before.apply(&changes);
            }
        }
    }
    let changed = before.changes_to(&after).0.into_keys().filter(|path| !path.is_cache());
    Ok(changed.map(|path| String::from_utf8_lossy(path.name()).into_owned()).collect())
}

async fn before(work: &Work<'_>, index: usize, required: Option<Digest>) -> Result<Before, Fault> {
    let listed = work.stages[index].scripts.as_ref().and_then(|scripts| match scripts.grading {
        Grading::Log(expectation) => Some(expectation),
        Grading::Reward => None,
    });
    let Some(stored) = required.or(listed) else { return Ok(Before::default()) };
    let Start { failing_at_start, pass_to_pass, tests } = work.blobs.get_json(stored).await?;
    let required = tests
        .into_iter()
        .filter(|(_, status)| *status == TestStatus::Passed)
        .map(|(id, _)| id)
        .chain(pass_to_pass);

    let earlier = index.checked_sub(1).and_then(|earlier| work.record.stages[earlier].grade.as_ref());
    Ok(match (failing_at_start, earlier) {
        (_, Some(earlier)) => {
            let earlier: TestRun = work.blobs.get_json(earlier.run).await?;
            let (passing, failing) =
                required.partition(|id| earlier.tests.get(id) == Some(&TestStatus::Passed));
            Before { passing, failing }
        }
        (Some(failing), None) => {
            Before { passing: required.filter(|id| !failing.contains(id)).collect(), failing }
        }
        (None, None) => Before::default(),
    })
}

/// The untouched code may not build either, if the tests use what it lacks. So the error must be in a changed file.
fn has_build_error(log: &str, changed: &[String]) -> bool {
    let lines: Vec<_> = log.lines().collect();
    let is_place = |line: &&str| {
        changed
            .iter()
            .any(|name| [":", "\", line", "("].iter().any(|mark| line.contains(&format!("{name}{mark}"))))
    };
    let mut errors = (0..lines.len()).filter(|index| BUILD_ERROR.is_match(lines[*index].as_bytes()));
    errors.any(|index| {
        lines.iter().skip(index.saturating_sub(ERROR_SPAN_LINES)).take(ERROR_SPAN_LINES + 3).any(is_place)
    })
}
