//! The Python packages that an imported problem needs.

use std::{collections::BTreeMap, path::Path};

use loopyard_core::{InputError, Source};

use crate::python::package_of;

/// One requirement a package, by its normalised name. A later one replaces an earlier, since one
/// environment serves every checkpoint.
#[derive(Debug, Clone, Default)]
pub(super) struct Requirements(BTreeMap<String, String>);

impl Requirements {
    /// Takes only a package of the index. An option, a path or an address would fetch from elsewhere.
    pub(super) fn add(&mut self, requirement: &str) -> Result<(), String> {
        let requirement = requirement.trim();
        let name = package_of(requirement);

        if !name.starts_with(|letter: char| letter.is_ascii_alphanumeric())
            || requirement.contains(['@', '/', '\0'])
        {
            return Err(format!("`{requirement}` is not a package's name and version"));
        }
        self.0.insert(name, requirement.to_owned());
        Ok(())
    }

    /// Adds those of a requirements file, if it exists.
    pub(super) fn add_file(&mut self, path: &Path) -> Result<(), InputError> {
        if !path.exists() {
            return Ok(());
        }
        let source = Source::read(path)?;
        for (line, text) in (1..).zip(source.text().lines()) {
            let requirement = text.split('#').next().unwrap_or_default();
            if !requirement.trim().is_empty() {
                let help = "Write one such as pyyaml>=6. Options, paths and addresses are not taken.";
                self.add(requirement).map_err(|flaw| source.refuse_line(line, flaw).help(help))?;
            }
        }
        Ok(())
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    pub(super) fn stated(&self) -> Vec<String> {
        self.0.values().cloned().collect()
    }
}
