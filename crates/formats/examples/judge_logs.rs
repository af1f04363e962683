//! Prints what each of a file's test logs shows, so that the verdicts of other harnesses can be compared.

use std::{
    env,
    error::Error,
    fs::File,
    io::{BufRead, BufReader},
};

use loopyard_formats::swe_bench::{Expectation, LogFormat, Rule};
use serde::Deserialize;
use serde_json::json;

/// One line of the file.
#[derive(Deserialize)]
struct Case {
    rule: Rule,
    /// What the rule's harness calls its parser. For SWE-smith and Pro, the format's name in a task.
    parser: String,
    instance_id: String,
    version: String,
    log: String,
    fail_to_pass: Vec<String>,
    pass_to_pass: Vec<String>,
    fail_only: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    let file = File::open(env::args().nth(1).ok_or("usage: judge_logs FILE")?)?;
    for line in BufReader::new(file).lines() {
        let Case { rule, parser, instance_id, version, log, fail_to_pass, pass_to_pass, fail_only } =
            serde_json::from_str(&line?)?;
        let log_format = match rule {
            Rule::SweBench => LogFormat::of_swe_bench(&parser, &instance_id, &version),
            Rule::Rebench => LogFormat::of_rebench(&parser),
            Rule::RebenchV2 => LogFormat::of_rebench_v2(&parser),
            Rule::Smith | Rule::Pro => LogFormat::new(&parser),
        };
        let log_format = log_format.ok_or(format!("unknown parser {parser}"))?;

        let judgement = Expectation { log_format, fail_to_pass, pass_to_pass, fail_only, rule }.judge(&log);
        println!("{}", json!({"resolved": judgement.is_resolved(), "tests": judgement.run.tests}));
    }
    Ok(())
}
