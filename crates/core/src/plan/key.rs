//! Keys: hashes of what can change an outcome, and of nothing else.
//!
//! Prices, budgets, concurrency, addresses, labels and an arm's name and position are left out. Each
//! field is listed by hand, so that adding one to a type does not change the keys of stored sweeps.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    Additions, Arm, Cell, Container, Digest, Environment, Leaderboard, Limits, Model, Plan, Program,
    Question, RewardRule, Script, Setting, StageScripts, StageSelection, Subject, Task, Tests,
};

impl Environment {
    /// Equal for tasks that can share an image and a `setup` command.
    pub fn key(&self) -> Digest {
        Digest::of_json(json!([self.image, self.setup, self.env, self.workdir, self.user]))
    }

    fn aspects(&self) -> Value {
        let first = json!([
            self.key(),
            self.cpus,
            self.memory,
            self.processes,
            self.network,
            self.entry_point,
            self.disk
        ]);
        with_those_set(first, self.later_aspects())
    }

    fn later_aspects(&self) -> Value {
        let services: Vec<_> =
            self.services.iter().map(|it| json!([it.name, it.environment.aspects()])).collect();
        json!({
            "gpus": self.gpus,
            "proxy": self.proxy,
            "sealed": self.sealed,
            "container": self.container.as_deref().map(Container::aspects),
            "services": services,
        })
    }
}

/// Some aspects, with those of an object's that are not empty. So a new field changes no key until it is set.
fn with_those_set(aspects: Value, mut later: Value) -> Value {
    let unset = [json!(null), json!(false), json!(0), json!([])];
    later.as_object_mut().into_iter().for_each(|later| later.retain(|_, value| !unset.contains(value)));
    if later == json!({}) { aspects } else { json!([aspects, later]) }
}

impl Container {
    fn aspects(&self) -> Value {
        let start = json!([self.entry_point, self.command, self.restart, self.depends_on]);
        let names =
            json!([self.hostname, self.aliases, self.shares_network, self.extra_hosts, self.name_servers]);
        let files: BTreeMap<_, _> = self.files.iter().map(|(path, tree)| (path, tree.hash)).collect();
        json!([
            start,
            self.health_check.as_ref().map(Script::aspects),
            names,
            self.volumes,
            self.memory_folders,
            files
        ])
    }
}

impl Additions {
    fn aspects(&self) -> Value {
        let skills: Vec<_> = self.skills.iter().map(|tree| tree.hash).collect();
        json!([skills, self.drops_task_skills, self.mcp_servers, self.drops_task_servers, self.instructions])
    }
}

impl Script {
    fn aspects(&self) -> Value {
        let retries = self.retries.map(|it| json!([it.count, it.interval, it.grace, it.grace_interval]));
        let first = json!([
            self.command,
            self.env,
            self.user,
            self.timeout,
            self.files.map(|it| it.hash),
            self.folder,
            retries
        ]);
        with_those_set(first, json!({"service": self.service}))
    }
}

impl StageScripts {
    /// Work that is graded in place cannot be graded again, so its tests are as much a part of it as its start.
    fn work_aspects(&self) -> Value {
        let scripts = [&self.opening, &self.closing].map(|it| Vec::from_iter(it.iter().map(Script::aspects)));
        let artifacts: Vec<_> = self.artifacts.iter().map(|it| (&it.path, &it.exclude)).collect();
        let first = json!([
            self.user,
            self.time,
            scripts,
            artifacts,
            self.is_in_place().then(|| self.grading_aspects())
        ]);
        let services: Vec<_> =
            self.artifacts.iter().filter_map(|it| Some((&it.path, it.service.as_ref()?))).collect();
        with_those_set(
            first,
            json!({"agent": self.agent_network, "verifier": self.verifier_network, "services": services}),
        )
    }

    fn grading_aspects(&self) -> Value {
        let scripts = (self.verifier.aspects(), self.solution.as_ref().map(Script::aspects));
        let environment = self.verifier_environment.as_ref().map(Environment::aspects);
        json!([scripts, environment, self.min_rewards, self.supersedes, self.grading.blob()])
    }
}

