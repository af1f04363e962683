//! The journals against one conformance suite, and blobs in a real folder.

#![allow(clippy::unwrap_used)]

mod blobs;
mod journal;
