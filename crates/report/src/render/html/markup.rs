//! The pieces that charts and tables are drawn with.

use loopyard_core::text;
use maud::{Markup, html};

use crate::Lead;

/// The address of the trials behind a figure, where there is one.
pub type Links<'a> = &'a dyn Fn(&Lead) -> Option<String>;

/// Some content, as a link if there is somewhere to go. It serves in SVG too.
pub(super) fn linked(address: Option<String>, content: Markup) -> Markup {
    html! { @if let Some(address) = address { a href=(address) { (content) } } @else { (content) } }
}

/// The window that a drawing is laid out for. A page has a drawing for each, and its styles show one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Screen {
    Wide,
    Narrow,
}

impl Screen {
    /// The width of a drawing for a phone, in pixels.
    pub(super) const NARROW_WIDTH: f64 = 340.0;
}

/// A drawing with its caption. `draw` gives its width and height, and its shapes.
pub(super) fn figure(caption: &str, draw: impl Fn(Screen) -> ([f64; 2], Markup)) -> Markup {
    let caption = text::one_line(caption);
    html! {
        figure {
            @for (screen, class) in [(Screen::Wide, "wide"), (Screen::Narrow, "narrow")] {
                @let ([width, height], drawing) = draw(screen);
                svg.chart.(class)
                    viewBox={ "0 0 " (width) " " (height) }
                    style={ "max-width:" (px(width * 1.15)) "px" }
                    role="group"
                    aria-label=(caption)
                { (drawing) }
            }
            figcaption { (caption) }
        }
    }
}

/// A name that is cut to so many characters in its middle, since names that are alike mostly differ at their ends.
pub(super) fn fitted(name: &str, characters: usize) -> String {
    let name: Vec<_> = text::one_line(name).chars().collect();
    if name.len() <= characters {
        return name.into_iter().collect();
    }
    let head = characters / 3;
    name[..head].iter().chain(&['…']).chain(&name[name.len() - (characters - head - 1)..]).collect()
}

/// A coordinate, to the tenth of a pixel.
pub(super) fn px(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
