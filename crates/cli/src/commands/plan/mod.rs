//! `loopyard plan`.

mod estimate;
mod guess;
mod reasoning;
mod reusable;

use std::{collections::BTreeMap, time::Duration};

use clap::Args;
use indicatif::HumanDuration;
use loopyard_core::{Adaptive, Arm, Forecast, Model, Money, Price, Setting, text};
use loopyard_plan::Sweep;
use loopyard_report::{Document, Grid};
use serde::Serialize;

use self::{estimate::Estimate, reusable::Reusable};
use super::{
    sweep_file::{Purpose, SweepFile},
    worker,
};
use crate::{args::Place, connection::Connection, exit::Exit, home::Home, terminal::Form};

#[derive(Args)]
pub(crate) struct Plan {
    #[command(flatten)]
    sweep: SweepFile,
    #[command(flatten)]
    form: Form,
}

#[derive(Serialize)]
struct Outline<'a> {
    name: &'a str,
    trials: u64,
    repeats: u32,
    settings: &'a [Setting],
    tasks: Vec<&'a str>,
    /// Why each task that is left out cannot be run.
    skipped_tasks: &'a BTreeMap<String, String>,
    /// The model that tasks' verifiers call.
    judge: Option<String>,
    questions: usize,
    arms: Vec<ArmOutline<'a>>,
    /// Dollars a million tokens, by `PROVIDER/ID`.
    prices: BTreeMap<String, Option<Rates>>,
    budget_usd: Option<f64>,
    cost_low_usd: Option<f64>,
    cost_high_usd: Option<f64>,
    /// The time with this many trials at once.
    concurrency: u32,
    seconds_low: Option<f64>,
    seconds_high: Option<f64>,
    adaptive: Option<Adaptive>,
    /// What `--reuse` would save.
    reusable: Option<Reusable>,
}

#[derive(Serialize)]
struct ArmOutline<'a> {
    arm: &'a str,
    #[serde(rename = "loop")]
    loop_name: &'a str,
    models: BTreeMap<&'a str, String>,
    /// Each role's reasoning setting.
    reasoning: BTreeMap<&'a str, String>,
    trials: u64,
    cost_low_usd: Option<f64>,
    cost_high_usd: Option<f64>,
    reused: u64,
    /// The trials that its cost is estimated from.
    earlier_trials: u64,
    /// Those of its own that have no like among them, and are guessed at.
    guessed: u64,
}

#[derive(Serialize)]
struct Rates {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

impl Plan {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let home = Home::open(place)?;
        let loader = home.loader()?;
        let sweep = self.sweep.read(Purpose::Plan, place, &home, &loader).await?;
        let connection = Connection::to_read(place).await?;
        let forecasts = connection.client.forecast(sweep.plan.clone()).await?;
        let reusable = Reusable::of(&sweep.plan, &forecasts, &connection.client).await?;

        let guesses = guess::costs(&sweep.plan, &loader.blobs).await?;
        let outline = Outline { reusable, ..Outline::of(&sweep, &forecasts, &guesses) };
        self.form.print(&outline, || outline.document(&guess::assumptions(&sweep.plan)))?;
        Ok(Exit::Done)
    }
}

