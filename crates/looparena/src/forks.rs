//! Plans whose trials start from the control points of a recorded sweep.

use loopyard_core::{
    Api, Arm, Branch, ControlPoint, Fork, Grid, InputError, Model, Plan, Round, TrialId, text,
};
use loopyard_runtime::loops::GRADE_ROUNDS;

/// How one branch departs from the trial that it is forked from. What is not set stays as it was.
#[derive(Debug, Clone, Default)]
pub struct Variation {
    /// The words that tell its arm from the others'.
    pub label: String,
    /// Another controller, with the name that the user knows it by.
    pub controller: Option<(String, Model)>,
    /// A seed, which is sent to each model whose API takes one.
    pub seed: Option<u64>,
    /// The contract that stands as the controller's answer at the control point.
    pub contract: Option<String>,
}

/// Builds a plan of forks, one control point at a time.
pub struct Forker<'a> {
    source: &'a Plan,
    grid: Grid,
    plan: Plan,
}

impl<'a> Forker<'a> {
    /// Begins a plan with this name, from the plan of the recorded sweep.
    pub fn new(source: &'a Plan, name: String, repeats: u32) -> Self {
        let plan = Plan { name, repeats, ..source.emptied() };
        Self { source, grid: Grid::new(source), plan }
    }

    /// Adds a branch for each variation, in their order. They end after the stage of this name, or with none,
    /// where the trial would.
    pub fn add(
        &mut self,
        point: ControlPoint,
        last_stage: Option<&str>,
        variations: &[Variation],
    ) -> Result<(), InputError> {
        let cell = self.grid.cell(point.trial.index);
        let task = cell.subject.task().ok_or_else(|| InputError::new("a question has no control point"))?;
        let all =
            self.source.tasks[task].select_stages(cell.setting).map_or(&[][..], |selection| selection.stages);
        let stages =
            (1..).zip(all).find(|(_, stage)| Some(stage.name.as_str()) == last_stage).map(|(count, _)| count);

        let task = place_in(&mut self.plan.tasks, &self.source.tasks[task]);
        place_in(&mut self.plan.settings, &cell.setting);

        let branch = |variation: &Variation| Branch {
            arm: place_in(&mut self.plan.arms, &variation.of(&self.source.arms[cell.arm])),
            contract: variation.contract.clone(),
        };
        let branches = variations.iter().map(branch).collect();
        self.plan.forks.push(Fork { point, task, setting: cell.setting, stages, branches });
        Ok(())
    }

    /// Spares the tests of each round, which only a report needs. `simplify` may remove more from each arm.
    pub(crate) fn without_measurements(&mut self, simplify: fn(&mut Arm)) {
        for arm in &mut self.plan.arms {
            arm.options.remove(GRADE_ROUNDS.name);
            simplify(arm);
        }
    }

    /// The plan, if it can be run.
    pub fn finish(self) -> Result<Plan, InputError> {
        self.plan.validate().map_err(InputError::new)?;
        Ok(self.plan)
    }
}

impl Variation {
    /// One for each combination. Contracts and controllers come with their names, and an empty list changes nothing.
    pub fn crossed(
        contracts: &[(String, String)],
        controllers: &[(String, Model)],
        seeds: &[u64],
    ) -> Result<Vec<Self>, InputError> {
        let mut all = Vec::new();
        for contract in or_unchanged(contracts) {
            for controller in or_unchanged(controllers) {
                for seed in or_unchanged(seeds) {
                    let (word, contract) = contract.clone().unzip();
                    let words =
                        [word, controller.clone().map(|it| it.0), seed.map(|seed| format!("seed={seed}"))];
                    let label = words
                        .into_iter()
                        .flatten()
                        .reduce(|a, b| format!("{a}+{b}"))
                        .unwrap_or("again".into());

                    if all.iter().any(|other: &Variation| other.label == label) {
                        return Err(InputError::new(format!("two branches are `{label}`"))
                            .help("To run one twice, give --repeats."));
                    }
                    all.push(Variation { label, controller: controller.clone(), seed, contract });
                }
            }
        }
        Ok(all)
    }

    fn of(&self, source: &Arm) -> Arm {
        let mut arm = source.clone();
        arm.name = format!("{}:{}", arm.name, self.label);
        arm.keys.insert("fork".into(), self.label.clone());
        if let Some((name, model)) = &self.controller {
            arm.models.insert(Arm::CONTROLLER.into(), model.clone());
            arm.keys.insert(Arm::CONTROLLER.into(), name.clone());
        }

        // The other two APIs have no such field, and refuse a request with one.
        for model in arm.models.values_mut().filter(|model| model.api == Api::Chat) {
            model.params.extend(self.seed.map(|seed| ("seed".to_owned(), seed.into())));
        }
        arm
    }
}

/// The index of a value in a list, to which it is added if it is new.
fn place_in<T: PartialEq + Clone>(list: &mut Vec<T>, value: &T) -> u32 {
    let found = list.iter().position(|known| known == value);
    found.unwrap_or_else(|| {
        list.push(value.clone());
        list.len() - 1
    }) as u32
}

/// Each value, or if there are none, only the recorded one.
fn or_unchanged<T: Clone>(values: &[T]) -> Vec<Option<T>> {
    if values.is_empty() { vec![None] } else { values.iter().cloned().map(Some).collect() }
}

/// A round's control point, or a refusal that names the rounds that have one.
pub fn control_point(
    trial: TrialId,
    rounds: &[Round],
    number: u32,
) -> Result<(ControlPoint, &Round), InputError> {
    let round = rounds.iter().find(|round| round.number == number);
    if let Some((round, record)) = round.and_then(|round| Some((round, round.control_point?))) {
        return Ok((ControlPoint { trial, round: number, record }, round));
    }

    let numbers =
        rounds.iter().filter(|round| round.control_point.is_some()).map(|round| round.number.to_string());
    let help = match numbers.collect::<Vec<_>>().join(", ") {
        numbers if numbers.is_empty() => {
            "It has none. A round of `controlled` has one once its packet is made.".into()
        }
        numbers => format!("These rounds have one: {}.", text::shorten(&numbers, 200)),
    };
    Err(InputError::new(format!("the trial {trial} has no control point in round {number}")).help(help))
}
