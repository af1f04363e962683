//! Tells what a plan would take, from the earlier trials of the same loops and models.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use loopyard_core::{Arm, Basis, Cell, Forecast, Grid, Money, Outcome, Plan, Price, Reuse, Setting, TrialId};
use loopyard_stats::forecast_margin;
use tonic::Status;

use super::{Services, queries::off_the_runtime};
use crate::state::{Results, likeness};

/// For each arm and setting, so many of the latest sweeps that have its like are read.
const SWEEPS_AN_ARM: usize = 3;

/// An arm's index in the plan, and a setting.
type Place = (usize, Setting);

/// What some earlier trials of one task took, in all.
#[derive(Default)]
struct Spent {
    trials: f64,
    /// At the plan's prices, leaving out any model that has none.
    dollars: f64,
    seconds: f64,
    /// The calls and the tokens, by provider.
    traffic: BTreeMap<String, [f64; 2]>,
}

#[derive(Default)]
struct PastTrials {
    by_task: BTreeMap<Place, BTreeMap<String, Spent>>,
    /// For each arm, the trials that did the work, so that work which was reused counts once.
    counted: HashSet<(usize, TrialId)>,
}

impl Services {
    pub(super) async fn forecast(&self, mut plan: Plan) -> Result<Vec<Forecast>, Status> {
        // A history or a leaderboard that a run would refuse is refused here too.
        self.order_by_history(&mut plan).await?;

        // Fixed tests may let a trial that had failed go on to stages that it never ran.
        let (grid, taken) = (Grid::new(&plan), self.reusable(&plan).await?);
        let is_free = |reuse: &Reuse| {
            let Cell { subject, setting, .. } = grid.cell(reuse.trial);
            let stages = subject
                .task()
                .and_then(|task| plan.tasks[task].select_stages(setting))
                .map_or(0, |it| it.stages.len());
            !reuse.needs_grading || reuse.outcome.stages_passed as usize + 1 >= stages
        };
        let reused = taken.into_iter().filter(is_free).map(|reuse| reuse.trial).collect();

        let control = self.views.control().await?;
        let of_closed = |id| (id, control.state.closed.get(&id).map(|closed| closed.precedents.clone()));
        let sweeps: Vec<_> = control.state.sweeps.iter().rev().map(|sweep| of_closed(sweep.id)).collect();
        drop(control);

        let mut wanted = Vec::new();
        for (index, arm) in plan.arms.iter().enumerate() {
            wanted.extend(plan.settings.iter().map(|setting| ((index, *setting), likeness(arm, *setting))));
        }
        let (mut read, mut precedents) = (BTreeMap::<Place, usize>::new(), PastTrials::default());
        let plan = Arc::new(plan);

        for (id, of_closed) in sweeps {
            let likes = match of_closed {
                Some(likes) => likes,
                None => self.views.sweep(id).await?.state.precedents().into_iter().collect(),
            };
            let places = wanted.iter().filter(|(_, like)| likes.contains(like)).map(|(place, _)| *place);
            let places: Vec<_> =
                places.filter(|place| read.get(place).is_none_or(|sweeps| *sweeps < SWEEPS_AN_ARM)).collect();
            if places.is_empty() {
                continue;
            }
            places.iter().for_each(|place| *read.entry(*place).or_default() += 1);

            let (view, plan) = (self.views.results(id).await?, Arc::clone(&plan));
            precedents = off_the_runtime(move || gather(precedents, &plan, &places, &view.state)).await?;
        }
        off_the_runtime(move || forecasts(&plan, &reused, &precedents)).await
    }
}

/// Prompts and limits may differ, since a sweep is most often planned just after those were changed.
fn is_like(arm: &Arm, other: &Arm) -> bool {
    let models = |arm: &'_ Arm| {
        arm.models.iter().map(|(role, it)| (role.clone(), it.name(), it.params.clone())).collect::<Vec<_>>()
    };
    (arm.loop_label(), &arm.options) == (other.loop_label(), &other.options) && models(arm) == models(other)
}

