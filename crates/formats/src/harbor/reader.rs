//! What the parts of the loader share while they read one task.

use loopyard_core::Source;

use crate::{Loader, format::Variables, harbor::file::TaskFile};

pub(super) struct Reader<'a> {
    pub(super) source: &'a Source,
    pub(super) file: &'a TaskFile,
    pub(super) loader: &'a Loader,
    /// The value of one of the user's environment variables.
    pub(super) variable: Variables,
}
