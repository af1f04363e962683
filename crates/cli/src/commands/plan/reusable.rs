//! What `--reuse` would save a sweep that does not ask for it.

use loopyard_api::Client;
use loopyard_core::{Forecast, Plan, text};
use serde::Serialize;

/// The trials that earlier sweeps of the same name have already run.
#[derive(Serialize)]
pub(super) struct Reusable {
    trials: u64,
    /// What running them again is likely to cost, at list prices.
    cost_usd: Option<f64>,
}

impl Reusable {
    /// Those of a plan that has these forecasts, if there are any.
    pub(super) async fn of(
        plan: &Plan,
        forecasts: &[Forecast],
        client: &Client,
    ) -> anyhow::Result<Option<Self>> {
        let trials: u64 = forecasts.iter().map(|it| it.trials).sum();
        if plan.reuse.contains(&plan.name) || trials > Plan::MAX_REUSING_TRIALS {
            return Ok(None);
        }
        let reuse = plan.reuse.iter().chain([&plan.name]).cloned().collect();
        let reusing = client.forecast(Plan { reuse, ..plan.clone() }).await?;

        let cost = |forecast: &Forecast| Some(forecast.basis.as_ref()?.cost?.usd());
        let gains = || forecasts.iter().zip(&reusing).filter(|(without, with)| with.reused > without.reused);
        let trials = gains().map(|(without, with)| with.reused - without.reused).sum();
        let cost_usd = gains().map(|(without, with)| Some(cost(without)? - cost(with)?)).sum();
        Ok((trials > 0).then_some(Self { trials, cost_usd }))
    }

    pub(super) fn in_words(&self) -> String {
        let cost = self
            .cost_usd
            .filter(|cost| *cost > 0.0)
            .map(|cost| format!(" and about {}", text::dollars(cost)));
        format!(
            "With --reuse, it would take results from earlier sweeps of this name, and save {}{}.",
            text::count(self.trials, "trial"),
            cost.unwrap_or_default()
        )
    }
}
