//! A chart with a dot for each arm. As many are named as have room, and each tells its name when pointed at.

use loopyard_core::text;
use maud::{Markup, html};

use super::{Axis, axis::Frame};
use crate::{
    Lead,
    render::html::markup::{Links, figure, fitted, linked, px},
};

/// With more dots than this, their intervals would hide them.
const MAX_WHISKERS: usize = 12;

/// A label's most characters, and the width of one and the height of all, in pixels.
const LABEL_CHARACTERS: usize = 26;
const CHARACTER_WIDTH: f64 = 6.6;
const LABEL_HEIGHT: f64 = 13.0;

/// A dot's radius, and the room for labels at the right of the plot, in pixels.
const RADIUS: f64 = 4.5;
const ROOM: f64 = 110.0;

#[derive(Debug, Clone)]
pub(crate) struct Scatter {
    pub(crate) caption: String,
    pub(crate) x: Axis,
    pub(crate) y: Axis,
    /// Whether a line joins the filled dots.
    pub(crate) is_frontier: bool,
    pub(crate) dots: Vec<Dot>,
}

#[derive(Debug, Clone)]
pub(crate) struct Dot {
    pub(crate) label: String,
    /// The lower end, the figure and the upper end.
    pub(crate) x: [f64; 3],
    pub(crate) y: [f64; 3],
    pub(crate) is_filled: bool,
    pub(crate) lead: Lead,
}

/// Left, top, right and bottom.
type Area = [f64; 4];

impl Scatter {
    pub(super) fn draw(&self, links: Links<'_>) -> Markup {
        figure(&self.caption, |screen| self.draw_in(&Frame { x: &self.x, y: &self.y, screen }, links))
    }

    fn draw_in(&self, frame: &Frame<'_>, links: Links<'_>) -> ([f64; 2], Markup) {
        let mut dots: Vec<_> = self.dots.iter().collect();
        dots.sort_by(|a, b| b.is_filled.cmp(&a.is_filled).then(a.x[1].total_cmp(&b.x[1])));

        let centres: Vec<_> = dots.iter().map(|dot| frame.at(dot.x[1], dot.y[1])).collect();
        let mut taken: Vec<Area> =
            centres.iter().map(|(x, y)| [x - RADIUS, y - RADIUS, x + RADIUS, y + RADIUS]).collect();
        let frontier =
            dots.iter().filter(|dot| dot.is_filled && self.is_frontier).map(|dot| (dot.x[1], dot.y[1]));

        let drawing = html! {
            (frame.draw())
            @for dot in dots.iter().filter(|_| dots.len() <= MAX_WHISKERS) {
                polyline.whisker points=(frame.path([dot.x[0], dot.x[2]].into_iter().map(|x| (x, dot.y[1])))) {}
                polyline.whisker points=(frame.path([dot.y[0], dot.y[2]].into_iter().map(|y| (dot.x[1], y)))) {}
            }
            polyline.frontier points=(frame.path(frontier)) {}
            @for (dot, &(x, y)) in dots.iter().zip(&centres) {
                @let label = fitted(&dot.label, LABEL_CHARACTERS);
                (linked(links(&dot.lead), html! {
                    circle.dot.filled[dot.is_filled] cx=(x) cy=(y) r=(RADIUS) { title { (text::one_line(&dot.label)) } }
                    @if let Some([left, _, _, bottom]) = place(&label, (x, y), frame, &mut taken) {
                        text.label x=(px(left)) y=(px(bottom - 3.0)) { (label) }
                    }
                }))
            }
        };
        (frame.size(ROOM), drawing)
    }
}

/// Takes the first free place for a label beside a dot, if there is one.
fn place(label: &str, (x, y): (f64, f64), frame: &Frame<'_>, taken: &mut Vec<Area>) -> Option<Area> {
    let (width, gap) = (label.chars().count() as f64 * CHARACTER_WIDTH, RADIUS + 2.5);
    let [left, _, _, bottom] = frame.edges();
    let [right, _] = frame.size(ROOM);

    let corners = [-LABEL_HEIGHT - 1.0, 1.0, -LABEL_HEIGHT / 2.0]
        .into_iter()
        .flat_map(|down| [(x + gap, y + down), (x - gap - width, y + down)]);
    let mut areas = corners.map(|(x, y)| [x, y, x + width, y + LABEL_HEIGHT]);
    let overlaps = |a: &Area, b: &Area| a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

    let free = areas.find(|it| {
        it[0] >= left
            && it[2] <= right
            && it[3] <= bottom + 2.0
            && !taken.iter().any(|other| overlaps(it, other))
    })?;
    taken.push(free);
    Some(free)
}
