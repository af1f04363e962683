//! Finds canaries that a stage's test command runs and fails on its solution. It is one of the controls.

use std::sync::LazyLock;

use loopyard_core::{Digest, Fault, Node, StoredTree, TestRun, Tree, TreePath, Verdict};
use regex::bytes::Regex;

use super::{
    Control, Grader, REPORT, Required,
    canaries::{self, Canaries, Layout, Suite},
    conventions,
    judge::judge,
};

/// A longer file is generated, or is data, in bytes.
const MAX_FILE_BYTES: u64 = 512 << 10;

/// How many test files are searched for a place. Those that the agent has not seen come first.
const MAX_TEST_FILES: usize = 200;

/// Files that may hold a runner's options, beside those that are known as hooks or settings.
const BUILD_FILES: [&str; 5] = ["package.json", "pyproject.toml", "setup.cfg", "tox.ini", "Makefile"];

/// The ways in which the runners let a project act once its last test has ended.
static FINAL_CHECK: LazyLock<Regex> = LazyLock::new(|| {
    let hooks =
        r"func TestMain\b|pytest_(sessionfinish|unconfigure|cmdline_main)|atexit|[gG]lobal(Setup|Teardown)";
    Regex::new(&format!(r"{hooks}|process\.(exitCode|on\(.(exit|beforeExit))")).expect("the pattern is valid")
});

