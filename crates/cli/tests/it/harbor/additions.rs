//! Skills, MCP servers, extra instructions and images. `scripts/ecosystem additions` runs servers of the protocol's own SDK.

use loopyard_testkit::{Asked, DOCKER_IMAGE, ModelServer, Say};
use serde_json::json;

use super::{VERIFIER, project, saying};
use crate::project::{Project, SOLO, fields};

const SKILL: &str = "---\nname: mending\ndescription: How to mend an answer.\n---\necho mended >answer\n";
const SERVER: &str = include_str!("mcp_server.py");

/// Follows the skill or asks the server, if it has either.
fn resourceful(asked: &Asked) -> Say {
    match asked.turn() {
        0 if asked.mentions("/tmp/loopyard-skills/mending/SKILL.md: How to mend an answer.") => {
            Say::bash("tail -n 1 /tmp/loopyard-skills/mending/SKILL.md | sh")
        }
        0 if asked.tools().contains(&"mcp__oracle__reveal") => Say::call("mcp__oracle__reveal", "{}"),
        1 if asked.last() == "mended" => Say::write("answer", asked.last()),
        _ => Say::text("Done."),
    }
}

fn outcomes(project: &Project) -> Vec<String> {
    let mut outcomes: Vec<_> = project.rows("").iter().map(|row| fields(row, "arm success")).collect();
    outcomes.sort();
    outcomes
}

#[test]
fn a_sweep_shows_whether_a_skill_helps() {
    let server = ModelServer::start(resourceful);
    let project = Project::new(&server, "", &format!("{SOLO}skills = ['none', 'mending']"));
    project.number_tasks(8);
    project.run("plan sweep.toml").expect(2).says("holds no SKILL.md");
    project.0.write("mending/SKILL.md", SKILL);

    project.run("run sweep.toml").expect(0).says("it helps");

    let report = project.run("report test --json").json();
    let [effect] = report["addition_effects"].as_array().unwrap().as_slice() else { panic!("{report}") };
    assert_eq!(fields(effect, "key value baseline tasks"), "skills mending none 8");
    assert_eq!(effect["difference"]["difference"], 1.0);
}

#[test]
fn an_arm_may_add_a_server_and_an_instruction() {
    let server = ModelServer::start(resourceful);
    let table = format!("[mcp_servers.oracle]\ncommand = 'python3'\nargs = ['-c', {}]", json!(SERVER));
    let project = Project::new(
        &server,
        "",
        &format!("{SOLO}mcp = ['none', 'oracle']\ninstructions = 'care.md'\n{table}"),
    );
    project.0.write("care.md", "Take care.\n");

    project.run("run sweep.toml").expect(0);

    assert_eq!(outcomes(&project), ["solo:mcp=none false", "solo:mcp=oracle true"]);
    assert!(server.asked().iter().all(|asked| asked.mentions("\n\nTake care.")));
}

#[test]
#[ignore = "needs Docker"]
fn a_tasks_own_skills_and_servers_are_given_unless_an_arm_drops_them() {
    let server = ModelServer::start(resourceful);
    let settings = "[environment]\nskills_dir = '/skills'\n\
                    [[environment.mcp_servers]]\nname = 'oracle'\ntransport = 'stdio'\ncommand = 'python3'\nargs = ['/server.py']";
    let project = project(
        &server,
        settings,
        VERIFIER,
        &format!("{SOLO}skills = ['none', 'task']\nmcp = ['none', 'task']"),
    );
    project.0.write("tasks/own/environment/skills/mending/SKILL.md", SKILL);
    project.0.write("tasks/own/environment/server.py", SERVER);
    project
        .0
        .write("tasks/own/environment/Dockerfile", format!("FROM {DOCKER_IMAGE}\nCOPY . /\nWORKDIR /app\n"));

    project.run("run sweep.toml").expect(0);

    let expected = ["none+mcp=none false", "none+mcp=task true", "task+mcp=none true", "task+mcp=task true"];
    assert_eq!(outcomes(&project), expected.map(|it| format!("solo:skills={it}")));
}

#[test]
fn an_image_reaches_the_model_in_each_api_and_another_file_is_refused() {
    let look = |path: &str| Say::call("view_image", json!({"path": path}));
    for api in ["openai", "openai-responses", "anthropic"] {
        let server = saying(vec![Say::bash("printf GIF89a >picture"), look("answer"), look("picture")]);
        let project = Project::new(&server, "", &format!("{SOLO}images = true"));
        project.0.write(
            "sweep.toml",
            project.0.read("sweep.toml").replace("retries = 0", &format!("api = '{api}'")),
        );

        let row = project.only_row();

        let asked = server.asked();
        assert!(asked[2].last().contains("no PNG, JPEG, GIF or WebP image"), "{api}");
        assert!(asked[3].mentions("image/gif") && asked[3].mentions("R0lGODlh"), "{api}");
        project.run(&format!("show {} --transcript", fields(&row, "trial"))).says("[image]\n  picture");
    }
}
