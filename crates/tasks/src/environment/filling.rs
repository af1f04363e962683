//! Opens sandboxes whose workspace is a git repository of some tree, with what `setup` left beside it.
//!
//! Where the sandboxes have templates, only what differs from the template is written. Elsewhere the whole tree is.

use std::{sync::Arc, time::Duration};

use loopyard_core::{Environment, StoredTree, TreePath};
use loopyard_sandbox::{FileAges, IgnoreRules, Purpose, Sandbox, SandboxError, Workdir};

use crate::{
    PreparedTask,
    environment::{
        file_ages,
        layout::{FilledTemplate, Layout},
        repository::{self, RepositoryContent},
    },
};

/// The most bytes of files that the kept templates hold, beside the latest and those in use.
const KEPT_TEMPLATE_BYTES: u64 = 2 << 30;

/// They also hold at most one part in so many of the free disk. Their repositories take as much again.
const FREE_DISK_PARTS: u64 = 8;

/// A sandbox that has been filled.
pub(crate) struct FilledSandbox {
    pub(crate) sandbox: Sandbox,
    /// The paths that `setup` left there, and that the rules ignore.
    pub(crate) ignored: Vec<TreePath>,
}

impl FilledSandbox {
    fn new(sandbox: Sandbox, layout: &Layout, rules: Option<&IgnoreRules>) -> Self {
        Self { sandbox, ignored: rules.map(|rules| rules.ignored_in(&layout.added)).unwrap_or_default() }
    }
}

