//! The tools that read, write and edit one file.

use std::path::{Component, Path, PathBuf};

use loopyard_core::TreePath;
use loopyard_sandbox::{Refused, Sandbox, SandboxError};

use super::{Fence, page};

/// The largest file that a tool reads, in bytes. Nobody's source is longer.
const MAX_FILE_BYTES: u64 = 16 << 20;

type Outcome = Result<Result<String, Refused>, SandboxError>;

pub(super) async fn read(
    sandbox: &mut Sandbox,
    path: &str,
    offset: Option<f64>,
    limit: Option<f64>,
) -> Outcome {
    let first = offset.map_or(1, |line| (line as usize).max(1));
    let limit = limit.map(|lines| lines as usize).filter(|lines| *lines > 0).unwrap_or(usize::MAX);
    Ok(sandbox.read(path, MAX_FILE_BYTES).await?.and_then(|content| numbered(&content, first, limit)))
}

fn numbered(content: &[u8], first: usize, limit: usize) -> Result<String, Refused> {
    if content.contains(&0) {
        return Err(Refused(format!("it is a binary file, of {} bytes", content.len())));
    }
    let text = String::from_utf8_lossy(content);
    let total = text.lines().count();

    let lines = (1..).zip(text.lines()).skip(first - 1).take(limit);
    let (page, shown) = page(lines.map(|(number, line): (usize, _)| format!("{number}\t{line}")));
    Ok(match first - 1 + shown {
        _ if shown == 0 => format!("[the file has {total} lines]"),
        last if last < total => format!("{page}[lines {first} to {last} of {total}]"),
        _ => page,
    })
}

/// Whether a path is in the workspace and not locked. A link can lead around this, so the grader has the last word.
pub(super) fn is_open(path: &str, workdir: &str, fence: &Fence<'_>) -> bool {
    inside(path, workdir).is_some_and(|path| !(fence.is_locked)(&path))
}

/// A path's place in the workspace, if it has one.
pub(super) fn inside(path: &str, workdir: &str) -> Option<TreePath> {
    let whole = Path::new(workdir).join(path);
    let mut resolved = PathBuf::new();
    for part in whole.components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
        }
    }
    TreePath::new(resolved.strip_prefix(workdir).ok()?.as_os_str().as_encoded_bytes()).ok()
}

pub(super) async fn write(sandbox: &mut Sandbox, path: &str, content: String) -> Outcome {
    let bytes = content.len();
    Ok(sandbox.write(path, content.into()).await?.map(|()| format!("Wrote {bytes} bytes.")))
}

pub(super) async fn edit(sandbox: &mut Sandbox, path: &str, old: &str, new: &str) -> Outcome {
    match sandbox.read(path, MAX_FILE_BYTES).await?.and_then(|content| replace(&content, old, new)) {
        Ok(edited) => Ok(sandbox.write(path, edited).await?.map(|()| "Edited.".into())),
        Err(refused) => Ok(Err(refused)),
    }
}

/// Works on bytes, so that the rest of a file that is not UTF-8 stays as it is.
fn replace(content: &[u8], old: &str, new: &str) -> Result<Vec<u8>, Refused> {
    if old.is_empty() {
        return Err(Refused("`old_text` is empty".into()));
    }
    // `read_file` shows no carriage returns, so a model cannot know to write them.
    let has_returns = memchr::memmem::find(content, b"\r\n").is_some() && !old.contains('\r');
    let is_there = |text: &str| memchr::memmem::find(content, text.as_bytes()).is_some();
    let (old, new) = match old.replace('\n', "\r\n") {
        with_returns if has_returns && is_there(&with_returns) => {
            (with_returns, new.replace("\r\n", "\n").replace('\n', "\r\n"))
        }
        _ => (old.to_owned(), new.to_owned()),
    };

    match memchr::memmem::find_iter(content, &old).collect::<Vec<_>>()[..] {
        [start] => Ok([&content[..start], new.as_bytes(), &content[start + old.len()..]].concat()),
        [] => Err(Refused("`old_text` does not occur in the file".into())),
        ref several => {
            Err(Refused(format!("`old_text` occurs {} times; include more around it", several.len())))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_the_files_encoding_and_line_ends() {
        assert_eq!(replace(b"# \xe9\r\na\r\nb\r\n", "a\nb", "c\nd").unwrap(), b"# \xe9\r\nc\r\nd\r\n");
    }

    #[test]
    fn an_edit_must_name_one_place() {
        assert!(replace(b"a a", "a", "b").unwrap_err().0.contains("2 times"));
        assert!(replace(b"a a", "c", "b").unwrap_err().0.contains("does not occur"));
    }

    #[test]
    fn a_part_of_a_file_says_where_it_stands() {
        assert_eq!(numbered(b"a\nb\nc\n", 2, 1).unwrap(), "2\tb\n[lines 2 to 2 of 3]");
        assert_eq!(numbered(b"a\n", usize::MAX, 1).unwrap(), "[the file has 1 lines]");
    }
}
