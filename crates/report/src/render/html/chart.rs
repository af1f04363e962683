//! The kinds of chart that a document can hold.

use crate::{
    TaskGrid,
    render::html::{lines::Lines, scatter::Scatter},
};

#[derive(Debug, Clone)]
pub(crate) enum Chart {
    Scatter(Scatter),
    Lines(Lines),
    /// A setting, and its grid.
    Tasks(String, TaskGrid),
}
