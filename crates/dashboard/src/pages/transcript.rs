//! A trial's turns, a page at a time.

use axum::extract::Path;
use maud::html;

use crate::{
    address::Asked,
    failure::Page,
    parts::{
        forms::Pager,
        trail,
        turn_list::{PAGE_SIZE, TurnList},
    },
    shell::Refresh,
    source::Source,
    turns::Turns,
};

pub(crate) async fn page(source: Source, Path(trial): Path<String>, asked: Asked) -> Page {
    let trial = trail::trial_id(&trial)?;
    let sweep = source.client.sweep(&trial.sweep.to_string()).await?;
    let (row, _) = source.client.trial(&trial.to_string()).await?;
    let transcript = source.client.transcript(&trial.to_string(), None).await?;

    let turns = Turns::of(&transcript);
    let wanted: Option<u32> = asked.parsed("turn")?;
    let from = match wanted {
        Some(number) => number.min(turns.count).saturating_sub(1) as usize / PAGE_SIZE * PAGE_SIZE,
        None => asked.parsed("from")?.unwrap_or_default(),
    };
    let pager = Pager { from, size: PAGE_SIZE, total: turns.count as usize };

    // Messages that nothing has answered at the very end go with the last turn.
    let index = |number: u32| number.min(turns.count).saturating_sub(1) as usize;
    let page = from..from.saturating_add(PAGE_SIZE);
    let shown: Vec<_> = turns.all.iter().filter(|turn| page.contains(&index(turn.number))).collect();
    let mut list = TurnList::new(trial, &turns);
    (list.wanted, list.has_anchors) = (wanted, true);

    let content = html! {
        h1 { "Transcript of " (trail::trial_title(&row)) }
        @if !row.has_ended() {
            p.legend { "This is what has been stored so far. " a href={ "/trials/" (trial) } { "The trial's page" } " has its latest turns." }
        }
        @if let Some(number) = wanted.filter(|number| turns.all.iter().all(|turn| turn.number != *number)) {
            p.notice { "It has no turn " (number) "." }
        }
        @if transcript.is_empty() { p { "No conversation has been stored." } } @else { (pager.links(&asked, "turn")) }
        (list.list(&shown))
        @if pager.total > PAGE_SIZE { (pager.links(&asked, "turn")) }
    };
    let refresh = Refresh::of(&sweep, !row.has_ended());
    Ok(source.visitor.shell("Transcript", trail::to_trial(&sweep, trial, &row), refresh).around(&content))
}
