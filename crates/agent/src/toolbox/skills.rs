//! Gathers a task's skills and an arm's in one folder, and describes them to a model.

use std::time::Duration;

use loopyard_core::{Additions, Changes, Fault, Halt, Node, TreePath, text};
use loopyard_sandbox::{Command, NOW, Workspace};
use serde::Deserialize;

/// It holds a folder, or a link to one, for each skill.
pub(super) const FOLDER: &str = "/tmp/loopyard-skills";

/// Its arguments are the task's folders of skills. It prints the path of each skill.
const GATHER: &str = r#"
for skill in $(for own; do printf '%s/*/ ' "$own"; done); do
  name=${skill%/} name=${name##*/}
  [ ! -f "$skill/SKILL.md" ] || [ -e "$folder/$name" ] || ln -s "${skill%/}" "$folder/$name"
done
for skill in "$folder"/*/SKILL.md; do
  [ ! -f "$skill" ] || echo "$skill"
done"#;

const TIMEOUT: Duration = Duration::from_secs(120);

/// The most that is read of the list and of a skill, and the most that is shown of a description, in bytes.
const MAX_BYTES: usize = 1 << 20;
const DESCRIPTION_BYTES: usize = 1024;

#[derive(Default, Deserialize)]
struct FrontMatter {
    description: Option<String>,
}

/// Returns what a model is told of them, which is nothing if there are none.
pub(super) async fn install(
    task_folders: &[String],
    additions: &Additions,
    workspace: &mut Workspace,
) -> Result<String, Halt> {
    if task_folders.is_empty() && additions.skills.is_empty() {
        return Ok(String::new());
    }
    let Workspace { sandbox, blobs, .. } = workspace;
    let unfit = |refused| Fault::permanent(format!("its skills cannot be put in place: {refused}"));

    let name = TreePath::new(FOLDER.trim_start_matches("/tmp/")).map_err(Fault::permanent)?;
    let mut changes = Changes([(name.clone(), Some(Node::Folder))].into());
    for tree in &additions.skills {
        changes.0.extend(
            blobs.open_tree([tree.blob]).await.map_err(Fault::from)?.moved_into(&name).to_changes().0,
        );
    }
    sandbox.lay_at("/tmp", blobs, &changes, NOW).await?.map_err(unfit)?;

    let action = if additions.drops_task_skills { "rm -rf \"$@\"; set --" } else { "" };
    let script = format!("folder={FOLDER}\nset -- {}\n{action}{GATHER}", text::shell_join(task_folders));
    sandbox.act_as(Some("0")).await?.map_err(unfit)?;
    let listed =
        sandbox.run_own(Command { script: &script, timeout: TIMEOUT, keep: MAX_BYTES, env: &[] }).await?;

    let mut lines = String::new();
    for path in listed.map_err(unfit)?.text.lines().filter(|line| line.starts_with(FOLDER)) {
        let content = sandbox.read(path, MAX_BYTES as u64).await?.unwrap_or_default();
        lines += &format!("\n- {path}: {}", description(&String::from_utf8_lossy(&content)));
    }
    if lines.is_empty() {
        return Ok(lines);
    }
    Ok(format!(
        "\n\nYou have these skills. When one fits the work, read its file first, and follow it.{lines}"
    ))
}

/// Published skills often have front matter that is not quite YAML, and then its text must do.
fn description(skill: &str) -> String {
    let front = skill.split("---").nth(1).unwrap_or_default();
    let parsed = serde_saphyr::from_str::<FrontMatter>(front).unwrap_or_default();
    text::shorten(&text::single_spaced(parsed.description.as_deref().unwrap_or(front)), DESCRIPTION_BYTES)
}
