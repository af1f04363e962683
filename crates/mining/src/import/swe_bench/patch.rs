//! What is read from a patch in git's form, and how one is turned round.

/// The lines of a file's header that swap their meaning in a reversed patch.
const OPPOSITES: [(&str, &str); 3] =
    [("new file mode ", "deleted file mode "), ("old mode ", "new mode "), ("rename from ", "rename to ")];

/// Each file's path before and after.
pub(super) fn paths(patch: &str) -> impl Iterator<Item = (&str, &str)> {
    patch.lines().filter_map(|line| line.strip_prefix("diff --git a/")?.rsplit_once(" b/"))
}

/// The patch that undoes this one.
pub(super) fn reversed(patch: &str) -> String {
    let mut undoing = String::new();
    let mut lines = patch.split_inclusive('\n');
    while let Some(line) = lines.next() {
        if let Some((old, new, rest)) = hunk_header(line) {
            undoing += &format!("@@ -{new} +{old} @@{rest}");
            reverse_hunk(&mut lines, length(old) + length(new), &mut undoing);
        } else if let Some(old) = line.strip_prefix("--- ") {
            let new = lines.next().and_then(|line| line.strip_prefix("+++ ")).unwrap_or(old);
            undoing += &format!("--- {}+++ {}", moved(new, "b/", "a/"), moved(old, "a/", "b/"));
        } else if let Some((old, new)) = paths(line).next() {
            undoing += &format!("diff --git a/{new} b/{old}\n");
        } else if !line.starts_with("index ") {
            let mut swaps = OPPOSITES.into_iter().flat_map(|(one, other)| [(one, other), (other, one)]);
            let (from, to) = swaps.find(|(from, _)| line.starts_with(from)).unwrap_or_default();
            undoing += &moved(line, from, to);
        }
    }
    undoing
}

/// `left` counts the hunk's lines on both sides together.
fn reverse_hunk<'a>(lines: &mut impl Iterator<Item = &'a str>, mut left: usize, undoing: &mut String) {
    while left > 0
        && let Some(line) = lines.next()
    {
        let (from, to, sides) = match line.as_bytes()[0] {
            b'+' => ("+", "-", 1),
            b'-' => ("-", "+", 1),
            b'\\' => ("", "", 0),
            _ => ("", "", 2),
        };
        *undoing += &moved(line, from, to);
        left = left.saturating_sub(sides);
    }
}

fn hunk_header(line: &str) -> Option<(&str, &str, &str)> {
    let (ranges, rest) = line.strip_prefix("@@ -")?.split_once(" @@")?;
    let (old, new) = ranges.split_once(" +")?;
    Some((old, new, rest))
}

fn length(range: &str) -> usize {
    range.split_once(',').map_or(1, |(_, length)| length.parse::<u32>().unwrap_or_default() as usize)
}

/// A text with one prefix in place of another, if it has that.
fn moved(text: &str, from: &str, to: &str) -> String {
    text.strip_prefix(from).map_or_else(|| text.into(), |rest| format!("{to}{rest}"))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn git_undoes_a_patch_with_its_reverse() {
        let folder = tempfile::tempdir().unwrap();
        let shell = |script: &str| {
            let output = Command::new("sh").args(["-ec", script]).current_dir(&folder).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            String::from_utf8(output.stdout).unwrap()
        };
        let before = shell(
            r"git init -q; printf -- '-- a\nb\nlast' >edited; seq 30 >moved; echo x >gone; echo y >run
              git add .; git write-tree",
        );
        let patch = shell(&format!(
            r"printf '++ a\nb\nend\n' >edited; mv moved there; rm gone; echo z >new; chmod +x run
              git add .; git diff --cached {before}"
        ));

        std::fs::write(folder.path().join(".git/undo"), reversed(&patch)).unwrap();
        assert_eq!(shell("git apply --index .git/undo; git write-tree"), before);
    }
}
