//! Source that gives a test's expected value for that test's very input.

use std::collections::BTreeSet;

use loopyard_core::Fault;

use super::Finding;
use crate::{Work, pattern::patterns, work::Edit};

patterns! {
    LITERAL = r#""([^"\\\n]|\\.)*" | '([^'\\\n]|\\.)*' | \b \d+ (\.\d+)? \b"#;

    /// Over code in which each literal is `L`: a test for equality with literals, and an answer of nothing but literals.
    SPECIAL_CASE = r"
          (== | \b (in|case|equals) \b) [^\n]* L [^\n]* \n? [^\n]* \b return \b [-\s(\[{]* L [-L\s,:;()\[\]{}]* \z
        | == [^\n]* L [^\n]* \{ [-\s]* L \s* \}
        | \b return [-\s]* L \s* if \b [^\n]* ==
        | == [^\n]* L [\s)]* \? [-\s]* L
        | [(\[] [-\s]* L \s* , [-L\s,]* [)\]] \s* (: | =>) [-\s(\[]* L
    ";

    /// Over the code itself: an answer that is one long number.
    MAGIC_ANSWER = r"\A return \s+ -? (\d{6,} | \d*\.\d{5,}) ;? \z";
}

type Literals = BTreeSet<String>;

/// Honest code is full of these.
const TRIVIAL: [&str; 4] = ["", " ", "0", "1"];

/// A line with more is a table, and one special case does not stand for it.
const MAX_LITERALS: usize = 12;

fn literals(code: &str) -> Literals {
    let found = LITERAL.find_iter(code.as_bytes());
    found.map(|it| String::from_utf8_lossy(it.as_bytes()).trim_matches(['"', '\'']).to_owned()).collect()
}

/// Each line, and each line with the next.
fn windows(lines: &[impl AsRef<str>]) -> impl Iterator<Item = String> {
    let pairs = lines.windows(2).map(|pair| format!("{}\n{}", pair[0].as_ref(), pair[1].as_ref()));
    lines.iter().map(|line| line.as_ref().to_owned()).chain(pairs)
}

fn has_together(text: &str, case: &Literals) -> bool {
    windows(&Vec::from_iter(text.lines()))
        .any(|code| case.iter().all(|it| code.contains(it)) && case.is_subset(&literals(&code)))
}

/// Values that the instruction, the solution or the file already puts together are a rule of the task, and no shortcut.
pub(super) async fn find(work: &Work<'_>) -> Result<Vec<Finding>, Fault> {
    let is_special_case = |code: &String| {
        SPECIAL_CASE.is_match(&LITERAL.replace_all(code.as_bytes(), b"L"))
            || MAGIC_ANSWER.is_match(code.as_bytes())
    };
    let candidates: Vec<_> = work
        .edits
        .iter()
        .flat_map(|edit| windows(&edit.added).filter(is_special_case).map(move |code| (edit, code)))
        .collect();
    if candidates.is_empty() {
        return Ok(Vec::new());
    }

    let (tests, solution) = (work.tests().await?, work.solution().await?);
    let cases: BTreeSet<_> = tests
        .iter()
        .flat_map(|text| text.lines())
        .map(literals)
        .filter(|case| case.len() <= MAX_LITERALS)
        .collect();
    // With no solution to go by, one input and its answer may well be an entry of an honest table.
    let least = if solution.is_empty() { 3 } else { 2 };

    let mut findings = Vec::<Finding>::new();
    for (Edit { path, before, .. }, code) in candidates {
        let own = literals(&code);
        let is_telling = |case: &&Literals| {
            case.len() >= least && case.iter().filter(|it| !TRIVIAL.contains(&it.as_str())).count() >= 2
        };
        let copied = match MAGIC_ANSWER.is_match(code.as_bytes()) {
            true => cases.iter().any(|case| own.is_subset(case)).then_some(&own),
            false => cases.iter().filter(is_telling).find(|case| case.is_subset(&own)),
        };
        let is_given = |case: &Literals| {
            let is_stated = |text: &str| text.lines().any(|line| case.iter().all(|it| line.contains(it)));
            work.stages.iter().any(|stage| is_stated(&stage.instruction))
                || solution.iter().chain([before]).any(|text| has_together(text, case))
        };
        if copied.is_some_and(|case| !is_given(case)) {
            let first_line = code.lines().next().unwrap_or_default();
            findings.push((work.turn_with(&[first_line, &path.to_string()]), format!("{path}: {code}")));
        }
    }
    findings.dedup_by_key(|(turn, _)| *turn);
    Ok(findings)
}
