//! Plans whose trials start from the control points of a recorded sweep.

use loopyard_core::{Api, Arm, Branch, ControlPoint, Fork, Grid, InputError, Model, Plan};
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

    /// Spares the tests of each round and the audit of the final work, which only a report needs.
    pub fn without_grading_rounds(&mut self) {
        self.plan.arms.iter_mut().for_each(|arm| drop(arm.options.remove(GRADE_ROUNDS.name)));
        self.plan.arms.iter_mut().for_each(crate::audit::remove_from);
    }

    /// The plan, if it can be run.
    pub fn finish(self) -> Result<Plan, InputError> {
        self.plan.validate().map_err(InputError::new)?;
        Ok(self.plan)
    }
}

impl Variation {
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
