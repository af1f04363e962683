//! The logs of JavaScript's test runners in which a test's id depends on the lines above it.

use std::collections::{HashMap, HashSet};

use super::{Reader, Reading, Status, Statuses, filled_lines, indent, without_escapes};

/// The most characters that p5.js's reader takes for a failure's heading.
const MAX_HEADING: usize = 1000;

pub(super) const READERS: &[Reader] = &[
    ("calypso", calypso),
    ("highlightjs", highlightjs),
    ("karma", karma),
    ("lighthouse_mocha", lighthouse_mocha),
    ("next_cypress", next_cypress),
    ("next_karma", next_karma),
    ("p5js", p5js),
    ("quarto_cli", quarto),
    ("rebench_js_3", nested_tap),
];

/// The indented headings above a line, each with its indentation.
#[derive(Default)]
struct Outline<'a>(Vec<(usize, &'a str)>);

impl<'a> Outline<'a> {
    fn enter(&mut self, line: &'a str) {
        let depth = indent(line);
        if depth > 0 {
            self.0.retain(|(outer, _)| *outer < depth);
            self.0.push((depth, line.trim()));
        }
    }

    fn id(&self, test: &str) -> String {
        self.0.iter().map(|(_, heading)| *heading).chain([test]).collect::<Vec<_>>().join(" - ")
    }
}

fn calypso(log: &str, found: &mut Statuses) -> Reading {
    let mut outline = Outline::default();
    for run in log.split(" ./node_modules/.bin/jest ").skip(1) {
        let is_result = |line: &&str| !line.starts_with("Test Suites") && !line.starts_with("  ● ");
        for line in run.split('\n').take_while(is_result) {
            if !line.trim_start().starts_with(['✓', '✕']) {
                outline.enter(line);
                continue;
            }
            let is_timed = regex!(r"\(\d+ms\)").is_match(line);
            let pattern =
                if is_timed { regex!(r"^\s+(.)\s(.*)\(\d+ms\)$") } else { regex!(r"^\s+(\S)\s(.*)") };
            let test =
                pattern.captures(line).ok_or_else(|| format!("`{line}` is not one of Jest's results"))?;
            let id = if outline.0.is_empty() { format!("- {}", &test[2]) } else { outline.id(&test[2]) };
            found.set(id.trim(), Status::passed_if(&test[1] == "✓"));
        }
    }
    Ok(())
}

/// Only the nearest heading is part of an id.
fn highlightjs(log: &str, found: &mut Statuses) -> Reading {
    let results = regex!(r"\n[ \t]*\d+ passing").split(log).next().unwrap_or_default();
    let mut heading = String::new();
    for line in results.split('\n') {
        if let Some(test) = regex!(r"^\s*(?:([✓✔])|\d+\))(.*)").captures(line) {
            let name = regex!(r"\(\d+ms\)").replace_all(&test[2], "");
            found.set(&format!("{heading}{}", name.trim()), Status::passed_if(test.get(1).is_some()));
        } else if line.starts_with("  ") {
            heading = format!("{}.", line.trim());
        }
    }
    Ok(())
}

/// A heading that is less indented closes one suite and opens none. One at the same depth is ignored.
fn karma(log: &str, found: &mut Statuses) -> Reading {
    const STARTING: &str = "Starting browser";
    let lines = log.split('\n').take_while(|line| !line.starts_with("SUMMARY:"));
    let lines = lines.skip_while(|line| !line.contains(STARTING)).filter(|line| !line.contains(STARTING));

    let mut suites = Vec::new();
    let mut depth = 0;
    for parts in lines.filter_map(|line| regex!(r"^(\s*)([✔✖]?)\s(.*)").captures(line)) {
        let (_, [margin, mark, name]) = parts.extract();
        if !mark.is_empty() {
            found.set(&[&suites[..], &[name]].concat().join(" > "), Status::passed_if(mark == "✔"));
        } else if !margin.is_empty() {
            if indent(margin) > depth {
                suites.push(name);
            } else if indent(margin) < depth {
                suites.pop().ok_or("more suites end than began")?;
            }
            depth = indent(margin);
        }
    }
    Ok(())
}

fn lighthouse_mocha(log: &str, found: &mut Statuses) -> Reading {
    for run in regex!(r"running\s\d+\stest\sfiles").split(log).skip(1) {
        let mut outline = Outline::default();
        for line in regex!(r"\d+\spassing").split(run).next().unwrap_or_default().trim().split('\n') {
            let timed = regex!(r"^(✔|\d+\))\s(.*)\s\(\d+m+s\)").captures(line.trim());
            match timed.or_else(|| regex!(r"^(✔|\d+\))\s(.*)").captures(line.trim())) {
                Some(test) => found.set(&outline.id(&test[2]), Status::passed_if(&test[1] == "✔")),
                None => outline.enter(line),
            }
        }
    }
    Ok(())
}

fn next_cypress(log: &str, found: &mut Statuses) -> Reading {
    let heading = regex!(r"Running:.*\)\n{3}\s\s(.*)\n");
    let results = [
        (regex!(r"(?m)^\s{4}\d+\)\s(.*)"), Status::Failed),
        (regex!(r"(?m)^\s{4}✓\s(.*)\("), Status::Passed),
    ];

    for (suite, output) in heading.captures_iter(log).zip(heading.split(log).skip(1)) {
        for (pattern, status) in results {
            for test in pattern.captures_iter(output) {
                found.set(&format!("{}: {}", &suite[1], test[1].trim()), status);
            }
        }
    }
    Ok(())
}

