//! An axis of a chart, and the frame that two of them make.

use loopyard_core::text;
use maud::{Markup, html};

use crate::render::html::markup::{Screen, px};

/// About so many ticks read well.
const TICKS: f64 = 5.0;

/// Costs that span more than this factor are drawn on a logarithmic scale.
const LINEAR_SPAN: f64 = 20.0;

/// A chart's height, and the room at its left, top and bottom, in pixels.
const HEIGHT: f64 = 360.0;
const LEFT: f64 = 76.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = 46.0;

/// The width of the plot itself, in a wide window.
const PLOT_WIDTH: f64 = 520.0;

/// On a phone: the plot's left edge, and the room at its right for the last tick's label, in pixels.
const NARROW_LEFT: f64 = 66.0;
const NARROW_ROOM: f64 = 22.0;

/// A scale with its ticks.
#[derive(Debug, Clone)]
pub struct Axis {
    title: String,
    from: f64,
    to: f64,
    is_logarithmic: bool,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// For whole numbers, from 0.
    pub fn count(title: &str, values: impl Iterator<Item = f64>) -> Self {
        Self::whole(title, values.chain([0.0]))
    }

    /// For whole numbers, from the least.
    pub(crate) fn whole(title: &str, values: impl Iterator<Item = f64>) -> Self {
        Self::linear(title, values, 1.0, |value, _| format!("{value:.0}"))
    }

    pub(crate) fn plain(title: &str, values: impl Iterator<Item = f64>) -> Self {
        Self::linear(title, values, 1e-6, |value, step| format!("{value:.*}", digits(step)))
    }

    pub(crate) fn percent(title: &str, values: impl Iterator<Item = f64>) -> Self {
        Self::linear(title, values, 0.01, |value, _| format!("{:.0}%", 100.0 * value))
    }

    pub(crate) fn dollars(title: &str, values: impl Iterator<Item = f64>) -> Self {
        let (least, most) = extent(values);
        if least <= 0.0 || most / least <= LINEAR_SPAN {
            return Self::linear(title, [0.0, most].into_iter(), 1e-9, |value, step| {
                format!("${value:.*}", digits(step))
            });
        }
        let powers = least.log10().floor() as i32..=most.log10().ceil() as i32;
        let ticks: Vec<_> =
            powers.map(|power| 10_f64.powi(power)).map(|it| (it, format!("${it:.*}", digits(it)))).collect();
        let (from, to) = (ticks[0].0, ticks[ticks.len() - 1].0);
        Self { title: format!("{title}, on a logarithmic scale"), from, to, is_logarithmic: true, ticks }
    }

    /// For some named steps, which are at 0, 1, 2, …
    pub(crate) fn steps(title: &str, names: impl Iterator<Item = String>) -> Self {
        let ticks: Vec<_> = (0..).map(f64::from).zip(names).collect();
        Self {
            title: title.into(),
            from: 0.0,
            to: (ticks.len().max(2) - 1) as f64,
            is_logarithmic: false,
            ticks,
        }
    }

    /// For places from 1, with the first at the top.
    pub(crate) fn ranks(title: &str, count: usize) -> Self {
        let ticks =
            (1..=count).step_by(count.div_ceil(10)).map(|rank| (rank as f64, rank.to_string())).collect();
        Self { title: title.into(), from: count as f64 + 0.3, to: 0.7, is_logarithmic: false, ticks }
    }

    /// Ticks at a round step, which is no less than `finest`.
    fn linear(
        title: &str,
        values: impl Iterator<Item = f64>,
        finest: f64,
        label: impl Fn(f64, f64) -> String,
    ) -> Self {
        let (least, most) = extent(values);
        let rough = ((most - least) / TICKS).max(finest);
        let unit = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .into_iter()
            .map(|it| it * unit)
            .find(|step| *step >= rough * 0.999)
            .unwrap_or(10.0 * unit);

        let first = (least / step + 1e-9).floor();
        let last = (most / step - 1e-9).ceil().max(first + 1.0);
        let ticks =
            (first as i64..=last as i64).map(|it| it as f64 * step).map(|value| (value, label(value, step)));
        Self {
            title: title.into(),
            from: first * step,
            to: last * step,
            is_logarithmic: false,
            ticks: ticks.collect(),
        }
    }

