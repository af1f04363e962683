//! Files and folders, named by their content.

pub(crate) mod archive;
pub(crate) mod digest;
pub(crate) mod stored;
pub(crate) mod tree;
