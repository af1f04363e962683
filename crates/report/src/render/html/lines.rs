//! A chart with a line for each arm. A line is told by its colour, by its dashes, and by its name at its end.

use loopyard_core::text;
use maud::{Markup, html};

use super::{Axis, axis::Frame};
use crate::{
    Lead,
    render::html::markup::{Links, Screen, figure, fitted, linked, px},
};

/// How many lines have a colour and a name of their own. The rest are grey, and tell theirs when pointed at.
const NAMED_LINES: usize = 7;

/// A name's most characters, the room for names, and the height of one, in pixels.
const LABEL_CHARACTERS: usize = 26;
const ROOM: f64 = 200.0;
const LABEL_HEIGHT: f64 = 15.0;

/// Some lines over the same axes.
#[derive(Debug, Clone)]
pub struct Lines {
    /// What it shows.
    pub caption: String,
    /// The axis along the bottom.
    pub x: Axis,
    /// The other.
    pub y: Axis,
    /// The lines, with those that matter most first.
    pub lines: Vec<Line>,
}

/// One line.
#[derive(Debug, Clone)]
pub struct Line {
    /// Its name.
    pub label: String,
    /// Its points, from the left.
    pub points: Vec<(f64, f64)>,
    /// The indices of the points that get a cross, each with why.
    pub marks: Vec<(usize, String)>,
    /// The trials behind it.
    pub lead: Option<Lead>,
}

impl Lines {
    /// The chart.
    pub fn draw(&self, links: Links<'_>) -> Markup {
        figure(&self.caption, |screen| self.draw_in(&Frame { x: &self.x, y: &self.y, screen }, links))
    }

    fn draw_in(&self, frame: &Frame<'_>, links: Links<'_>) -> ([f64; 2], Markup) {
        let [width, mut height] = frame.size(ROOM);
        // On a phone, the names go below the plot.
        let (right, heights) = match frame.screen {
            Screen::Wide => (frame.edges()[2], self.label_heights(frame)),
            Screen::Narrow => {
                let places = 1..=self.lines.len().min(NAMED_LINES);
                (0.0, places.map(|place| height + LABEL_HEIGHT * place as f64).collect())
            }
        };
        height = heights.iter().fold(height, |height, y| height.max(y + LABEL_HEIGHT / 2.0));

        let drawing = html! {
            (frame.draw())
            @for (index, line) in self.lines.iter().enumerate().rev() {
                g.series.{ "series-" (index.min(NAMED_LINES)) } {
                    polyline points=(frame.path(line.points.iter().copied())) { title { (text::one_line(&line.label)) } }
                    @for (point, why) in line.marks.iter().filter_map(|(at, why)| Some((line.points.get(*at)?, why))) {
                        @let (x, y) = frame.at(point.0, point.1);
                        path.cross d={ "M" (px(x - 4.0)) " " (px(y - 4.0)) "l8 8m0 -8l-8 8" } { title { (text::one_line(why)) } }
                    }
                    @if let Some(y) = heights.get(index) {
                        polyline points={ (right + 6.0) "," (y) " " (right + 26.0) "," (y) } {}
                        (linked(line.lead.as_ref().and_then(links), html! {
                            text.label x=(right + 30.0) y=(px(y + 4.0)) { (fitted(&line.label, LABEL_CHARACTERS)) }
                        }))
                    }
                }
            }
        };
        ([width, height], drawing)
    }

    /// Where each named line's name goes: at its end, or as near as the others allow.
    fn label_heights(&self, frame: &Frame<'_>) -> Vec<f64> {
        let end = |line: &Line| line.points.last().map_or(0.0, |(x, y)| frame.at(*x, *y).1);
        let mut heights: Vec<_> = self.lines.iter().take(NAMED_LINES).map(end).collect();
        let mut order: Vec<_> = (0..heights.len()).collect();
        order.sort_by(|a, b| heights[*a].total_cmp(&heights[*b]));

        let mut highest = f64::MIN;
        for (place, index) in order.iter().enumerate() {
            let lowest = frame.edges()[3] - LABEL_HEIGHT * (order.len() - 1 - place) as f64;
            heights[*index] = px(heights[*index].max(highest).min(lowest));
            highest = heights[*index] + LABEL_HEIGHT;
        }
        heights
    }
}
