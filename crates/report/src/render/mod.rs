//! Lays figures out for a terminal, as Markdown, as a page or as SARIF.

pub mod atif;
pub(crate) mod cards;
pub(crate) mod document;
pub(crate) mod grid;
pub mod harbor_job;
pub mod html;
mod latex;
pub(crate) mod layout;
pub(crate) mod markdown;
pub(crate) mod sarif;
