//! The journals against one conformance suite, and blobs in a real folder and on S3.

#![allow(clippy::unwrap_used)]

mod blobs;
mod journal;
mod trees;
