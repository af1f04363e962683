//! The `[adaptive]` table.

use std::num::NonZeroU32;

use loopyard_core::{Adaptive, InputError, Plan, Setting, Source, text};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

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
}

/// Gives a plan its rule, and returns what its user should know. `is_narrowed` if a flag has left out some settings.
pub(crate) fn add_to(
    plan: &mut Plan,
    table: &Spanned<AdaptiveTable>,
    is_narrowed: bool,
    source: &Source,
) -> Result<Option<String>, InputError> {
    let AdaptiveTable { top, risk, funnel } = table.get_ref();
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

    let adaptive =
        Adaptive { top: top.get(), risk, funnel: funnel.filter(|it| !is_narrowed || is_whole(it)) };
    adaptive
        .validate(plan)
        .map_err(|error| source.refuse(table.span(), error).help("Change the sweep, or this table."))?;
    plan.adaptive = Some(adaptive);

    let ranked =
        plan.settings.iter().map(|setting| plan.contenders(*setting).len()).max().unwrap_or_default();
    Ok((ranked <= top.get() as usize).then(|| {
        format!("With `top = {top}` and {}, none can be stopped early.", text::count(ranked, "ranked arm"))
    }))
}
