//! A Harbor task's environments, and the variables that it takes from its user's.

use std::{collections::BTreeMap, path::Path};

use loopyard_core::{Build, Environment, InputError};
use toml::{Spanned, Value};

use super::{
    file::{EnvironmentTable, Seconds, Variables},
    folders, lacking,
};
use crate::harbor::reader::Reader;

/// Harbor sets no limit where a task sets none. These are what a worker can still plan with, in bytes and in threads.
const USUAL_MEMORY: u64 = 4 << 30;
const PROCESSES: u32 = 8192;

/// Harbor's own, in seconds.
const BUILD_TIMEOUT: u64 = 600;

/// A variable with one of these in its name is taken for a secret.
const SECRET_WORDS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL", "AUTH"];

impl Reader<'_> {
    /// The environment of a table, whose image is the one named, or else that of a folder's Dockerfile.
    pub(super) async fn environment(
        &self,
        table: &EnvironmentTable,
        image: Option<&String>,
        folder: &Path,
    ) -> Result<Environment, InputError> {
        lacking::in_environment(self.source, table)?;
        lacking::in_compose(folder)?;
        let build = match image {
            Some(_) => None,
            None => Some(self.build(table, folder).await?),
        };

        if let Some(cpus) = table.cpus.as_ref().filter(|cpus| !Environment::is_fit_cpus(*cpus.get_ref())) {
            return Err(self
                .source
                .refuse(cpus.span(), "`cpus` is out of range")
                .help("Write a number of cores from 0.01 up."));
        }
        if let Some(workdir) = table.workdir.as_ref().filter(|it| !it.get_ref().starts_with('/')) {
            return Err(self
                .source
                .refuse(workdir.span(), "`workdir` is not an absolute path")
                .help("Write one, such as \"/app\"."));
        }

        let network = lacking::network(self.source, table.network_mode.as_ref(), &table.allowed_hosts)?;
        Ok(Environment {
            image: image.cloned().or(build.map(|build| build.image(None))),
            build,
            from_image: true,
            entry_point: folders::entry_point(folder),
            env: self.variables(&table.env)?,
            workdir: table.workdir.clone().map(Spanned::into_inner).unwrap_or_default(),
            cpus: table.cpus.clone().map(Spanned::into_inner),
            memory: self.size(table.memory_mb.as_ref(), table.memory.as_ref())?.unwrap_or(USUAL_MEMORY),
            disk: self.size(table.storage_mb.as_ref(), table.storage.as_ref())?,
            processes: PROCESSES,
            network: network.or(table.allow_internet).unwrap_or(true),
            // The agent has the whole container, and only its workspace is stored.
            restart: true,
            ..Environment::default()
        })
    }

    async fn build(&self, table: &EnvironmentTable, folder: &Path) -> Result<Build, InputError> {
        if !folder.join(folders::DOCKERFILE).is_file() {
            let refusal = InputError::of(&folder.join(folders::DOCKERFILE), "this Harbor task has no image");
            return Err(refusal.help("Add this file, or `docker_image` under [environment]."));
        }
        let context = self.loader.listed(folder, folders::context(folder)?).await?;
        Ok(Build { context, timeout: Seconds::or(table.build_timeout_sec, BUILD_TIMEOUT) })
    }

    /// A size in bytes, from mebibytes, or from the older form, such as "2G".
    fn size(
        &self,
        mebibytes: Option<&Spanned<u32>>,
        older: Option<&Spanned<String>>,
    ) -> Result<Option<u64>, InputError> {
        let read = |text: &str| {
            let text = text.trim().to_uppercase();
            let (number, shift) = [('K', 10), ('M', 20), ('G', 30)]
                .into_iter()
                .find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))?;
            Some((number.trim().parse::<f64>().ok()? * f64::from(1 << shift)) as u64)
        };
        let size = match (mebibytes, older) {
            (Some(size), _) => (Some(u64::from(*size.get_ref()) << 20), size.span()),
            (None, Some(size)) => (read(size.get_ref()), size.span()),
            (None, None) => return Ok(None),
        };
        match size {
            (Some(bytes @ 1..=0x7fff_ffff_ffff_ffff), _) => Ok(Some(bytes)),
            (_, span) => Err(self
                .source
                .refuse(span, "this is not a size")
                .help("Write one above zero, such as `memory_mb = 2048`.")),
        }
    }

    /// Fills in each value that is `${NAME}` or `${NAME:-default}`.
    pub(super) fn variables(&self, table: &Variables) -> Result<BTreeMap<String, String>, InputError> {
        let fill = |(name, value): (&String, &Spanned<Value>)| {
            let text = value.get_ref().as_str().filter(|text| Environment::is_fit_variable(name, text));
            let text = text.ok_or_else(|| {
                self.source
                    .refuse(value.span(), format!("`{name}` cannot be an environment variable"))
                    .help("Write its value in quotes.")
            })?;
            let Some(template) =
                text.strip_prefix("${").and_then(|it| it.strip_suffix('}')).filter(|it| !it.contains('}'))
            else {
                return Ok((name.clone(), text.to_owned()));
            };
            let (wanted, default) =
                template.split_once(":-").map_or((template, None), |(it, default)| (it, Some(default)));

            // What is filled in becomes a part of the plan, which is stored and shown.
            let is_secret = SECRET_WORDS.iter().any(|word| wanted.to_uppercase().contains(word));
            match ((self.variable)(wanted).filter(|_| !is_secret).or(default.map(String::from)), is_secret) {
                (Some(filled), _) => Ok((name.clone(), filled)),
                (None, true) => Err(lacking::feature(
                    self.source,
                    value.span(),
                    &format!("a secret in its sandbox (`{wanted}`)"),
                )
                .help("Its name marks it as one. If it is none, give it a default, as in ${NAME:-default}.")),
                (None, false) => {
                    Err(self.source.refuse(value.span(), format!("the variable `{wanted}` is not set")).help(
                        "Set it where the sweep file is read, or give it a default, as in ${NAME:-default}.",
                    ))
                }
            }
        };
        table.iter().map(fill).collect()
    }
}
