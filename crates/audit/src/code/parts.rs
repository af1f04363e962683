//! Splits a project by its census into parts that each fit one request, and lists code for a model.

use std::{collections::BTreeSet, ops::RangeInclusive};

use loopyard_core::place;

use super::{Project, SourceFile};
use crate::fence::fenced;

/// The lines with decision points in one part. Their scenarios then fit in a reply of some 12,000 tokens.
const LINES_A_PART: usize = 60;

/// The code that one part audits, the code that is shown in full with it, and the outline of the rest, in bytes.
/// Together they are some 30,000 tokens.
const PART_BYTES: usize = 40_000;
const SHOWN_BYTES: usize = 80_000;
const OUTLINE_BYTES: usize = 25_000;

/// Which text of the code a model reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Copy {
    Original,
    CleanRoom,
}

/// The code that one request is about.
#[derive(Default)]
pub(crate) struct Part<'a> {
    stretches: Vec<(&'a SourceFile, RangeInclusive<u32>)>,
    lines_with_points: usize,
    bytes: usize,
}

impl Project {
    /// How many requests it takes to go through the code once.
    pub fn part_count(&self) -> usize {
        self.parts().len()
    }

    pub(crate) fn parts(&self) -> Vec<Part<'_>> {
        let mut parts = Vec::<Part<'_>>::new();
        for piece in self.audited().flat_map(pieces) {
            match parts.last_mut().filter(|part| part.has_room_for(piece.lines_with_points, piece.bytes)) {
                Some(part) => {
                    part.stretches.extend(piece.stretches);
                    part.lines_with_points += piece.lines_with_points;
                    part.bytes += piece.bytes;
                }
                None => parts.push(piece),
            }
        }
        parts
    }

    /// A part's code, then as much of the rest as fits, and what in it is to be audited.
    pub(crate) fn listing_of(&self, part: &Part<'_>, copy: Copy) -> String {
        let is_named =
            |other: &SourceFile| part.stretches.iter().any(|(file, _)| file.clean.contains(stem(other)));
        let scope =
            part.stretches.iter().map(|(file, lines)| {
                let points: BTreeSet<_> =
                    file.points.iter().map(|it| it.line).filter(|it| lines.contains(it)).collect();
                format!(
                    "- {}, lines {} to {}.{}",
                    file.path,
                    lines.start(),
                    lines.end(),
                    match points.is_empty() {
                        true => String::new(),
                        false => format!(
                            " Its decision points are at {}.",
                            place(&file.path, &Vec::from_iter(points))
                        ),
                    }
                )
            });
        let changed =
            if self.has_base { " Only the lines marked + have changed: audit what they decide." } else { "" };

        format!(
            "{}\n\nAudit only this. Any other code is shown so that you can call it.{changed}\n{}",
            self.listing(&part.stretches, copy, is_named),
            scope.collect::<Vec<_>>().join("\n")
        )
    }

    /// As much of the code as fits, with the files that are preferred first.
    pub(crate) fn listing_with(&self, copy: Copy, is_preferred: impl Fn(&SourceFile) -> bool) -> String {
        self.listing(&[], copy, is_preferred)
    }

    fn listing(
        &self,
        stretches: &[(&SourceFile, RangeInclusive<u32>)],
        copy: Copy,
        is_preferred: impl Fn(&SourceFile) -> bool,
    ) -> String {
        let focus = |file: &SourceFile| -> Vec<_> {
            stretches.iter().filter(|(it, _)| it.path == file.path).map(|(_, lines)| lines).collect()
        };
        let mut files: Vec<_> = self.files.iter().filter(|file| !file.clean.trim().is_empty()).collect();
        files.sort_by_cached_key(|file| (focus(file).is_empty(), !is_preferred(file)));

        let (mut room, mut outline_room, mut shown) = (SHOWN_BYTES, OUTLINE_BYTES, Vec::new());
        for file in files {
            let focus = focus(file);
            if let Some(left) = room.checked_sub(file.text_of(copy).len()) {
                room = left;
                shown.push(file.listed(copy, "", |_| true));
            } else if !focus.is_empty() {
                let is_shown =
                    |line| file.outline.contains(&line) || focus.iter().any(|it| it.contains(&line));
                shown.push(file.listed(copy, ", in part", is_shown));
            } else if outline_room > 0 {
                let outline =
                    file.listed(Copy::CleanRoom, ", in outline", |line| file.outline.contains(&line));
                outline_room = outline_room.saturating_sub(outline.len());
                shown.push(outline);
            }
        }
        format!("<code>\n{}\n</code>", shown.join("\n\n"))
    }
}

