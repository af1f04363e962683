//! SWE-CI's own results: a file for each task of an experiment, with a line for the start and for each round.

use loopyard_core::{InputError, Row, Source};
use serde::Deserialize;

/// The name of such a file, in `EXPERIMENT/TASK/`.
pub const ITERATIONS_FILE: &str = "iteration.jsonl";

const HELP: &str = r#"Each line is like {"gap": 53, "pytest": {"passed": 407}}, and the first is the start."#;

#[derive(Deserialize)]
struct Line {
    /// How many required tests do not pass. It is −1 if the tests crashed.
    gap: i32,
    pytest: Option<Counts>,
}

#[derive(Deserialize)]
struct Counts {
    /// pytest leaves out a count of 0.
    #[serde(default)]
    passed: u32,
}

/// One task's run, which could have had so many rounds.
pub fn read_iterations(source: &Source, arm: &str, task: &str, max_rounds: u32) -> Result<Row, InputError> {
    let mut lines = Vec::new();
    for line in source.parse_json_lines() {
        let (number, Line { gap, pytest }) = line.map_err(|refusal: InputError| refusal.help(HELP))?;
        lines.push(match (u32::try_from(gap), pytest) {
            (Ok(gap), Some(Counts { passed })) => (Some(gap), passed),
            _ if gap == -1 && !lines.is_empty() => (None, 0),
            _ => {
                return Err(source.refuse_line(number, "this line has no count of passing tests").help(HELP));
            }
        });
    }
    let [(Some(gap), initial), rounds @ ..] = &lines[..] else {
        return Err(InputError::of(source.path(), "the file holds no results").help(HELP));
    };
    if rounds.len() > max_rounds as usize {
        let refusal = InputError::of(
            source.path(),
            format!("this run has {} rounds, of at most {max_rounds}", rounds.len()),
        );
        return Err(refusal.help("Give --rounds the experiment's `max_epoch`."));
    }

    Ok(Row {
        arm: arm.into(),
        task: task.into(),
        source: Some("SWE-CI".into()),
        success: Some(lines.iter().any(|(gap, _)| *gap == Some(0))),
        rounds: Some(rounds.len() as u32),
        initial_passed: Some(*initial),
        target_passed: Some(initial.saturating_add(*gap)),
        passed_by_round: rounds.iter().map(|(_, passed)| *passed).collect(),
        max_rounds: Some(max_rounds),
        ..Row::default()
    })
}
