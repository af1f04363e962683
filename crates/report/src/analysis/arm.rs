//! The figures of one arm in one setting.

use std::collections::BTreeMap;

use loopyard_core::{AgentErrorCounts, Cause, Metric, Money, RaceMetric, Role, Stop};
use loopyard_stats::{
    Cluster, Interval, MOST_UNGRADED, mean, mean_interval, mean_rate, pass_all, pass_at, rate_interval,
    ratio_interval,
};
use serde::Serialize;

use crate::{
    AuditSummary, Behaviour, EvolutionMetrics, Figure, Pairing, TIE,
    analysis::{
        evolution::{AtGamma, Runs},
        figure::ends,
        group::{Group, TaskScore},
    },
};

/// pass@k is given for each k up to this, and for the number of repeats.
const MOST_TRIES: u32 = 10;

/// One arm in one setting.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ArmSummary {
    /// The arm's name.
    pub arm: String,
    /// The setting.
    pub setting: String,
    /// What it is a group of, if the trials were grouped by more than their arm.
    pub keys: BTreeMap<String, String>,
    /// Set if the arm is not ranked.
    pub role: Option<Role>,
    /// Whether it is a baseline, if the results tell.
    pub calls_model: Option<bool>,
    /// All its trials.
    pub trials: u64,
    /// Those with a verdict. The rate and the costs are of these alone.
    pub graded: u64,
    /// The share that is graded.
    pub coverage: f64,
    /// Strict successes.
    pub successes: u64,
    /// The strict success rate: the mean over tasks of each task's rate. In `choice`, the accuracy.
    pub ssr: Option<f64>,
    /// The lower end of its 95% interval.
    pub ssr_low: Option<f64>,
    /// The upper end.
    pub ssr_high: Option<f64>,
    /// The same mean for the trials whose tests passed, however their work ended.
    pub resolved_rate: Option<f64>,
    /// The lower end of its 95% interval.
    pub resolved_rate_low: Option<f64>,
    /// The upper end.
    pub resolved_rate_high: Option<f64>,
    /// Its place among the setting's ranked arms, from 1. Equals share one.
    pub rank: Option<usize>,
    /// The best place that it could have, since only so many arms are shown to be better.
    pub rank_low: Option<usize>,
    /// The worst.
    pub rank_high: Option<usize>,
    /// The rate if every ungraded trial had failed.
    pub ssr_worst: f64,
    /// The rate if every ungraded trial had succeeded.
    pub ssr_best: f64,
    /// The mean, over the tasks that give rewards, of each one's mean reward.
    pub mean_reward: Option<Figure>,
    /// How many trials ended for each reason.
    pub stops: BTreeMap<Stop, u64>,
    /// How many graded trials were no success, by cause: `failed` if the work did, and else the stop.
    pub failures: BTreeMap<String, u64>,
    /// What went wrong on the way, in all its graded trials.
    #[serde(rename = "mishaps")]
    pub agent_errors: Option<AgentErrorCounts>,
    /// In `choice`, the share of the graded answers that cannot be read.
    pub invalid_rate: Option<f64>,
    /// The lower end of its 95% interval.
    pub invalid_rate_low: Option<f64>,
    /// The upper end.
    pub invalid_rate_high: Option<f64>,
    /// What more tries at a task are worth, if it has repeats.
    pub tries: Vec<Tries>,
    /// How many tasks were solved 0, 1, … K times, of those with a verdict for all K repeats.
    pub stability: Vec<u64>,
    /// How it kept its code, if it evolves.
    #[serde(flatten)]
    pub evolution: EvolutionMetrics,
    /// Whether its loop is `audit`, which no test judges. Its success is to miss nothing in a key.
    pub is_audit: bool,
    /// What its trials' audits found.
    pub audit: Option<AuditSummary>,
    /// How its controller behaved.
    pub behaviour: Option<Behaviour>,
    /// Its place among controllers and agents, if there are several agents.
    pub pairing: Option<Pairing>,
    /// The mean cost of a trial at list price, by role.
    pub cost_by_role_usd: BTreeMap<String, Option<f64>>,
    /// The mean cost of a trial at list price.
    pub cost_per_trial_usd: Option<f64>,
    /// The lower end of its 95% interval.
    pub cost_per_trial_low_usd: Option<f64>,
    /// The upper end.
    pub cost_per_trial_high_usd: Option<f64>,
    /// The whole cost at list price, over the successes.
    pub cost_per_success_usd: Option<f64>,
    /// The lower end of its 95% interval.
    pub cost_per_success_low_usd: Option<f64>,
    /// The upper end.
    pub cost_per_success_high_usd: Option<f64>,
    /// Successes a dollar, if it cost anything.
    pub successes_per_usd: Option<f64>,
    /// The lower end of its 95% interval.
    pub successes_per_usd_low: Option<f64>,
    /// The upper end.
    pub successes_per_usd_high: Option<f64>,
    /// Whether no other arm of the setting was seen to be both as cheap and as good, and better in one.
    pub on_frontier: Option<bool>,
    /// What was really spent, on ungraded trials too.
    pub billed_usd: Option<f64>,
    /// Calls that `billed_usd` leaves out, because their charge is unknown.
    pub unpriced_calls: u64,
    /// Trials whose agent changed a protected path.
    pub tampered: u64,
    /// How many trials had each exception.
    pub exceptions: BTreeMap<String, u64>,
    /// The trials that were never run, since the arm was stopped early. With any, it has no rank and is in no pair.
    pub dropped: u64,
    /// If it was stopped early: the rate that it would have had on all its tasks. `ssr` is of those that it met.
    pub estimated_ssr: Option<f64>,
    /// The lower end of its 95% interval, which allows for the order of the tasks and for the stopping.
    pub estimated_ssr_low: Option<f64>,
    /// The upper end.
    pub estimated_ssr_high: Option<f64>,
    /// The same of its mean reward.
    pub estimated_reward: Option<f64>,
    /// The lower end of its 95% interval.
    pub estimated_reward_low: Option<f64>,
    /// The upper end.
    pub estimated_reward_high: Option<f64>,
    /// The same of its EvoScore.
    pub estimated_evoscore: Option<f64>,
    /// The lower end of its 95% interval.
    pub estimated_evoscore_low: Option<f64>,
    /// The upper end.
    pub estimated_evoscore_high: Option<f64>,
    /// Whether it was stopped because it is one of the best.
    pub is_winner: bool,
    /// The successes that have a flag, and that no person has ruled on.
    pub flagged_successes: u64,
    /// The success rate if those count as failures.
    pub unflagged_ssr: Option<f64>,
    /// The trials that a person has ruled to be cheats. They already count as failures.
    pub ruled_cheats: u64,
    /// How many graded trials have each flag.
    pub flags: BTreeMap<String, u64>,
    /// How many have each cause of failure. One trial may have several.
    pub causes: BTreeMap<Cause, u64>,
}

