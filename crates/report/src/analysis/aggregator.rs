//! Takes in rows one at a time: filters them, scores them and groups them as a query says.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::BuildHasher,
    num::NonZeroU32,
};

use loopyard_core::{Dimension, Filter, Query, Row, TrialId, text};
use serde::{Deserialize, Serialize};

use crate::analysis::group::{Group, is_audit, setting_order, version_of};

/// The value of a trial that lacks what it is grouped by.
const NONE: &str = "(none)";

/// A list of a sweep's tasks is cut to a few lines.
const HINT_BYTES: usize = 400;

/// One set of results, or two that are to be compared.
#[derive(Clone, Serialize, Deserialize)]
pub struct Aggregator {
    /// The query of each side so far. Only [`Totals`](crate::Totals) are stored, and theirs is the default.
    #[serde(skip, default = "default_query")]
    queries: Vec<Query>,
    groups: Vec<Group>,
    /// The index of each of the present side's groups, by its setting and its name.
    places: HashMap<String, HashMap<String, usize>>,
    /// The number of each task, in the order that they came.
    tasks: HashMap<String, u32>,
    shortcuts: BTreeMap<String, BTreeMap<String, f64>>,
    /// The values of the filters that no trial has had, each with a filter of it alone.
    #[serde(skip)]
    unmet: Vec<(String, Filter)>,
    /// The arms, settings and tasks that the filter has left out, for as long as it has kept nothing.
    passed_over: [BTreeSet<String>; 3],
    /// Loopyard's own trials on a side that pools several sweeps or files, hashes of their work, and how many came again.
    seen: HashSet<TrialId>,
    works: HashSet<u64>,
    doubles: u64,
    /// The arms of which one sweep reused another's trials, each after its side.
    reusing_arms: HashSet<(usize, String)>,
    /// The names of the present side's rewards, if its query chooses one.
    reward_names: BTreeSet<String>,
    /// How many graded trials have several rewards, and none that decides.
    undecided: u64,
    datasets: BTreeSet<String>,
    /// The most tasks that one of the sweeps left out, since they cannot be run.
    skipped_tasks: u32,
}

fn default_query() -> Vec<Query> {
    vec![Query::default()]
}

/// An aggregator that has all its rows.
pub(crate) struct Closed {
    pub(crate) queries: Vec<Query>,
    /// By side, setting and name.
    pub(crate) groups: Vec<Group>,
    /// The ids of the tasks, in order. A task's number is its place here.
    pub(crate) tasks: Vec<String>,
    /// For each question, the chance of each way of answering that reads no evidence.
    pub(crate) shortcuts: BTreeMap<String, BTreeMap<String, f64>>,
    /// What is doubtful about the rows that it was given, in sentences.
    pub(crate) warnings: Vec<String>,
    /// The published sets that the tasks are from.
    pub(crate) datasets: BTreeSet<String>,
}

impl Aggregator {
    /// An empty one, for the rows that a query asks for.
    pub fn new(query: Query) -> Self {
        Self {
            unmet: query.filter.parts(),
            passed_over: Default::default(),
            seen: HashSet::new(),
            works: HashSet::new(),
            doubles: 0,
            reusing_arms: HashSet::new(),
            queries: vec![query],
            groups: Vec::new(),
            places: HashMap::new(),
            tasks: HashMap::new(),
            shortcuts: BTreeMap::new(),
            reward_names: BTreeSet::new(),
            undecided: 0,
            datasets: BTreeSet::new(),
            skipped_tasks: 0,
        }
    }

    /// Makes the rows from here on those of the second side.
    pub fn turn_to(&mut self, query: Query) {
        self.queries.push(query);
        self.places.clear();
        self.passed_over = Default::default();
        self.seen.clear();
        self.works.clear();
        self.reward_names.clear();
    }

    /// Whether the present side has no trial.
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// Says that the filter kept no trial of these sweeps or files, and which of its values none has.
    pub fn why_empty(&self, subjects: &[String]) -> String {
        let Filter { arms, settings, tasks, .. } = &self.queries[self.queries.len() - 1].filter;
        let mut lists =
            [("arm", arms), ("setting", settings), ("task", tasks)].into_iter().zip(&self.passed_over);

        let slip = lists.find_map(|((kind, wanted), known)| {
            let value = wanted.iter().find(|value| !known.is_empty() && !known.contains(*value))?;
            Some(format!(
                "None has the {kind} `{value}`. {}",
                text::shorten(&text::choices(value, known), HINT_BYTES)
            ))
        });
        let hint = slip.unwrap_or("Take out one of its parts.".into());
        format!("no trial of {} matches the filter. {hint}", subjects.join(" or "))
    }

