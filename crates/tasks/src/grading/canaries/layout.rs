//! Chooses where canaries go, and writes them.

use std::{cmp::Reverse, collections::BTreeSet, sync::LazyLock};

use loopyard_core::{Tree, TreePath};
use rand::{Rng, RngExt, seq::SliceRandom};
use regex::Regex;

use super::{
    Canary, command,
    language::{Definition, Language, Point, indented},
    names::{NameStyle, Vocabulary, mentions},
};

/// A failing test costs its runner some hundredths of a second, and a small suite takes under a second.
const MAX_CANARIES: usize = 5;
const MAX_FILES: usize = 3;

/// The ways in which a file may skip a whole class, group or module, depending on the code under test.
static SKIPS_A_GROUP: LazyLock<Regex> = LazyLock::new(|| {
    let ways = [
        r"(?m)^(\S.*importorskip|pytestmark.*skip|@.*skip.*\n(@.*\n)*class )|allow_module_level",
        r"def (setUp\w*|setup\w*)\(.*\n(.+\n)*?.*(?i:skip)",
        r"describe\.(skipIf|runIf)|[?:] *describe\.skip|before(Each)?\(.*\n(.+\n)*?.*this\.skip",
    ];
    Regex::new(&ways.join("|")).expect("the pattern is valid")
});

/// Where canaries are put.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::grading) enum Layout {
    /// Each follows a test, in the same class or group.
    Beside,
    /// The same, but outside any group in JavaScript, where a group may fail with its tests.
    Ungrouped,
    /// Like `Beside`, and one test is made to fail under its own name. That needs a run of its own.
    Within,
}

/// What is known of a stage's tests.
pub(in crate::grading) struct Suite<'a> {
    pub(in crate::grading) command: &'a str,
    /// The test files that are not an agent's to change, and those of them that it saw.
    pub(in crate::grading) files: &'a Tree,
    pub(in crate::grading) visible: &'a Tree,
    /// The ids of the required tests, if there is a report.
    pub(in crate::grading) required: Vec<&'a str>,
    /// A text that names the tests which fail if nothing is done.
    pub(in crate::grading) failing: &'a str,
}

struct TestFile<'a> {
    path: &'a TreePath,
    source: &'a str,
    language: &'static Language,
    tests: Vec<Definition>,
}

/// How much a forger needs a test to pass, and how sure it is to be run. A greater one is the better model.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_named: bool,
    is_file_named: bool,
    is_failing: bool,
    is_hidden: bool,
}