/// What k tries at a task are worth, over the tasks that have so many verdicts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Tries {
    /// How many.
    pub k: u32,
    /// pass@k: the chance that at least one succeeds.
    pub pass_at_k: Figure,
    /// pass^k: the chance that all do.
    pub pass_all_k: Figure,
}

impl ArmSummary {
    /// Its own figures. Those that depend on the other arms are left unknown.
    pub(crate) fn of(group: &Group, pairing: Option<Pairing>, gamma: f64) -> Self {
        let clusters: Vec<_> = group.graded().map(|task| task.graded).collect();
        let sum =
            |count: fn(&TaskScore) -> u32| group.tasks.iter().map(|task| u64::from(count(task))).sum::<u64>();
        let (graded, successes) = (sum(|task| task.graded.trials), sum(|task| task.graded.successes));
        let trials = graded + sum(|task| task.ungraded);

        let (ssr_low, ssr_high) = ends(rate_interval(&clusters));
        let resolved = group.graded().map(|task| Some(Cluster { successes: task.resolved?, ..task.graded }));
        let resolved: Vec<_> = resolved.collect::<Option<_>>().unwrap_or_default();
        let (resolved_rate_low, resolved_rate_high) = ends(rate_interval(&resolved));
        let [per_trial, per_success] =
            [|task: &TaskScore| task.graded.trials, |task: &TaskScore| task.graded.successes]
                .map(|count| cost_per(group, count));
        let invalid = invalid_rate(group);
        let is_free = |cost: &Figure| cost.mean == 0.0;

        Self {
            arm: group.arm.clone(),
            setting: group.setting.clone(),
            keys: group.keys.clone(),
            role: group.role,
            calls_model: group.calls_model,
            trials,
            graded,
            dropped: group.dropped(),
            estimated_ssr: None,
            estimated_ssr_low: None,
            estimated_ssr_high: None,
            estimated_reward: None,
            estimated_reward_low: None,
            estimated_reward_high: None,
            estimated_evoscore: None,
            estimated_evoscore_low: None,
            estimated_evoscore_high: None,
            is_winner: group.is_winner && !group.pools_arms,
            coverage: graded as f64 / trials as f64,
            successes,
            ssr: mean_rate(clusters.iter().copied()),
            ssr_low,
            ssr_high,
            resolved_rate: mean_rate(resolved.iter().copied()),
            resolved_rate_low,
            resolved_rate_high,
            rank: None,
            rank_low: None,
            rank_high: None,
            ssr_worst: rate_if_ungraded(group, false),
            ssr_best: rate_if_ungraded(group, true),
            mean_reward: mean_reward(group),
            stops: group.stops.clone(),
            failures: group.failures.clone(),
            agent_errors: group.agent_errors,
            invalid_rate: invalid.map(|it| it.mean),
            invalid_rate_low: invalid.and_then(|it| it.low),
            invalid_rate_high: invalid.and_then(|it| it.high),
            // Two arms' trials of a task are not two tries at it.
            tries: if group.pools_arms { Vec::new() } else { tries(&clusters) },
            stability: stability(group),
            evolution: EvolutionMetrics::of(&Runs::of(group), gamma),
            is_audit: group.is_audit,
            audit: AuditSummary::of(group),
            behaviour: group.behaviour,
            pairing,
            cost_by_role_usd: (group.cost_by_role.iter())
                .map(|(role, cost)| (role.clone(), cost.map(|cost| cost.usd() / graded as f64)))
                .collect(),
            cost_per_trial_usd: per_trial.map(|it| it.mean),
            cost_per_trial_low_usd: per_trial.and_then(|it| it.low),
            cost_per_trial_high_usd: per_trial.and_then(|it| it.high),
            cost_per_success_usd: per_success.map(|it| it.mean),
            cost_per_success_low_usd: per_success.and_then(|it| it.low),
            cost_per_success_high_usd: per_success.and_then(|it| it.high),
            successes_per_usd: per_trial
                .filter(|it| !is_free(it))
                .map(|it| successes as f64 / (it.mean * graded as f64)),
            successes_per_usd_low: per_success.and_then(|it| it.high).map(f64::recip),
            successes_per_usd_high: per_success.and_then(|it| it.low).map(f64::recip),
            on_frontier: None,
            billed_usd: group.billed.map(Money::usd),
            unpriced_calls: group.unpriced_calls,
            tampered: group.tampered,
            flagged_successes: sum(|task| task.flagged),
            unflagged_ssr: mean_rate(
                group
                    .graded()
                    .map(|task| Cluster { successes: task.graded.successes - task.flagged, ..task.graded }),
            ),
            ruled_cheats: group.ruled_cheats,
            flags: group.flags.clone(),
            causes: group.causes.clone(),
            exceptions: group.exceptions.clone(),
        }
    }