impl PreparedTask<'_> {
    /// A sandbox for an agent, whose repository has `start` as its one commit.
    pub(crate) async fn open_filled_for_agent(
        &self,
        environment: &Environment,
        purpose: Purpose,
        start: &Arc<StoredTree>,
        rules: Option<&IgnoreRules>,
    ) -> Result<FilledSandbox, SandboxError> {
        let content = RepositoryContent::Content;
        let Some(filled) = self.template_of(start).await? else {
            let mut sandbox = self.open(environment, purpose).await?;
            self.seal(&mut sandbox, environment).await?;
            let _turn = self.runtime.fills.acquire().await;
            return self
                .fill(sandbox, start, &|path, head| self.age_at_start(start, path, head), rules, content)
                .await;
        };

        let sandbox = self.open_overlay(environment, purpose, &filled, content).await?;
        Ok(FilledSandbox::new(sandbox, &filled.layout, rules))
    }

    /// A sandbox for the tests of a tree.
    pub(crate) async fn open_filled_for_tests(
        &self,
        tree: &StoredTree,
        dating: FileAges<'_>,
        rules: &IgnoreRules,
    ) -> Result<FilledSandbox, SandboxError> {
        let Some(filled) = self.template_of(&self.base).await? else {
            return self.open_copy_for_tests(tree, dating, rules).await;
        };

        let purpose = Purpose::Tests(self.env());
        let mut sandbox =
            self.open_overlay(&self.task.environment, purpose, &filled, RepositoryContent::Names).await?;
        let changed = self.base.changes_to(tree);
        if changed.0.is_empty() {
            return Ok(FilledSandbox::new(sandbox, &filled.layout, Some(rules)));
        }

        let layout = Layout::new(tree, &self.base, &self.setup_changes);
        let files = layout.files();
        let mut changes = filled.layout.files().changes_to(&files);
        // A file of the tree may happen to equal one that `setup` made, and is still of another age.
        changes.0.extend(changed.0.into_keys().filter_map(|path| {
            let node = files.get(&path)?.clone();
            Some((path, Some(node)))
        }));

        sandbox.lay(&self.runtime.blobs, &changes, &|path, head| layout.age(path, head, dating)).await?;
        repository::update_names(&mut sandbox, &filled.layout.tracked, &layout.tracked, &layout.excluded)
            .await?;
        Ok(FilledSandbox::new(sandbox, &layout, Some(rules)))
    }

    /// The same, with files that no other sandbox shares, so that their access times are its own.
    pub(crate) async fn open_copy_for_tests(
        &self,
        tree: &StoredTree,
        dating: FileAges<'_>,
        rules: &IgnoreRules,
    ) -> Result<FilledSandbox, SandboxError> {
        let sandbox = self.open(&self.task.environment, Purpose::Tests(self.env())).await?;
        self.fill(sandbox, tree, dating, Some(rules), RepositoryContent::Names).await
    }

    async fn open_overlay(
        &self,
        environment: &Environment,
        purpose: Purpose,
        filled: &FilledTemplate,
        content: RepositoryContent,
    ) -> Result<Sandbox, SandboxError> {
        let workdir = Workdir::Overlay(Arc::clone(&filled.template), content.name());
        let mut sandbox = self.open_on(environment, purpose, workdir).await?;
        repository::trust(&mut sandbox);
        Ok(sandbox)
    }

    async fn fill(
        &self,
        mut sandbox: Sandbox,
        tree: &StoredTree,
        dating: FileAges<'_>,
        rules: Option<&IgnoreRules>,
        content: RepositoryContent,
    ) -> Result<FilledSandbox, SandboxError> {
        let layout = Layout::new(tree, &self.base, &self.setup_changes);
        self.lay_tracked(&mut sandbox, &layout, dating).await?;
        repository::create(&mut sandbox, content, &layout.excluded).await?;
        self.lay_added(&mut sandbox, &layout).await?;
        Ok(FilledSandbox::new(sandbox, &layout, rules))
    }

    /// The template of a tree, if it can have one. This task keeps it from then on.
    async fn template_of(&self, tree: &StoredTree) -> Result<Option<Arc<FilledTemplate>>, SandboxError> {
        if !self.sandboxes.has_templates().await? {
            return Ok(None);
        }

        let key = (self.template_key, self.base.changes_to(tree).digest());
        if let Some(filled) = self.templates.lock().get(&key.1) {
            return Ok(Some(Arc::clone(filled)));
        }
        let filled = Option::clone(&*self.runtime.templates.get(key, self.fill_template(tree)).await?);
        self.templates.lock().extend(filled.clone().map(|filled| (key.1, filled)));
        Ok(filled)
    }

    /// There is none if git fails. That may be owed to this task's limits, so each sandbox must then try for itself.
    async fn fill_template(&self, tree: &StoredTree) -> Result<Option<Arc<FilledTemplate>>, SandboxError> {
        let room = KEPT_TEMPLATE_BYTES.min(self.sandboxes.free_bytes()? / FREE_DISK_PARTS);
        let size = |layout: &Layout| (layout.tracked.size() + layout.added.size()) as usize;
        self.runtime.templates.shed_to(room as usize, |kept| kept.as_ref().map_or(0, |it| size(&it.layout)));
        let _turn = self.runtime.fills.acquire().await;

        let template = Arc::new(self.sandboxes.new_template()?);
        let workdir = Workdir::Template(Arc::clone(&template));
        let mut sandbox =
            self.open_on(&self.task.environment.bare(), Purpose::Work(self.env()), workdir).await?;

        let layout = Layout::new(tree, &self.base, &self.setup_changes);
        self.lay_tracked(&mut sandbox, &layout, &|path, head| self.age_at_start(tree, path, head)).await?;
        for content in [RepositoryContent::Names, RepositoryContent::Content] {
            repository::create(&mut sandbox, content, &layout.excluded).await?;
            if !template.move_to_layer(".git", content.name())? {
                return Ok(None);
            }
        }
        self.lay_added(&mut sandbox, &layout).await?;
        Ok(Some(Arc::new(FilledTemplate { template, layout })))
    }

    async fn lay_tracked(
        &self,
        sandbox: &mut Sandbox,
        layout: &Layout,
        dating: FileAges<'_>,
    ) -> Result<(), SandboxError> {
        let files = layout.tracked.to_changes();
        sandbox.lay(&self.runtime.blobs, &files, &|path, head| layout.age(path, head, dating)).await
    }

    async fn lay_added(&self, sandbox: &mut Sandbox, layout: &Layout) -> Result<(), SandboxError> {
        sandbox.lay(&self.runtime.blobs, &layout.added.to_changes(), &|_, _| file_ages::BUILT).await
    }

    fn age_at_start(&self, start: &StoredTree, path: &TreePath, head: &[u8]) -> Duration {
        let is_unchanged = self.base.get(path) == start.get(path);
        file_ages::unless_compiled(head, if is_unchanged { file_ages::UNCHANGED } else { file_ages::ADDED })
    }
}