fn gather(mut precedents: PastTrials, plan: &Plan, places: &[Place], results: &Results) -> PastTrials {
    let (earlier, grid) = (&results.sweep.plan, &results.sweep.grid);
    let likes = |other: &Arm| {
        places.iter().copied().filter(|(arm, _)| is_like(&plan.arms[*arm], other)).collect::<Vec<_>>()
    };
    let likes: Vec<_> = earlier.arms.iter().map(likes).collect();

    // Without its tokens, a trial tells nothing of cost.
    for (index, outcome, history) in results.outcomes() {
        let (cell, origin) =
            (grid.cell(index), history.origin.unwrap_or(TrialId { sweep: results.sweep.id, index }));
        let has_usage = outcome.tally.0.values().all(|role| role.cost.is_some() || role.usage.prompt() > 0);
        for &(arm, _) in likes[cell.arm].iter().filter(|(_, setting)| has_usage && *setting == cell.setting) {
            if !precedents.counted.insert((arm, origin)) {
                continue;
            }
            let tasks = precedents.by_task.entry((arm, cell.setting)).or_default();
            tasks.entry(earlier.id_of(cell.subject).into()).or_default().add(
                &outcome,
                &plan.arms[arm],
                &earlier.arms[cell.arm],
            );
        }
    }
    precedents
}

impl Spent {
    fn add(&mut self, outcome: &Outcome, arm: &Arm, earlier: &Arm) {
        self.trials += 1.0;
        self.seconds += outcome.duration.as_secs_f64();

        let aside = outcome.measuring_tally().into_iter().flat_map(|tally| &tally.0);
        for (role, tally) in outcome.tally.0.iter().chain(aside) {
            let Some(model) = arm.models.get(role) else { continue };
            let is_priced_alike = earlier.models.get(role).is_some_and(|old| old.price == model.price);
            // A tier applies to one call's prompt, and only the sum of those is known.
            let repriced = || Some(Price::flat(model.price.as_ref()?.rates).listed(tally.usage));
            self.dollars +=
                tally.cost.filter(|_| is_priced_alike).or_else(repriced).unwrap_or_default().usd();

            let [calls, tokens] = self.traffic.entry(model.provider.clone()).or_default();
            *calls += f64::from(tally.turns);
            *tokens += tally.usage.prompt().saturating_add(tally.usage.output) as f64;
        }
    }
}

fn forecasts(plan: &Plan, reused: &HashSet<u64>, precedents: &PastTrials) -> Vec<Forecast> {
    // For each place: how many trials are reused, and how many of each task are left to run.
    let (grid, mut places) = (Grid::new(plan), BTreeMap::<Place, (u64, BTreeMap<&str, u64>)>::new());
    for trial in (0..grid.places()).filter(|trial| grid.has(*trial)) {
        let cell = grid.cell(trial);
        let (taken, left) = places.entry((cell.arm, cell.setting)).or_default();
        *if reused.contains(&trial) { taken } else { left.entry(plan.id_of(cell.subject)).or_default() } += 1;
    }

    let forecast = |(place, (reused, left)): (Place, (u64, BTreeMap<&str, u64>))| Forecast {
        arm: plan.arms[place.0].name.clone(),
        setting: place.1,
        trials: reused + left.values().sum::<u64>(),
        reused,
        basis: precedents.by_task.get(&place).map(|earlier| basis(&plan.arms[place.0], &left, earlier)),
    };
    places.into_iter().map(forecast).collect()
}

/// A task that has been run is expected to take what it took, and any other the mean of those.
fn basis(arm: &Arm, left: &BTreeMap<&str, u64>, earlier: &BTreeMap<String, Spent>) -> Basis {
    let new: u64 =
        left.iter().filter(|(task, _)| !earlier.contains_key(**task)).map(|(_, trials)| trials).sum();
    let (mut basis, mut dollars) = (Basis { tasks: earlier.len() as u64, ..Basis::default() }, 0.0);

    for (task, spent) in earlier {
        let own = left.get(task.as_str()).copied().unwrap_or_default();
        let weight = (own as f64 + new as f64 / earlier.len() as f64) / spent.trials;
        basis.trials += spent.trials as u64;
        basis.seconds += weight * spent.seconds;
        dollars += weight * spent.dollars;
        for (provider, [calls, tokens]) in &spent.traffic {
            *basis.calls.entry(provider.clone()).or_default() += weight * calls;
            *basis.tokens.entry(provider.clone()).or_default() += weight * tokens;
        }
    }

    let means =
        |figure: fn(&Spent) -> f64| earlier.values().map(|it| figure(it) / it.trials).collect::<Vec<_>>();
    let margin =
        forecast_margin(&means(if dollars > 0.0 { |it| it.dollars } else { |it| it.seconds }), left.len());
    let is_priced = arm.models.values().all(|model| model.price.is_some());
    Basis { cost: Money::from_usd(dollars).ok().filter(|_| is_priced), margin, ..basis }
}