    /// Its figure by a metric that arms are ranked by. If it was stopped early, that is the estimate.
    pub(crate) fn ranking_figure(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Evoscore => self.estimated_evoscore.or(self.evolution.evoscore),
            Metric::Reward => self.estimated_reward.or(self.mean_reward.map(|reward| reward.mean)),
            _ => self.estimated_ssr.or(self.ssr),
        }
    }

    /// The interval of its estimate, if it has one.
    pub(crate) fn estimated_range(&self, metric: RaceMetric) -> Option<[f64; 2]> {
        Some(match metric {
            RaceMetric::Ssr => [self.estimated_ssr_low?, self.estimated_ssr_high?],
            RaceMetric::Reward => [self.estimated_reward_low?, self.estimated_reward_high?],
            RaceMetric::Evoscore => [self.estimated_evoscore_low?, self.estimated_evoscore_high?],
        })
    }

    /// Whether it is a group of several arms, of which some were stopped early. Its best arms then have the most
    /// trials, so its figures are too good, and it has no estimate.
    pub(crate) fn mixes_stopped_arms(&self) -> bool {
        self.dropped > 0 && self.graded > 0 && self.estimated_ssr.is_none()
    }

    /// Takes the estimate of what it would have had on all its tasks.
    pub(crate) fn set_estimate(&mut self, metric: RaceMetric, mean: f64, Interval { low, high }: Interval) {
        let fields = match metric {
            RaceMetric::Ssr => {
                [&mut self.estimated_ssr, &mut self.estimated_ssr_low, &mut self.estimated_ssr_high]
            }
            RaceMetric::Reward => {
                [&mut self.estimated_reward, &mut self.estimated_reward_low, &mut self.estimated_reward_high]
            }
            RaceMetric::Evoscore => [
                &mut self.estimated_evoscore,
                &mut self.estimated_evoscore_low,
                &mut self.estimated_evoscore_high,
            ],
        };
        fields.into_iter().zip([mean, low, high]).for_each(|(field, value)| *field = Some(value));
    }

    /// Whether so many trials lack a verdict that it may be failing in a way that no rate shows.
    pub fn has_too_many_ungraded(&self) -> bool {
        self.lacking() as f64 > MOST_UNGRADED * (self.trials - self.dropped) as f64
    }

    /// How many trials should have a verdict, and have none.
    pub(crate) fn lacking(&self) -> u64 {
        self.trials.saturating_sub(self.graded + self.dropped)
    }

    /// Whether it calls no model, and so says nothing of any.
    pub(crate) fn is_baseline(&self) -> bool {
        self.calls_model == Some(false) && !self.is_audit
    }
}