    /// Says that no trial of the present side has the reward that its query chooses, if none has.
    pub fn unknown_reward(&self) -> Option<String> {
        let chosen =
            self.queries.last()?.rules.reward.as_ref().filter(|name| !self.reward_names.contains(*name))?;
        let hint = if self.reward_names.is_empty() {
            "None has any.".into()
        } else {
            text::choices(chosen, &self.reward_names)
        };
        Some(format!("no trial has the reward `{chosen}`. {}", text::shorten(&hint, HINT_BYTES)))
    }

    /// Adds a row of some sweep or file, if the query keeps it.
    pub fn add(&mut self, mut row: Row, sweep: &str) {
        let side = self.queries.len() - 1;
        let Query { sweeps, filter, group_by, rules } = &self.queries[side];
        if !filter.keeps(&row) {
            if self.places.is_empty() {
                let values = [row.arm.as_str(), row.setting_name(), row.task.as_str()];
                self.passed_over
                    .iter_mut()
                    .zip(values)
                    .for_each(|(known, value)| known.extend([value.to_owned()]));
            }
            return;
        }
        self.unmet.retain(|(_, part)| !part.keeps(&row));
        let id = row.trial.as_ref().filter(|_| sweeps.len() > 1).and_then(|id| id.parse().ok());
        if id.is_some_and(|id| !self.seen.insert(id)) {
            self.doubles += 1;
            return;
        }

        if rules.reward.is_some() {
            self.reward_names.extend(row.rewards.0.keys().cloned());
        } else if row.reward.is_none() && row.rewards.0.len() > 1 && row.success.is_some() {
            self.undecided += 1;
        }
        self.datasets.extend(row.dataset.take());
        self.skipped_tasks = self.skipped_tasks.max(row.skipped_tasks.unwrap_or_default());
        rules.apply(&mut row);
        let own_arm = (!group_by.is_empty()).then(|| row.arm.clone());
        let keys = regroup(&mut row, group_by, sweep);

        // Reused work counts once in a group. Under other tests, or in another group, it is another result.
        let origin = row
            .reused_from
            .as_ref()
            .and_then(|origin| origin.parse().ok())
            .or(id)
            .filter(|_| sweeps.len() > 1);
        let work =
            origin.map(|origin: TrialId| self.works.hasher().hash_one((origin, &row.arm, &row.task_hash)));
        if work.is_some_and(|work| !self.works.insert(work)) {
            self.doubles += 1;
            self.reusing_arms.insert((side, row.arm));
            return;
        }

        if let Some(choice) = row.contract_choice.take().filter(|_| !self.shortcuts.contains_key(&row.task)) {
            self.shortcuts.insert(row.task.clone(), choice.shortcuts);
        }
        let next = self.tasks.len() as u32;
        let task = self
            .tasks
            .get(&row.task)
            .copied()
            .unwrap_or_else(|| *self.tasks.entry(row.task.clone()).or_insert(next));

        let known = self.places.get(row.setting_name()).and_then(|groups| groups.get(&row.arm)).copied();
        let place = known.unwrap_or_else(|| {
            self.places
                .entry(row.setting_name().into())
                .or_default()
                .insert(row.arm.clone(), self.groups.len());
            self.groups.push(Group::beginning_with(&row, side, keys));
            self.groups.len() - 1
        });
        let group = &mut self.groups[place];
        if let Some(arm) = own_arm {
            group.pools_arms |= *group.first_arm.get_or_insert_with(|| arm.clone()) != arm;
        }
        group.add(task, row);
    }

    /// Sums each arm's trials of each task, which changes no figure, and tells how many sums there are.
    pub(crate) fn compact(&mut self) -> usize {
        self.groups.iter_mut().map(Group::compact).sum()
    }

