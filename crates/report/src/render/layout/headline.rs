//! The two or three sentences that a report opens with.

use std::collections::HashSet;

use loopyard_core::{Metric, Stop, text};

use super::some_of;
use crate::{ArmSummary, Pair, Report, SettingSummary, analysis::pairs::MAX_ARMS};

/// Two arms that share less than this part of the tasks may differ by which ones they met.
const LEAST_SHARED: f64 = 0.8;

/// How many of the arms that the leader beats are named.
const NAMED_ARMS: usize = 3;
const NAMED_WINNERS: usize = 10;

impl Report {
    /// They are about the last setting that has results, which is the one that runs most of a task.
    pub(crate) fn sentences(&self) -> Vec<String> {
        let Some(setting) = self.settings.iter().rfind(|setting| setting.tasks > 0) else {
            return self.best_method().or(Some("No trial has a verdict yet.".into())).into_iter().collect();
        };
        if let Some(standings) = self.leaderboard.as_ref().filter(|it| !it.newcomers.is_empty()) {
            return standings.sentences();
        }
        if let Some(winners) = self.winners(&setting.setting) {
            return vec![winners];
        }
        let arms: Vec<_> = self
            .arms
            .iter()
            .filter(|arm| arm.setting == setting.setting && !arm.is_audit && arm.dropped == 0)
            .collect();
        let reach = self
            .unevenness(setting, &arms)
            .or_else(|| if setting.ranked_by == Metric::Reward { None } else { reach(setting, &self.pairs) });
        [self.leader(setting, &arms), reach, self.agreement().or_else(|| best_value(&arms))]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The arms that were stopped as the best of a setting. The race has not put them in order.
    fn winners(&self, setting: &str) -> Option<String> {
        let winners = self.arms.iter().filter(|arm| arm.setting == setting && arm.is_winner);
        let names: Vec<_> = winners.map(|arm| arm.arm.clone()).collect();
        let (verb, order) =
            if names.len() == 1 { ("is", "") } else { ("are", " It did not decide their order.") };
        (!names.is_empty()).then(|| {
            let names = some_of(&names, NAMED_WINNERS);
            format!("{names} {verb} among the best on these tasks, and the sweep stopped once that was known.{order}")
        })
    }

    /// Whether some trials were cancelled, and none is still to come.
    fn was_cancelled(&self) -> bool {
        let stopped = |arm: &ArmSummary, stop| arm.stops.get(&stop).copied().unwrap_or_default();
        let ungraded = |arm| [Stop::Cancelled, Stop::Error, Stop::Invalid].map(|stop| stopped(arm, stop));
        self.arms.iter().any(|arm| stopped(arm, Stop::Cancelled) > 0)
            && self.arms.iter().all(|arm| arm.lacking() <= ungraded(arm).iter().sum())
    }

    fn leader(&self, setting: &SettingSummary, arms: &[&ArmSummary]) -> Option<String> {
        let leader = arms.iter().find(|arm| arm.rank == Some(1)).or(arms.first())?;
        let (measure, pairs) = match (setting.ranked_by, setting.is_choice()) {
            (Metric::Evoscore, _) => ("EvoScore", &self.evoscore_pairs),
            (Metric::Reward, _) => ("mean reward", &self.reward_pairs),
            (_, true) => ("accuracy", &self.pairs),
            (_, false) => ("success rate", &self.pairs),
        };
        let figure_of = |arm: &ArmSummary| match setting.ranked_by {
            metric @ (Metric::Evoscore | Metric::Reward) => {
                Some(format!("{:.3}", arm.ranking_figure(metric)?))
            }
            _ => rate(arm),
        };
        let figure = figure_of(leader)?;
        let opening = match (self.is_complete(), self.settings.len() > 1) {
            (true, false) => String::new(),
            (true, true) => format!("In {}, ", setting.setting),
            (false, false) if self.was_cancelled() => "In the trials that were not cancelled, ".into(),
            (false, true) if self.was_cancelled() => {
                format!("In the trials of {} that were not cancelled, ", setting.setting)
            }
            (false, false) => "So far, ".into(),
            (false, true) => format!("So far in {}, ", setting.setting),
        };

        let score = |arm: &ArmSummary| arm.ranking_figure(setting.ranked_by);
        let rivals =
            arms.iter().filter(|arm| arm.rank.is_none() && !arm.is_baseline() && arm.arm != leader.arm);
        let best = rivals
            .filter(|arm| score(arm) >= score(leader))
            .max_by(|a, b| score(a).unwrap_or_default().total_cmp(&score(b).unwrap_or_default()));
        let (preface, opening) = match best.and_then(|arm| Some((arm, figure_of(arm)?))) {
            Some((arm, figure)) => {
                let verb = if score(arm) > score(leader) { "has" } else { "shares" };
                (
                    format!(
                        "{opening}{}, which is not ranked, {verb} the highest {measure}, {figure}. ",
                        arm.arm
                    ),
                    String::new(),
                )
            }
            None => (String::new(), opening),
        };
        let is_outdone = arms.iter().any(|arm| arm.rank.is_none() && score(arm) >= score(leader));
        let among = if is_outdone { format!(" of the ranked {}s", self.noun()) } else { String::new() };

        let name = &leader.arm;
        let ranks = || arms.iter().filter_map(|arm| arm.rank);
        let claim = match (ranks().count(), ranks().filter(|rank| *rank == 1).count()) {
            (0 | 1, _) if opening.is_empty() => format!("The {measure} of {name} is {figure}"),
            (0 | 1, _) => format!("{opening}the {measure} of {name} is {figure}"),
            (_, 1) => format!("{opening}{name} has the highest {measure}{among}, {figure}"),
            (_, tied) => format!(
                "{opening}{name} shares the highest {measure}{among}, {figure}, with {}",
                text::count(tied - 1, "other")
            ),
        };
        Some(format!("{preface}{claim}{}.", self.standing(leader, arms, pairs)))
    }

    /// What some of the report's pairs show of a setting's leader, as the end of a sentence.
    fn standing(&self, leader: &ArmSummary, arms: &[&ArmSummary], pairs: &[Pair]) -> String {
        let (own, others): (Vec<_>, Vec<_>) = pairs.iter().partition(|pair| pair.setting == leader.setting);
        let (ranked, noun) = (arms.iter().filter(|arm| arm.rank.is_some()).count(), self.noun());
        if own.is_empty() {
            return String::new();
        }
        if !own.iter().any(|pair| pair.differs()) {
            let on_these =
                own.iter().filter(|pair| pair.differs_on_these_tasks()).map(|pair| pair.winner_and_loser());
            let beaten: Vec<_> = on_these
                .clone()
                .filter(|[winner, _]| *winner == leader.arm)
                .map(|[_, loser]| loser.to_owned())
                .collect();
            if !beaten.is_empty() {
                let beaten = some_of(&beaten, NAMED_ARMS);
                return format!(
                    ", and is shown to beat {beaten} on these tasks, though not on tasks like them"
                );
            }
            let scope = if on_these.count() > 0 { "on tasks like these " } else { "" };
            let which =
                if arms.len() == 2 { "the two".into() } else { format!("any two of the {}", arms.len()) };
            let elsewhere = others
                .iter()
                .find(|pair| pair.differs())
                .map(|pair| format!(", though one is in {}", pair.setting));
            return format!(
                ", but {scope}no difference is shown between {which} {noun}s{}",
                elsewhere.unwrap_or_default()
            );
        }

        let is_rival = |name: &str| arms.iter().any(|arm| arm.arm == name && !arm.is_baseline());
        let loss = own.iter().find(|pair| {
            pair.differs() && pair.difference < 0.0 && pair.a == leader.arm && is_rival(&pair.b)
        });
        match (loss, ranked.saturating_sub(leader.rank_high.unwrap_or(ranked))) {
            (Some(pair), _) => {
                format!(", but on the tasks that they share, {} is shown to be better", pair.b)
            }
            _ if ranked < 2 => String::new(),
            (_, 0) => format!(", but is not shown to be better than any other ranked {noun}"),
            (_, beaten) if beaten + 1 == ranked => {
                format!(", and is shown to be better than every other ranked {noun}")
            }
            (_, beaten) => format!(", and is shown to be better than {beaten} of the other {}", ranked - 1),
        }
    }

    /// A warning, if some two ranked arms have too few tasks in common for their rates to be set side by side.
    fn unevenness(&self, setting: &SettingSummary, arms: &[&ArmSummary]) -> Option<String> {
        let ranked: HashSet<_> = arms.iter().filter(|arm| arm.rank.is_some()).map(|arm| &arm.arm).collect();
        let own = self
            .pairs
            .iter()
            .filter(|it| it.setting == setting.setting && ranked.contains(&it.a) && ranked.contains(&it.b));
        let even = own.filter(|pair| pair.tasks as f64 >= LEAST_SHARED * setting.tasks as f64).count();

        (arms.len() <= MAX_ARMS && 2 * even < ranked.len() * ranked.len().saturating_sub(1)).then(|| {
            format!("The {}s do not all have verdicts on the same tasks, so go by the pairs, which use only those that both have.", self.noun())
        })
    }

    fn agreement(&self) -> Option<String> {
        let correlation = self.correlations.first()?;
        let (spearman, a, b) = (correlation.spearman?, &correlation.a, &correlation.b);
        let doubt = match correlation.spearman_low.zip(correlation.spearman_high) {
            Some((low, high)) if low <= 0.0 && high >= 0.0 => {
                format!("but it could be anywhere from {low:.2} to {high:.2}, so no relation is shown")
            }
            Some((low, high)) => format!("within {low:.2} to {high:.2}"),
            None => "with no interval to say how sure that is".into(),
        };
        Some(format!(
            "The order in {a} has a Spearman correlation of {spearman:.2} with that in {b}, {doubt}."
        ))
    }

    fn best_method(&self) -> Option<String> {
        let (arm, recall) =
            self.arms.iter().find_map(|arm| Some((arm, arm.audit.as_ref()?.by_key.as_ref()?.recall?)))?;
        let (low, high) = recall.low.zip(recall.high)?;
        let cost = arm
            .cost_per_trial_usd
            .map(|cost| format!(", at {} a trial", text::dollars(cost)))
            .unwrap_or_default();
        Some(format!(
            "No method has a higher recall than {}, with {:.2}{cost}. On {}, its true recall could be anywhere from {low:.2} to {high:.2}.",
            arm.arm,
            recall.mean,
            text::count(self.tasks, "task")
        ))
    }
}

fn rate(arm: &ArmSummary) -> Option<String> {
    let [rate, low, high] = [arm.ssr?, arm.ssr_low?, arm.ssr_high?].map(|rate| 100.0 * rate);
    Some(format!("{rate:.1}% (95% interval {low:.1} to {high:.1})"))
}

/// What the sweep's size lets it see. A smaller difference than that may still have been shown, by luck or by repeats.
fn reach(setting: &SettingSummary, pairs: &[Pair]) -> Option<String> {
    let shown = pairs
        .iter()
        .filter(|it| it.setting == setting.setting && (it.differs() || it.differs_on_these_tasks()));
    let smallest_shown = shown.map(|pair| pair.difference.abs()).min_by(f64::total_cmp);
    let noun = if setting.is_choice() { "question" } else { "task" };
    let (tasks, wanted) =
        (text::count(setting.shared_tasks?, noun), (1000.0 * setting.detect).round() / 10.0);
    let Some(least) = setting.detectable else {
        return Some(match smallest_shown {
            Some(_) => format!("With only {tasks}, a true difference on {noun}s like these is often missed."),
            None => format!("It takes more than {tasks} to tell two arms apart reliably."),
        });
    };
    let more = match setting.more_tasks_needed? {
        0 => String::new(),
        more => format!("; showing {wanted} points would take about {more} more {noun}s"),
    };
    let digits = usize::from(least < 0.1);
    if smallest_shown.is_some_and(|shown| shown < least) {
        let points = 100.0 * least;
        return Some(format!(
            "With {tasks}, a true difference of under {points:.digits$} points is often missed{more}."
        ));
    }
    Some(format!(
        "With {tasks}, the smallest difference in rate that would be shown reliably is {:.digits$} points{more}.",
        100.0 * least
    ))
}

fn best_value(arms: &[&ArmSummary]) -> Option<String> {
    let priced: Vec<_> = arms
        .iter()
        .filter_map(|arm| Some((arm, arm.cost_per_success_usd.filter(|_| !arm.is_baseline())?)))
        .collect();
    if priced.iter().all(|(_, cost)| *cost == 0.0) {
        return None;
    }
    let (arm, cost) = priced.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    let is_partial = arms.iter().any(|arm| !arm.is_baseline() && arm.cost_per_trial_usd.is_none());
    Some(match priced.len() {
        1 => format!("A success of {} cost {}.", arm.arm, text::dollars(*cost)),
        _ if is_partial => format!(
            "Of those with a known price, a success was cheapest with {}, at {}.",
            arm.arm,
            text::dollars(*cost)
        ),
        _ => format!("A success was cheapest with {}, at {}.", arm.arm, text::dollars(*cost)),
    })
}
