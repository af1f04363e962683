//! The cases of the conformance suite in which a sandbox's network goes through its worker.

use loopyard_core::{Environment, Network};
use loopyard_sandbox::Sandbox;
use loopyard_testkit::{FileServer, Folder};

use crate::{Rig, run};

/// Fetches an address by the proxy, with none, or through a tunnel in which it asks for another host.
const FETCH: &str = r#"
import http.client, os, sys, urllib.parse, urllib.request
way, url = sys.argv[1:3]
os.environ["no_proxy"] = "*" if way == "direct" else ""
try:
    if way == "tunnel":
        proxy, target = map(urllib.parse.urlsplit, [os.environ["HTTP_PROXY"], url])
        connection = http.client.HTTPConnection(proxy.hostname, proxy.port, timeout=60)
        connection.set_tunnel(target.hostname, target.port)
        connection.request("GET", target.path, headers={"Host": sys.argv[3]})
        print(len(connection.getresponse().read()))
    else:
        print(len(urllib.request.urlopen(url, timeout=60).read()))
except OSError as error:
    print(getattr(error, "code", "failed"))
"#;

/// Many times what a bridge has on its way at once.
const FILE_BYTES: usize = 5_000_000;

async fn open(rig: &Rig, network: Network) -> Sandbox {
    let mut environment = Environment::default();
    environment.set_network(network, true);
    let mut sandbox = rig.open_with(environment).await;
    sandbox.write("fetch.py", FETCH.into()).await.unwrap().unwrap();
    sandbox
}

async fn fetch(sandbox: &mut Sandbox, arguments: &str) -> String {
    run(sandbox, &format!("python3 fetch.py {arguments}")).await.text.trim().into()
}

pub(crate) async fn an_allowlist_lets_its_hosts_be_reached_and_no_other(rig: &Rig) {
    let files = Folder::with(&[("file", &"x".repeat(FILE_BYTES))]);
    let [named, numbered, other] =
        ["127.0.0.1", "127.0.0.2", "127.0.0.3"].map(|ip| FileServer::start(ip, files.path()));
    let mut sandbox = open(rig, Network::allowing(&["localhost", "127.0.0.2"]).unwrap()).await;

    let (by_name, whole) = (format!("http://localhost:{}/file", named.port()), FILE_BYTES.to_string());
    for (arguments, expected) in [
        (format!("proxy {by_name}"), whole.as_str()),
        (format!("proxy {}", numbered.url("file")), &whole),
        (format!("tunnel {by_name} localhost"), &whole),
        (format!("proxy {}", named.url("file")), "403"),
        (format!("proxy {}", other.url("file")), "403"),
        ("proxy http://upstream.invalid/fix".into(), "403"),
        (format!("tunnel {} 127.0.0.3", other.url("file")), "failed"),
        (format!("tunnel {by_name} fronted.invalid"), "failed"),
        (format!("direct {}", other.url("file")), "failed"),
    ] {
        assert_eq!(fetch(&mut sandbox, &arguments).await, expected, "{arguments}");
    }
    assert_eq!([&named, &numbered, &other].map(|server| server.requests().len()), [2, 1, 0]);

    let traffic = rig.sandboxes.traffic();
    assert_eq!(Vec::from_iter(traffic.reached), ["127.0.0.2", "localhost"]);
    assert_eq!(
        Vec::from_iter(traffic.refused),
        ["127.0.0.1", "127.0.0.3", "fronted.invalid", "upstream.invalid"]
    );

    let again = format!(
        "kill -9 -1 2>/dev/null; until python3 fetch.py proxy {by_name} | grep -x {whole}; do sleep 0.2; done"
    );
    assert_eq!(run(&mut sandbox, &again).await.text.trim(), whole);
}

pub(crate) async fn a_grant_is_not_shared_with_what_already_runs(rig: &Rig) {
    let files = Folder::with(&[("file", "1234")]);
    let server = FileServer::start("127.0.0.2", files.path());
    let mut sandbox = open(rig, Network::Off).await;
    let arguments = format!("proxy {}", server.url("file"));
    let lurk =
        format!("(until [ -e go ]; do sleep 0.1; done; python3 fetch.py {arguments} >got; touch done) &");
    run(&mut sandbox, &lurk).await;

    sandbox.grant(Network::allowing(&["127.0.0.2"]).unwrap(), false).await.unwrap();
    assert_eq!(fetch(&mut sandbox, &arguments).await, "4");
    assert_eq!(
        run(&mut sandbox, "touch go; until [ -e done ]; do sleep 0.1; done; cat got").await.text,
        "407\n"
    );

    sandbox.end_grant();
    assert_eq!(fetch(&mut sandbox, &arguments).await, "403");
}
