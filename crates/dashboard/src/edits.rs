//! Which turns edited which files, going by their tool calls. No snapshot is taken after each turn, so for a
//! command this is a reading of its words.

use std::{
    collections::{BTreeSet, HashMap},
    sync::LazyLock,
};

use loopyard_core::ToolCall;
use regex::Regex;
use serde_json::Value;

use crate::turns::Turn;

/// The arguments that name the file of a tool, in the built-in agent and in outside ones.
const PATH_ARGUMENTS: [&str; 4] = ["path", "file_path", "filePath", "notebook_path"];

/// A tool with one of these in its name changes its file.
const WRITING_TOOLS: [&str; 5] = ["write", "edit", "create", "replace", "patch"];

/// What may be a path, and before it, the `>` that sends output to it.
static PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(>\s*["']?)?([\w./@+~-]+)"#).expect("it is valid"));

/// A command, a line of a patch or a line of a script that changes the files that it names.
static WRITING: LazyLock<Regex> = LazyLock::new(|| {
    let commands =
        r"(^|[\s(])((sed|perl)\s(.*\s)?(-[a-zA-Z]*i|--in-place)|(tee|mv|cp|rm|touch|chmod|ln|patch)\s)";
    let patches = r"^(\+\+\+ |\*\*\* (Add|Update|Delete) File: )";
    let scripts = r#"open\(.*["'][wa]b?["']|write_(text|bytes)|writeFile"#;
    Regex::new(&format!("{commands}|{patches}|{scripts}")).expect("it is valid")
});

/// The paths that some turns' calls name, by the name of the file.
#[derive(Default)]
pub(crate) struct Edits(HashMap<String, Vec<Mention>>);

struct Mention {
    path: String,
    turn: u32,
    is_edit: bool,
}

/// The turns that had to do with one file.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Touches {
    pub(crate) edits: BTreeSet<u32>,
    /// Those with a command that names it, and is not seen to change it.
    pub(crate) mentions: BTreeSet<u32>,
}

impl Edits {
    pub(crate) fn of<'a>(turns: impl IntoIterator<Item = &'a Turn<'a>>) -> Self {
        let mut edits = Self::default();
        for turn in turns {
            turn.reply
                .iter()
                .flat_map(|reply| &reply.calls)
                .for_each(|call| edits.add_call(turn.number, call));
        }
        edits
    }

    fn add_call(&mut self, turn: u32, ToolCall { name, arguments, .. }: &ToolCall) {
        let Ok(Value::Object(fields)) = serde_json::from_str(arguments) else {
            return self.add_command(turn, arguments);
        };
        if let Some(path) = PATH_ARGUMENTS.iter().find_map(|key| fields.get(*key)?.as_str()) {
            let is_writing = WRITING_TOOLS.iter().any(|word| name.to_lowercase().contains(word));
            if is_writing && fields.get("command").is_none_or(|command| command != "view") {
                self.add(turn, path, true);
            }
            return;
        }
        let words =
            fields.values().flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        words.filter_map(Value::as_str).for_each(|command| self.add_command(turn, command));
    }

    fn add_command(&mut self, turn: u32, command: &str) {
        for part in command.lines().flat_map(|line| line.split("&&")) {
            let is_writing = WRITING.is_match(part);
            for found in PATH.captures_iter(part) {
                self.add(turn, &found[2], is_writing || found.get(1).is_some());
            }
        }
    }

    fn add(&mut self, turn: u32, path: &str, is_edit: bool) {
        let path = path.trim_start_matches("../").trim_start_matches("./").to_owned();
        self.0.entry(file_name(&path).into()).or_default().push(Mention { path, turn, is_edit });
    }

    /// `path` is from the root of the workspace. A call may give it from there, from `/`, or from a folder within.
    pub(crate) fn of_file(&self, path: &str) -> Touches {
        let ends_with =
            |long: &str, short: &str| long.strip_suffix(short).is_some_and(|it| it.ends_with('/'));
        let mut touches = Touches::default();
        for Mention { path: named, turn, is_edit } in self.0.get(file_name(path)).into_iter().flatten() {
            let is_rooted = ["/", "b/"].iter().any(|root| named.starts_with(root));
            if named == path || ends_with(path, named) || (is_rooted && ends_with(named, path)) {
                if *is_edit { &mut touches.edits } else { &mut touches.mentions }.insert(*turn);
            }
        }
        touches
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Whether a call edits `src/lib.py`, and whether it only names it.
    fn reading(tool: &str, arguments: Value) -> [bool; 2] {
        let mut edits = Edits::default();
        edits.add_call(
            1,
            &ToolCall { id: String::new(), name: tool.into(), arguments: arguments.to_string() },
        );
        let Touches { edits, mentions } = edits.of_file("src/lib.py");
        [!edits.is_empty(), edits.is_empty() && !mentions.is_empty()]
    }

    #[test]
    fn a_tool_edits_the_file_that_its_path_names() {
        assert_eq!(reading("edit_file", json!({"path": "./src/lib.py"})), [true, false]);
        assert_eq!(reading("Write", json!({"file_path": "/workspace/src/lib.py"})), [true, false]);
        assert_eq!(reading("write_file", json!({"path": "old/lib.py", "content": "src/lib.py"})), [false; 2]);
        assert_eq!(reading("read_file", json!({"path": "src/lib.py"})), [false; 2]);
    }

    #[test]
    fn a_command_edits_what_it_writes_to_and_only_names_the_rest() {
        let command = |command: &str| reading("bash", json!({"command": command}));
        for editing in [
            "echo x >> src/lib.py",
            "cd src && sed -E -i 's/a/b/' lib.py",
            "cat > 'src/lib.py' <<END\nx\nEND",
            "git apply <<END\n+++ b/src/lib.py\nEND",
            "python -c \"open('src/lib.py', 'w').write('')\"",
        ] {
            assert_eq!(command(editing), [true, false], "{editing}");
        }
        for naming in ["cat src/lib.py > copy", "sed -n 1p src/lib.py", "rm old && black src/lib.py"] {
            assert_eq!(command(naming), [false, true], "{naming}");
        }
        assert_eq!(command("rm src/mylib.py tests/src/lib.py"), [false; 2]);
    }
}