impl Part<'_> {
    fn has_room_for(&self, lines_with_points: usize, bytes: usize) -> bool {
        self.lines_with_points + lines_with_points <= LINES_A_PART && self.bytes + bytes <= PART_BYTES
    }
}

/// A file whole, or if it is too much for one part, cut where functions begin.
fn pieces(file: &SourceFile) -> Vec<Part<'_>> {
    let points: BTreeSet<_> = file.points.iter().map(|point| point.line).collect();
    let lines: Vec<_> = (1..).zip(file.text.lines()).collect();
    let units = lines
        .chunk_by(|(before, _), (line, _)| !file.outline.contains(line) || file.outline.contains(before));

    let weight = |lines: &[(u32, &str)]| {
        let bytes = lines.iter().map(|(_, text)| text.len() + 1).sum();
        (lines.iter().filter(|(line, _)| points.contains(line)).count(), bytes)
    };
    let fitting = units.flat_map(|unit| {
        let (count, bytes) = weight(unit);
        unit.chunks(if Part::default().has_room_for(count, bytes) { unit.len() } else { 1 })
    });

    let mut pieces = Vec::<Part<'_>>::new();
    for unit in fitting {
        let ((count, bytes), first, last) = (weight(unit), unit[0].0, unit[unit.len() - 1].0);
        match pieces.last_mut().filter(|piece| piece.has_room_for(count, bytes)) {
            Some(piece) => {
                piece.stretches[0].1 = *piece.stretches[0].1.start()..=last;
                piece.lines_with_points += count;
                piece.bytes += bytes;
            }
            None => {
                pieces.push(Part { stretches: vec![(file, first..=last)], lines_with_points: count, bytes })
            }
        }
    }
    pieces.retain(|piece| {
        file.changed.as_ref().is_none_or(|it| it.range(piece.stretches[0].1.clone()).next().is_some())
    });
    pieces
}

/// The word by which other files import this one.
fn stem(file: &SourceFile) -> &str {
    let words = file.path.rsplit(['/', '.']).skip(1);
    words.into_iter().find(|word| !matches!(*word, "__init__" | "index")).unwrap_or_default()
}

impl SourceFile {
    fn text_of(&self, copy: Copy) -> &str {
        if copy == Copy::Original { &self.text } else { &self.clean }
    }

    fn listed(&self, copy: Copy, extent: &str, is_shown: impl Fn(u32) -> bool) -> String {
        let lines = (1..).zip(self.text_of(copy).lines());
        let lines =
            lines.filter(|(line, text)| is_shown(*line) && !text.trim().is_empty()).map(|(line, text)| {
                let mark = if self.changed.as_ref().is_some_and(|it| it.contains(&line)) { '+' } else { '|' };
                format!("{line}{mark} {text}\n")
            });
        format!(
            "File {}{extent}. Load it with: {}\n{}",
            self.path,
            self.loader(),
            fenced(&lines.collect::<String>())
        )
    }
}

#[cfg(test)]
mod tests {
    use loopyard_testkit::tree;

    use super::*;

    fn functions(count: usize) -> String {
        (0..count)
            .map(|it| {
                format!("def f{it}(a):\n    if a > 2:\n        return 3\n{}", "    a += a\n".repeat(90))
            })
            .collect()
    }

    #[test]
    fn every_point_is_in_one_part_and_no_function_is_cut() {
        let project = Project::survey(&tree(&[("a.py", &functions(2)), ("b.py", &functions(100))]), None);

        let parts = project.parts();

        assert_eq!(parts.iter().map(|part| part.lines_with_points).collect::<Vec<_>>(), [4, 60, 60, 60, 20]);
        assert!(
            parts
                .iter()
                .flat_map(|part| &part.stretches)
                .all(|(file, lines)| file.outline.contains(lines.start()))
        );
    }

    #[test]
    fn a_listing_is_bounded_and_outlines_what_it_leaves_out() {
        let project = Project::survey(&tree(&[("a.py", &functions(2)), ("b.py", &functions(100))]), None);

        let listings: Vec<_> =
            project.parts().iter().map(|it| project.listing_of(it, Copy::CleanRoom)).collect();

        assert!(listings[0].contains("File b.py, in outline") && listings[0].contains("9208| def f99(a):"));
        assert!(listings[4].contains("File b.py, in part") && listings[4].contains("9209|     if a > 2:"));
        assert!(listings.iter().all(|listing| listing.len() < SHOWN_BYTES));
    }
}
