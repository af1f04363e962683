//! The logs that hold XML reports.

use std::collections::HashMap;

use quick_xml::{XmlVersion, escape::unescape, events::Event};

use super::{Reader, Reading, Status, Statuses};

/// Far deeper than any report, and shallow enough for the stack.
const MAX_DEPTH: usize = 200;

/// How far SWE-rebench looks for the result of a test case that is never closed, in characters.
const UNCLOSED_REACH: usize = 4096;

pub(super) const READERS: &[Reader] = &[
    ("doctest", doctest),
    ("smith_gradle_junit_xml", smith_gradle),
    ("rebench_combined_test_reports", combined_reports),
    ("rebench_gradlew_v1", rebench_gradle),
    ("rebench_junit", junit_as_text),
    ("rebench_r_junit", testthat),
];

#[derive(Default)]
struct Element {
    name: String,
    attributes: HashMap<String, String>,
    children: Vec<Element>,
}

impl Element {
    /// The root of a document, if that is well formed.
    fn parse(document: &str) -> Option<Self> {
        if regex!(r"[\x00-\x1f--\t\n\r]").is_match(document) {
            return None;
        }
        let mut reader = quick_xml::Reader::from_str(document);
        reader.config_mut().expand_empty_elements = true;

        let mut open = vec![Self::default()];
        loop {
            let is_first = reader.buffer_position() == 0;
            match reader.read_event().ok()? {
                Event::Start(_) if open.len() > MAX_DEPTH => return None,
                Event::Start(tag) => {
                    let mut element = Self { name: tag.name().as_ref().into(), ..Self::default() };
                    for attribute in tag.attributes() {
                        let attribute = attribute.ok().filter(|it| !it.value.contains('<'))?;
                        let value = attribute.normalized_value(XmlVersion::Implicit1_0).ok()?;
                        element.attributes.insert(attribute.key.as_ref().into(), value.into_owned());
                    }
                    open.push(element);
                }
                Event::End(_) => {
                    let closed = open.pop()?;
                    open.last_mut()?.children.push(closed);
                }
                Event::Decl(_) if !is_first => return None,
                Event::Text(text) if open.len() == 1 && !text.trim().is_empty() => return None,
                Event::GeneralRef(name) => drop(unescape(&format!("&{};", &*name)).ok()?),
                Event::Eof if open.len() == 1 && open[0].children.len() == 1 => {
                    return open.pop()?.children.pop();
                }
                Event::Eof => return None,
                _ => {}
            }
        }
    }

    fn get(&self, attribute: &str) -> Option<&str> {
        self.attributes.get(attribute).map(String::as_str)
    }

    /// An attribute as Python prints it.
    fn shown(&self, attribute: &str) -> &str {
        self.get(attribute).unwrap_or("None")
    }

    fn descendants(&self, name: &str) -> Vec<&Self> {
        let mut found = Vec::new();
        for child in &self.children {
            found.extend((child.name == name).then_some(child));
            found.extend(child.descendants(name));
        }
        found
    }

    /// A test case's status: that of the first of these kinds of child that it has.
    fn status(&self, kinds: [&str; 3]) -> Status {
        status_of(kinds.into_iter().find(|kind| self.children.iter().any(|child| child.name == *kind)))
    }
}

fn status_of(kind: Option<&str>) -> Status {
    match kind {
        None => Status::Passed,
        Some("skipped") => Status::Skipped,
        Some("error") => Status::Error,
        Some(_) => Status::Failed,
    }
}

/// Each subcase is a test, and fails if any expression within it does.
fn doctest(log: &str, found: &mut Statuses) -> Reading {
    if !log.contains("<doctest") {
        return Ok(());
    }
    let report = regex!("(?s)<doctest.*?</doctest>").find(log).and_then(|it| Element::parse(it.as_str()));
    for case in report.ok_or("doctest's report is not valid XML")?.descendants("TestCase") {
        for part in case.descendants("SubCase") {
            let has_passed =
                part.descendants("Expression").iter().all(|it| it.get("success") == Some("true"));
            found.set(
                &format!("{} > {}", case.shown("name"), part.shown("name")),
                Status::passed_if(has_passed),
            );
        }
    }
    Ok(())
}

