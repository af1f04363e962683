//! `loopyard plan`.

use std::collections::BTreeMap;

use clap::Args;
use loopyard_audit::{Audit, PlanText, Project, estimate};
use loopyard_core::{Arm, Grid as Trials, Method, Money, Price, Setting, Usage, text};
use loopyard_plan::Sweep;
use loopyard_report::{Document, Grid};
use loopyard_store::{Blobs, ObjectBlobs};
use serde::Serialize;

use super::sweep_file::SweepFile;
use crate::{args::Place, exit::Exit, terminal::Form};

/// What the rough cost assumes of each role in a stage: a short and a long stage's turns.
const AGENT_TURNS: [u32; 2] = [10, 60];
const OTHER_TURNS: [u32; 2] = [2, 20];

/// And of each role in each round of an arm that evolves. The short end has a quarter of its rounds.
const ROUND_TURNS: [u32; 2] = [5, 30];

/// It also assumes a first prompt of so many tokens, which each turn lengthens, and so long a reply.
const FIRST_PROMPT_TOKENS: u64 = 3000;
const TOKENS_ADDED_A_TURN: u64 = 1000;
const REPLY_TOKENS: u64 = 400;

/// And of a question: a short and a long prompt, in tokens.
const QUESTION_TOKENS: [u64; 2] = [3000, 30_000];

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
    questions: usize,
    arms: Vec<ArmOutline<'a>>,
    /// Dollars a million tokens, by `PROVIDER/ID`.
    prices: BTreeMap<String, Option<Rates>>,
    budget_usd: Option<f64>,
    cost_low_usd: Option<f64>,
    cost_high_usd: Option<f64>,
}

#[derive(Serialize)]
struct ArmOutline<'a> {
    arm: &'a str,
    #[serde(rename = "loop")]
    loop_name: &'a str,
    models: BTreeMap<&'a str, String>,
    trials: u64,
    cost_low_usd: Option<f64>,
    cost_high_usd: Option<f64>,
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
        let blobs = Blobs::new(ObjectBlobs::memory());
        let sweep = self.sweep.read(place, &blobs).await?;
        let outline = Outline::of(&sweep, &audit_costs(&sweep, &blobs).await?);
        self.form.print(&outline, || outline.document())?;
        Ok(Exit::Done)
    }
}

impl<'a> Outline<'a> {
    fn of(Sweep { plan, controls, .. }: &'a Sweep, audits: &AuditCosts) -> Self {
        let grid = Trials::new(plan);
        let courses = plan
            .tasks
            .iter()
            .flat_map(|task| plan.settings.iter().filter_map(|setting| task.course(*setting)));
        let stages: Vec<_> = courses.map(|course| course.stages.len() as u64).collect();

        let answerers = plan.answerers();
        let outline = |(index, arm): (usize, &'a Arm)| {
            let questions = if answerers.contains(&index) { plan.questions.len() as u64 } else { 0 };
            let cost = |end: usize| {
                if let Some(each) = audits.get(&index) {
                    return Some(
                        (each.iter().map(|cost| Some((*cost)?[end])).sum::<Option<Money>>()?
                            * plan.repeats.into())
                        .usd(),
                    );
                }
                let of_tasks = stages.iter().map(|stages| rough_cost(arm, *stages, end));
                let of_questions = (0..questions).map(|_| question_cost(arm, end));
                Some((of_tasks.chain(of_questions).sum::<Option<Money>>()? * plan.repeats.into()).usd())
            };
            ArmOutline {
                arm: &arm.name,
                loop_name: &arm.loop_name,
                models: arm.models.iter().map(|(role, model)| (role.as_str(), model.name())).collect(),
                trials: (stages.len() as u64 + questions) * u64::from(plan.repeats),
                cost_low_usd: cost(0),
                cost_high_usd: cost(1),
            }
        };
        let arms: Vec<_> = plan.arms.iter().enumerate().map(outline).filter(|arm| arm.trials > 0).collect();

        Self {
            name: &plan.name,
            trials: grid.trials(),
            repeats: plan.repeats,
            settings: &plan.settings,
            tasks: plan.tasks.iter().map(|task| task.id.as_str()).collect(),
            questions: plan.questions.len(),
            prices: plan
                .called_models()
                .map(|model| (model.name(), model.price.as_ref().map(Rates::of)))
                .collect(),
            budget_usd: controls.budget.map(Money::usd),
            cost_low_usd: arms.iter().map(|arm| arm.cost_low_usd).sum(),
            cost_high_usd: arms.iter().map(|arm| arm.cost_high_usd).sum(),
            arms,
        }
    }

    fn document(&self) -> Document {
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

        if self.prices.is_empty() {
            document.paragraph("No arm calls a model, so the sweep costs nothing.");
        } else {
            document.grid(self.prices_grid()).paragraph(self.cost_in_words());
        }
        document
    }

