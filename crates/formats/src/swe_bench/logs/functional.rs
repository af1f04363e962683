//! The logs of Haskell's and OCaml's test runners.

use std::collections::HashMap;

use super::{Reader, Reading, Status, Statuses, filled_lines, without_escapes};

pub(super) const READERS: &[Reader] =
    &[("rebench_haskell_v2", hspec), ("rebench_ocaml_v2", dune), ("rebench_ocaml_v4", coloured_columns)];

/// Hspec's outline, in which a line is a test if the next is not further indented.
fn hspec(log: &str, found: &mut Statuses) -> Reading {
    let lines: Vec<_> = log.lines().collect();
    let end = lines.iter().position(|line| line.trim() == "Failures:").unwrap_or(lines.len());
    let outline = lines.get(outline_start(&lines)..end).unwrap_or_default().iter();
    let mut outline = outline
        .filter(|line| !matches!(line.trim(), "" | "Golden and Actual output didn't change"))
        .peekable();
    let margin = |line: &str| line.len() - line.trim_start_matches(' ').len();

    let mut path = Vec::new();
    while let Some(line) = outline.next() {
        let marks = [
            (regex!(r"\s+FAILED\s*\[\d+\]$"), Status::Failed),
            (regex!(r"(?i)\s+(?:pending|skipped)\b"), Status::Skipped),
        ];
        let text = line.trim();
        let marked =
            marks.iter().find_map(|(mark, status)| Some((&text[..mark.find(text)?.start()], *status)));
        let (name, status) = marked.unwrap_or((text, Status::Passed));

        path.resize(margin(line) / 2, "");
        path.push(name);
        if outline.peek().is_none_or(|next| margin(next) <= margin(line)) {
            found
                .set(&path.iter().copied().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("."), status);
        }
    }

    let is_past = |line: &str| {
        regex!("^(?:To rerun use:|Randomized with seed|Finished in |Test suite )").is_match(line)
    };
    for line in lines[end..].iter().map(|line| line.trim()).take_while(|line| !is_past(line)) {
        if let Some(failure) = regex!(r"^\d+\)\s+(.*)").captures(line) {
            found.set(&failure[1].split(',').map(str::trim).collect::<Vec<_>>().join("."), Status::Failed);
        }
    }
    Ok(())
}

/// After Cabal's announcement, or else at the first line that looks like a module's name.
fn outline_start(lines: &[&str]) -> usize {
    let build_output = regex!(
        "Downloading|Building|Installing|Completed|Starting|Preprocessing|Configuring|Linking|Resolving dependencies\
         |Build profile|In order, the following will be built|Error:|Test suite |Running "
    );
    let announced =
        lines.iter().position(|line| line.starts_with("Test suite ") && line.contains(": RUNNING..."));
    let is_module =
        |line: &&str| !line.starts_with(' ') && line.contains('.') && !build_output.is_match(line);
    announced.map(|place| place + 1).or_else(|| lines.iter().position(is_module)).unwrap_or(0)
}

/// Each program that Dune runs is a test, and has passed unless its output has a word for failure.
fn dune(log: &str, found: &mut Statuses) -> Reading {
    let mut programs = HashMap::new();
    let mut speaking = None;
    for line in filled_lines(log) {
        if let Some(run) = regex!(r"^Running\[(\d+)\]:\s+\((.+)\)$").captures(line) {
            let command = run[2].split("&&").last().unwrap_or_default().trim();
            let path = command.strip_prefix("exec ").unwrap_or(command).split_whitespace().next();
            let name = path.and_then(|path| path.rsplit('/').next()).filter(|name| !name.is_empty());
            programs.insert(run[1].to_owned(), name.map_or_else(|| format!("run_{}", &run[1]), String::from));
            speaking = None;
        } else if let Some(output) = regex!(r"^Output\[(\d+)\]:").captures(line) {
            speaking = programs.get(&output[1]).cloned();
        } else if let Some(program) = &speaking {
            let status = match line {
                _ if regex!("(?i)fail|error|exception|crash|fatal").is_match(line) => Status::Failed,
                _ if regex!("(?i)skip").is_match(line) => Status::Skipped,
                _ => Status::Passed,
            };
            found.set_if_worse(program, status);
        }
    }
    Ok(())
}

/// A status and a name, in columns that only a change of colour may part.
fn coloured_columns(log: &str, found: &mut Statuses) -> Reading {
    let log = regex!(r"\x1b\[[0-9;]*m").replace_all(log, " ");
    let row = regex!(r"^(PASSED|FAILED|SKIPPED|ERROR)\s+(.+?)(?:\s\s|$)");
    for test in filled_lines(&without_escapes(&log)).filter_map(|line| row.captures(line)) {
        let status = match &test[1] {
            "SKIPPED" => Status::Skipped,
            "ERROR" => Status::Error,
            word => Status::passed_if(word == "PASSED"),
        };
        found.set_if_worse(&test[2], status);
    }
    Ok(())
}
