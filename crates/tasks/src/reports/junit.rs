//! Reads JUnit XML, as the many test runners that write it have it.

use std::collections::BTreeMap;

use loopyard_core::{Category, Invalid, TestStatus, text};
use quick_xml::{
    Reader, XmlVersion,
    escape::unescape,
    events::{BytesStart, Event},
};

use super::Report;

/// No runner nests its suites nearly this deep.
const MAX_DEPTH: usize = 256;

/// The most bytes of ids in one report. A suite's name is part of each, so a small report can ask for any number.
const MAX_IDS_BYTES: usize = 256 << 20;

/// The property of a test case that gives its category.
pub const CATEGORY_PROPERTY: &str = "loopyard_category";

/// An element that has not been closed.
enum Open {
    Suite(String),
    Case(String, TestStatus),
    /// Why a case did not pass: its message, and its text so far.
    Reason(String, String),
    Other,
}

/// Each test's status, by an id of the form `CLASS::NAME`. Where tests share an id, the worst wins.
///
/// Only the `testcase` elements count. The totals that a report states, and all its text, decide nothing.
pub fn parse(report: &[u8]) -> Result<BTreeMap<String, TestStatus>, Invalid> {
    Ok(read(report)?.tests)
}

/// The same, with the tests' categories.
pub fn read(report: &[u8]) -> Result<Report, Invalid> {
    let xml = String::from_utf8_lossy(report);
    let mut reader = Reader::from_str(&xml);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;

    let (mut found, mut open, mut has_suite) = (Report::default(), Vec::new(), false);
    let mut ids_bytes = 0;
    loop {
        match reader.read_event().map_err(|error| Invalid(format!("it is not valid XML: {error}")))? {
            Event::Start(_) if open.len() == MAX_DEPTH => return Err(Invalid("it nests too deeply".into())),
            Event::Start(element) => {
                let category = category(&element, &open)?;
                let opened = begin(&element, &mut open)?;

                ids_bytes += match (&opened, open.last(), &category) {
                    (Open::Case(id, _), ..)
                    | (Open::Reason(..), Some(Open::Case(id, _)), _)
                    | (.., Some((id, _))) => id.len(),
                    _ => 0,
                };
                if ids_bytes > MAX_IDS_BYTES {
                    return Err(Invalid(format!(
                        "its tests' ids take more than {}",
                        text::size(MAX_IDS_BYTES as u64)
                    )));
                }
                found.categories.extend(category);
                has_suite |= matches!(opened, Open::Suite(_));
                open.push(opened);
            }
            Event::End(_) => match (open.pop(), open.last()) {
                (Some(Open::Case(id, status)), _) => found.add(id, status),
                (Some(Open::Reason(message, text)), Some(Open::Case(id, _))) => {
                    found.explain(id, &message, &text)
                }
                _ => {}
            },
            Event::Text(piece) => add_text(&mut open, &piece),
            Event::CData(piece) => add_text(&mut open, &piece),
            Event::GeneralRef(name) => {
                add_text(&mut open, &unescape(&format!("&{};", &*name)).unwrap_or_default())
            }
            Event::Eof if !open.is_empty() => return Err(Invalid("it is cut short".into())),
            Event::Eof if !has_suite => return Err(Invalid("it holds no test suite".into())),
            Event::Eof => return Ok(found),
            _ => {}
        }
    }
}

fn begin(element: &BytesStart<'_>, open: &mut [Open]) -> Result<Open, Invalid> {
    let marked = match element.local_name().as_ref() {
        "testsuite" | "testsuites" => return Ok(Open::Suite(attribute(element, "name")?)),
        "testcase" => return Ok(Open::Case(id(element, open)?, stated_status(element)?)),
        "skipped" => TestStatus::Skipped,
        "failure" => TestStatus::Failed,
        "error" => TestStatus::Error,
        _ => return Ok(Open::Other),
    };
    if let Some(Open::Case(_, status)) = open.last_mut() {
        *status = marked.max(*status);
    }
    Ok(Open::Reason(attribute(element, "message").unwrap_or_default(), String::new()))
}

fn add_text(open: &mut [Open], piece: &str) {
    if let Some(Open::Reason(_, text)) = open.last_mut() {
        text.push_str(piece);
    }
}

fn category(element: &BytesStart<'_>, open: &[Open]) -> Result<Option<(String, Category)>, Invalid> {
    let [.., Open::Case(id, _), Open::Other] = open else { return Ok(None) };
    if element.local_name().as_ref() != "property" || attribute(element, "name")? != CATEGORY_PROPERTY {
        return Ok(None);
    }
    let category = attribute(element, "value")?.parse();
    Ok(Some((
        id.clone(),
        category.map_err(|error| Invalid(format!("the category of {id} is wrong: {error}")))?,
    )))
}

