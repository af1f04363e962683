//! The grid of tasks and arms: a table while each cell has room for its count, and else a drawing.

use loopyard_core::text;
use maud::{Markup, html};

use crate::{
    Lead, TaskGrid,
    render::html::markup::{Links, figure, fitted, linked, px},
};

/// The most that a table has.
const MAX_TABLE_ARMS: usize = 12;
const MAX_TABLE_TASKS: usize = 60;

/// A drawing's room for the arms' names and for the cells, and the height of a row, in pixels.
const NAME_WIDTH: f64 = 290.0;
const CELLS_WIDTH: f64 = 610.0;
const ROW_HEIGHT: f64 = 15.0;
const NAME_CHARACTERS: usize = 36;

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
        links(&Lead { arm: arm.cloned(), setting: Some(setting.into()), task: task.cloned() })
    };
    if grid.arms.len() > MAX_TABLE_ARMS || grid.tasks.len() > MAX_TABLE_TASKS {
        return drawing(grid, |arm| link(Some(arm), None));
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

fn drawing(grid: &TaskGrid, link: impl Fn(&String) -> Option<String>) -> Markup {
    let width = CELLS_WIDTH / grid.tasks.len().max(1) as f64;
    let rows = html! {
        @for (row, (arm, cells)) in grid.arms.iter().zip(&grid.cells).enumerate() {
            @let top = row as f64 * ROW_HEIGHT;
            (linked(link(arm), html! {
                text.label x=(NAME_WIDTH - 8.0) y=(top + 11.0) text-anchor="end" { (fitted(arm, NAME_CHARACTERS)) title { (text::one_line(arm)) } }
            }))
            g.cells transform={ "translate(" (NAME_WIDTH) " " (top) ") scale(" (format!("{width:.4}")) " " (ROW_HEIGHT - 1.0) ")" } {
                @for own in 0..=4 { path.{ "shade-" (own) } d=(outline(cells, own)) {} }
            }
        }
    };

    let columns =
        if grid.tasks_a_column > 1 { format!("{} tasks", grid.tasks_a_column) } else { "a task".into() };
    let caption = format!(
        "Each row is an arm, and each column {columns}, from the easiest. The stronger the blue, the more often it was solved."
    );
    figure(&caption, [NAME_WIDTH + CELLS_WIDTH, px(grid.arms.len() as f64 * ROW_HEIGHT)], rows)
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
