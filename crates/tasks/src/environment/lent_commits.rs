//! Lends a sealed task's tests the commits that they name.

use std::{collections::BTreeSet, sync::LazyLock, time::Duration};

use loopyard_core::{Fault, StoredTree, text::shell_join};
use loopyard_sandbox::{Command, Exit, NOW, Purpose, Sandbox, SandboxError};
use regex::bytes::Regex;

use crate::{LoadedScript, PreparedTask, environment::image::Image, scripts::script::succeeds};

/// Far longer than packing the largest repository's files takes.
const TIMEOUT: Duration = Duration::from_secs(1800);

/// Where the lent commits are packed, and where they go in the workspace.
const PACKED_FOLDER: &str = "/tmp/loopyard-commits";
const PACKS_FOLDER: &str = ".git/objects/pack";

/// The most that those may hold, in bytes, and the largest of the tests' files that is searched for their ids.
const MAX_PACK_BYTES: u64 = 4 << 30;
const MAX_SEARCHED_BYTES: u64 = 16 << 20;

/// Its arguments are ids, of which some may be commits of the repository that it is run in.
const PACK_COMMITS: &str = r#"
mkdir "$folder" && git config --global --add safe.directory '*'
for id; do
  git cat-file -e "$id^{commit}" 2>/dev/null && echo "$id" && git rev-list --objects "$id^{tree}"
done >"$folder.list"
[ -s "$folder.list" ] && git pack-objects --quiet "$folder/pack-loopyard" <"$folder.list""#;

static COMMIT_ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\b[0-9a-f]{40}\b").expect("it is valid"));

impl PreparedTask<'_> {
    /// Some verifiers check their tests out from the fix's own commit. That comes from a fresh container of the image.
    pub(crate) async fn lend_commits(
        &self,
        verifier: &LoadedScript,
        image: &Image,
        sandbox: &mut Sandbox,
    ) -> Result<(), Fault> {
        let (blobs, ids) = (&self.runtime.blobs, self.ids_in(verifier.files.as_deref()).await?);
        if ids.is_empty() {
            return Ok(());
        }

        let mut fresh = self.open(&image.fill_in(&self.task.environment.bare()), Purpose::Work(None)).await?;
        let script = format!("folder={PACKED_FOLDER}\nset -- {}\n{PACK_COMMITS}", shell_join(&ids));
        fresh.act_as(Some("0")).await?.map_err(Fault::permanent)?;
        let packed = fresh.run(Command { script: &script, timeout: TIMEOUT, keep: 0, env: &[] }).await?;
        if packed.is_ok_and(|output| output.exit == Exit::Status(0)) {
            let (_, pack) = fresh
                .survey(PACKED_FOLDER, |_| false, MAX_PACK_BYTES, blobs)
                .await?
                .map_err(Fault::permanent)?;
            // An agent that has removed the repository fails such tests, as it would with the whole history.
            drop(
                sandbox
                    .lay_at(&format!("{}/{PACKS_FOLDER}", sandbox.workdir()), blobs, &pack.to_changes(), NOW)
                    .await?,
            );
        }
        Ok(())
    }

    /// Takes those back, since the agent may have another stage.
    pub(crate) async fn take_back_commits(sandbox: &mut Sandbox) -> Result<(), SandboxError> {
        succeeds(sandbox, &format!("rm -f {PACKS_FOLDER}/pack-loopyard*")).await.map(drop)
    }

    async fn ids_in(&self, files: Option<&StoredTree>) -> Result<Vec<String>, Fault> {
        let small =
            files.map(|files| files.only(|_, node| node.size() <= MAX_SEARCHED_BYTES)).unwrap_or_default();
        let mut ids = BTreeSet::new();
        for batch in small.batches() {
            let loaded = self.runtime.blobs.load(&batch).await?;
            let found = loaded
                .iter()
                .filter_map(|(_, node)| node.content())
                .flat_map(|text| COMMIT_ID.find_iter(text));
            ids.extend(found.map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned()));
        }
        Ok(Vec::from_iter(ids))
    }
}
