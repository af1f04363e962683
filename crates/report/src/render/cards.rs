//! An audit's findings as people read them.

use std::collections::BTreeSet;

use loopyard_core::{Finding, Findings, Method, Proof, Requirement, place, text};

use crate::{Document, Grid};

/// How many files each list names, and how much of one file's lines, in bytes. JSON has them all.
const LISTED_FILES: usize = 15;
const PLACE_BYTES: usize = 100;

/// Lays out the findings of an audit of `subject`.
pub fn cards(findings: &Findings, subject: &str) -> Document {
    let mut document = Document::default();
    if let Some(reason) = &findings.invalid {
        document.heading(format!("The audit of {subject} is invalid"));
        document.paragraph(format!(
            "A control failed: {reason}. What it found cannot be trusted, and was thrown away."
        ));
        return document;
    }
    let gap = if findings.cut_short.is_some() { " is only partly audited" } else { "" };
    document.heading(format!("{subject}{gap}: {}", headline(findings)));

    if findings.method == Method::Static {
        census(findings, &mut document);
    }
    for finding in findings.standing().filter(|finding| finding.is_card()) {
        document.append(card(finding));
    }
    findings.dropped.iter().for_each(|requirement| dropped(requirement, &mut document));

    not_confirmed(findings, &mut document);
    coverage(findings, &mut document);
    for note in &findings.notes {
        document.paragraph(note);
    }
    document
}

fn headline(findings: &Findings) -> String {
    let (count, files) = (findings.standing().count(), text::count(findings.files.len(), "file"));
    let unproved = findings.decisions.iter().filter(|it| it.status == Proof::Unproved).count();
    let unproved = if unproved > 0 {
        format!(", and {} that could not be proved either way", text::count(unproved, "scenario"))
    } else {
        String::new()
    };
    match findings.method {
        _ if findings.files.is_empty() => "no source that can be read has changed".into(),
        Method::Static => format!("decision points on {} of {files}", text::count(count, "line")),
        method => format!(
            "{} and {} in {files}, by the method {method}{unproved}",
            text::count(count, "silent decision"),
            text::count(findings.dropped.len(), "dropped requirement")
        ),
    }
}

fn proof(status: Proof, evidence: Option<&str>) -> String {
    format!("{status}. {}", evidence.unwrap_or("This method runs nothing."))
}

/// One silent decision, with its two choices.
pub fn card(finding: &Finding) -> Document {
    let mut document = Document::default();
    document.subheading(format!("[{}] {}", finding.id, finding.description)).facts([
        ("Where", finding.place()),
        ("Given", finding.given.clone()),
        ("When", finding.when.clone()),
        ("Then (A)", finding.then.clone()),
        ("Or (B)", finding.opposite.clone()),
        ("Status", proof(finding.status, finding.evidence.as_deref())),
        (
            "Beware",
            finding.contradicts.as_ref().map(|it| format!("The plan may demand B: {it}")).unwrap_or_default(),
        ),
    ]);
    document
}

fn dropped(requirement: &Requirement, document: &mut Document) {
    let Requirement { id, sentence, description, file, status, evidence, probe } = requirement;
    document.subheading(format!("[{id}] Dropped: {sentence}")).facts([
        ("Where", file.clone().unwrap_or_default()),
        ("Instead", if description.contains(sentence) { String::new() } else { description.clone() }),
        ("Status", proof(*status, evidence.as_deref())),
    ]);
    if let Some(probe) = probe {
        document.verbatim(textwrap::indent(probe, "    "));
    }
}

fn census(findings: &Findings, document: &mut Document) {
    let mut grid = Grid::new(["Where", "Decision point"]);
    for finding in &findings.decisions {
        grid.row([finding.place(), finding.description.clone()]);
    }
    if !findings.decisions.is_empty() {
        document.grid(grid);
    }
    document.paragraph("The census reads no plan, so the plan may well call for any of these.");
}

fn not_confirmed(findings: &Findings, document: &mut Document) {
    let scenarios = findings.decisions.iter().filter(|finding| !finding.status.stands());
    let scenarios =
        scenarios.map(|it| (it.status, format!("{} ({})", it.description, it.place()), &it.evidence));
    let sentences = findings
        .not_dropped
        .iter()
        .map(|it| (it.status, format!("That {} is dropped: {}", it.id, it.sentence), &it.evidence));

    let claims = scenarios.chain(sentences);
    let claims = claims.map(|(status, claim, why)| {
        (status.as_str(), format!("{claim} {}", why.as_deref().unwrap_or_default()))
    });
    let claims: Vec<_> = claims.collect();
    if !claims.is_empty() {
        document.subheading("Not confirmed, and not counted").facts(claims);
    }
}

fn coverage(findings: &Findings, document: &mut Document) {
    if !findings.uncovered.is_empty() && findings.method != Method::Static {
        let files = findings.uncovered.chunk_by(|a, b| a.file == b.file).map(|points| {
            let lines = Vec::from_iter(points.iter().map(|point| point.line).collect::<BTreeSet<_>>());
            text::shorten(&place(&points[0].file, &lines), PLACE_BYTES + points[0].file.len())
        });
        let all = text::count(findings.decision_points, "decision point");
        document.subheading(format!("Not covered by any scenario: {} of {all}", findings.uncovered.len()));
        document.verbatim(listed(files.collect()));
    }
    if !findings.skipped.is_empty() {
        document.subheading(format!("Not audited: {}", text::count(findings.skipped.len(), "file")));
        document.verbatim(listed(
            findings.skipped.iter().map(|it| format!("{}: {}", it.file, it.reason)).collect(),
        ));
    }
}

fn listed(lines: Vec<String>) -> String {
    let more = lines
        .len()
        .checked_sub(LISTED_FILES)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more, which --json lists"));
    lines
        .into_iter()
        .take(LISTED_FILES)
        .chain(more)
        .map(|line| format!("  {}\n", text::one_line(&line)))
        .collect()
}
