//! Harbor's tasks and an outside agent, in pods that meet the `baseline` standard.

use loopyard_testkit::{DOCKER_IMAGE, Folder, ModelServer, Namespace, Say};

use crate::{
    harbor::{BASELINES, TASKS, rewards},
    outside::program,
    project::{Project, fields, providers},
    python_loops::{BEST_OF, second_is_best},
};

#[test]
#[ignore = "needs Kubernetes"]
fn a_harbor_task_has_its_images_files_its_users_and_its_entry_point_in_a_pod() {
    let namespace = Namespace::new("baseline");
    let work = "echo $(($(cat count) + 1)) >count; id -un >whoami";
    let server =
        ModelServer::start(move |asked| if asked.turn() == 0 { Say::bash(work) } else { Say::text("Done.") });

    let settings = format!(
        "[agent]\nuser = 'guest'\n[environment]\ndocker_image = '{DOCKER_IMAGE}'\nworkdir = '/home/guest'\nmemory_mb = 256\nstorage_mb = 512"
    );
    let arms = "[[arms]]\nloop = ['reference', 'idle']\n[[arms]]\nname = 'outside'\nloop = 'solo'\nagent = 'lab/agent'\nprogram = 'own'\n";
    let sweep = format!(
        "name = 'test'\nsandbox = 'kubernetes'\nconcurrency = 2\ntasks = ['own', '{TASKS}/steps-final']\n{arms}"
    );
    let project = Project(Folder::with(&[
        ("sweep.toml", &(sweep + &program("") + &providers(&server.url()))),
        ("pods.json", &super::pod_settings(&namespace)),
        ("own/task.toml", &settings),
        ("own/instruction.md", "Say who you are."),
        (
            "own/environment/Dockerfile",
            "FROM base\nENTRYPOINT [\"sh\", \"-c\", \"touch /entered; exec \\\"$0\\\" \\\"$@\\\"\"]\n",
        ),
        ("own/solution/solve.sh", "id -un >whoami"),
        (
            "own/tests/test.sh",
            "grep -qx guest whoami && [ -O /entered ]; echo $(($? == 0)) >/logs/verifier/reward.txt",
        ),
    ]));

    project.run("run sweep.toml --pods pods.json").expect(0);

    let expected = ["own", "steps-final"].map(|task| {
        ["idle 0.0 failed", "outside 1.0 passed", "reference 1.0 passed"]
            .map(|outcome| format!("{task} {outcome} finished"))
    });
    assert_eq!(rewards(&project.rows("")), expected.concat());
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_tasks_services_are_containers_of_its_pod() {
    let namespace = Namespace::new("baseline");
    let sweep = format!(
        "name = 'test'\nsandbox = 'kubernetes'\nconcurrency = 2\ntasks = ['{TASKS}/compose']\n{BASELINES}"
    );
    let project =
        Project(Folder::with(&[("sweep.toml", &sweep), ("pods.json", &super::pod_settings(&namespace))]));

    project.run("run sweep.toml --pods pods.json --keep-unsound").expect(0);

    assert_eq!(
        rewards(&project.rows("")),
        ["compose idle 0.0 failed finished", "compose reference 1.0 passed finished"]
    );
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_python_loop_and_its_copies_each_have_a_pod() {
    let namespace = Namespace::new("baseline");
    let arm = format!(
        "[[arms]]\nloop = 'best_of.py'\nloop_image = '{DOCKER_IMAGE}'\nagent = 'lab/agent'\nroles.judge = 'lab/controller'\noptions.n = 2"
    );
    let server = ModelServer::start(second_is_best());
    let project = Project::new(&server, "sandbox = 'kubernetes'", &arm);
    project.0.write("best_of.py", BEST_OF);
    project.0.write("pods.json", super::pod_settings(&namespace));
    let task = format!(
        "[environment]\nimage = '{DOCKER_IMAGE}'\nmemory = '256MiB'\n[tests]\ncommand = 'sh check.sh'"
    );
    project.0.write("tasks/one/task.toml", task);

    project.run("run sweep.toml --pods pods.json").expect(0);

    assert_eq!(fields(&project.rows("")[0], "success sandbox turns"), "true kubernetes 5");
}
