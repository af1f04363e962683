//! An agent of one's own: its files, its other models and its output.

use loopyard_testkit::{ModelServer, Say};

use crate::project::{Project, diligent, fields};

const ARM: &str = "[[arms]]\nloop = 'solo'\nagent = 'lab/agent'\nprogram = 'own'\n";

const CALLER: &str = r#"
import json, os, urllib.request

def ask(model, key):
    body = json.dumps({"model": model, "stream": True, "messages": [{"role": "user", "content": "Hello."}]}).encode()
    url = os.environ["LOOPYARD_GATEWAY"] + "/v1/chat/completions"
    urllib.request.urlopen(urllib.request.Request(url, body, {"authorization": f"Bearer {key}"})).read()
"#;

fn project(server: &ModelServer, keys: &str, program: &str, main: &str) -> Project {
    let files = "files = ['main.py', 'source/own_package']";
    let project = Project::new(server, "", &format!("{ARM}{keys}\n[programs.own]\n{files}\n{program}"));
    project.0.write("source/own_package/__init__.py", CALLER);
    project.0.write(
        "main.py",
        format!("#!/usr/bin/env python3\nimport os\nfrom own_package import ask\n{main}\n"),
    );
    project
}

const ONE_CALL: &str = "ask('any', os.environ['LOOPYARD_KEY'])\nopen('answer', 'w').write('mended')";

#[test]
fn its_files_are_in_its_folder_before_it_is_installed_and_are_part_of_the_trials_key() {
    let server = ModelServer::start(|_| Say::text("Done."));
    for program in
        ["start = '/agent/main.py'", "install = 'cp /agent/main.py /agent/copy'\nstart = '/agent/copy'"]
    {
        let project = project(&server, "", program, ONE_CALL);
        let first = project.only_row();

        project.0.write("source/own_package/__init__.py", format!("{CALLER}\nprint('Edited.')"));
        project.run("run sweep.toml --new").expect(0);

        let second = &project.rows("")[0];
        assert_eq!([&first["success"], &second["success"]], [true; 2]);
        assert_ne!(first["trial_key"], second["trial_key"]);
        project.run(&format!("show {} --output", fields(second, "trial"))).expect(0).says("Edited.");
    }
}

#[test]
fn a_call_goes_to_the_role_that_its_key_or_its_model_names_and_is_priced_there() {
    let server = ModelServer::start(|asked| Say::text(format!("From {}.", asked.model())));
    let calls = "ask('any', os.environ['PLANNER'])\nask('planner', os.environ['LOOPYARD_KEY'])\n\
                 ask(os.environ['LOOPYARD_MODEL_PLANNER'], os.environ['LOOPYARD_KEY'])";
    let program = "start = '/agent/main.py'\nenv.PLANNER = '$LOOPYARD_KEY_PLANNER'";
    let project =
        project(&server, "roles.planner = 'lab/controller'", program, &format!("{ONE_CALL}\n{calls}"));

    let row = project.only_row();

    let models: Vec<_> = server.asked().iter().map(|asked| asked.model().to_owned()).collect();
    assert_eq!(models, ["agent", "controller", "controller", "controller"]);
    let used = ["agent", "planner"].map(|role| fields(&row["models"][role], "turns cost_usd"));
    assert_eq!(used, ["1 0.003", "3 0.009"]);
    assert_eq!(fields(&row, "success cost_usd billed_usd"), "true 0.012 0.012");
    assert_eq!(project.rows("--rounds")[0]["note"], "From agent.");
}

#[test]
fn what_it_printed_is_kept_when_a_limit_kills_it() {
    let main = "print('Thinking.', flush=True)\nwhile True: ask('any', os.environ['LOOPYARD_KEY'])";
    let server = ModelServer::start(diligent);
    let project = project(&server, "limits.turns = 2", "start = '/agent/main.py'", main);

    let row = project.only_row();

    assert_eq!(fields(&row, "stop stop_detail"), "limit turns");
    project.run(&format!("show {}", fields(&row, "trial"))).expect(0).says("Output of own").says("Thinking.");
}

#[test]
fn a_file_that_is_missing_is_refused() {
    let server = ModelServer::start(diligent);
    let project = project(&server, "", "start = 'true'", "");
    std::fs::remove_file(project.0.join("main.py")).unwrap();

    project.run("plan sweep.toml").expect(2).says("main.py does not exist");
}

#[test]
fn it_can_say_that_a_failure_is_its_own_and_not_its_models() {
    let main = format!("{ONE_CALL}\nprint('No disk.', flush=True)\nos._exit(70)");
    let server = ModelServer::start(diligent);
    let project = project(&server, "", "start = '/agent/main.py'", &main);

    project.run("run sweep.toml");

    let row = &project.rows("")[0];
    assert_eq!(
        fields(row, "verdict stop stop_detail"),
        "null error `own` failed by a fault of its own:\nNo disk."
    );
}
