//! A report's figures.

use std::collections::BTreeMap;

use loopyard_core::{Extras, Metric, Query, RaceMetric, Row, Rules};
use loopyard_stats::Interval;
use serde::Serialize;

use crate::{
    AdditionEffect, AgentCorrelation, Aggregator, ArmSummary, Correlation, Effect, Missed, Pair, Placement,
    Savings, SettingSummary, Standings,
    analysis::{aggregator::Closed, arm, group::setting_order, pairing, pairs, stopped},
};

/// What a sweep, or a file of results, shows. Rates run from 0 to 1, and what is unknown is `None`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Report {
    /// The sweep's id, or the file's path.
    pub sweep: String,
    /// The sweep's name.
    pub name: Option<String>,
    /// What the results show, in two or three sentences.
    pub headline: Vec<String>,
    /// What is doubtful about the results that it was given.
    pub warnings: Vec<String>,
    /// How many tasks there are.
    pub tasks: usize,
    /// How many questions there are.
    pub questions: usize,
    /// Whether some result has a verdict for each pass policy.
    pub has_categories: bool,
    /// The rules that its results were scored again by.
    pub rules: Rules,
    /// Each arm in each setting, the best first within a setting.
    pub arms: Vec<ArmSummary>,
    /// How each two arms of a setting differ in their rate.
    pub pairs: Vec<Pair>,
    /// The same for EvoScore.
    pub evoscore_pairs: Vec<Pair>,
    /// The same for the mean reward, if an adaptive sweep compared the arms by that.
    pub reward_pairs: Vec<Pair>,
    /// What each setting's tasks can show, and what they did.
    pub settings: Vec<SettingSummary>,
    /// How each two settings agree.
    pub correlations: Vec<Correlation>,
    /// How each two agents agree on the controllers.
    pub agent_correlations: Vec<AgentCorrelation>,
    /// What answering the questions with no evidence scores, the best first.
    pub shortcuts: Vec<Shortcut>,
    /// What each support changes in the arms that evolve.
    pub effects: Vec<Effect>,
    /// What each skill, MCP server and extra instruction changes.
    pub addition_effects: Vec<AdditionEffect>,
    /// The published sets that its tasks are from, each with its version and commit.
    pub datasets: Vec<String>,
    /// What the answer keys hold and no audit found.
    pub missed_by_all: Vec<Missed>,
    /// What stopping arms early saved, if any were.
    pub savings: Option<Savings>,
    /// Where the arms stand on the sweep's leaderboard, if it has one.
    pub leaderboard: Option<Standings>,
}

/// A way to answer questions that reads no evidence.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Shortcut {
    /// Its name.
    pub shortcut: String,
    /// Its expected accuracy.
    pub accuracy: f64,
}

impl Report {
    /// Sums up some results.
    pub fn new(sweep: String, name: Option<String>, rows: &[Row]) -> Self {
        Self::under(Rules::default(), sweep, name, rows.to_vec())
    }

    /// Sums up some results, scored again by other rules.
    pub fn under(rules: Rules, sweep: String, name: Option<String>, rows: Vec<Row>) -> Self {
        let mut aggregator = Aggregator::new(Query { rules, ..Query::default() });
        rows.into_iter().for_each(|row| aggregator.add(row, &sweep));
        aggregator.report(sweep, name, Extras::default())
    }

    /// The same report with its sweep's standings. Their estimates replace its own, so that an arm has just one.
    pub fn with_standings(mut self, standings: Standings) -> Self {
        let metric = match standings.metric {
            Metric::Reward => RaceMetric::Reward,
            Metric::Evoscore => RaceMetric::Evoscore,
            _ => RaceMetric::Ssr,
        };
        for Placement { arm, score, score_low, score_high, .. } in &standings.newcomers {
            if let Some(arm) = self.arms.iter_mut().find(|it| it.arm == *arm && it.dropped > 0) {
                arm.set_estimate(metric, *score, Interval { low: *score_low, high: *score_high });
            }
        }
        self.leaderboard = Some(standings);
        Self { headline: self.sentences(), ..self }
    }

    /// Whether every trial that was needed has a verdict.
    pub fn is_complete(&self) -> bool {
        self.arms.iter().all(|arm| arm.lacking() == 0)
    }
}

