//! The grid of tasks and arms: a table while each cell has room for its count, and else a drawing.

use loopyard_core::text;
use maud::{Markup, html};

use crate::{
    Lead, TaskGrid,
    render::html::markup::{Links, Screen, figure, fitted, linked, px},
};

/// The most that a table has.
const MAX_TABLE_ARMS: usize = 12;
const MAX_TABLE_TASKS: usize = 60;

/// A drawing's room for the arms' names and for the cells, and the height of a row, in pixels.
const NAME_WIDTH: f64 = 290.0;
const CELLS_WIDTH: f64 = 610.0;
const ROW_HEIGHT: f64 = 15.0;
const NAME_CHARACTERS: usize = 36;

/// The same for the names on a phone.
const NARROW_NAME_WIDTH: f64 = 150.0;
const NARROW_NAME_CHARACTERS: usize = 20;

/// The most tasks that a drawing, or a list of them, names. Beyond that, a task has far less than a pixel.
const MAX_NAMED_TASKS: usize = 2500;

pub(super) fn is_table(grid: &TaskGrid) -> bool {
    grid.arms.len() <= MAX_TABLE_ARMS && grid.tasks.len() <= MAX_TABLE_TASKS
}

/// The tasks' ids, as a sentence.
pub(super) fn names(grid: &TaskGrid) -> String {
    match grid.every_task().split_at_checked(MAX_NAMED_TASKS) {
        Some((first, rest @ [_, ..])) => format!("{}, and {} more.", first.join(", "), rest.len()),
        _ => format!("{}.", grid.every_task().join(", ")),
    }
}

/// A cell's shade, from 0 for never solved to 4 for always, unless it has no verdict.
fn shade([successes, trials]: [u32; 2]) -> Option<u32> {
    match successes {
        _ if trials == 0 => None,
        0 => Some(0),
        _ if successes == trials => Some(4),
        _ => Some(((4.0 * f64::from(successes) / f64::from(trials)).round() as u32).clamp(1, 3)),
    }
}

pub(super) fn draw(setting: &str, grid: &TaskGrid, links: Links<'_>) -> Markup {
    let link = |arm: Option<&String>, task: Option<&String>| {
        links(&Lead { arm: arm.cloned(), setting: Some(setting.into()), task: task.cloned(), subset: None })
    };
    if !is_table(grid) {
        let columns =
            if grid.tasks_a_column > 1 { format!("{} tasks", grid.tasks_a_column) } else { "a task".into() };
        let caption = format!(
            "Each row is an arm, and each column {columns}, from the easiest. The stronger the blue, the more often \
             it was solved. Point at a column for its task."
        );
        return figure(&caption, |screen| drawing(grid, screen, link));
    }

    html! {
        div.scroll.sheet {
            table.tasks {
                thead { tr {
                    th scope="col" { "Successes, from the easiest task" }
                    @for arm in &grid.arms { th scope="col" { (text::one_line(arm)) } }
                } }
                tbody {
                    @for (column, task) in grid.tasks.iter().enumerate() {
                        tr {
                            th scope="row" { (linked(link(None, Some(task)), html! { (text::one_line(task)) })) }
                            @for (arm, cell) in grid.arms.iter().zip(grid.cells.iter().map(|cells| cells[column])) {
                                @match shade(cell) {
                                    Some(shade) => td.{ "shade-" (shade) } { (linked(link(Some(arm), Some(task)), html! { (cell[0]) "/" (cell[1]) })) },
                                    None => td { "-" },
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn drawing(
    grid: &TaskGrid,
    screen: Screen,
    link: impl Fn(Option<&String>, Option<&String>) -> Option<String>,
) -> ([f64; 2], Markup) {
    let (left, right, characters) = match screen {
        Screen::Wide => (NAME_WIDTH, NAME_WIDTH + CELLS_WIDTH, NAME_CHARACTERS),
        Screen::Narrow => (NARROW_NAME_WIDTH, Screen::NARROW_WIDTH, NARROW_NAME_CHARACTERS),
    };
    let width = (right - left) / grid.tasks.len().max(1) as f64;
    let height = px(grid.arms.len() as f64 * ROW_HEIGHT);

    let shapes = html! {
        @for (row, (arm, cells)) in grid.arms.iter().zip(&grid.cells).enumerate() {
            @let top = row as f64 * ROW_HEIGHT;
            (linked(link(Some(arm), None), html! {
                text.label x=(left - 8.0) y=(top + 11.0) text-anchor="end" { (fitted(arm, characters)) title { (text::one_line(arm)) } }
            }))
            g.cells transform={ "translate(" (left) " " (top) ") scale(" (format!("{width:.4}")) " " (ROW_HEIGHT - 1.0) ")" } {
                @for own in 0..=4 { path.{ "shade-" (own) } d=(outline(cells, own)) {} }
            }
        }
        g.columns transform={ "translate(" (left) " 0) scale(" (format!("{width:.4}")) " " (height) ")" } {
            (targets(grid, |task| link(None, Some(task))))
        }
    };
    ([right, height], shapes)
}

/// A clear strip over each task's part of the cells, which names the task and leads to its trials.
fn targets(grid: &TaskGrid, link: impl Fn(&String) -> Option<String>) -> Markup {
    let (tasks, in_a_column) = match grid.every_task() {
        all if all.len() <= MAX_NAMED_TASKS => (all, grid.tasks_a_column.max(1)),
        _ => (&grid.tasks[..], 1),
    };
    let width = 1.0 / in_a_column as f64;

    html! {
        @for (place, task) in tasks.iter().enumerate() {
            @let strip = html! {
                rect x=(format!("{:.2}", place as f64 * width)) width=(format!("{width:.2}")) height="1" { title { (text::one_line(task)) } }
            };
            // Hundreds of these would trap the keyboard, which has the list of trials instead.
            @if let Some(address) = link(task) { a href=(address) tabindex="-1" { (strip) } } @else { (strip) }
        }
    }
}

/// A path around the cells of one shade in a row, each of which is a unit square.
fn outline(cells: &[[u32; 2]], wanted: u32) -> String {
    let (mut path, mut start) = (String::new(), 0);
    for run in cells.chunk_by(|a, b| shade(*a) == shade(*b)) {
        if shade(run[0]) == Some(wanted) {
            path += &format!("M{start} 0h{}v1H{start}z", run.len());
        }
        start += run.len();
    }
    path
}