/// The graded trials' cost, over some count of them.
fn cost_per(group: &Group, count: fn(&TaskScore) -> u32) -> Option<Figure> {
    let cost = group.graded().map(|task| task.cost).sum::<Option<Money>>()?;
    let terms: Vec<_> =
        group.graded().filter_map(|task| Some((task.cost?.usd(), f64::from(count(task))))).collect();
    let total: f64 = terms.iter().map(|(_, count)| count).sum();
    (total > 0.0).then(|| Figure::new(cost.usd() / total, ratio_interval(&terms)))
}

fn mean_reward(group: &Group) -> Option<Figure> {
    let mut means: Vec<_> = group.mean_rewards().map(|(_, reward)| reward).collect();
    means.sort_by(f64::total_cmp);

    // Rewards that lie from 0 to 1 are taken to be of that range.
    let floor = if *means.first()? >= 0.0 { 0.0 } else { f64::MIN };
    let ceiling = if floor == 0.0 && *means.last()? <= 1.0 { 1.0 } else { f64::MAX };
    let interval =
        mean_interval(&means).map(|it| Interval { low: it.low.max(floor), high: it.high.min(ceiling) });
    let (low, high) = ends(interval);
    Some(Figure { mean: mean(&means)?, low, high })
}

fn invalid_rate(group: &Group) -> Option<Figure> {
    let tasks: Vec<_> =
        group.graded().map(|task| Cluster { successes: task.violations, ..task.graded }).collect();
    let [invalid, all] = [|it: &Cluster| it.successes, |it: &Cluster| it.trials]
        .map(|count| tasks.iter().map(count).map(f64::from).sum::<f64>());
    (group.is_choice() && all > 0.0 && !group.stops.is_empty())
        .then(|| Figure::new(invalid / all, rate_interval(&tasks)))
}

fn tries(tasks: &[Cluster]) -> Vec<Tries> {
    let repeats =
        tasks.iter().map(|task| task.trials).max().filter(|repeats| *repeats > 1).unwrap_or_default();
    let of = |k| {
        let [pass_at_k, pass_all_k] =
            [pass_at(tasks, k)?, pass_all(tasks, k)?].map(|(chance, interval)| Figure::new(chance, interval));
        Some(Tries { k, pass_at_k, pass_all_k })
    };
    (1..=repeats).filter(|k| *k <= MOST_TRIES || *k == repeats).filter_map(of).collect()
}

fn stability(group: &Group) -> Vec<u64> {
    let repeats = group.tasks.iter().map(|task| task.graded.trials + task.ungraded).max().unwrap_or_default();
    let mut counts = vec![0; repeats as usize + 1];
    for task in group.tasks.iter().filter(|task| task.graded.trials == repeats) {
        counts[task.graded.successes as usize] += 1;
    }
    counts
}

fn rate_if_ungraded(group: &Group, succeeded: bool) -> f64 {
    let filled = group.tasks.iter().map(|TaskScore { graded, ungraded, .. }| Cluster {
        successes: graded.successes + if succeeded { *ungraded } else { 0 },
        trials: graded.trials + ungraded,
    });
    mean_rate(filled).unwrap_or_default()
}

/// Ranks one setting's arms at each γ. A baseline has no rank, since `history` knows the answer.
pub(crate) fn rank_by_gamma(arms: &mut [ArmSummary]) {
    let is_ranked = |arm: &ArmSummary| arm.calls_model != Some(false) && arm.dropped == 0;
    let ranked = || arms.iter().filter(|arm| is_ranked(arm));
    let all: Vec<AtGamma> = ranked().flat_map(|arm| arm.evolution.by_gamma.clone()).collect();

    let ranked = arms.iter_mut().filter(|arm| is_ranked(arm));
    for at in ranked.flat_map(|arm| &mut arm.evolution.by_gamma) {
        let better = all.iter().filter(|other| other.gamma == at.gamma && other.evoscore > at.evoscore + TIE);
        at.rank = Some(1 + better.count());
    }
}