impl Aggregator {
    /// The report on its rows, which are of the sweep or file with this id and name.
    pub fn report(self, sweep: String, name: Option<String>, extras: Extras) -> Report {
        let closed = self.close();
        let (groups, gamma) = (&closed.groups, closed.gamma(0));

        let pairings = pairing::pairings(groups);
        let summaries = groups
            .iter()
            .map(|group| (ArmSummary::of(group, pairings.get(group.arm.as_str()).cloned(), gamma), group));
        let mut ordered: Vec<_> = summaries.collect();
        stopped::add_estimates(&mut ordered, &closed);
        let wrong_stops = stopped::find_wrong_stops(&mut ordered, &closed.queries[0]);
        let raced_on = groups.iter().filter_map(|group| group.raced_on).min().map(Metric::from);
        ordered.sort_by(|(a, _), (b, _)| order(a, b, raced_on));
        let (mut arms, ordered): (Vec<_>, Vec<_>) = ordered.into_iter().unzip();

        let (pairs, evoscore_pairs) = (Pair::of_rates(&ordered), Pair::of_evoscores(&ordered, gamma));
        let reward_pairs =
            if raced_on == Some(Metric::Reward) { Pair::of_rewards(&ordered) } else { Vec::new() };
        let mut settings = Vec::new();
        let alike = ordered.chunk_by(|a, b| (&a.setting, a.is_audit) == (&b.setting, b.is_audit));
        for (arms, groups) in
            arms.chunk_by_mut(|a, b| (&a.setting, a.is_audit) == (&b.setting, b.is_audit)).zip(alike)
        {
            if !groups[0].is_audit {
                arm::rank_by_gamma(arms);
                mark_frontier(arms);
                let ranked_by = groups
                    .iter()
                    .find_map(|group| group.raced_on)
                    .map_or_else(|| pairs::usual_metric(arms), Metric::from);
                let evidence = match ranked_by {
                    Metric::Evoscore => &evoscore_pairs,
                    Metric::Reward => &reward_pairs,
                    _ => &pairs,
                };
                pairs::rank(arms, ranked_by, evidence);
                settings.push(SettingSummary::of(&closed.tasks, groups, &pairs, ranked_by, extras));
            }
        }

        let count = |is_choice: bool| {
            let alike = groups.iter().filter(|group| group.is_choice() == is_choice);
            let mut is_there = vec![false; closed.tasks.len()];
            alike.flat_map(|group| &group.tasks).for_each(|score| is_there[score.task as usize] = true);
            is_there.into_iter().filter(|it| *it).count()
        };
        let report = Report {
            sweep,
            name,
            headline: Vec::new(),
            warnings: [wrong_stops, closed.warnings.clone()].concat(),
            tasks: count(false),
            questions: count(true),
            has_categories: groups.iter().any(|group| group.has_categories),
            rules: closed.queries[0].rules.clone(),
            savings: Savings::of(&arms),
            addition_effects: AdditionEffect::all(groups, &pairs),
            datasets: closed.datasets.iter().cloned().collect(),
            arms,
            pairs,
            evoscore_pairs,
            reward_pairs,
            leaderboard: None,
            settings,
            correlations: Correlation::all(&closed),
            agent_correlations: AgentCorrelation::all(&closed, &pairings),
            shortcuts: shortcuts(&closed),
            effects: Effect::all(groups, gamma),
            missed_by_all: Missed::all(groups),
        };
        Report { headline: report.sentences(), ..report }
    }
}

/// By setting, with the ranked arms first, and of those, the best.
fn order(a: &ArmSummary, b: &ArmSummary, raced_on: Option<Metric>) -> std::cmp::Ordering {
    let rate = |arm: &ArmSummary| arm.ranking_figure(Metric::Ssr).unwrap_or(-1.0);
    let score = |arm: &ArmSummary| {
        let recall = arm.audit.as_ref().and_then(|audit| Some(audit.by_key.as_ref()?.recall?.mean));
        arm.ranking_figure(raced_on.unwrap_or(Metric::Evoscore)).or(recall).unwrap_or(f64::MIN)
    };
    let kind = |arm: &ArmSummary| (arm.is_audit, !arm.is_winner, arm.dropped > 0, arm.role);
    let by_kind = (setting_order(&a.setting), kind(a)).cmp(&(setting_order(&b.setting), kind(b)));
    by_kind.then(score(b).total_cmp(&score(a))).then(rate(b).total_cmp(&rate(a))).then(a.arm.cmp(&b.arm))
}

/// A baseline is free and may know the answer, so it has no place on the frontier.
fn mark_frontier(arms: &mut [ArmSummary]) {
    let point = |arm: &ArmSummary| {
        arm.cost_per_trial_usd.zip(arm.ssr).filter(|_| !arm.is_baseline() && arm.dropped == 0)
    };
    let mut points: Vec<_> =
        (0..arms.len()).filter_map(|index| Some((point(&arms[index])?, index))).collect();
    points.sort_by(|(a, _), (b, _)| a.0.total_cmp(&b.0).then(b.1.total_cmp(&a.1)));

    let mut best: Option<(f64, f64)> = None;
    for (point, index) in points {
        let is_on = best.is_none_or(|best| point.1 > best.1 || point == best);
        arms[index].on_frontier = Some(is_on);
        best = best.filter(|_| !is_on).or(Some(point));
    }
}

/// Each shortcut's mean over the questions.
fn shortcuts(closed: &Closed) -> Vec<Shortcut> {
    let mut sums = BTreeMap::<&str, f64>::new();
    for (name, chance) in closed.shortcuts.values().flatten() {
        *sums.entry(name).or_default() += chance;
    }
    let mean = |(name, sum): (&str, f64)| Shortcut {
        shortcut: name.into(),
        accuracy: sum / closed.shortcuts.len() as f64,
    };
    let mut all: Vec<_> = sums.into_iter().map(mean).collect();
    all.sort_by(|a, b| b.accuracy.total_cmp(&a.accuracy));
    all
}