impl<'a> Outline<'a> {
    fn of(sweep: &'a Sweep, forecasts: &[Forecast], guesses: &[Option<[f64; 2]>]) -> Self {
        let Sweep { plan, controls, catalog, .. } = sweep;
        let outline = |(arm, guess): (&'a Arm, &Option<[f64; 2]>)| {
            let own: Vec<_> = forecasts.iter().filter(|it| it.arm == arm.name).collect();
            let Estimate { trials, reused, earlier_trials, guessed, cost } = Estimate::of(&own, *guess);
            ArmOutline {
                arm: &arm.name,
                loop_name: arm.loop_label(),
                models: arm.models.iter().map(|(role, model)| (role.as_str(), model.name())).collect(),
                reasoning: (arm.models.iter())
                    .map(|(role, model)| (role.as_str(), reasoning::of(model, catalog)))
                    .collect(),
                trials,
                cost_low_usd: cost.map(|[low, _]| low),
                cost_high_usd: cost.map(|[_, high]| high),
                reused,
                earlier_trials,
                guessed,
            }
        };
        let arms: Vec<_> = plan.arms.iter().zip(guesses).map(outline).filter(|arm| arm.trials > 0).collect();
        let concurrency =
            controls.concurrency.unwrap_or_else(|| worker::usual_slots(plan.models().next().is_some()));
        let seconds = estimate::seconds(sweep, forecasts, concurrency);

        Self {
            name: &plan.name,
            trials: arms.iter().map(|arm| arm.trials).sum(),
            repeats: plan.repeats,
            settings: &plan.settings,
            tasks: plan.tasks.iter().map(|task| task.id.as_str()).collect(),
            skipped_tasks: &plan.skipped,
            judge: plan.judge.as_ref().map(Model::name),
            questions: plan.questions.len(),
            prices: plan
                .called_models()
                .map(|model| (model.name(), model.price.as_ref().map(Rates::of)))
                .collect(),
            budget_usd: controls.budget.map(Money::usd),
            cost_low_usd: arms.iter().map(|arm| arm.cost_low_usd).sum(),
            cost_high_usd: arms.iter().map(|arm| arm.cost_high_usd).sum(),
            concurrency,
            seconds_low: seconds.map(|[low, _]| low),
            seconds_high: seconds.map(|[_, high]| high),
            adaptive: plan.adaptive,
            reusable: None,
            arms,
        }
    }

    fn document(&self, assumptions: &str) -> Document {
        let settings: Vec<_> = self.settings.iter().map(|setting| setting.as_str()).collect();
        let subjects =
            [(self.tasks.len(), "task"), (self.questions, "question")].into_iter().filter(|it| it.0 > 0);
        let mut document = Document::default();
        document.heading(format!(
            "{}: {}, from {} on {}, in {}, with {}",
            self.name,
            text::count(self.trials, "trial"),
            text::count(self.arms.len(), "arm"),
            subjects.map(|(count, noun)| text::count(count, noun)).collect::<Vec<_>>().join(" and "),
            settings.join(" and "),
            text::count(self.repeats, "repeat"),
        ));
        if !self.tasks.is_empty() {
            document.paragraph(format!("Tasks: {}", text::shorten(&self.tasks.join(", "), 600)));
        }
        document.grid(self.arms_grid());

        if !self.prices.is_empty() {
            document.grid(self.prices_grid());
        }
        document.paragraph(match &self.judge {
            _ if self.arms.iter().any(|arm| !arm.models.is_empty()) => self.cost_in_words(assumptions),
            Some(_) => "No arm calls a model.".into(),
            None => "No arm calls a model, so the sweep costs nothing.".into(),
        });
        if let Some(judge) = &self.judge {
            document.paragraph(format!("The tasks' verifiers call `{judge}`. That is billed and capped with the rest, and is not in this estimate."));
        }
        document.paragraph(self.time_in_words());
        let goal = match self.adaptive.map(|it| it.top) {
            Some(0) => Some("Placing an arm on the leaderboard".into()),
            Some(top) if (top as usize) < self.arms.len() => Some(format!("Looking for the best {top}")),
            _ => None,
        };
        if let Some(goal) = goal {
            document.paragraph(format!("That is with no arm stopped early. {goal} takes less, and `loopyard rehearse` tells how much."));
        }
        if let Some(reusable) = &self.reusable {
            document.paragraph(reusable.in_words());
        }
        document
    }

