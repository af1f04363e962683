//! A table, for a terminal or as Markdown.

use std::collections::BTreeMap;

use comfy_table::{CellAlignment, Table, presets};
use loopyard_core::{Cause, Stop, text};

use crate::render::markdown::escape;

/// The spaces before each column of a table.
pub(crate) const GAP: u16 = 2;

/// A table.
#[derive(Debug, Clone, Default)]
pub struct Grid {
    pub(crate) columns: Vec<(String, CellAlignment)>,
    pub(crate) rows: Vec<Vec<String>>,
    /// For each row, the trials behind it.
    pub(crate) leads: Vec<Option<Lead>>,
    /// The trials behind single cells, by the index of the row and the title of the column.
    pub(crate) cell_leads: BTreeMap<(usize, String), Lead>,
    pub(crate) bars: Option<Bars>,
}

/// The trials behind a figure, which a page can link to.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lead {
    /// Their arm.
    pub arm: Option<String>,
    /// Their setting.
    pub setting: Option<String>,
    /// Their task.
    pub task: Option<String>,
    /// Which of those, if not all.
    pub subset: Option<Subset>,
}

/// The trials that one count in a table is of.
#[derive(Debug, Clone, PartialEq)]
pub enum Subset {
    /// The failures with this stop, and if they are given, with these particulars.
    Failures(Stop, Option<String>),
    /// Those that ended without a verdict.
    Ungraded,
    /// The failures with this cause.
    Cause(Cause),
    /// Those with this flag.
    Flag(String),
    /// The successes that have any flag.
    FlaggedSuccesses,
}

/// A figure and its interval for each row of a table, which a page draws on one scale.
#[derive(Debug, Clone)]
pub(crate) struct Bars {
    /// The title of the column that they are drawn after.
    pub(crate) after: &'static str,
    /// The lower end, the figure and the upper end.
    pub(crate) spans: Vec<Option<[f64; 3]>>,
}

impl Grid {
    /// A table with these columns. A title that starts with `>` is of numbers, and is set to the right.
    pub fn new<'a>(titles: impl IntoIterator<Item = &'a str>) -> Self {
        let column = |title: &str| match title.strip_prefix('>') {
            Some(title) => (title.to_owned(), CellAlignment::Right),
            None => (title.to_owned(), CellAlignment::Left),
        };
        Self { columns: titles.into_iter().map(column).collect(), ..Self::default() }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
        self.leads.push(None);
    }

    /// Adds a row whose first cell leads to some trials.
    pub(crate) fn row_about(&mut self, lead: Lead, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
        self.leads.push(Some(lead));
    }

    /// Has the last row's cell under a title lead to some of that row's trials.
    pub(crate) fn link_cell(&mut self, title: &str, subset: Subset) {
        if let Some(Some(lead)) = self.leads.last() {
            let place = (self.rows.len() - 1, title.trim_start_matches('>').to_owned());
            self.cell_leads.insert(place, Lead { subset: Some(subset), ..lead.clone() });
        }
    }

    pub(crate) fn with_bars(
        self,
        after: &'static str,
        spans: impl IntoIterator<Item = Option<[f64; 3]>>,
    ) -> Self {
        Self { bars: Some(Bars { after, spans: spans.into_iter().collect() }), ..self }
    }

    /// Takes out the columns that have nothing in them.
    pub(crate) fn trimmed(mut self) -> Self {
        for index in (0..self.columns.len()).rev() {
            if !self.rows.is_empty() && self.rows.iter().all(|row| row[index].is_empty()) {
                self.columns.remove(index);
                self.rows.iter_mut().for_each(|row| drop(row.remove(index)));
            }
        }
        self
    }

    /// A table that is too wide goes on below, with its first column repeated, so that no figure is broken.
    pub(crate) fn to_text(&self, width: usize) -> String {
        let all: Vec<_> = (0..self.columns.len()).collect();
        let widths = self.table(&all).column_max_content_widths();
        let needs = |columns: &[usize]| {
            columns.iter().map(|column| usize::from(widths[*column] + GAP)).sum::<usize>()
        };

        let mut parts = vec![vec![0]];
        for column in 1..self.columns.len() {
            match parts.last_mut() {
                Some(part) if part.len() == 1 || needs(part) + needs(&[column]) <= width => part.push(column),
                _ => parts.push(vec![0, column]),
            }
        }
        parts.iter().map(|part| self.table(part).trim_fmt()).collect::<Vec<_>>().join("\n\n")
    }

    fn table(&self, columns: &[usize]) -> Table {
        let mut table = Table::new();
        let titles = columns.iter().map(|column| text::one_line(&self.columns[*column].0));
        table.load_style(presets::NOTHING).set_header(titles);
        table
            .add_rows(self.rows.iter().map(|row| columns.iter().map(|column| text::one_line(&row[*column]))));

        for (shown, column) in table.column_iter_mut().zip(columns) {
            shown.set_padding((GAP, 0)).set_cell_alignment(self.columns[*column].1);
        }
        table
    }

    pub(crate) fn to_markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let rule = |(_, alignment): &(_, _)| {
            if *alignment == CellAlignment::Right { "--:".into() } else { "---".into() }
        };

        let head = [
            line(self.columns.iter().map(|(title, _)| escape(title)).collect()),
            line(self.columns.iter().map(rule).collect()),
        ];
        let body = self.rows.iter().map(|row| line(row.iter().map(|cell| escape(cell)).collect()));
        head.into_iter().chain(body).collect::<Vec<_>>().join("\n")
    }
}
