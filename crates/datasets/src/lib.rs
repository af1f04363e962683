//! Published sets of tasks, by name.
//!
//! A [`DatasetName`] leads to a registry in Harbor's format, a git repository or Hugging Face. [`Datasets`] fetches
//! each set once, at one commit, and keeps it in the home.

mod cache;
mod dataset;
mod http;
mod hub;
mod name;
mod registry;
mod repository;

pub use cache::{Datasets, Listed};
pub use dataset::{Dataset, DatasetTask};
pub use name::DatasetName;
