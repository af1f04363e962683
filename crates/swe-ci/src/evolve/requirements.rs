//! The architect's document.

use quick_xml::{Reader, escape::unescape, events::Event};

const MOST_ITEMS: usize = 5;
const FIELDS: [&str; 4] = ["location", "description", "contract", "acceptance"];

/// One element of a requirement.
#[derive(Debug)]
pub struct RequirementField {
    /// Its name, such as `location`.
    pub name: String,
    /// Its text, without XML's escapes.
    pub text: String,
    is_filled: bool,
}

/// The fields of each requirement in a reply, or in words why it holds no valid document.
pub fn requirements_in(reply: &str) -> Result<Vec<Vec<RequirementField>>, String> {
    items(document_in(reply)?.0)
}

/// The document in a reply, with the number of its items. An error is worded for the architect.
pub(super) fn document_in(reply: &str) -> Result<(&str, usize), String> {
    const END: &str = "</requirements>";
    let span = reply.rfind(END).and_then(|end| Some(reply[..end].rfind("<requirements>")?..end + END.len()));
    let document = &reply[span.ok_or("it holds no <requirements> element")?];

    let items = items(document)?;
    if !(1..=MOST_ITEMS).contains(&items.len()) {
        return Err(format!("it has {} requirements, and must have one to five", items.len()));
    }
    for (number, fields) in (1..).zip(&items) {
        for name in FIELDS {
            let mut stated = fields.iter().filter(|field| field.name == name);
            if !matches!(
                (stated.next(), stated.next()),
                (Some(RequirementField { is_filled: true, .. }), None)
            ) {
                return Err(format!("requirement {number} must have one <{name}>, which is not blank"));
            }
        }
    }
    Ok((document, items.len()))
}

/// Each item's elements.
fn items(document: &str) -> Result<Vec<Vec<RequirementField>>, String> {
    let mut reader = Reader::from_str(document);
    reader.config_mut().expand_empty_elements = true;

    let (mut items, mut depth) = (Vec::<Vec<RequirementField>>::new(), 0);
    loop {
        let (text, is_reference) =
            match reader.read_event().map_err(|error| format!("it is not valid XML: {error}"))? {
                Event::Start(element) => {
                    let name = element.name().as_ref().to_owned();
                    depth += 1;
                    match (depth, items.last_mut()) {
                        (2, _) if name == "requirement" => items.push(Vec::new()),
                        (3, Some(item)) if FIELDS.contains(&name.as_str()) => {
                            item.push(RequirementField { name, text: String::new(), is_filled: false })
                        }
                        (2 | 3, _) => return Err(format!("<{name}> has no place in it")),
                        _ => {}
                    }
                    continue;
                }
                Event::End(_) => {
                    depth -= 1;
                    continue;
                }
                Event::Text(text) => (String::from(&*text), false),
                Event::CData(text) => (String::from(&*text), false),
                Event::GeneralRef(name) => {
                    let written = format!("&{};", &*name);
                    (unescape(&written).map_or_else(|_| written.clone(), String::from), true)
                }
                Event::Eof if depth > 0 => return Err("it is not valid XML: an element is not closed".into()),
                Event::Eof => return Ok(items),
                _ => continue,
            };
        if let Some(field) = items.last_mut().and_then(|item| item.last_mut()).filter(|_| depth >= 3) {
            field.is_filled |= is_reference || !text.trim().is_empty();
            field.text += &text;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ITEM: &str = "<requirement><location>a.py</location><description>d &lt; 1</description>\
                        <contract><![CDATA[a < b]]></contract><acceptance><b>x</b></acceptance></requirement>";

    fn read(items: &str) -> Result<usize, String> {
        document_in(&format!("My <requirements> are:\n```xml\n<requirements>{items}</requirements>\n```"))
            .map(|it| it.1)
    }

    #[test]
    fn one_to_five_whole_items_are_a_document() {
        assert_eq!([read(ITEM), read(&ITEM.repeat(5))], [Ok(1), Ok(5)]);
    }

    #[test]
    fn each_departure_is_explained() {
        for (items, expected) in [
            (String::new(), "it has 0 requirements"),
            (ITEM.repeat(6), "it has 6 requirements"),
            (ITEM.replace("a.py", " "), "requirement 1 must have one <location>"),
            (ITEM.replace("description", "contract"), "requirement 1 must have one <description>"),
            (ITEM.replace("location", "place"), "<place> has no place"),
            (ITEM.replace("</b>", ""), "it is not valid XML"),
            (ITEM.replace("/b></acceptance></requirement>", ""), "it is not valid XML"),
        ] {
            assert!(read(&items).unwrap_err().starts_with(expected), "{items}");
        }
    }

    proptest! {
        #[test]
        fn any_text_fills_a_field_and_a_document_that_is_cut_is_refused(text in r"\S\PC*", items in 1..=5_usize, cut: prop::sample::Index) {
            let whole = ITEM.replace("a.py", &quick_xml::escape::escape(&text)).repeat(items);
            let cut = &whole[..whole.floor_char_boundary(cut.index(whole.len()))];

            prop_assert_eq!(read(&whole), Ok(items));
            prop_assert!(read(cut).is_err() || cut.ends_with("</requirement>"));
        }
    }
}
