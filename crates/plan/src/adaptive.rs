//! The `[adaptive]` table.

use std::{fs::File, num::NonZeroU32, path::Path};

use loopyard_core::{
    Adaptive, History, InputError, Invalid, Leaderboard, Plan, RaceMetric, Setting, Source, text,
};
use loopyard_report::{EarlierResults, has_results_ending};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use crate::bounds;

/// A list of arms in a note is cut to a few lines.
const LISTED_BYTES: usize = 300;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AdaptiveTable {
    /// How many of the best arms are looked for.
    top: Option<NonZeroU32>,
    /// In place of `top`: stored sweeps or results files, among whose arms each of this sweep's is placed.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    leaderboard: Vec<Spanned<String>>,
    /// With a `leaderboard`: runs an arm until just one place is left, though its neighbours are tied with it.
    #[serde(default)]
    exact_place: bool,
    /// What the arms are compared by. By default "evoscore" for arms that evolve, and else "ssr".
    metric: Option<RaceMetric>,
    /// How often it may end with a wrong answer. By default, and at most, 0.05.
    #[schemars(with = "Option<f64>")]
    risk: Option<Spanned<f64>>,
    /// "choice" or "slice": the setting whose leaders alone run the later ones.
    #[schemars(with = "Option<String>")]
    funnel: Option<Spanned<String>>,
    /// Earlier results on the same tasks, which order them: stored sweeps, or CSV or JSON Lines files relative to this one.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    history: Vec<Spanned<String>>,
    /// Ends the sweep as soon as the best are known, rather than run them on every task.
    #[serde(default)]
    stop_winners: bool,
}

/// Gives a plan its rule, and returns what its user should know. `is_narrowed` if a flag has left out some settings.
pub(crate) fn add_to(
    plan: &mut Plan,
    table: &Spanned<AdaptiveTable>,
    is_narrowed: bool,
    source: &Source,
) -> Result<Vec<String>, InputError> {
    let AdaptiveTable { top, leaderboard, exact_place, history, .. } = table.get_ref();
    let refuse = |error: Invalid| source.refuse(table.span(), error).help("Change the sweep, or this table.");
    if leaderboard.is_empty() && top.is_none() {
        let refusal = source.refuse(table.span(), "an adaptive sweep needs `top` or `leaderboard`");
        return Err(refusal.help("Write `top = 3` to find the best three arms, or `leaderboard = [\"results.csv\"]` to place each."));
    }
    if leaderboard.is_empty() && *exact_place {
        return Err(refuse(Invalid("`exact_place` needs a `leaderboard`".into())));
    }

    let adaptive = table.get_ref().rule(plan, is_narrowed, source)?;
    plan.adaptive = Some(adaptive);
    if !leaderboard.is_empty() {
        let empty = Leaderboard { exact_place: *exact_place, ..Leaderboard::default() };
        empty.validate(plan).map_err(refuse)?;
        plan.leaderboard = Some(empty);
    }
    adaptive.validate(plan).map_err(refuse)?;

    if !history.is_empty() {
        plan.history = Some(read_history(history, plan, source)?);
    }
    let of_goal = match top {
        Some(top) => note_of_too_few_arms(plan, top.get()),
        None => read_leaderboard(leaderboard, plan, source)?,
    };
    Ok(note_of_short_history(plan).into_iter().chain(of_goal).collect())
}

fn note_of_too_few_arms(plan: &Plan, top: u32) -> Option<String> {
    let ranked =
        plan.settings.iter().map(|setting| plan.contenders(*setting).len()).max().unwrap_or_default();
    (ranked <= top as usize).then(|| {
        format!("With `top = {top}` and {}, none can be stopped early.", text::count(ranked, "ranked arm"))
    })
}

/// What stored sweeps will add is not known here.
fn note_of_short_history(plan: &Plan) -> Option<String> {
    let known = plan.history.as_ref().filter(|history| history.sweeps.is_empty())?.tasks.len();
    (2 * known < plan.tasks.len()).then(|| {
        format!(
            "The history has results on only {known} of the {} tasks, so it will save little.",
            plan.tasks.len()
        )
    })
}

