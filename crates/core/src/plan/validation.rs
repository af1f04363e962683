//! Checks a plan that came over the network.

use std::collections::BTreeSet;

use crate::{
    Adaptive, Arm, Fork, Grid, Invalid, Leaderboard, Limits, Model, Plan, RaceMetric, Setting, StageScripts,
    Task,
};

impl Plan {
    /// Checks what the scheduler relies on, for a plan that came over the network.
    pub fn validate(&self) -> Result<(), Invalid> {
        distinct("arm", self.arms.iter().map(|arm| arm.name.as_str()))?;
        distinct("task", self.tasks.iter().map(|task| task.id.as_str()))?;
        distinct("setting", self.settings.iter().map(|setting| setting.as_str()))?;
        self.tasks.iter().try_for_each(|task| self.validate_task(task))?;
        self.models().try_for_each(|model| Model::check_params(&model.params))?;
        distinct("question", self.questions.iter().map(|question| question.id.as_str()))?;
        self.forks.iter().try_for_each(|fork| self.validate_fork(fork))?;
        self.adaptive.iter().try_for_each(|adaptive| adaptive.validate(self))?;
        self.leaderboard.iter().try_for_each(|board| board.validate(self))?;
        Self::check_name(&self.name)?;

        let mut order = self.history.as_ref().map(|history| history.order.clone()).unwrap_or_default();
        order.sort_unstable();
        if !order.is_empty() && !order.into_iter().eq(0..self.tasks.len() as u32) {
            return Err(Invalid("the history's order must have each task once".into()));
        }

        if let Some(arm) =
            self.arms.iter().find(|arm| arm.is_tested_each_round() && arm.limits.rounds > Limits::MAX_ROUNDS)
        {
            let (name, most) = (&arm.name, Limits::MAX_ROUNDS);
            return Err(Invalid(format!(
                "the arm `{name}` is tested after each round, and so may have at most {most} rounds"
            )));
        }

        let grid = Grid::new(self);
        match grid.places() {
            _ if grid.trials() == 0 => Err(Invalid("the sweep has no trials".into())),
            ..=Self::MAX_TRIALS => Ok(()),
            trials => {
                Err(Invalid(format!("the sweep has {trials} trials; the most is {}", Self::MAX_TRIALS)))
            }
        }
    }

    /// Checks one of its tasks, or a new version of one.
    pub fn validate_task(&self, task: &Task) -> Result<(), Invalid> {
        if task.tests.judge.is_some() && task.tests.judge != self.judge.as_ref().map(Model::key) {
            return Err(Invalid(format!(
                "the task `{}` has another `judge` than the sweep began with",
                task.id
            )));
        }
        task.validate()
    }

    fn validate_fork(&self, fork: &Fork) -> Result<(), Invalid> {
        let task =
            self.tasks.get(fork.task as usize).filter(|task| task.select_stages(fork.setting).is_some());
        let arms: BTreeSet<_> = fork.branches.iter().map(|branch| branch.arm as usize).collect();
        let is_fit = |arm: &usize| self.arms.get(*arm).is_some_and(Arm::has_controller);

        let flaw = match task.filter(|_| self.settings.contains(&fork.setting)) {
            None => "the plan lacks its task or its setting",
            Some(task) if task.environment.restart => {
                "its task has `restart`, so it keeps state outside the workspace, which is not stored"
            }
            Some(_) if arms.len() < fork.branches.len() || !arms.iter().all(is_fit) => {
                "each branch needs an arm of its own, with a controller"
            }
            Some(_) => return Ok(()),
        };
        Err(Invalid(format!("the trial {} cannot be forked: {flaw}", fork.point.trial)))
    }
}

impl Adaptive {
    /// Checks it against the plan that has it.
    pub fn validate(&self, plan: &Plan) -> Result<(), Invalid> {
        Self::check_risk(self.risk)?;
        let flaw = match self.funnel {
            _ if self.top == 0 && plan.leaderboard.is_none() => "`top` is at least 1".into(),
            _ if plan.arms.len() > Self::MAX_ARMS => {
                format!("an adaptive sweep has at most {} arms", Self::MAX_ARMS)
            }
            _ if !plan.forks.is_empty() => "forks cannot be adaptive".into(),
            Some(_) if self.stop_winners => {
                "a funnel's leaders are to run the later settings, so `stop_winners` cannot stop them".into()
            }
            Some(screen)
                if !plan.settings.contains(&screen) || plan.settings.iter().all(|it| *it <= screen) =>
            {
                format!("a funnel needs the setting `{screen}`, and a later one for its leaders")
            }
            Some(screen) if plan.contenders(screen).is_empty() => {
                format!("no ranked arm takes the setting `{screen}`, so the funnel would have no leaders")
            }
            _ => return self.metric.validate(plan),
        };
        Err(Invalid(flaw))
    }
}

impl RaceMetric {
    fn validate(self, plan: &Plan) -> Result<(), Invalid> {
        let ranked = || plan.settings.iter().flat_map(|it| plan.contenders(*it)).map(|arm| &plan.arms[arm]);
        let odd_one = ranked().find(|arm| arm.is_tested_each_round() != (self == Self::Evoscore));
        let has_rewards = plan.tasks.iter().flat_map(Task::stage_scripts).any(StageScripts::is_rewarded);

        Err(Invalid(match (self, odd_one) {
            (Self::Reward | Self::Evoscore, _) if plan.settings.contains(&Setting::Choice) => {
                format!("the setting `choice` has no `{self}`")
            }
            (Self::Evoscore, Some(arm)) => {
                format!("the arm `{}` is not tested after each round, so it has no EvoScore", arm.name)
            }
            (_, Some(arm)) => {
                format!(
                    "the arm `{}` is tested after each round, so it is ranked by `evoscore`, not `{self}`",
                    arm.name
                )
            }
            (Self::Reward, None) if !has_rewards => {
                "the metric is `reward`, and no task gives rewards".into()
            }
            _ => return Ok(()),
        }))
    }
}

impl Leaderboard {
    /// Checks it against the plan that has it.
    pub fn validate(&self, plan: &Plan) -> Result<(), Invalid> {
        let is_whole =
            |scores: &[f64]| scores.len() == plan.tasks.len() && scores.iter().all(|it| it.is_finite());
        let is_alone = |it: Adaptive| it.top == 0 && it.funnel.is_none() && !it.stop_winners;

        let flaw = if !plan.adaptive.is_some_and(is_alone) {
            "with a `leaderboard`, each arm runs until its place is known, so `top`, `funnel` and `stop_winners` do not apply".into()
        } else if !matches!(plan.settings[..], [Setting::Full | Setting::Slice]) {
            "a sweep with a `leaderboard` has one setting, `full` or `slice`".into()
        } else if self.arms.len().saturating_mul(plan.tasks.len()) > Self::MAX_SCORES {
            format!("a leaderboard's arms times the tasks may be at most {}", Self::MAX_SCORES)
        } else if !self.arms.iter().all(|arm| is_whole(&arm.scores)) {
            "each arm of a leaderboard needs a finite score on each task".into()
        } else {
            return Ok(());
        };
        Err(Invalid(flaw))
    }
}

fn distinct<'a>(kind: &str, mut names: impl Iterator<Item = &'a str>) -> Result<(), Invalid> {
    let mut seen = BTreeSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(Invalid(format!("the {kind} `{name}` appears twice"))),
        None => Ok(()),
    }
}
