//! The tasks whose result changed from one sweep to another, each with its trials in both.

use std::collections::{BTreeSet, HashMap};

use loopyard_api::{Client, TrialFilter};
use loopyard_core::{Assessment, Filter, Row, Run, SweepId, TrialId, text};
use loopyard_report::{Comparison, Lead, Trend};
use maud::{Markup, html};
use tonic::{Code, Status};

use super::small::{badge, result, table};
use crate::address;

/// How many of one task's repeats are shown on each side. The task's own link leads to all.
const SHOWN_REPEATS: usize = 6;

pub(crate) struct Flip<'a> {
    /// The arm's name before and after.
    arms: [&'a str; 2],
    setting: &'a str,
    task: &'a str,
    has_fallen: bool,
}

/// One sweep's trials of a flipped task.
struct Side {
    sweep: SweepId,
    rows: Vec<Row>,
}

/// Those that fell come first.
pub(crate) fn of_comparison(comparison: &Comparison) -> Vec<Flip<'_>> {
    let moved = comparison.arms.iter();
    gather(moved.map(|it| ([&*it.arm_before, &*it.arm], &*it.setting, [&it.lost[..], &it.gained[..]])))
}

fn of_run(assessment: &Assessment) -> Vec<Flip<'_>> {
    gather(assessment.arms.iter().map(|it| ([&*it.arm; 2], &*it.setting, [&it.lost[..], &it.gained[..]])))
}

fn gather<'a>(moved: impl Iterator<Item = ([&'a str; 2], &'a str, [&'a [String]; 2])>) -> Vec<Flip<'a>> {
    let mut flips = Vec::new();
    for (arms, setting, [lost, gained]) in moved {
        flips.extend(lost.iter().map(|task| Flip { arms, setting, task, has_fallen: true }));
        flips.extend(gained.iter().map(|task| Flip { arms, setting, task, has_fallen: false }));
    }
    flips.sort_by_key(|flip| !flip.has_fallen);
    flips
}

/// What a schedule's run found, and the tasks that flipped in each arm that fell.
pub(crate) async fn findings(client: &Client, run: &Run) -> Result<Markup, Status> {
    let Some(assessment) = &run.assessment else { return Ok(html! {}) };
    let flips = of_run(assessment);
    let listed = match run.sweep {
        Some(sweep) => list(client, &flips, &assessment.against, sweep).await?,
        None => html! {},
    };
    Ok(html! {
        p.notice[assessment.conclusion.is_alarm()] { (text::one_line(&Trend::findings(run).join(" "))) }
        (listed)
    })
}

/// Of several earlier sweeps, a task is shown in the first in which it came out the other way.
pub(crate) async fn list(
    client: &Client,
    flips: &[Flip<'_>],
    earlier: &[SweepId],
    later: SweepId,
) -> Result<Markup, Status> {
    if flips.is_empty() {
        return Ok(html! {});
    }
    let afters = sides(client, later, flips, 1).await?;
    let mut befores: Vec<Option<Side>> = flips.iter().map(|_| None).collect();
    let tells =
        |side: &Side, flip: &Flip<'_>| side.rows.iter().any(|row| row.success == Some(flip.has_fallen));

    for sweep in earlier {
        let found = match sides(client, *sweep, flips, 0).await {
            Err(deleted) if deleted.code() == Code::NotFound => continue,
            found => found?,
        };
        for ((before, side), flip) in befores.iter_mut().zip(found).zip(flips) {
            if before.as_ref().is_none_or(|before| !tells(before, flip) && tells(&side, flip)) {
                *before = Some(side);
            }
        }
        if befores.iter().zip(flips).all(|(before, flip)| before.as_ref().is_some_and(|it| tells(it, flip))) {
            break;
        }
    }

    let rows = html! { @for ((flip, before), after) in flips.iter().zip(&befores).zip(&afters) { (row(flip, before.as_ref(), after)) } };
    Ok(html! { div #flips { (table(&["Task", "Change", "Before", "After", "Both", "Arm"], rows)) } })
}

/// A sweep's trials of each flip, under the arm's name at an index.
async fn sides(client: &Client, sweep: SweepId, flips: &[Flip<'_>], arm: usize) -> Result<Vec<Side>, Status> {
    let distinct = |names: BTreeSet<&str>| names.into_iter().map(String::from).collect();
    let filter = Filter {
        arms: distinct(flips.iter().map(|flip| flip.arms[arm]).collect()),
        tasks: distinct(flips.iter().map(|flip| flip.task).collect()),
        ..Filter::default()
    };
    let places: HashMap<_, _> = flips.iter().map(|it| (it.arms[arm], it.setting, it.task)).zip(0..).collect();

    let mut sides: Vec<_> = flips.iter().map(|_| Side { sweep, rows: Vec::new() }).collect();
    let mut token = None;
    loop {
        let page =
            client.page(&sweep.to_string(), (TrialFilter::default(), filter.clone()), 0, token).await?;
        for row in page.rows {
            let place: Option<usize> = places.get(&(&*row.arm, row.setting_name(), &*row.task)).copied();
            if let Some(place) = place {
                sides[place].rows.push(row);
            }
        }
        let Some(next) = page.next else { return Ok(sides) };
        token = Some(next);
    }
}

fn row(flip: &Flip<'_>, before: Option<&Side>, after: &Side) -> Markup {
    let pair = before.and_then(|it| it.example(flip.has_fallen)).zip(after.example(!flip.has_fallen));
    html! {
        tr {
            th scope="row" { a href=(after.list(flip, 1)) { (text::one_line(flip.task)) } }
            td { (badge(if flip.has_fallen { "fell" } else { "rose" }, Some(!flip.has_fallen))) }
            td.before { @if let Some(before) = before { (before.links(flip, 0)) } }
            td.after { (after.links(flip, 1)) }
            td { @if let Some((a, b)) = pair { a href=(address::side_by_side(a, b)) { "Side by side" } } }
            td { (text::one_line(flip.arms[1])) " " span.faint { (text::one_line(flip.setting)) } }
        }
    }
}

impl Side {
    fn example(&self, success: bool) -> Option<TrialId> {
        address::own_trial(self.sweep, self.rows.iter().find(|row| row.success == Some(success))?)
    }

    fn list(&self, flip: &Flip<'_>, arm: usize) -> String {
        let [arm, setting, task] = [flip.arms[arm], flip.setting, flip.task].map(|it| Some(it.to_owned()));
        address::trials(self.sweep, &Lead { arm, setting, task, subset: None })
    }

    fn links(&self, flip: &Flip<'_>, arm: usize) -> Markup {
        html! {
            @for row in self.rows.iter().take(SHOWN_REPEATS) {
                @let own = address::own_trial(self.sweep, row).map(|trial| format!("/trials/{trial}"));
                a href=(own.unwrap_or_else(|| self.list(flip, arm))) { (result(row, None)) } " "
            }
            @if self.rows.len() > SHOWN_REPEATS { a href=(self.list(flip, arm)) { "all " (self.rows.len()) } }
        }
    }
}
