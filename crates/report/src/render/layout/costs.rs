//! What each arm's successes cost.

use std::collections::BTreeSet;

use loopyard_core::text;

use crate::{
    ArmSummary, Document, Grid, Report,
    render::html::{Axis, Dot, Scatter, chart::Chart},
};

fn interval(low: Option<f64>, high: Option<f64>) -> String {
    low.zip(high)
        .map(|(low, high)| format!("{} to {}", text::dollars(low), text::dollars(high)))
        .unwrap_or_default()
}

impl Report {
    pub(super) fn costs(&self, arms: &[ArmSummary], document: &mut Document) {
        let arms: Vec<_> = arms.iter().filter(|arm| !arm.is_baseline() && arm.graded > 0).collect();
        let is_paid = |arm: &&ArmSummary| arm.cost_per_trial_usd.is_some_and(|cost| cost > 0.0);
        if !arms.iter().any(is_paid) {
            return;
        }
        let mut roles: BTreeSet<_> = arms.iter().flat_map(|arm| arm.cost_by_role_usd.keys()).collect();
        if roles.len() < 2 {
            roles.clear();
        }

        let of_roles: Vec<_> = roles.iter().map(|role| format!(">{role} cost")).collect();
        let titles = [
            "Arm",
            ">Cost/trial",
            ">95% interval",
            ">Cost/success",
            ">95% interval",
            ">Successes/$",
            "Frontier",
        ];
        let mut grid = Grid::new(titles.into_iter().chain(of_roles.iter().map(String::as_str)));
        for arm in &arms {
            let cells = [
                arm.label(),
                self.cost(arm.cost_per_trial_usd, arm.graded),
                interval(arm.cost_per_trial_low_usd, arm.cost_per_trial_high_usd),
                self.cost(arm.cost_per_success_usd, arm.successes),
                interval(arm.cost_per_success_low_usd, arm.cost_per_success_high_usd),
                arm.successes_per_usd.map(|rate| text::dollars(rate).replace('$', "")).unwrap_or_default(),
                if arm.on_frontier == Some(true) && arms.len() > 1 { "yes".into() } else { String::new() },
            ];
            let of_role =
                |role: &&String| arm.cost_by_role_usd.get(*role).map(|cost| self.cost(*cost, arm.graded));
            grid.row_about(
                arm.lead(),
                cells.into_iter().chain(roles.iter().map(|role| of_role(role).unwrap_or_default())),
            );
        }

        document.subheading("What does a success cost?");
        let dots: Vec<_> = arms.iter().filter(|arm| arm.dropped == 0).filter_map(|arm| dot(arm)).collect();
        if dots.len() > 1 {
            document.chart(Chart::Scatter(Scatter {
                caption: "Cost against success. The line joins the frontier, whose arms are filled: no other was both cheaper and better.".into(),
                x: Axis::dollars("Cost of a trial", dots.iter().flat_map(|dot| dot.x)),
                y: Axis::percent("Success rate", dots.iter().flat_map(|dot| dot.y)),
                is_frontier: true,
                dots,
            }));
        }
        document.grid(grid);
    }
}

fn dot(arm: &ArmSummary) -> Option<Dot> {
    let (cost, rate) = arm.cost_per_trial_usd.zip(arm.ssr)?;
    Some(Dot {
        label: arm.arm.clone(),
        x: [arm.cost_per_trial_low_usd.unwrap_or(cost), cost, arm.cost_per_trial_high_usd.unwrap_or(cost)],
        y: [arm.ssr_low?, rate, arm.ssr_high?],
        is_filled: arm.on_frontier == Some(true),
        lead: arm.lead(),
    })
}