/// Jest and PHPUnit leave the class out for a test that is in none, and then its suite stands in.
fn id(case: &BytesStart<'_>, open: &[Open]) -> Result<String, Invalid> {
    let (class, name) = (attribute(case, "classname")?, attribute(case, "name")?);
    let suite =
        open.iter().rev().find_map(|element| if let Open::Suite(name) = element { Some(name) } else { None });
    let group = if class.is_empty() { suite.map_or("", String::as_str) } else { &class };
    Ok(if group.is_empty() { name } else { format!("{group}::{name}") })
}

/// GoogleTest and CTest mark a test that did not run by an attribute alone.
fn stated_status(case: &BytesStart<'_>) -> Result<TestStatus, Invalid> {
    Ok(match attribute(case, "status")?.to_lowercase().as_str() {
        "notrun" | "disabled" | "skipped" => TestStatus::Skipped,
        "fail" | "failed" => TestStatus::Failed,
        _ => TestStatus::Passed,
    })
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Result<String, Invalid> {
    let invalid =
        |error: &dyn std::fmt::Display| Invalid(format!("it has a bad `{name}` attribute: {error}"));
    let Some(found) = element.try_get_attribute(name).map_err(|error| invalid(&error))? else {
        return Ok(String::new());
    };
    Ok(found.normalized_value(XmlVersion::Implicit1_0).map_err(|error| invalid(&error))?.into_owned())
}

#[cfg(test)]
mod tests {
    use TestStatus::*;

    use proptest::prelude::*;

    use super::*;

    fn statuses(cases: &str) -> Vec<(String, TestStatus)> {
        parse(format!("<testsuites><testsuite name='suite'>{cases}</testsuite></testsuites>").as_bytes())
            .unwrap()
            .into_iter()
            .collect()
    }

    #[test]
    fn ids_stay_whole() {
        let found = statuses(
            "<testcase classname='a.b' name='test[x :: y &lt;é&gt; [1]]'/><testcase classname='' name='top'/>",
        );

        assert_eq!(found, [("a.b::test[x :: y <é> [1]]".into(), Passed), ("suite::top".into(), Passed)]);
    }

    #[test]
    fn the_worst_status_of_a_shared_id_wins() {
        let (pass, fail) = ("<testcase name='t'/>", "<testcase name='t'><failure/></testcase>");

        assert_eq!(statuses(&format!("{pass}{fail}{pass}")), [("suite::t".into(), Failed)]);
    }

    #[test]
    fn text_that_looks_like_a_result_does_not_count() {
        let found = statuses(
            "<testcase name='t'><system-out>FAILED <![CDATA[<failure/><testcase name='u'/>]]></system-out></testcase>",
        );

        assert_eq!(found, [("suite::t".into(), Passed)]);
    }

    #[test]
    fn a_test_that_did_not_run_has_not_passed() {
        let found = statuses(
            "<testcase name='a' status='notrun'/><testcase name='b'><skipped type='pytest.xfail'/></testcase>",
        );

        assert_eq!(found, [("suite::a".into(), Skipped), ("suite::b".into(), Skipped)]);
    }

    #[test]
    fn a_report_that_is_cut_foreign_or_endless_is_refused() {
        for report in
            ["", "all passed", "<html></html>", "<testsuite><testcase name='t'/>", &"<testsuite>".repeat(300)]
        {
            assert!(parse(report.as_bytes()).is_err(), "{report}");
        }
    }

    proptest! {
        #[test]
        fn each_case_keeps_its_name_and_status_whatever_it_is_called_or_says(
            cases in prop::collection::btree_map(r"[\PC<>&'\x22]{1,20}", (0..4_usize, r"\PC*"), 0..6),
        ) {
            let kinds = [("system-out", Passed), ("skipped", Skipped), ("failure", Failed), ("error", Error)];
            let case = |(name, (kind, said)): (&String, &(usize, String))| {
                let ([name, said], tag) = ([name, said].map(quick_xml::escape::escape), kinds[*kind].0);
                format!("<testcase name='{name}'><{tag} message='{said}'>{said}</{tag}></testcase>")
            };
            let expected = cases.iter().map(|(name, (kind, _))| (format!("suite::{name}"), kinds[*kind].1));

            prop_assert_eq!(statuses(&cases.iter().map(case).collect::<String>()), expected.collect::<Vec<_>>());
        }
    }
}