impl AdaptiveTable {
    fn rule(&self, plan: &Plan, is_narrowed: bool, source: &Source) -> Result<Adaptive, InputError> {
        let risk = match &self.risk {
            Some(risk) => Adaptive::check_risk(*risk.get_ref()).map_err(|error| {
                source.refuse(risk.span(), error).help("A smaller one is stricter, such as 0.01.")
            })?,
            None => Adaptive::USUAL_RISK,
        };
        let screen = |word: &Spanned<String>| {
            let known =
                [Setting::Choice, Setting::Slice].into_iter().find(|it| it.as_str() == word.get_ref());
            known.ok_or_else(|| {
                let refusal = source.refuse(word.span(), format!("`{}` cannot be a funnel", word.get_ref()));
                refusal.help("Write \"choice\" or \"slice\": the cheap setting that every arm runs.")
            })
        };
        let funnel = self.funnel.as_ref().map(screen).transpose()?;
        let is_whole =
            |screen: &Setting| plan.settings.contains(screen) && plan.settings.last() != Some(screen);

        let mut ranked = plan.settings.iter().flat_map(|setting| plan.contenders(*setting));
        let evolves = ranked.any(|arm| plan.arms[arm].is_tested_each_round());
        Ok(Adaptive {
            top: self.top.map_or(0, NonZeroU32::get),
            risk,
            funnel: funnel.filter(|it| !is_narrowed || is_whole(it)),
            stop_winners: self.stop_winners,
            metric: self.metric.unwrap_or(if evolves { RaceMetric::Evoscore } else { RaceMetric::Ssr }),
        })
    }
}

/// Reads the files among a table's `history`. The coordinator reads the sweeps.
fn read_history(names: &[Spanned<String>], plan: &Plan, source: &Source) -> Result<History, InputError> {
    let mut history = History::default();
    let ids: Vec<_> = plan.tasks.iter().map(|task| task.id.as_str()).collect();

    for name in names {
        match read_results(name, plan.raced_on().unwrap_or_default(), source)? {
            Some(results) => history.add(results.history(&ids).map_err(|error| misfit(name, error, source))?),
            None => history.sweeps.push(name.get_ref().clone()),
        }
    }
    Ok(history)
}

/// The same for its `leaderboard`. It returns what the user should know.
fn read_leaderboard(
    names: &[Spanned<String>],
    plan: &mut Plan,
    source: &Source,
) -> Result<Option<String>, InputError> {
    let metric = plan.raced_on().unwrap_or_default();
    let ids: Vec<_> = plan.tasks.iter().map(|task| task.id.as_str()).collect();
    let Some((board, setting)) = plan.leaderboard.as_mut().zip(plan.settings.first()) else {
        return Ok(None);
    };

    for name in names {
        if *name.get_ref() == plan.name {
            let refusal = source.refuse(name.span(), "a sweep cannot be its own leaderboard");
            return Err(refusal.help("Give this sweep another `name`, or name the earlier one by its id."));
        }
        let Some(results) = read_results(name, metric, source)? else {
            board.sweeps.push(name.get_ref().clone());
            continue;
        };
        results.add_to(board, setting.as_str(), &ids).map_err(|error| misfit(name, error, source))?;
        board.files.extend(Path::new(name.get_ref()).file_name().map(|it| it.to_string_lossy().into_owned()));
    }
    Ok((!board.left_out.is_empty()).then(|| {
        let names = text::shorten(&board.left_out.join(", "), LISTED_BYTES);
        format!("The leaderboard leaves out the arms that stopped early or lack too many verdicts: {names}.")
    }))
}

/// The results in a file, unless the name is a stored sweep's.
fn read_results(
    name: &Spanned<String>,
    metric: RaceMetric,
    source: &Source,
) -> Result<Option<EarlierResults>, InputError> {
    let path = source.folder().join(name.get_ref());
    if !has_results_ending(&path) {
        return Ok(None);
    }
    bounds::admit(source, name.span(), &path)?;
    let file = File::open(&path).map_err(|error| {
        let refusal = source.refuse(name.span(), format!("{}: {error}", path.display()));
        refusal.help("Name a results file, relative to the sweep file.")
    })?;

    let mut results = EarlierResults::new(metric);
    loopyard_report::scan(&path, file, &mut |row| results.add(row))?;
    Ok(Some(results))
}

fn misfit(name: &Spanned<String>, error: Invalid, source: &Source) -> InputError {
    let refusal = source.refuse(name.span(), format!("{}: {error}", name.get_ref()));
    refusal.help("It needs a row for each success and each failure, with this sweep's task ids and setting.")
}
