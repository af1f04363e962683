//! Deleting a sweep.

use loopyard_api::{
    Client,
    pb::{self, sweep_service_client::SweepServiceClient},
};
use loopyard_testkit::{Asked, ModelServer, RedisServer, Say};
use redis::Commands;
use tonic::Code;

use crate::{
    project::{CONTROLLED, Project, SOLO, diligent, fields, role},
    storage::age_blobs,
};

fn run(project: &Project, flags: &str) -> String {
    fields(&project.run(&format!("run sweep.toml --json {flags}")).expect(0).json(), "sweep")
}

#[test]
fn gc_frees_only_what_the_deleted_sweep_alone_used() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "", SOLO);
    let (first, reusing) = (run(&project, ""), run(&project, "--reuse"));
    let show = || {
        ["--transcript --json", "--round 1", "--request 1"]
            .map(|flags| project.run(&format!("show {reusing}-0 {flags}")).out)
    };
    let removed = || {
        age_blobs(&project);
        project.run("gc --json").expect(0).json()["removed"].as_u64().unwrap()
    };
    let before = show();
    removed();

    project.run(&format!("delete {first}")).expect(2).says("cannot be undone");
    project.run(&format!("report {first}")).expect(0);
    project.run(&format!("delete {first} --yes")).expect(0);

    project.run(&format!("report {first}")).expect(2).says("there is no sweep");
    removed();
    assert!(before[0].contains("mended"));
    assert_eq!(show(), before);

    project.run("delete test --yes").expect(0).says(&reusing);
    assert!(removed() > 0);
    assert_eq!(project.run("list --json").json(), serde_json::json!([]));
    run(&project, "");
}

#[test]
fn a_sweep_that_something_needs_is_kept() {
    let server = ModelServer::start(|asked: &Asked| match role(asked) {
        "reporter" => Say::report("See [E1]."),
        "controller" => Say::contract("stop", ""),
        _ => diligent(asked),
    });
    let project = Project::new(&server, "", CONTROLLED);
    let parent = run(&project, "");
    let refusal = |sweep: &str| project.run(&format!("delete {sweep} --yes")).expect(2);

    let fork = fields(&project.run(&format!("fork {parent}-0 --round 1 --json")).expect(0).json(), "sweep");
    refusal(&parent).says(&format!("the sweep {fork} was forked from it"));
    project.run(&format!("delete {fork} --yes")).expect(0);

    project
        .run(&format!("schedule add sweep.toml --name nightly --cron @daily --baseline {parent}"))
        .expect(0);
    refusal(&parent).says("it is the baseline of the schedule `nightly`");
    project.run("schedule trigger nightly");
    refusal("nightly").says("it is a run of the schedule `nightly`");

    refusal(&run(&project, "--new --detach")).says("it is not over");
}

#[tokio::test]
async fn a_deleted_sweep_leaves_no_key_in_redis_and_shifts_no_page() {
    let (server, redis) = (ModelServer::start(diligent), RedisServer::start(&[]));
    let project = Project::new(&server, "", "[[arms]]\nloop = 'idle'");
    let ids = [(); 3].map(|()| run(&project, &format!("--redis {}", redis.url())));
    let (_coordinator, address) = project.serve(&format!("--listen 127.0.0.1:0 --redis {}", redis.url()));

    let sweeps = SweepServiceClient::new(Client::to(&address).unwrap().channel());
    let list = async |page_token| {
        let page = sweeps
            .clone()
            .list_sweeps(pb::ListSweepsRequest { page_size: 1, page_token })
            .await
            .unwrap()
            .into_inner();
        (page.sweeps.into_iter().map(|sweep| sweep.id).collect::<Vec<_>>(), page.next_page_token)
    };
    let delete =
        async |sweep: &str| sweeps.clone().delete_sweep(pb::DeleteSweepRequest { sweep: sweep.into() }).await;
    let mut keys = redis::Client::open(redis.url()).unwrap();
    let mut keys_of = |sweep: &str| keys.keys::<_, Vec<String>>(format!("*{sweep}*")).unwrap().len();

    let (latest, token) = list(String::new()).await;
    assert_eq!(latest, [ids[2].clone()]);
    assert_eq!(delete("test").await.unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(delete("0123456789ab").await.unwrap_err().code(), Code::NotFound);
    assert!(keys_of(&ids[2]) > 0);

    delete(&ids[2]).await.unwrap();
    delete(&ids[2]).await.unwrap();

    assert_eq!(keys_of(&ids[2]), 0);
    let (second, token) = list(token).await;
    assert_eq!((second, list(token).await), (vec![ids[1].clone()], (vec![ids[0].clone()], String::new())));
}