fn next_karma(log: &str, found: &mut Statuses) -> Reading {
    let log = without_escapes(log);
    let log = regex!(r"(?s)AssertionError:\s+#.*?\n\n").replace_all(&log, "");
    let is_noise = |line: &str| regex!(r"^\s*(?:ERROR|LOG|WARN|Check|in)").is_match(line);

    let mut outline = Outline::default();
    for run in log.split(" xvfb-run ").skip(1) {
        let lines = run.rsplit("Starting browser Chrome").next().unwrap_or_default().split('\n');
        for line in lines.take_while(|line| !line.starts_with("TOTAL")).filter(|line| !is_noise(line)) {
            match line.split_once('✗').or_else(|| line.split_once('✓')) {
                Some((_, test)) => {
                    found.set(&outline.id(test.trim_start()), Status::passed_if(!line.contains('✗')))
                }
                None => outline.enter(line),
            }
        }
    }
    Ok(())
}

/// Mocha's list of failures, where each heading runs over lines that are ever more indented, up to a colon.
fn p5js(log: &str, found: &mut Statuses) -> Reading {
    let log = without_elements(&without_json(&without_escapes(log)));
    let mut place = 0;
    while let Some(number) = regex!(r"(?m)^\s*\d+\)").find_at(&log, place) {
        place = number.end();
        let colon = log[place..].char_indices().take(MAX_HEADING + 1).find(|(_, letter)| *letter == ':');
        let Some((length, _)) = colon else { continue };

        let lines: Vec<_> = log[place..place + length].split('\n').collect();
        if [0].into_iter().chain(lines.iter().map(|line| indent(line))).is_sorted_by(|a, b| a < b) {
            found.set(&lines.iter().map(|line| line.trim()).collect::<Vec<_>>().join(":"), Status::Failed);
        }
        place += length + 1;
    }
    Ok(())
}

fn without_json(log: &str) -> String {
    let mut is_in_object = false;
    let mut is_in_list = false;
    let is_kept = |line: &&str| {
        match line.trim_end() {
            line if line.ends_with('{') => is_in_object = true,
            line if line.ends_with('[') => is_in_list = true,
            "}" if is_in_object => is_in_object = false,
            "]" if is_in_list => is_in_list = false,
            line => return !is_in_object && !is_in_list && !regex!(r"^(?:\{.*\}|\[.*\])$").is_match(line),
        }
        false
    };
    log.split('\n').filter(is_kept).collect::<Vec<_>>().join("\n")
}

/// A log without what stands from `<name>` to its `</name>`.
fn without_elements(mut rest: &str) -> String {
    let mut kept = String::new();
    // Remembered, so that the rest of the log is searched only once for each.
    let mut never_closed = HashSet::new();

    while let Some(tag) = regex!(r"<\w+>").find(rest) {
        kept += &rest[..tag.start()];
        rest = &rest[tag.end()..];
        let closing = tag.as_str().replace('<', "</");

        let mut open = 1;
        while open > 0 && !never_closed.contains(tag.as_str()) {
            if let Some((inside, after)) = rest.split_once(&closing) {
                open = open + inside.matches(tag.as_str()).count() - 1;
                rest = after;
            } else {
                never_closed.insert(tag.as_str());
            }
        }
        kept += &tag.as_str().repeat(open);
    }
    kept + rest
}

/// Deno's results, told by their colours. Temporary paths are numbered in the order in which they appear.
fn quarto(log: &str, found: &mut Statuses) -> Reading {
    let mut numbers = HashMap::new();
    let lines = log.split('\n').take_while(|line| !line.contains("ERRORS") && !line.contains("failures:"));

    for line in lines.filter(|line| line.contains("[smoke]") || line.contains("[unit]")) {
        let mut line = line.to_owned();
        for temporary in [regex!(r"/tmp/\w+\.qmd"), regex!(r"/tmp/\w+/")] {
            if let Some(path) = temporary.find(&line) {
                let next = numbers.len();
                let number = *numbers.entry(path.as_str().to_owned()).or_insert(next);
                line = temporary.replace_all(&line, format!("/tmp/{number}")).into_owned();
            }
        }

        let is_summary = ["passed", "failed", "steps"].iter().all(|word| line.contains(word));
        if is_summary || line.starts_with("test result:") || line.contains("34mINFO") {
            continue;
        }
        let id = line.split("...").next().unwrap_or_default().trim();
        if line.contains("32mok") || line.contains("31mFAILED") {
            found.set(id, Status::passed_if(line.contains("32mok")));
        } else {
            found.set_if_new(id, Status::Failed);
        }
    }
    Ok(())
}

/// TAP whose subtests stand in braces.
fn nested_tap(log: &str, found: &mut Statuses) -> Reading {
    let mut parents: Vec<String> = Vec::new();
    for line in filled_lines(log) {
        if line.bytes().all(|byte| byte == b'}') {
            parents.truncate(parents.len().saturating_sub(line.len()));
        }
        let result = line.strip_suffix('{').unwrap_or(line).trim_end();
        let Some(test) = regex!(r"^(not )?ok\s+\d+\s+-\s+(.*?)(?:\s+#.*)?$").captures(result) else {
            continue;
        };
        let name =
            regex!(r"(?i)(?:\(\s*)?\d+(?:\.\d+)?\s*m?s\s*\)?\s*$").replace(&test[2], "").trim().to_owned();
        if name.is_empty() {
            continue;
        }

        let is_skipped = regex!("(?i)# (?:skip|todo)").is_match(&test[2]);
        parents.push(name);
        match (is_skipped, test.get(1)) {
            (true, _) => found.set(&parents.join(" :: "), Status::Skipped),
            (false, Some(_)) => found.set(&parents.join(" :: "), Status::Failed),
            (false, None) => found.set_if_new(&parents.join(" :: "), Status::Passed),
        }
        if !line.ends_with('{') {
            parents.pop();
        }
    }
    Ok(())
}
