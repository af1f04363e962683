//! The `[adaptive]` table.

use std::{collections::BTreeSet, fs::File, num::NonZeroU32};

use loopyard_core::{Adaptive, History, InputError, Plan, Setting, Source, text};
use loopyard_report::EarlierResults;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use crate::bounds;

/// An entry of `history` with none of these endings is a stored sweep.
const FILE_ENDINGS: [&str; 4] = [".csv", ".tsv", ".jsonl", ".json"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AdaptiveTable {
    /// How many of the best arms are looked for.
    top: NonZeroU32,
    /// How often it may end with others. By default, and at most, 0.05.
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
) -> Result<Option<String>, InputError> {
    let AdaptiveTable { top, risk, funnel, history, stop_winners } = table.get_ref();
    let risk = match risk {
        Some(risk) => Adaptive::check_risk(*risk.get_ref()).map_err(|error| {
            source.refuse(risk.span(), error).help("A smaller one is stricter, such as 0.01.")
        })?,
        None => Adaptive::USUAL_RISK,
    };
    let screen = |word: &Spanned<String>| {
        let known = [Setting::Choice, Setting::Slice].into_iter().find(|it| it.as_str() == word.get_ref());
        known.ok_or_else(|| {
            let refusal = source.refuse(word.span(), format!("`{}` cannot be a funnel", word.get_ref()));
            refusal.help("Write \"choice\" or \"slice\": the cheap setting that every arm runs.")
        })
    };
    let funnel = funnel.as_ref().map(screen).transpose()?;
    let is_whole = |screen: &Setting| plan.settings.contains(screen) && plan.settings.last() != Some(screen);

    let adaptive = Adaptive {
        top: top.get(),
        risk,
        funnel: funnel.filter(|it| !is_narrowed || is_whole(it)),
        stop_winners: *stop_winners,
    };
    adaptive
        .validate(plan)
        .map_err(|error| source.refuse(table.span(), error).help("Change the sweep, or this table."))?;
    plan.adaptive = Some(adaptive);
    if !history.is_empty() {
        plan.history = Some(read_history(history, plan, source)?);
    }

    let ranked =
        plan.settings.iter().map(|setting| plan.contenders(*setting).len()).max().unwrap_or_default();
    Ok((ranked <= top.get() as usize).then(|| {
        format!("With `top = {top}` and {}, none can be stopped early.", text::count(ranked, "ranked arm"))
    }))
}

/// Reads the files among a table's `history`. The coordinator reads the sweeps.
fn read_history(names: &[Spanned<String>], plan: &Plan, source: &Source) -> Result<History, InputError> {
    let (mut history, ids) =
        (History::default(), BTreeSet::from_iter(plan.tasks.iter().map(|task| task.id.as_str())));
    for name in names {
        if !FILE_ENDINGS.iter().any(|ending| name.get_ref().to_lowercase().ends_with(ending)) {
            history.sweeps.push(name.get_ref().clone());
            continue;
        }
        let path = source.folder().join(name.get_ref());
        bounds::admit(source, name.span(), &path)?;
        let refuse = |reason: String| source.refuse(name.span(), format!("{}: {reason}", path.display()));

        let file = File::open(&path).map_err(|error| {
            refuse(error.to_string()).help("Name a results file, relative to the sweep file.")
        })?;
        let mut results = EarlierResults::default();
        loopyard_report::scan(&path, file, &mut |row| results.add(row))?;

        let tasks = results.of_best_arms(|id| ids.contains(id));
        if tasks.is_empty() {
            return Err(refuse("it has no model's verdict on any of this sweep's tasks".into())
                .help("Its `task` must hold the same ids."));
        }
        history.add(tasks);
    }
    Ok(history)
}
