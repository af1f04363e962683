//! A guess at what a sweep costs, for arms whose like has never been run.

use std::collections::BTreeMap;

use loopyard_audit::{Audit, PlanText, Project, estimate, is_audit, method_of};
use loopyard_core::{Arm, Method, Money, Plan, Usage};
use loopyard_store::Blobs;

/// What the rough cost assumes of each role in a stage: a short and a long stage's turns.
const AGENT_TURNS: [u32; 2] = [10, 60];
const OTHER_TURNS: [u32; 2] = [2, 20];

/// And of each role in each round of an arm that evolves. The short end has a quarter of its rounds.
const ROUND_TURNS: [u32; 2] = [5, 30];

/// It also assumes a first prompt of so many tokens, which each turn lengthens, and so long a reply.
const FIRST_PROMPT_TOKENS: u64 = 3000;
const TOKENS_ADDED_A_TURN: u64 = 1000;
const REPLY_TOKENS: u64 = 400;

/// And of a question: a short and a long prompt, in tokens.
const QUESTION_TOKENS: [u64; 2] = [3000, 30_000];

/// The low and the high cost of all of each arm's trials, if its models have prices.
pub(super) async fn costs(plan: &Plan, blobs: &Blobs) -> anyhow::Result<Vec<Option<[f64; 2]>>> {
    let (audits, answerers) = (audit_costs(plan, blobs).await?, plan.answerers());
    let selections = plan
        .tasks
        .iter()
        .flat_map(|task| plan.settings.iter().filter_map(|setting| task.select_stages(*setting)));
    let stages: Vec<_> = selections.map(|selection| selection.stages.len() as u64).collect();

    let of_arm = |(index, arm): (usize, &Arm)| {
        let questions = if answerers.contains(&index) { plan.questions.len() } else { 0 };
        let cost = |end: usize| {
            let of_tasks = stages.iter().map(|stages| rough_cost(arm, *stages, end));
            let once: Money = match audits.get(&index) {
                Some(each) => each.iter().map(|cost| Some((*cost)?[end])).sum::<Option<_>>()?,
                None => of_tasks.chain((0..questions).map(|_| question_cost(arm, end))).sum::<Option<_>>()?,
            };
            Some((once * plan.repeats.into()).usd())
        };
        Some([cost(0)?, cost(1)?])
    };
    Ok(plan.arms.iter().enumerate().map(of_arm).collect())
}

/// What those costs rest on, as the end of a sentence.
pub(super) fn assumptions(plan: &Plan) -> String {
    let ([fewest, most], [shortest, longest]) = (AGENT_TURNS, QUESTION_TOKENS);
    let mut words = "list prices with no caching".to_owned();
    if plan.arms.iter().all(is_audit) {
        words += ", the real size of each task's code and plan, and replies of a usual length";
    } else if !plan.tasks.is_empty() {
        words += &format!(
            ", every stage run, and {fewest} to {most} of the agent's turns in each, within the limits"
        );
    }
    if plan.arms.iter().any(|arm| arm.loop_name == "evolve") {
        let [fewest, most] = ROUND_TURNS;
        words +=
            &format!(" (in `evolve`, {fewest} to {most} turns a role, in a quarter to all of the rounds)");
    }
    if !plan.questions.is_empty() {
        words += &format!(", and {shortest} to {longest} tokens a question");
    }
    words
}

/// For each arm of the loop `audit`, by its index: the low and the high cost of each task, if it is known.
type AuditCosts = BTreeMap<usize, Vec<Option<[Money; 2]>>>;

async fn audit_costs(plan: &Plan, blobs: &Blobs) -> anyhow::Result<AuditCosts> {
    let mut costs = AuditCosts::new();
    let audits = || plan.arms.iter().enumerate().filter(|(_, arm)| is_audit(arm));
    for (task, key) in
        plan.tasks.iter().filter_map(|task| Some((task, task.key()?))).filter(|_| audits().count() > 0)
    {
        let (project, answers) = (
            Project::survey(&blobs.get_tree([task.workspace.blob]).await?, None),
            blobs.get_json(key).await?,
        );
        let text = PlanText::of(&task.stages, &[], key);
        for (index, arm) in audits() {
            let method = method_of(arm).unwrap_or(Method::USUAL);
            let audit = Audit { method, arm, project: &project, plan: &text, has_author: false, seed: key };
            costs.entry(index).or_default().push(estimate(audit, Some(&answers))?.cost);
        }
    }
    Ok(costs)
}

fn question_cost(arm: &Arm, end: usize) -> Option<Money> {
    let usage = Usage { input: QUESTION_TOKENS[end], output: REPLY_TOKENS, ..Usage::default() };
    Some(arm.controller()?.price.as_ref()?.listed(usage))
}

/// The cost of one trial of so many stages, at the short (0) or the long (1) end of what is assumed.
fn rough_cost(arm: &Arm, stages: u64, end: usize) -> Option<Money> {
    let mut stage = Money::ZERO;
    for (role, model) in arm.models.iter().filter(|(role, _)| *role != "summariser") {
        let turns = match role.as_str() {
            _ if arm.is_tested_each_round() => ROUND_TURNS[end],
            Arm::AGENT => AGENT_TURNS[end].min(arm.limits.turns),
            _ => OTHER_TURNS[end],
        };
        let usage = |turn| Usage {
            input: FIRST_PROMPT_TOKENS + turn * TOKENS_ADDED_A_TURN,
            output: REPLY_TOKENS,
            ..Usage::default()
        };
        let price = model.price.as_ref()?;
        stage += (0..u64::from(turns)).map(|turn| price.listed(usage(turn))).sum();
    }
    let stages = if arm.is_tested_each_round() {
        [arm.limits.rounds.div_ceil(4), arm.limits.rounds][end].into()
    } else {
        stages
    };
    Some(arm.limits.cost.map_or(stage * stages, |limit| limit.min(stage * stages)))
}
