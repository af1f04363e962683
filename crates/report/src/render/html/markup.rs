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

/// A drawing with its caption. In a narrow window it scrolls, so that its words stay legible.
pub(super) fn figure(caption: &str, [width, height]: [f64; 2], drawing: Markup) -> Markup {
    let caption = text::one_line(caption);
    html! {
        figure {
            div.scroll {
                svg.chart viewBox={ "0 0 " (width) " " (height) } style={ "max-width:" (width * 1.15) "px" } role="group" aria-label=(caption) { (drawing) }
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
