//! The table of what skills, MCP servers and extra instructions change.

use loopyard_core::text;

use super::{p_value, points};
use crate::{Difference, Document, Grid, LEVEL, Report};

impl Report {
    pub(super) fn additions(&self, setting: &str, document: &mut Document) {
        let effects: Vec<_> =
            self.addition_effects.iter().filter(|effect| effect.setting == setting).collect();
        if effects.is_empty() {
            return;
        }

        let mut grid = Grid::new([
            "Arm",
            "Against",
            ">Points",
            ">95% interval",
            ">Corrected p",
            ">Cost a trial",
            "Finding",
        ]);
        for effect in effects {
            let Difference { difference, low, high } = effect.difference;
            let finding = match (effect.p_adjusted < LEVEL, difference > 0.0) {
                (true, true) => "it helps",
                (true, false) => "it hurts",
                (false, _) => "no effect shown",
            };
            let cost = effect.cost_usd.map(|cost| {
                format!(
                    "{}{}",
                    if cost.difference < 0.0 { '-' } else { '+' },
                    text::dollars(cost.difference.abs())
                )
            });
            grid.row([
                effect.with.clone(),
                format!("{} = {}", effect.key, effect.baseline),
                points(difference),
                low.zip(high)
                    .map(|(low, high)| format!("{} to {}", points(low), points(high)))
                    .unwrap_or_default(),
                p_value(effect.p_adjusted),
                cost.unwrap_or_default(),
                finding.into(),
            ]);
        }
        document.subheading("Do the skills, servers and instructions help?").grid(grid);
    }
}