    /// How far along it a value is, from 0 to 1.
    fn share(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.is_logarithmic { value.ln() } else { value };
        ((scaled(value) - scaled(self.from)) / (scaled(self.to) - scaled(self.from))).clamp(0.0, 1.0)
    }
}

fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let ends = values.filter(|value| value.is_finite()).map(|value| (value, value));
    ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0))
}

fn digits(step: f64) -> usize {
    (-(step * 1.001).log10().floor()).max(0.0) as usize
}

pub(super) struct Frame<'a> {
    pub(super) x: &'a Axis,
    pub(super) y: &'a Axis,
    pub(super) screen: Screen,
}

impl Frame<'_> {
    /// The plot's edges: left, top, right and bottom.
    pub(super) fn edges(&self) -> [f64; 4] {
        match self.screen {
            Screen::Wide => [LEFT, TOP, LEFT + PLOT_WIDTH, HEIGHT - BOTTOM],
            Screen::Narrow => [NARROW_LEFT, TOP, Screen::NARROW_WIDTH - NARROW_ROOM, HEIGHT - BOTTOM],
        }
    }

    /// The size of a chart with so much room at the right of its plot. A phone has none to spare.
    pub(super) fn size(&self, room: f64) -> [f64; 2] {
        match self.screen {
            Screen::Wide => [self.edges()[2] + room, HEIGHT],
            Screen::Narrow => [Screen::NARROW_WIDTH, HEIGHT],
        }
    }

    pub(super) fn at(&self, x: f64, y: f64) -> (f64, f64) {
        let [left, top, right, bottom] = self.edges();
        (px(left + self.x.share(x) * (right - left)), px(bottom - self.y.share(y) * (bottom - top)))
    }

    /// The points of a polyline.
    pub(super) fn path(&self, points: impl Iterator<Item = (f64, f64)>) -> String {
        points.map(|(x, y)| self.at(x, y)).map(|(x, y)| format!("{x},{y} ")).collect()
    }

    pub(super) fn draw(&self) -> Markup {
        let [left, top, right, bottom] = self.edges();
        let middle = if self.screen == Screen::Wide { left + right } else { Screen::NARROW_WIDTH } / 2.0;
        html! {
            g.axes aria-hidden="true" {
                @for (value, label) in &self.y.ticks {
                    @let (_, y) = self.at(self.x.from, *value);
                    line x1=(left) x2=(right) y1=(y) y2=(y) {}
                    text x=(left - 8.0) y=(y + 4.0) text-anchor="end" { (label) }
                }
                @for (value, label) in &self.x.ticks {
                    @let (x, _) = self.at(*value, self.y.from);
                    line x1=(x) x2=(x) y1=(top) y2=(bottom) {}
                    text x=(x) y=(bottom + 18.0) text-anchor="middle" { (label) }
                }
                text.name x=(middle) y=(HEIGHT - 6.0) text-anchor="middle" { (text::one_line(&self.x.title)) }
                text.name transform={ "translate(14 " ((top + bottom) / 2.0) ") rotate(-90)" } text-anchor="middle" { (text::one_line(&self.y.title)) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> String {
        axis.ticks.iter().map(|(_, label)| label.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_hold_every_value() {
        assert_eq!(labels(&Axis::percent("", [0.049, 0.45].into_iter())), "0% 10% 20% 30% 40% 50%");
        assert_eq!(labels(&Axis::percent("", [1.0, 1.0].into_iter())), "100% 101%");
        assert_eq!(
            labels(&Axis::dollars("", [0.004, 0.018].into_iter())),
            "$0.000 $0.005 $0.010 $0.015 $0.020"
        );
        assert_eq!(labels(&Axis::dollars("", [0.04, 18.0].into_iter())), "$0.01 $0.1 $1 $10 $100");
        assert_eq!(labels(&Axis::count("", [3.0].into_iter())), "0 1 2 3");
    }
}
