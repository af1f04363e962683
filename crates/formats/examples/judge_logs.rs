//! Prints whether each of a file's test logs shows its instance resolved, so that SWE-bench's own verdicts can be compared.

use std::{env, error::Error, fs};

use loopyard_formats::swe_bench::{Expectation, LogFormat};
use serde::Deserialize;

/// One line of the file.
#[derive(Deserialize)]
struct Case {
    parser: String,
    log: String,
    fail_to_pass: Vec<String>,
    pass_to_pass: Vec<String>,
    fail_only: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    for line in fs::read_to_string(env::args().nth(1).ok_or("usage: judge_logs FILE")?)?.lines() {
        let Case { parser, log, fail_to_pass, pass_to_pass, fail_only } = serde_json::from_str(line)?;
        let log_format = LogFormat::named(&parser).ok_or(format!("unknown parser {parser}"))?;
        println!(
            "{}",
            Expectation { log_format, fail_to_pass, pass_to_pass, fail_only }.judge(&log).is_resolved()
        );
    }
    Ok(())
}