    pub(crate) fn close(self) -> Closed {
        let Self {
            queries,
            mut groups,
            mut tasks,
            shortcuts,
            unmet,
            doubles,
            reusing_arms,
            undecided,
            datasets,
            skipped_tasks,
            ..
        } = self;
        let changed = split_versions(&mut groups, &mut tasks);
        let mut tasks: Vec<_> = tasks.into_iter().collect();
        tasks.sort_unstable();

        let mut numbers = vec![0; tasks.len()];
        (0..).zip(&tasks).for_each(|(place, (_, first))| numbers[*first as usize] = place);
        for group in &mut groups {
            group.close(&numbers);
            if reusing_arms.contains(&(group.side, group.arm.clone())) {
                group.forget_stop_if_completed();
            }
        }
        groups.sort_by(|a, b| {
            (a.side, setting_order(&a.setting), &a.arm).cmp(&(b.side, setting_order(&b.setting), &b.arm))
        });

        let warnings = [
            unmet
                .into_iter()
                .map(|(value, _)| value)
                .reduce(|a, b| format!("{a} or {b}"))
                .map(|it| format!("No trial that is counted has {it}.")),
            (skipped_tasks > 0).then(|| {
                let tasks = text::count(skipped_tasks, "task");
                format!("The sweep skipped {tasks} that it could not run, so these rates are not those of the whole set.")
            }),
            (doubles > 0).then(|| {
                format!("The same trial is given again {}, and counts once.", text::count(doubles, "time"))
            }),
            (undecided > 0).then(|| {
                format!(
                    "No one reward decides {}, of which each has several. Choose one with --reward.",
                    text::count(undecided, "trial")
                )
            }),
            (changed > 0).then(|| {
                format!(
                    "These results have several versions of {}. Each version counts as a task of its own.",
                    text::count(changed, "task")
                )
            }),
        ];
        let warnings = warnings.into_iter().flatten().collect();
        Closed {
            queries,
            groups,
            tasks: tasks.into_iter().map(|(id, _)| id).collect(),
            shortcuts,
            warnings,
            datasets,
        }
    }
}

/// Makes each version of a task that has several a task of its own, `ID@HASH`, and tells how many tasks had several.
fn split_versions(groups: &mut [Group], numbers: &mut HashMap<String, u32>) -> usize {
    let changed = tasks_of_several_versions(groups, numbers.len());
    let ids: HashMap<_, _> = numbers
        .iter()
        .filter(|(_, number)| changed.contains(*number))
        .map(|(id, number)| (*number, id.clone()))
        .collect();
    let name = |task: u32, version: Option<NonZeroU32>| Some(format!("{}@{:08x}", ids.get(&task)?, version?));

    for group in groups.iter_mut().filter(|_| !ids.is_empty()) {
        for row in &mut group.detailed {
            row.task = name(numbers[&row.task], version_of(row)).unwrap_or_else(|| row.task.clone());
        }
        let scores = group.tasks.iter_mut().map(|score| (&mut score.task, score.version));
        let rewards = group.rewards.iter_mut().map(|((task, version), _)| (task, *version));
        for (task, version) in scores.chain(rewards) {
            let next = numbers.len() as u32;
            *task = name(*task, version).map_or(*task, |name| *numbers.entry(name).or_insert(next));
        }
    }
    ids.len()
}

/// Those of so many tasks that have two versions within one side and setting.
fn tasks_of_several_versions(groups: &[Group], tasks: usize) -> HashSet<u32> {
    let (mut versions, mut changed) = (HashMap::new(), HashSet::new());
    for group in groups {
        let first = versions.entry((group.side, &group.setting)).or_insert_with(|| vec![None; tasks]);
        for (task, version) in group.tasks.iter().filter_map(|score| Some((score.task, score.version?))) {
            if *first[task as usize].get_or_insert(version) != version {
                changed.insert(task);
            }
        }
    }
    changed
}

/// Gives a row its group's name in place of its arm's, and returns what that name is made of.
fn regroup(row: &mut Row, group_by: &[Dimension], sweep: &str) -> BTreeMap<String, String> {
    if group_by.is_empty() || group_by == [Dimension::Arm] {
        return BTreeMap::new();
    }
    let values: Vec<_> = group_by.iter().map(|it| (it, it.of(row, sweep).unwrap_or(NONE.into()))).collect();

    // Every group is of one setting, and the report says which.
    let words: Vec<_> =
        values.iter().filter(|(it, _)| **it != Dimension::Setting).map(|(_, value)| value.as_str()).collect();
    row.arm = if words.is_empty() { "all".into() } else { words.join(", ") };
    row.arm_keys.clear();

    // An oracle's or an audit's successes would pass for a model's.
    if !group_by.iter().any(|it| matches!(it, Dimension::Arm | Dimension::Loop)) {
        row.arm += if is_audit(row) {
            " (audits)"
        } else if row.is_baseline() {
            " (baselines)"
        } else {
            ""
        };
    }
    values.into_iter().map(|(dimension, value)| (dimension.to_string(), value)).collect()
}

impl Closed {
    /// The number of a task that it has.
    pub(crate) fn number_of(&self, task: &str) -> u32 {
        self.tasks.partition_point(|other| other.as_str() < task) as u32
    }

    /// The γ of a side's EvoScores.
    pub(crate) fn gamma(&self, side: usize) -> f64 {
        self.queries[side].rules.gamma.unwrap_or(1.0)
    }
}