fn smith_gradle(log: &str, found: &mut Statuses) -> Reading {
    let documents = regex!(r"(?s)<\?xml version.*?</testsuite>").find_iter(log);
    for suite in documents.filter_map(|it| Element::parse(it.as_str())) {
        for case in suite.descendants("testcase") {
            let class = case.get("classname").or(suite.get("name")).unwrap_or_default();
            let id = format!("{class}.{}", case.get("name").unwrap_or_default());
            found.set(&id, case.status(["failure", "error", "skipped"]).min(Status::Failed));
        }
    }
    Ok(())
}

fn combined_reports(log: &str, found: &mut Statuses) -> Reading {
    let documents = regex!(r"(?s)<\?xml.*?</testsuites>").find_iter(log);
    for report in documents.filter_map(|it| Element::parse(it.as_str())) {
        for case in report.descendants("testcase") {
            let id = format!("{}::{}", case.shown("classname"), case.shown("name"));
            found.set(&id, case.status(["failure", "skipped", "error"]));
        }
    }
    Ok(())
}

/// A report counts only if both its ends open a line.
fn rebench_gradle(log: &str, found: &mut Statuses) -> Reading {
    let mut lines = Vec::new();
    for line in log.split('\n') {
        if line.trim_start().starts_with("<?xml") {
            lines = vec![line];
        } else if !lines.is_empty() {
            lines.push(line);
        }
        if !line.trim_start().starts_with("</testsuite>") {
            continue;
        }

        let Some(suite) = Element::parse(&std::mem::take(&mut lines).join("\n")) else { continue };
        for case in suite.descendants("testcase") {
            let name = case.get("name").unwrap_or_default();
            let id = match case.get("classname") {
                Some(class) if !class.is_empty() && !name.is_empty() => format!("{name} ({class})"),
                _ => name.into(),
            };
            found.set(&id, case.status(["skipped", "failure", "error"]));
        }
    }
    Ok(())
}

fn testthat(log: &str, found: &mut Statuses) -> Reading {
    let document = regex!(r"(?s)<\?xml.*?(?:</testsuites>|$)").find(log);
    let Some(report) = document.and_then(|it| Element::parse(it.as_str())) else { return Ok(()) };

    let cases = report.descendants("testsuite").into_iter().flat_map(|suite| &suite.children);
    for case in cases.filter(|it| it.name == "testcase") {
        let name = case.get("name").unwrap_or_default();
        let id = match case.get("classname") {
            None | Some("") => name.into(),
            Some(class) => format!("{class}::{name}"),
        };
        found.set(&id, case.status(["failure", "error", "skipped"]));
    }
    Ok(())
}

/// Test cases wherever they stand, with their names still escaped.
pub(super) fn junit_as_text(mut rest: &str, found: &mut Statuses) -> Reading {
    let mut may_close = true;
    while let Some(tag) = regex!(r"<testcase\b[^>]*>").find(rest) {
        rest = &rest[tag.end()..];
        let pairs = regex!(r#"(\w+)="([^"]*)""#).captures_iter(tag.as_str()).map(|pair| pair.extract().1);
        let attributes: HashMap<_, _> = pairs.map(|[key, value]| (key, value)).collect();
        let Some(name) = attributes.get("name").filter(|name| !name.is_empty()) else { continue };

        let mut content = "";
        if !tag.as_str().trim_end_matches('>').trim_end().ends_with('/') {
            if may_close && let Some(parts) = rest.split_once("</testcase>") {
                (content, rest) = parts;
            } else {
                may_close = false;
                content = rest.char_indices().nth(UNCLOSED_REACH).map_or(rest, |(end, _)| &rest[..end]);
            }
        }

        let id = match attributes.get("classname") {
            None | Some(&"") => name.to_string(),
            Some(class) => format!("{class} {name}").trim().into(),
        };
        let kind =
            ["failure", "error", "skipped"].into_iter().find(|kind| content.contains(&format!("<{kind}")));
        found.set(&id, status_of(kind));
    }
    Ok(())
}
