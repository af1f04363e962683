//! A table, with each row's interval drawn beside its figures.

use comfy_table::CellAlignment;
use loopyard_core::text;
use maud::{Markup, html};

use crate::{
    Grid,
    render::html::markup::{Links, linked, px},
};

/// The width of a bar's drawing, and the room at each end of it, in pixels.
const WIDTH: f64 = 180.0;
const MARGIN: f64 = 6.0;

pub(super) fn table(grid: &Grid, links: Links<'_>) -> Markup {
    let bars = grid.bars.as_ref();
    let place = bars.and_then(|bars| grid.columns.iter().position(|(title, _)| title == bars.after));
    let ends = bars.into_iter().flat_map(|bars| bars.spans.iter().flatten().flatten());
    let scale = ends.fold((0.0, f64::MIN_POSITIVE), |(low, high), end| (end.min(low), end.max(high)));
    let is_number = |column: usize| grid.columns[column].1 == CellAlignment::Right;

    html! {
        div.scroll.sheet {
            table {
                thead { tr {
                    @for (column, (title, _)) in grid.columns.iter().enumerate() {
                        th.number[is_number(column)] scope="col" { (text::one_line(title)) }
                        @if place == Some(column) { td.bar {} }
                    }
                } }
                tbody {
                    @for (index, (row, lead)) in grid.rows.iter().zip(&grid.leads).enumerate() {
                        tr {
                            @for (column, cell) in row.iter().map(|cell| text::one_line(cell)).enumerate() {
                                @if column == 0 {
                                    th scope="row" { (linked(lead.as_ref().and_then(links), html! { (cell) })) }
                                } @else {
                                    @let lead = grid.cell_leads.get(&(index, grid.columns[column].0.clone())).filter(|_| !cell.is_empty());
                                    td.number[is_number(column)] { (linked(lead.and_then(links), html! { (cell) })) }
                                }
                                @if place == Some(column) {
                                    td.bar { (bar(bars.and_then(|bars| *bars.spans.get(index)?), scale)) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn bar(span: Option<[f64; 3]>, (least, most): (f64, f64)) -> Markup {
    let at = |value: f64| px(MARGIN + (value - least) / (most - least) * (WIDTH - 2.0 * MARGIN));
    html! {
        @if let Some([low, value, high]) = span {
            svg width=(WIDTH) height="18" aria-hidden="true" {
                line.zero x1=(at(0.0)) x2=(at(0.0)) y1="0" y2="18" {}
                line.span x1=(at(low)) x2=(at(high)) y1="9" y2="9" {}
                circle.dot.filled cx=(at(value)) cy="9" r="3.5" {}
            }
        }
    }
}
