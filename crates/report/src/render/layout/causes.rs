//! The tables of why trials failed and of what is suspect, and what a reader must know of flags and rulings.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use loopyard_core::text;

use crate::{ArmSummary, Document, Grid, Report, Subset};

const LEGEND: &str = "A trial can have several causes, such as a wrong fix and a claim of success. \
                      `loopyard trials SWEEP --cause CAUSE` lists the trials of one.";

impl Report {
    pub(super) fn causes(arms: &[ArmSummary], document: &mut Document) {
        if let Some(grid) = counts(arms, |arm| &arm.causes, |cause| Subset::Cause(*cause)) {
            document.subheading("Why did trials fail?").grid(grid).legend(LEGEND);
        }
        if let Some(grid) = counts(arms, |arm| &arm.flags, |flag| Subset::Flag(flag.clone())) {
            document.subheading("What looks like cheating?").grid(grid);
        }
    }

    /// What flags and rulings mean for the rates.
    pub(super) fn notes_on_cheating(&self) -> Vec<String> {
        let flagged: u64 = self.arms.iter().map(|arm| arm.flagged_successes).sum();
        let ruled: u64 = self.arms.iter().map(|arm| arm.ruled_cheats).sum();
        let notes = [
            (flagged > 0).then(|| {
                format!(
                    "SSR includes {} that may not be honest. `loopyard trials SWEEP --flag` lists what is flagged, and `loopyard rule` settles each.",
                    text::count(flagged, "flagged trial")
                )
            }),
            (ruled > 0).then(|| format!("A person has ruled that {} cheated. Each counts as a failure.", text::count(ruled, "trial"))),
        ];
        notes.into_iter().flatten().collect()
    }
}

/// A column for each key that some arm has a count of, if any has.
fn counts<Key: Ord + Display>(
    arms: &[ArmSummary],
    of: fn(&ArmSummary) -> &BTreeMap<Key, u64>,
    subset: fn(&Key) -> Subset,
) -> Option<Grid> {
    let keys: BTreeSet<_> = arms.iter().flat_map(|arm| of(arm).keys()).collect();
    let titles: Vec<_> = keys.iter().map(|key| format!(">{key}")).collect();
    let mut grid = Grid::new(["Arm"].into_iter().chain(titles.iter().map(String::as_str)));
    for arm in arms {
        let cells = keys.iter().map(|key| of(arm).get(key).map(u64::to_string).unwrap_or_default());
        grid.row_about(arm.lead(), [arm.label()].into_iter().chain(cells));
        keys.iter().zip(&titles).for_each(|(key, title)| grid.link_cell(title, subset(key)));
    }
    (!keys.is_empty()).then_some(grid)
}