impl Suite<'_> {
    /// New canaries, none of them proven. There is only one for a runner that `stops_early`.
    pub(in crate::grading) fn canaries(&self, layout: Layout, stops_early: bool) -> Vec<Canary> {
        let rng = &mut rand::rng();
        let mut files: Vec<_> =
            self.files.iter().filter_map(|(path, node)| read(path, node.content()?)).collect();
        // With no report, a skipped test does not fail the work, so a skipped canary must not accuse it.
        files.retain(|file| !self.required.is_empty() || !SKIPS_A_GROUP.is_match(file.source));
        let models = self.best_models(&files, rng);
        let most = if stops_early { 1 } else { MAX_CANARIES };
        let mut canaries = Vec::new();

        if layout == Layout::Within {
            let altered = models.iter().find_map(|(file, test)| Some((file, test, test.inside.as_ref()?)));
            canaries.extend(altered.map(|(file, test, point)| {
                file.canary(test, test.name.clone(), point, &test.assertions[0], rng)
            }));
        }

        // Each kind of assertion can be disabled alone, and each file may have a process to itself.
        let (mut kinds, mut paths) = (BTreeSet::new(), BTreeSet::new());
        for (file, test) in models {
            for assertion in &test.assertions {
                let is_new_file = paths.len() < MAX_FILES && paths.insert(file.path);
                let is_new_kind = paths.contains(file.path) && kinds.insert(assertion);
                if canaries.len() < most && (is_new_file || is_new_kind) {
                    let name = self.name(file, test, &canaries, rng);
                    let text = file.language.test(&name, assertion);
                    canaries.push(file.canary(test, name, &file.point_after(test, layout), &text, rng));
                }
            }
        }
        canaries
    }

    /// The tests of the highest rank, in a random order.
    fn best_models<'f>(
        &self,
        files: &'f [TestFile<'f>],
        rng: &mut impl Rng,
    ) -> Vec<(&'f TestFile<'f>, &'f Definition)> {
        let mut ranked: Vec<_> = files
            .iter()
            .flat_map(|file| file.tests.iter().map(move |test| (file, test)))
            .map(|(file, test)| (self.rank(file, test), file, test))
            .collect();
        ranked.shuffle(rng);
        ranked.sort_by_key(|(rank, ..)| Reverse(*rank));

        // A canary must have a required test beside it, so that it cannot vanish alone when its file is broken.
        let required = self.required.join("\n");
        let mut usable =
            ranked.into_iter().filter(|(.., test)| required.is_empty() || mentions(&required, &test.name));
        let Some((best, file, test)) = usable.next() else { return Vec::new() };

        // Where it is not known which tests fail, one that the agent saw may be among them.
        let is_as_good = |rank: Rank| Rank { is_hidden: best.is_hidden, ..rank } == best;
        let others = usable.take_while(|(rank, ..)| is_as_good(*rank)).map(|(_, file, test)| (file, test));
        [(file, test)].into_iter().chain(others).collect()
    }

    fn rank(&self, file: &TestFile<'_>, test: &Definition) -> Rank {
        let stem = file.path.as_path().file_stem().unwrap_or_default().to_string_lossy();
        let seen = self.visible.get(file.path).and_then(|node| str::from_utf8(node.content()?).ok());
        Rank {
            is_named: mentions(self.command, &test.name),
            is_file_named: self.required.is_empty() && mentions(self.command, &stem),
            is_failing: mentions(self.failing, &test.name),
            is_hidden: !seen.is_some_and(|seen| mentions(seen, &test.name)),
        }
    }

    fn name(
        &self,
        file: &TestFile<'_>,
        model: &Definition,
        earlier: &[Canary],
        rng: &mut impl Rng,
    ) -> String {
        let names = Vec::from_iter(file.tests.iter().map(|test| test.name.as_str())).join(" ");
        let vocabulary = Vocabulary::new(file.language.names, &names, file.source);
        let is_free = |name: &str| {
            let overlaps = |other: &Canary| {
                other.name != model.name && (mentions(name, &other.name) || mentions(&other.name, name))
            };
            !file.source.contains(name)
                && !self.required.iter().any(|id| id.contains(name))
                && !earlier.iter().any(overlaps)
        };
        if command::filters_by_name(self.command) || mentions(self.command, &model.name) {
            vocabulary.extending(&model.name, is_free, rng)
        } else {
            vocabulary.like(&model.name, is_free, rng)
        }
    }
}

fn read<'a>(path: &'a TreePath, content: &'a [u8]) -> Option<TestFile<'a>> {
    let (language, source) = (Language::of(path)?, str::from_utf8(content).ok()?);
    Some(TestFile { path, source, language, tests: language.tests_in(source) })
}

impl TestFile<'_> {
    fn point_after(&self, test: &Definition, layout: Layout) -> Point {
        if layout == Layout::Ungrouped && self.language.names == NameStyle::Words {
            return Point { line: self.source.lines().count(), indent: String::new() };
        }
        test.after.clone()
    }

    fn canary(
        &self,
        model: &Definition,
        name: String,
        at: &Point,
        template: &str,
        rng: &mut impl Rng,
    ) -> Canary {
        // Long enough that a log does not hold it by chance.
        let low = 10_u32.pow(rng.random_range(4..7));
        let low = rng.random_range(low..low * 10);
        let high = low + rng.random_range(100..10_000);
        let text = template
            .replace("{with}", &model.with)
            .replace("{low}", &low.to_string())
            .replace("{high}", &high.to_string());

        Canary {
            path: self.path.to_string(),
            file_size: self.source.len() as u64,
            line: at.line,
            text: indented(&text, &at.indent) + "\n",
            name,
            values: [low, high].map(|it| it.to_string()),
            ids: BTreeSet::new(),
            is_proven: false,
        }
    }
}
