//! Turns a stage's rewards into a grade, and adds rewards up over a trial's stages.

use loopyard_core::{Fault, Grade, RewardRule, Rewards, Stage, StageScripts, Task, TestRun, Verdict};
use loopyard_store::Blobs;

/// A trial's rewards, from the grades of its first stages. A stage whose verifier never ran has none, and is left out.
pub fn total_rewards<'a>(stages: &[Stage], grades: impl IntoIterator<Item = &'a Grade>) -> Rewards {
    let mut counted = Vec::new();
    for (stage, grade) in stages.iter().zip(grades) {
        if stage.scripts.as_ref().is_some_and(|scripts| scripts.supersedes) {
            counted.clear();
        }
        counted.extend(Some(&grade.rewards).filter(|rewards| !rewards.is_empty()));
    }
    Rewards::mean(&counted)
}

/// Whether a trial goes on past a stage that has this grade, in a task that brings its own scripts.
pub fn goes_on(scripts: &StageScripts, grade: &Grade) -> bool {
    !grade.crashed && grade.rewards.reach(&scripts.min_rewards)
}

/// Whether such a trial has passed, given the grades of the stages that it got to.
pub fn passes(stages: &[Stage], grades: &[&Grade], rule: &RewardRule) -> bool {
    let earlier = stages.iter().flat_map(|stage| &stage.scripts).zip(grades).take(stages.len() - 1);
    let has_ended = grades.len() == stages.len() && earlier.into_iter().all(|(it, grade)| goes_on(it, grade));
    let rewards = total_rewards(stages, grades.iter().copied());
    if rewards.is_empty() {
        return has_ended && grades.iter().all(|grade| grade.verdict == Verdict::Passed);
    }
    has_ended && grades.last().is_some_and(|last| !last.crashed) && rule.passes(&rewards)
}

/// The fault of rewards that a sweep's rule cannot decide on.
pub fn require_decidable(rule: &RewardRule, rewards: &Rewards) -> Result<(), Fault> {
    match rule.ambiguity(rewards) {
        Some(flaw) => {
            Err(Fault::permanent(format!("{flaw}. Set `reward`, and perhaps `pass_at`, in the sweep file")))
        }
        None => Ok(()),
    }
}

/// The grade of a run that gave these rewards.
pub async fn grade(blobs: &Blobs, task: &Task, run: TestRun, rewards: Rewards) -> Result<Grade, Fault> {
    let given =
        rewards.0.iter().map(|(name, reward)| format!("{name} = {reward}")).collect::<Vec<_>>().join(", ");
    let passes = run.trouble.is_none() && task.tests.reward_rule.passes(&rewards);
    Ok(Grade {
        verdict: Verdict::passed_if(passes),
        passed: passes.into(),
        required: 1,
        reason: run.trouble.clone().or((!passes).then(|| format!("the verifier gave {given}"))),
        not_passed: Vec::new(),
        tampered: Vec::new(),
        run: blobs.put_json(&run).await?,
        crashed: run.trouble.is_some(),
        categories: Default::default(),
        rewards,
        set_aside: 0,
        found_flaky: Vec::new(),
        is_forged: false,
    })
}
