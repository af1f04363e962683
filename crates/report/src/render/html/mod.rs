//! Documents as pages, with charts in SVG. A page loads nothing from elsewhere.

mod axis;
pub(super) mod chart;
mod lines;
mod markup;
mod scatter;
mod table;
mod tasks;

use loopyard_core::text;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::{
    Document, Report,
    render::{document::Block, html::chart::Chart},
};

pub use self::markup::Links;
pub(crate) use self::scatter::{Dot, Scatter};
pub use self::{
    axis::Axis,
    lines::{Line, Lines},
};

const STYLE: &str = include_str!("style.css");

/// What a page may load and run. Its own styles are inline, and only a server has a script for it.
pub const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'self'; \
                          connect-src 'self'; form-action 'self'; base-uri 'none'";

const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Ccircle cx='8' \
                    cy='8' r='5.5' fill='none' stroke='%230072b2' stroke-width='3'/%3E%3C/svg%3E";

/// A whole page.
pub fn page(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (text::one_line(title)) " · Loopyard" }
                link rel="icon" href=(ICON);
                style { (PreEscaped(STYLE)) }
            }
            body { (body) }
        }
    };
    page.into_string()
}

impl Report {
    /// The report as one file to send to someone. `about` tells when and how its results were made.
    pub fn to_html(&self, about: &Document) -> String {
        let mut document = self.document();
        let after_lede = document.0.iter().take_while(|it| matches!(it, Block::Heading(_) | Block::Lede(_)));
        let place = after_lede.count().min(2);
        document.0.splice(place..place, about.0.iter().cloned());

        // A drawing names its tasks only to a pointer, and a phone has none.
        for setting in &self.settings {
            if let Some(grid) = setting.grid.as_ref().filter(|grid| !tasks::is_table(grid)) {
                document.subheading(format!("The tasks of {}, from the easiest", setting.setting));
                document.legend(tasks::names(grid));
            }
        }
        document.to_page(self.name.as_ref().unwrap_or(&self.sweep))
    }
}

impl Document {
    /// As a page of its own, whose title is its first heading.
    pub fn to_page(&self, title: &str) -> String {
        let heading =
            self.0.first().and_then(|block| if let Block::Heading(it) = block { Some(it) } else { None });
        let body = html! { main { h1 { (text::one_line(heading.map_or(title, |it| it))) } (self.below_title(&|_| None)) } };
        page(title, &body)
    }

    /// As a part of a page.
    pub fn to_html(&self, links: Links<'_>) -> Markup {
        blocks(&self.0, links)
    }

    /// The same, without its first heading, which the page has in its own way.
    pub fn below_title(&self, links: Links<'_>) -> Markup {
        blocks(self.0.get(1..).unwrap_or_default(), links)
    }
}

fn blocks(blocks: &[Block], links: Links<'_>) -> Markup {
    html! {
        @for block in blocks {
            @match block {
                Block::Heading(words) => h2 { (text::one_line(words)) },
                Block::Subheading(words) => h3 { (text::one_line(words)) },
                Block::Lede(words) => p.lede { (text::one_line(words)) },
                Block::Paragraph(words) => p { (text::one_line(words)) },
                Block::Legend(words) => p.legend { (text::one_line(words)) },
                Block::Verbatim(lines) => pre { (text::printable(lines)) },
                Block::Facts(facts) => dl.facts {
                    @for (label, fact) in facts {
                        dt { (text::one_line(label)) }
                        dd { (text::one_line(fact)) }
                    }
                },
                Block::Grid(grid) => (table::table(grid, links)),
                Block::Chart(chart) => @match &**chart {
                    Chart::Scatter(scatter) => (scatter.draw(links)),
                    Chart::Lines(lines) => (lines.draw(links)),
                    Chart::Tasks(setting, grid) => (tasks::draw(setting, grid, links)),
                },
            }
        }
    }
}