    fn arms_grid(&self) -> Grid {
        let mut grid = Grid::new([
            "Arm",
            "Loop",
            "Models",
            "Reasoning",
            ">Trials",
            ">Reused",
            ">Likely cost",
            "Going by",
        ]);
        for arm in &self.arms {
            let models: Vec<_> = arm.models.iter().map(|(role, model)| format!("{role} {model}")).collect();
            let cost =
                if models.is_empty() { String::new() } else { range(arm.cost_low_usd, arm.cost_high_usd) };
            let basis = match arm.earlier_trials {
                _ if models.is_empty() || arm.reused == arm.trials => String::new(),
                0 => "a guess".into(),
                trials if arm.guessed > 0 => format!("{}, and a guess", text::count(trials, "earlier trial")),
                trials => text::count(trials, "earlier trial"),
            };
            let reused = if arm.reused > 0 { arm.reused.to_string() } else { String::new() };
            grid.row([
                arm.arm.into(),
                arm.loop_name.into(),
                models.join(", "),
                reasoning::in_words(&arm.reasoning),
                arm.trials.to_string(),
                reused,
                cost,
                basis,
            ]);
        }
        grid
    }

    fn prices_grid(&self) -> Grid {
        let mut grid =
            Grid::new(["Dollars a million tokens", ">Input", ">Output", ">Cache read", ">Cache write"]);
        for (model, rates) in &self.prices {
            let rates =
                rates.as_ref().map(|rates| [rates.input, rates.output, rates.cache_read, rates.cache_write]);
            let cells =
                rates.map_or(["unknown"; 4].map(String::from), |rates| rates.map(|rate| rate.to_string()));
            grid.row([model.clone()].into_iter().chain(cells));
        }
        grid
    }

    fn cost_in_words(&self, assumptions: &str) -> String {
        if self.cost_low_usd.is_none() {
            return "The cost cannot be told, since a model has no price.".into();
        }
        let cap = self.budget_usd.map_or("Set `budget_usd` to cap the spending.".into(), |budget| {
            format!("The budget caps the spending at {}.", text::dollars(budget))
        });
        let paying = || self.arms.iter().filter(|arm| !arm.models.is_empty() && arm.reused < arm.trials);
        let guess = format!("a guess: {assumptions}. Run a few tasks to learn what yours take.");
        let basis = match (
            paying().any(|arm| arm.earlier_trials > 0),
            paying().map(|arm| arm.guessed).sum::<u64>(),
        ) {
            (false, 0) => {
                return "Every trial that calls a model is reused, so the sweep costs nothing.".into();
            }
            (true, 0) => {
                "That is at list prices, from earlier trials of the same loops, models and settings.".into()
            }
            (false, _) => {
                format!("There are no earlier trials of these loops, models and settings, so that is {guess}")
            }
            (true, guessed) => {
                format!("No earlier trial is like {guessed} of these, so that part is {guess}")
            }
        };
        format!("Likely cost: {}. {basis} {cap}", range(self.cost_low_usd, self.cost_high_usd))
    }

    fn time_in_words(&self) -> String {
        let Some((low, high)) = self.seconds_low.zip(self.seconds_high) else {
            return "The time cannot be told until each arm has earlier trials.".into();
        };
        let [low, high] = [low, high].map(|it| {
            HumanDuration(Duration::try_from_secs_f64(it.ceil().max(1.0)).unwrap_or_default()).to_string()
        });
        let time = if low == high { format!("about {low}") } else { format!("{low} to {high}") };
        format!(
            "Likely time: {time}, with {} at once, within any rate limits, and once the tasks are prepared.",
            self.concurrency
        )
    }
}

impl Rates {
    fn of(Price { rates, .. }: &Price) -> Self {
        let [input, output, cache_read, cache_write] =
            [rates.input, rates.output, rates.cache_read, rates.cache_write]
                .map(|rate| (rate * 1_000_000).usd());
        Self { input, output, cache_read, cache_write }
    }
}

fn range(low: Option<f64>, high: Option<f64>) -> String {
    low.zip(high).map_or("unknown".into(), |(low, high)| match [low, high].map(text::dollars) {
        [low, high] if low == high => low,
        [low, high] => format!("{low} to {high}"),
    })
}