    fn arms_grid(&self) -> Grid {
        let mut grid = Grid::new(["Arm", "Loop", "Models", ">Trials", ">Rough cost"]);
        for arm in &self.arms {
            let models: Vec<_> = arm.models.iter().map(|(role, model)| format!("{role} {model}")).collect();
            let cost =
                if models.is_empty() { String::new() } else { range(arm.cost_low_usd, arm.cost_high_usd) };
            grid.row([arm.arm.into(), arm.loop_name.into(), models.join(", "), arm.trials.to_string(), cost]);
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

    fn cost_in_words(&self) -> String {
        let ([fewest, most], cost) = (AGENT_TURNS, range(self.cost_low_usd, self.cost_high_usd));
        let cap = self.budget_usd.map_or("Set `budget_usd` to cap the spending.".into(), |budget| {
            format!("The budget caps the spending at {}.", text::dollars(budget))
        });
        if self.cost_low_usd.is_none() {
            return "The cost cannot be guessed, since a model has no price.".into();
        }
        let [shortest, longest] = QUESTION_TOKENS;
        let stages = format!(
            ", every stage run, and {fewest} to {most} of the agent's turns in each, within the limits"
        );
        let stages = match self.arms.iter().any(|arm| arm.loop_name == "evolve") {
            true => format!(
                "{stages} (in `evolve`, {} to {} turns a role, in a quarter to all of the rounds)",
                ROUND_TURNS[0], ROUND_TURNS[1]
            ),
            false => stages,
        };
        let stages = match self.arms.iter().all(|arm| arm.loop_name == Arm::AUDIT) {
            true => ", the real size of each task's code and plan, and replies of a usual length".into(),
            false => stages,
        };
        let questions = format!(", and {shortest} to {longest} tokens a question");
        format!(
            "Rough cost: {cost}. That is a guess, not a measurement: list prices with no caching{}{}. Run one task to \
             learn what yours take. {cap}",
            if self.tasks.is_empty() { "" } else { &stages },
            if self.questions == 0 { "" } else { &questions },
        )
    }
}

/// For each arm of the loop `audit`, by its index: the low and the high cost of each task, if it is known.
type AuditCosts = BTreeMap<usize, Vec<Option<[Money; 2]>>>;

async fn audit_costs(Sweep { plan, .. }: &Sweep, blobs: &Blobs) -> anyhow::Result<AuditCosts> {
    let mut costs = AuditCosts::new();
    let audits = || plan.arms.iter().enumerate().filter(|(_, arm)| arm.audits());
    for (task, key) in
        plan.tasks.iter().filter_map(|task| Some((task, task.key()?))).filter(|_| audits().count() > 0)
    {
        let (project, answers) =
            (Project::survey(&blobs.get_tree([task.workspace]).await?, None), blobs.get_json(key).await?);
        let text = PlanText::of(&task.stages, &[], key);
        for (index, arm) in audits() {
            let method = arm.method().unwrap_or(Method::USUAL);
            let audit = Audit { method, arm, project: &project, plan: &text, has_author: false, seed: key };
            costs.entry(index).or_default().push(estimate(audit, Some(&answers))?.cost);
        }
    }
    Ok(costs)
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
    low.zip(high)
        .map_or("unknown".into(), |(low, high)| format!("{} to {}", text::dollars(low), text::dollars(high)))
}

fn question_cost(arm: &Arm, end: usize) -> Option<Money> {
    let usage = Usage { input: QUESTION_TOKENS[end], output: REPLY_TOKENS, ..Usage::default() };
    Some(arm.controller()?.price.as_ref()?.listed(usage))
}

/// The cost of one trial of so many stages, at the short (0) or the long (1) end of what is assumed.
fn rough_cost(arm: &Arm, stages: u64, end: usize) -> Option<Money> {
    let mut stage = Money::ZERO;
    for (role, model) in arm.models.iter().filter(|(role, _)| *role != "summariser") {
        let turns = match role.as_str() {
            _ if arm.evolves() => ROUND_TURNS[end],
            "agent" => AGENT_TURNS[end].min(arm.limits.turns),
            _ => OTHER_TURNS[end],
        };
        let usage = |turn| Usage {
            input: FIRST_PROMPT_TOKENS + turn * TOKENS_ADDED_A_TURN,
            output: REPLY_TOKENS,
            ..Usage::default()
        };
        let price = model.price.as_ref()?;
        stage += (0..u64::from(turns)).map(|turn| price.listed(usage(turn))).sum();
    }
    let stages =
        if arm.evolves() { [arm.limits.rounds.div_ceil(4), arm.limits.rounds][end].into() } else { stages };
    Some(arm.limits.cost.map_or(stage * stages, |limit| limit.min(stage * stages)))
}