impl Task {
    /// A hash of all that an agent meets in one setting.
    pub fn work_key(&self, setting: Setting) -> Digest {
        let Environment { cpus, memory, processes, network, restart, .. } = self.environment;
        let selection = self.select_stages(setting).map(|selection| {
            let stages = selection.earlier.iter().chain(selection.stages);
            json!([selection.start.hash, stages.map(|stage| &stage.instruction).collect::<Vec<_>>()])
        });
        let work = json!([self.id, self.environment.key(), cpus, memory, processes, network, selection]);
        let work = if restart { json!([work, "restart"]) } else { work };
        let work =
            if let Some(visible) = &self.tests.visible { json!([work, {"visible": visible}]) } else { work };
        let work = if self.ignore.is_empty() { work } else { json!([work, {"ignore": self.ignore}]) };
        let work = self
            .with_stage_scripts(work, setting, |it| json!([self.environment.aspects(), it.work_aspects()]));

        let work = with_those_set(work, self.environment.later_aspects());
        // Work that is graded in place cannot be judged again.
        let judge = self.tests.judge.filter(|_| self.stage_scripts().any(StageScripts::is_in_place));
        let work = with_those_set(
            work,
            json!({"skills": self.skill_folders, "mcp": self.mcp_servers, "judge": judge}),
        );
        let case = self.case.clone().map(|case| (case.work, case.base, case.author, case.settled));
        let work =
            case.filter(|case| *case != Default::default()).map_or(work.clone(), |it| json!([work, it]));

        let history: Vec<_> = self.history.iter().map(|layer| layer.hash).collect();
        let aids = (&self.architecture, &self.hints, &history);
        Digest::of_json(if aids == (&None, &None, &Vec::new()) { work } else { json!([work, aids]) })
    }

    /// A hash of all that judges the work in one setting.
    pub fn grading_key(&self, setting: Setting) -> Digest {
        let stages =
            self.select_stages(setting).map_or(&[][..], |selection: StageSelection<'_>| selection.stages);
        let trees: Vec<_> =
            stages.iter().map(|stage| (stage.grading.hash, stage.solution.map(|it| it.hash))).collect();
        let grading =
            json!([self.tests.command, self.tests.timeout.as_millis(), self.tests.protected, trees]);
        let grading = self.with_stage_scripts(grading, setting, StageScripts::grading_aspects);
        let Tests { format, reward_rule, .. } = &self.tests;
        let grading = if let Some(format) = format { json!([grading, format]) } else { grading };
        let grading =
            if *reward_rule == RewardRule::DEFAULT { grading } else { json!([grading, reward_rule]) };
        let grading = with_those_set(grading, json!({"judge": self.tests.judge}));
        let grading = with_those_set(
            grading,
            json!({
                "must_fail": self.tests.must_fail,
                "must_fail_command": self.tests.must_fail_command,
                "skips_canaries": self.tests.skips_canaries,
            }),
        );
        let grading = if let Some(key) = self.key() { json!([grading, key]) } else { grading };
        Digest::of_json(if let Some(policy) = self.tests.policy { json!([grading, policy]) } else { grading })
    }

    fn with_stage_scripts(
        &self,
        rest: Value,
        setting: Setting,
        aspects: impl Fn(&StageScripts) -> Value,
    ) -> Value {
        let stages = self.select_stages(setting).into_iter().flat_map(|selection| selection.stages);
        let own: Vec<_> = stages.flat_map(|stage| &stage.scripts).map(aspects).collect();
        if own.is_empty() { rest } else { json!([rest, own]) }
    }

    /// A hash of the whole task as one setting runs it.
    pub fn hash(&self, setting: Setting) -> Digest {
        Digest::of_json(json!([self.work_key(setting), self.grading_key(setting)]))
    }
}

impl Question {
    /// A hash of what is asked, and of the right answer.
    pub fn hash(&self) -> Digest {
        Digest::of_json(json!([self.input, self.ideal]))
    }
}

impl Model {
    /// A hash of all of it that can change its replies.
    pub fn key(&self) -> Digest {
        Digest::of_json(self.aspects())
    }

