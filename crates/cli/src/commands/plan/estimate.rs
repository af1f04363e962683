//! What a sweep would take, from earlier trials where there are any, and else by a guess.

use std::collections::BTreeMap;

use loopyard_core::{Basis, Forecast, RateLimits};
use loopyard_plan::Sweep;

/// What one arm's trials would take, in every setting.
pub(super) struct Estimate {
    pub(super) trials: u64,
    pub(super) reused: u64,
    /// How many earlier trials its cost rests on.
    pub(super) earlier_trials: u64,
    /// How many of its trials have no like among those, and are guessed at.
    pub(super) guessed: u64,
    pub(super) cost: Option<[f64; 2]>,
}

impl Estimate {
    /// `guess` is of all the arm's trials.
    pub(super) fn of(forecasts: &[&Forecast], guess: Option<[f64; 2]>) -> Self {
        let (trials, reused) =
            forecasts.iter().fold((0, 0), |sums, it| (sums.0 + it.trials, sums.1 + it.reused));
        let left = || forecasts.iter().filter(|it| it.reused < it.trials);
        let bases: Vec<_> = left().filter_map(|it| it.basis.as_ref()).collect();
        let guessed: u64 = left().filter(|it| it.basis.is_none()).map(|it| it.trials - it.reused).sum();

        let rest = if guessed == 0 {
            Some([0.0; 2])
        } else {
            guess.map(|ends| ends.map(|cost| cost * guessed as f64 / trials as f64))
        };
        let cost = range(&bases, |it| Some(it.cost?.usd()))
            .zip(rest)
            .map(|(known, rest)| [known[0] + rest[0], known[1] + rest[1]]);
        Self { trials, reused, earlier_trials: bases.iter().map(|it| it.trials).sum(), guessed, cost }
    }
}

/// The arms meet the same tasks, so they are taken to err together.
fn range(bases: &[&Basis], figure: impl Fn(&Basis) -> Option<f64>) -> Option<[f64; 2]> {
    bases.iter().try_fold([0.0; 2], |[low, high], it| {
        Some([low + figure(it)? / it.margin, high + figure(it)? * it.margin])
    })
}

/// The seconds that the whole sweep would take with so many slots, if every arm that calls a model has been run before.
pub(super) fn seconds(
    Sweep { plan, catalog, .. }: &Sweep,
    forecasts: &[Forecast],
    slots: u32,
) -> Option<[f64; 2]> {
    let calls_model =
        |it: &Forecast| plan.arms.iter().any(|arm| arm.name == it.arm && !arm.models.is_empty());
    let has_models = forecasts.iter().any(calls_model);
    let counted = forecasts
        .iter()
        .filter(|it| it.reused < it.trials && (it.basis.is_some() || calls_model(it) || !has_models));
    let bases: Vec<_> = counted.map(|it| it.basis.as_ref()).collect::<Option<_>>()?;

    let left: u64 = forecasts.iter().map(|it| it.trials - it.reused).sum();
    let working = range(&bases, |it| Some(it.seconds / left.min(slots.into()) as f64));
    let paced = catalog.providers.iter().map(|(name, provider)| {
        let RateLimits { requests_per_minute, tokens_per_minute, .. } = provider.limits;
        let time = |amounts: &BTreeMap<String, f64>, limit: f64| {
            Some(60.0 * amounts.get(name).unwrap_or(&0.0) / limit)
        };
        [
            range(&bases, |it| time(&it.calls, requests_per_minute?.into())),
            range(&bases, |it| time(&it.tokens, tokens_per_minute? as f64)),
        ]
    });
    paced.flatten().chain([working]).flatten().reduce(|a, b| [a[0].max(b[0]), a[1].max(b[1])])
}