impl Grader<'_> {
    /// Gives the required tests their canaries, if any can be proven. It tells of a flaw that it finds in the solution.
    pub(crate) async fn prove_guard(&mut self) -> Result<Result<(), String>, Fault> {
        let Some(required) = &self.required else { return Ok(Ok(())) };
        let (solution, key) = self.control_tree(Control::Solution).await?;
        let key = self.guard_key(key);
        let _turn = self.prepared_task.runtime.lock(key).await;

        let found = match self.prepared_task.recall_control(key) {
            Some(found) => found,
            None if self.passes_must_fail_command(&solution).await? => {
                return Ok(Err("passes `must_fail_command`".into()));
            }
            None => {
                let found = self.find_canaries(&solution, required).await?;
                self.prepared_task.note_control(key, &found);
                found
            }
        };
        if let Some(required) = &mut self.required {
            required.canaries = found;
        }
        Ok(Ok(()))
    }

    /// How many of the canaries that the grader adds are proven.
    pub(crate) fn proven_canaries(&self) -> usize {
        self.canaries().map_or(0, Canaries::proven)
    }

    async fn find_canaries(
        &self,
        solution: &StoredTree,
        required: &Required,
    ) -> Result<Option<Canaries>, Fault> {
        let tests = &self.prepared_task.task.tests;
        if tests.skips_canaries {
            return Ok(None);
        }
        let (files, visible) = self.test_files(solution).await?;
        let has_report = tests.format.is_some() || tests.command.contains(REPORT.0);
        let failing = self.failing_at_start(required, has_report).await?;
        let suite = Suite {
            command: &tests.command,
            files: &files,
            visible: &visible,
            required: if has_report { Vec::from_iter(required.run.passed_ids()) } else { Vec::new() },
            failing: &failing,
        };

        let scripts = self.scripts(solution).await?;
        let stops_early = canaries::may_stop_early(&tests.command);
        let may_stop_early = stops_early || may_set_to_stop_early(&scripts);
        let draw =
            |layout, is_alone| Canaries::new(suite.canaries(layout, is_alone), has_report, may_stop_early);

        let shared_layouts = if has_report { &[Layout::Beside, Layout::Ungrouped][..] } else { &[] };
        for layout in shared_layouts {
            let mut canaries = draw(*layout, stops_early);
            let Some(run) = self.try_on_solution(&mut canaries, solution, required).await? else { continue };
            let is_silent = canaries.fail_silently(&run);
            if self.changes_nothing_else(&canaries, run, required) {
                // Work may fail in a way that only the exit status shows, and the canaries must not mask that.
                canaries.share_the_run = canaries.exit_status == Some(0)
                    || (!is_silent
                        && canaries::ends_with_its_runner(&tests.command, &scripts)
                        && !self.has_final_check(solution, &scripts).await?);
                return Ok(Some(canaries));
            }
        }
        for layout in [Layout::Within, Layout::Ungrouped] {
            let mut canaries = draw(layout, may_stop_early);
            if self.try_on_solution(&mut canaries, solution, required).await?.is_some() {
                return Ok(Some(canaries));
            }
        }
        Ok(None)
    }

    /// Whether the project's own code runs after its tests, and so can fail a run in which all of them pass.
    async fn has_final_check(&self, solution: &StoredTree, scripts: &Tree) -> Result<bool, Fault> {
        let has_one = |tree: &Tree| {
            tree.iter().filter_map(|(_, node)| node.content()).any(|text| FINAL_CHECK.is_match(text))
        };
        let tests = solution.only(|path, node| {
            node.size() <= MAX_FILE_BYTES
                && canaries::is_in_a_known_language(path)
                && (conventions::is_test_file(path) || conventions::serves_tests(path))
        });
        for batch in tests.batches() {
            if has_one(&self.prepared_task.runtime.blobs.load(&batch).await?) {
                return Ok(true);
            }
        }
        Ok(has_one(scripts))
    }

    /// A text that names the tests which fail if nothing is done. It is empty where that has not been tried.
    async fn failing_at_start(&self, required: &Required, has_report: bool) -> Result<String, Fault> {
        match &required.failing_at_start {
            Some(ids) if has_report => Ok(Vec::from_iter(ids.iter().map(String::as_str)).join("\n")),
            Some(_) => Ok(Box::pin(self.idle_run(Control::StageStart)).await?.log),
            None => Ok(String::new()),
        }
    }

    /// Runs the solution with some canaries. Returns the run if it proves any.
    async fn try_on_solution(
        &self,
        canaries: &mut Canaries,
        solution: &StoredTree,
        required: &Required,
    ) -> Result<Option<TestRun>, Fault> {
        let Some(tree) = canaries.added_to(&self.prepared_task.runtime.blobs, solution).await? else {
            return Ok(None);
        };
        let run = Box::pin(self.run(&tree, false)).await?;
        canaries.learn(&run, &required.run);
        Ok((canaries.proven() > 0).then_some(run))
    }

    /// Whether the solution still passes every required test in a run with the canaries, and fails no further test.
    fn changes_nothing_else(&self, canaries: &Canaries, mut run: TestRun, required: &Required) -> bool {
        canaries.hide(&mut run);
        run.exit_status = required.run.exit_status;
        let run = self.interpret(run);
        judge(&run, Digest::of([]), Some(&required.run), None, Vec::new()).verdict == Verdict::Passed
            && !self.has_new_failure(&run)
    }

    /// The test files that no work can change, and the versions of them that the agent starts with.
    async fn test_files(&self, solution: &StoredTree) -> Result<(Tree, Tree), Fault> {
        let (blobs, trees) = (&self.prepared_task.runtime.blobs, &self.protection.trees);
        let is_test_file = |path: &TreePath| {
            canaries::is_in_a_known_language(path)
                && (self.protection.is_test(path)
                    || trees.grading.has(path)
                    || self.protection.is_protected(path))
                && !self.protection.is_work(path)
        };
        let mut files: Vec<_> = solution
            .iter()
            .filter(|(path, node)| {
                matches!(node, Node::File { .. }) && node.size() <= MAX_FILE_BYTES && is_test_file(path)
            })
            .collect();
        files.sort_by_key(|(path, node)| {
            (self.stage_start.get(path) == Some(node), !conventions::is_test_file(path))
        });

        let chosen: StoredTree =
            files.into_iter().take(MAX_TEST_FILES).map(|(path, node)| (path.clone(), node.clone())).collect();
        let visible = self.stage_start.only(|path, node| chosen.has(path) && node.size() <= MAX_FILE_BYTES);
        Ok((blobs.load(&chosen).await?, blobs.load(&visible).await?))
    }

    /// The scripts that the command names, and the files that may set up its runner.
    async fn scripts(&self, solution: &StoredTree) -> Result<Tree, Fault> {
        let command = &self.prepared_task.task.tests.command;
        let is_script = |path: &TreePath| {
            let name = path.to_string();
            BUILD_FILES.contains(&name.as_str())
                || conventions::is_hook(path)
                || conventions::is_settings(solution, path)
                || (name.ends_with(".sh") && command.contains(&name))
        };
        let scripts =
            solution.only(|path, node| (1..=MAX_FILE_BYTES).contains(&node.size()) && is_script(path));
        Ok(self.prepared_task.runtime.blobs.load(&scripts).await?)
    }
}

fn may_set_to_stop_early(scripts: &Tree) -> bool {
    let mut texts = scripts.iter().filter_map(|(_, node)| str::from_utf8(node.content()?).ok());
    texts.any(canaries::may_stop_early)
}