    fn aspects(&self) -> Value {
        json!([self.name(), self.api, self.params, self.max_output_tokens])
    }
}

impl Arm {
    /// A hash of all of it that bears on a question, if it has a controller.
    pub fn question_key(&self) -> Option<Digest> {
        Some(Digest::of_json(json!([self.controller()?.aspects(), self.limits.time.as_millis()])))
    }

    /// A short hash of its prompts, if it has any. It only tells a reader that they have changed.
    pub fn prompts_hash(&self) -> Option<String> {
        (!self.prompts.is_empty()).then(|| Digest::of_json(json!(self.prompts)).to_string()[..12].into())
    }

    /// A hash of the arm's behaviour.
    pub fn key(&self) -> Digest {
        Digest::of_json(json!(self.aspects()))
    }

    fn aspects(&self) -> BTreeMap<&'static str, Value> {
        let models: BTreeMap<_, _> =
            self.models.iter().map(|(role, model)| (role, model.aspects())).collect();

        let Limits { turns, rounds, time, command, reporter_turns, reporter_time, cost, .. } = self.limits;
        let times = [time, command, reporter_time].map(|limit| limit.as_millis());

        let program =
            self.program.as_ref().map(|Program { install, install_image, start, resume, env, .. }| {
                ("program", json!([install, install_image, start, resume, env]))
            });
        let files = self.program.iter().flat_map(|program| &program.files);
        let files: Vec<_> = files.map(|tree| tree.hash).collect();
        let files = (!files.is_empty()).then(|| ("program's files", json!(files)));
        let loop_file = self
            .loop_file
            .as_ref()
            .map(|file| ("loop's file", json!([file.source, file.dependencies, file.image])));
        let patches = self.patches.map(|patches| ("predictions", json!(patches)));

        let aspects = [
            ("loop", json!([self.loop_name, self.loop_version])),
            ("models", json!(models)),
            ("prompts", json!(self.prompts)),
            ("options", json!(self.options)),
            ("limits", json!([turns, rounds, reporter_turns, times, cost])),
        ];
        let additions =
            self.additions.as_ref().map(|it| ("skills, MCP servers or instructions", it.aspects()));
        aspects
            .into_iter()
            .chain([program, files, loop_file, patches, additions].into_iter().flatten())
            .collect()
    }
}

/// Makes the keys of a plan's trials, and hashes each task and arm only once.
pub struct TrialKeys<'a> {
    plan: &'a Plan,
    tasks: BTreeMap<(usize, Setting), Digest>,
    arms: BTreeMap<usize, Digest>,
}

impl<'a> TrialKeys<'a> {
    /// The keys of this plan's trials.
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, tasks: BTreeMap::new(), arms: BTreeMap::new() }
    }

    /// A hash of all that can change the work done in one trial. Its grading is hashed apart.
    pub fn of(&mut self, cell: Cell) -> Digest {
        let Plan { arms, tasks, forks, questions, sandbox, seed, .. } = self.plan;
        let Cell { repeat, subject, setting, arm: index } = cell;
        let arm = &arms[index];
        let mut afresh = |task: usize| {
            let work_key =
                *self.tasks.entry((task, setting)).or_insert_with(|| tasks[task].work_key(setting));
            let arm_key = *self.arms.entry(index).or_insert_with(|| arm.key());
            let key = json!([work_key, arm_key, sandbox, setting, repeat, seed]);
            let has_more_time =
                tasks[task].stage_scripts().any(|it| arm.limits.time_for(it.time) > arm.limits.time);
            if has_more_time { json!([key, "the task's time"]) } else { key }
        };

        Digest::of_json(match subject {
            Subject::Task(task) => afresh(task),
            Subject::Fork { fork, task } => {
                let origin = forks[fork].origin(index).map(|it| (it.point.record, it.stages, it.contract));
                json!([afresh(task), origin])
            }
            Subject::Question(question) => {
                json!([questions[question].input, arm.question_key(), setting, repeat, seed])
            }
        })
    }
}

