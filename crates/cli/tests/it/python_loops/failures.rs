//! Loops that go wrong. None is a model's failure, and none harms another trial.

use loopyard_testkit::ModelServer;

use super::{file_of, printed, with_body};
use crate::project::{Project, SOLO, diligent, ending, fields};

#[test]
fn each_broken_loop_is_an_error_that_says_why_and_the_other_trials_pass() {
    let cases: [(&str, &[&str], &[&str]); 11] = [
        (
            "raises",
            &["trial.agent().work('Go.')", "{}['missing']"],
            &["the loop `raises.py` raised KeyError: 'missing'", "File \"raises.py\", line 4, in run"],
        ),
        ("syntax", &["if"], &["raised SyntaxError", "line 3"]),
        (
            "hangs",
            &["import time", "time.sleep(600)"],
            &["took no step for 10s", "hangs.py\", line 4 in run"],
        ),
        ("floods", &["while True: print('x' * 1000)"], &["took no step for 10s"]),
        (
            "exits",
            &["import os", "print('Bye.')", "os._exit(7)"],
            &["exited with 7 before its function", "Bye."],
        ),
        ("segfaults", &["import ctypes", "ctypes.string_at(0)"], &["exited with 139", "Segmentation fault"]),
        (
            "hoards",
            &["hoard = []", "while True: hoard.append(b'x' * 10**7)"],
            &["the loop `hoards.py`", "memory"],
        ),
        ("wrecks", &["import os", "os.system('kill -9 -1; kill -9 1')"], &["the loop `wrecks.py`"]),
        (
            "miscasts",
            &["trial.ask('critic', 'Well?')"],
            &["ValueError: the arm has no role \"critic\"", "line 3"],
        ),
        ("mistypes", &["trial.agent().work(None)"], &["TypeError: expected a str, and got NoneType"]),
        ("guesses", &["trial.restore(loopyard.Snapshot(4))"], &["ValueError: this stage has no snapshot 4"]),
    ];
    let names: Vec<_> = cases.iter().map(|(name, ..)| format!("{name}.py")).collect();
    let arms = format!("[[arms]]\nloop = {names:?}\nagent = 'lab/agent'\nlimits.command = '1s'\n{SOLO}");
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "concurrency = 4", &arms);
    for (name, lines, _) in cases {
        project.0.write(&format!("{name}.py"), file_of(lines));
    }

    project.run("run sweep.toml");

    let rows = project.rows("");
    for ((name, _, expected), row) in cases.iter().zip(&rows) {
        let detail = fields(row, "stop_detail");
        assert_eq!(fields(row, "arm verdict attempts stop"), format!("{name} null 1 error"), "{detail}");
        assert!(expected.iter().all(|words| detail.contains(words)) && detail.len() < 2500, "{detail}");
    }
    assert!(!fields(&rows[0], "stop_detail").contains("host.py"));
    assert_eq!(ending(&rows[cases.len()]), "passed true 1 finished null");
    project.assert_clean();
}

#[test]
fn a_loop_finds_no_hidden_test_solution_key_workspace_or_network() {
    let search = "grep -rsIl 'secret-tes[t]\\|secret-solutio[n]\\|the-real-ke[y]' /loop /tmp /home /root /repo /env /agent /var /proc/*/environ";
    let lines = [
        "import os, subprocess",
        &format!("search = r\"{search}\""),
        "print('own:', subprocess.run(search, shell=True, capture_output=True, text=True).stdout.split())",
        "print('workspace:', trial.run(search).output.split())",
        "print(os.path.exists('/repo/answer'), open('/proc/net/dev').read().count(':'))",
        "trial.run('echo mended >answer')",
    ];
    let server = ModelServer::start(diligent);
    let project = with_body(&server, &lines, "");
    project
        .0
        .write("sweep.toml", project.0.read("sweep.toml").replace("retries = 0", "api_key_env = 'LAB_KEY'"));

    project.run_with(&[("LAB_KEY", "the-real-key")], "run sweep.toml").expect(0);

    assert_eq!(printed(&project, &project.rows("")[0]), "own: []\nworkspace: []\nFalse 1\n");
}
