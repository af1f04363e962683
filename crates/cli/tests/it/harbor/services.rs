//! Tasks with a Compose file, in Docker.

use std::process::Command;

use loopyard_testkit::{DOCKER_IMAGE, Say, docker_host, output_of};

use super::{BASELINES, VERIFIER, project, saying};
use crate::project::{Project, SOLO, fields};

fn compose(project: &Project, services: &str) {
    project.0.write("tasks/own/environment/docker-compose.yaml", services.replace("IMAGE", DOCKER_IMAGE));
}

/// The containers, networks and volumes of a project that its engine still has.
fn leftovers(project: &Project) -> String {
    let installation = project.0.read("home/installation");
    let list = |kind: &[&str]| {
        let mut command = Command::new("docker");
        output_of(command.args(["--host", &docker_host()]).args(kind).args(["--format", "{{.Labels}}"]))
    };
    let all = [list(&["ps", "--all"]), list(&["network", "ls"]), list(&["volume", "ls"])].concat();
    all.lines().filter(|labels| labels.contains(installation.trim())).collect()
}

#[test]
#[ignore = "needs Docker"]
fn a_built_service_starts_as_its_image_says_and_each_trial_has_its_own() {
    let visit =
        "python3 -c 'import urllib.request as web; print(web.urlopen(\"http://counter:8000\").read())'";
    let server = saying(vec![
        Say::bash(&format!("{visit}; cat /etc/note; ls /srv")),
        Say::bash("echo mended >answer"),
    ]);
    let project = project(&server, "[environment]\nallow_internet = false", VERIFIER, SOLO);
    compose(
        &project,
        "services:
          main: {depends_on: {web: {condition: service_healthy}}, volumes: ['./note:/etc/note:ro']}
          web: {build: {context: ./web, args: [START=41]}, networks: {default: {aliases: [counter]}}}",
    );
    project.0.write("tasks/own/environment/note", "mounted\n");
    project.0.write(
        "tasks/own/environment/web/Dockerfile",
        format!(
            "FROM {DOCKER_IMAGE}\nARG START\nENV START=$START\nWORKDIR /srv\nCOPY count.py .\nUSER guest\n\
             HEALTHCHECK CMD bash -c 'echo >/dev/tcp/127.0.0.1/8000'\nCMD [\"python3\", \"count.py\"]\n"
        ),
    );
    project.0.write(
        "tasks/own/environment/web/count.py",
        "import http.server, os
count = int(os.environ['START'])
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        global count
        count += 1
        self.wfile.write(b'HTTP/1.0 200 OK\\r\\n\\r\\n%d by %d' % (count, os.getuid()))
http.server.HTTPServer(('', 8000), Handler).serve_forever()",
    );

    project.run("run sweep.toml --repeats 2").expect(0);

    assert!(project.rows("").iter().all(|row| row["success"] == true));
    for asked in server.asked().iter().filter(|asked| asked.turn() == 1) {
        assert!(asked.last().starts_with("b'42 by 1500'\nmounted\nls: cannot access"), "{}", asked.last());
    }
    assert_eq!(leftovers(&project), "");
}

#[test]
#[ignore = "needs Docker"]
fn a_service_that_cannot_start_is_an_error_that_quotes_it_and_no_failure() {
    let project = project(&saying(Vec::new()), "", VERIFIER, "[[arms]]\nloop = 'idle'");
    compose(
        &project,
        "services:
          main: {depends_on: {db: {condition: service_completed_successfully}}}
          db: {image: IMAGE, command: sh -c 'echo no such table; exit 4'}",
    );

    project.run("run sweep.toml --keep-unsound").expect(3).says("`db` exited with 4").says("no such table");

    assert_eq!(fields(&project.rows("")[0], "verdict stop"), "null error");
    assert_eq!(leftovers(&project), "");
}

#[test]
#[ignore = "needs Docker"]
fn an_artifact_may_come_from_a_service_and_drops_links_that_lead_outside_it() {
    let settings = "artifacts = ['/app', { source = '/data', service = 'db' }]\n[verifier]\nenvironment_mode = 'separate'";
    let verifier =
        format!("grep -q stored /data/row && [ -L inside ] && [ ! -L outside ] && [ ! -L up ] && {VERIFIER}");
    let project = project(&saying(Vec::new()), settings, &verifier, BASELINES);
    compose(
        &project,
        "services:
          db: {image: IMAGE, command: sh -c 'mkdir /data; echo stored >/data/row; sleep 1000', healthcheck: {test: test -e /data/row}}",
    );
    project.0.write(
        "tasks/own/solution/solve.sh",
        "echo mended >answer; ln -s answer inside; ln -s /tests/test.sh outside; ln -s ../tests up",
    );

    project.run("run sweep.toml --arm reference --keep-unsound").expect(0);

    assert_eq!(project.rows("")[0]["reward"], 1.0);
}

#[test]
#[ignore = "needs Docker"]
fn a_gpu_is_asked_of_the_engine_and_its_lack_is_an_error() {
    let project =
        project(&saying(Vec::new()), "[environment]\ngpus = 1", VERIFIER, "[[arms]]\nloop = 'idle'");

    project.run("run sweep.toml --keep-unsound").expect(3).says("gpu");
}