impl Plan {
    /// The [key](TrialKeys::of) of one trial.
    pub fn trial_key(&self, cell: Cell) -> Digest {
        TrialKeys::new(self).of(cell)
    }

    /// A hash of a trial's task as its setting runs it, or of its question.
    pub fn subject_hash(&self, cell: Cell) -> Digest {
        match cell.subject {
            Subject::Task(task) | Subject::Fork { task, .. } => self.tasks[task].hash(cell.setting),
            Subject::Question(question) => self.questions[question].hash(),
        }
    }

    /// How this plan's trials differ from an earlier one's, in words. It is empty if they are the same.
    pub fn differences(&self, earlier: &Self) -> Vec<String> {
        let settings = |plan: &Self| plan.settings.iter().copied().collect::<BTreeSet<_>>();
        let general = [
            ("the seed", self.seed != earlier.seed),
            ("the number of repeats", self.repeats != earlier.repeats),
            ("the list of settings", settings(self) != settings(earlier)),
            ("the kind of sandbox", self.sandbox != earlier.sandbox),
            ("the list of control points and their contracts", self.forks != earlier.forks),
            ("`keep_unsound`", self.keep_unsound != earlier.keep_unsound),
            ("the rule that stops arms early", self.adaptive != earlier.adaptive),
            // A sweep keeps the history that it began with, though more results may have come since.
            ("the use of a history", self.history.is_some() != earlier.history.is_some()),
            (
                "the leaderboard",
                self.leaderboard.as_ref().map(Leaderboard::request)
                    != earlier.leaderboard.as_ref().map(Leaderboard::request),
            ),
        ];
        let mut found: Vec<_> = general
            .iter()
            .filter(|(_, differs)| *differs)
            .map(|(what, _)| format!("{what} changed"))
            .collect();

        found.extend(compare("arm", &self.arm_aspects(), &earlier.arm_aspects()));
        found.extend(compare("task", &self.task_aspects(), &earlier.task_aspects()));
        found.extend(compare("question", &self.question_aspects(), &earlier.question_aspects()));
        found
    }

    fn arm_aspects(&self) -> Aspects<'_> {
        self.arms.iter().map(|arm| (arm.name.as_str(), arm.aspects())).collect()
    }

    fn question_aspects(&self) -> Aspects<'_> {
        let aspects = |question: &Question| BTreeMap::from([("text or answer", json!(question.hash()))]);
        self.questions.iter().map(|question| (question.id.as_str(), aspects(question))).collect()
    }

    fn task_aspects(&self) -> Aspects<'_> {
        let aspects = |task: &Task| {
            let settings = [Setting::Slice, Setting::Full];
            BTreeMap::from([
                ("workspace, instruction or environment", json!(settings.map(|each| task.work_key(each)))),
                ("tests or solution", json!(settings.map(|each| task.grading_key(each)))),
            ])
        };
        self.tasks.iter().map(|task| (task.id.as_str(), aspects(task))).collect()
    }
}

/// For each arm, task or question, by name: its aspects, by the words that tell a user of them.
type Aspects<'a> = BTreeMap<&'a str, BTreeMap<&'static str, Value>>;

fn compare(kind: &str, now: &Aspects<'_>, before: &Aspects<'_>) -> Vec<String> {
    let mut found = Vec::new();
    for (name, aspects) in now {
        let Some(old) = before.get(name) else {
            found.push(format!("the {kind} `{name}` is new"));
            continue;
        };
        let all: BTreeSet<_> = aspects.keys().chain(old.keys()).collect();
        let changed = all.into_iter().filter(|aspect| old.get(*aspect) != aspects.get(*aspect));
        found.extend(changed.map(|aspect| format!("the {aspect} of the {kind} `{name}` changed")));
    }

    let gone = before.keys().filter(|name| !now.contains_key(*name));
    found.extend(gone.map(|name| format!("the {kind} `{name}` is gone")));
    found
}
