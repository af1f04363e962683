//! Where a provider's key, and a package index's password, must never turn up.

use std::{fs, path::Path, process::Command};

use loopyard_testkit::{Answer, Collector, ModelServer, Process, RedisServer, Say, output_of};
use walkdir::WalkDir;

use crate::project::{FIX_COMMAND, Project, Ran, SOLO, diligent, providers};

const KEY: &str = "sk-planted-5f1c0de7";

/// Shows all that a sandbox can learn of its own and other processes' environments.
const PRY: &str = r"env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\0' '\n'; echo pried";

/// The content of every file in a folder, with blobs unpacked.
fn everything_in(folder: &Path) -> String {
    let files =
        WalkDir::new(folder).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    let contents = files.map(|file| match fs::read(file.path()).unwrap() {
        packed if file.path().extension().is_some_and(|it| it == "zst") => {
            zstd::decode_all(&packed[..]).unwrap()
        }
        plain => plain,
    });
    String::from_utf8_lossy(&contents.collect::<Vec<_>>().concat()).into_owned()
}

#[test]
fn a_planted_key_is_in_no_journal_blob_log_trace_or_sandbox() {
    // The provider quotes the key once in an error that is tried again, and then in one that ends the trial.
    let server = ModelServer::start(|asked| match asked.number {
        0 => Answer::error(500, format!("trouble with the key {KEY}")),
        3 => Answer::error(400, format!("a bad request from {KEY}")),
        _ if asked.turn() == 0 => Say::bash(&format!("{FIX_COMMAND}; ({PRY}) | tee seen")).into(),
        _ => Say::text("Done.").into(),
    });
    let (project, redis, collector) = (
        Project::for_a_server(&server, "repeats = 2\nconcurrency = 1"),
        RedisServer::start(&[]),
        Collector::start(),
    );
    project.0.write(
        "providers.toml",
        providers(&server.url()).replace("retries = 0", "retries = 1\napi_key_env = 'LAB_KEY'"),
    );
    let task = format!(
        "[environment]\nsetup = '''({PRY}) > /env/seen'''\n[tests]\ncommand = '''{PRY}; sh check.sh'''"
    );
    project.0.write("tasks/one/task.toml", task);

    let start = |line: &str| {
        let variables =
            [("LAB_KEY", KEY), ("LOOPYARD_LOG", "trace"), ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url())];
        Process::start(project.command(line).envs(variables))
    };
    let mut coordinator =
        start(&format!("serve --listen 127.0.0.1:0 --providers providers.toml --redis {}", redis.url()));
    let address = coordinator.wait_to_say("listening on ");
    let worker = start(&format!("worker --server {address} --log-format json"));
    let run = Ran::of(start(&format!("run sweep.toml --server {address}"))).expect(3);
    let logs = [worker, coordinator].map(|process| {
        process.terminate();
        Ran::of(process).expect(0).err
    });

    // Each place is known to hold what the key stood beside.
    for (place, text, witness) in [
        ("journal", everything_in(redis.folder()), "a bad request from"),
        ("blobs", everything_in(&project.0.join("home")), "\npried"),
        ("logs", logs.concat() + &run.out + &run.err, "trouble with the key"),
        ("traces", collector.everything(), "trouble with the key"),
        ("sandbox", server.asked()[2].last().to_owned(), "PATH="),
    ] {
        assert!(text.contains(witness), "the {place} lack `{witness}`");
        assert!(!text.contains(KEY), "the key is in the {place}");
    }
    assert_eq!(server.asked()[0].headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn an_indexs_password_that_is_shared_reaches_setup_and_is_not_stored_even_if_setup_writes_it_down() {
    const PASSWORD: &str = "planted-index-password";
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "", SOLO);
    let run = |setup: &str| {
        let task = format!("[environment]\nsetup = '{setup}'\n[tests]\ncommand = 'env; sh check.sh'");
        project.0.write("tasks/one/task.toml", task);
        let index = format!("https://ci:{PASSWORD}@index.test/simple");
        Ran::of(Process::start(
            project.command("run sweep.toml --share-credentials").env("PIP_INDEX_URL", index),
        ))
    };

    run(r#"echo "$PIP_INDEX_URL" | grep -q ci:planted && touch /env/made"#).expect(0);
    run("echo $PIP_INDEX_URL > /env/pip.conf")
        .expect(3)
        .says("left a package index's secret in /env/pip.conf");
    run("echo ${PIP_INDEX_URL#*ci:}; false").expect(3).says("***@index.test");

    assert!(!everything_in(&project.0.join("home")).contains(PASSWORD));
}

#[test]
fn setup_gets_addresses_without_credentials_and_a_task_with_a_network_gets_the_proxy() {
    let server = ModelServer::start(|asked| {
        if asked.turn() == 0 {
            Say::bash("cat /env/seen; echo AGENT; env; cat $SSL_CERT_FILE")
        } else {
            Say::text("Done.")
        }
    });
    let project = Project::new(&server, "", SOLO);
    for (path, text) in [
        (".npmrc", "registry=https://npm.test/\n//npm.test/:_authToken=planted\n"),
        (".config/pip/pip.conf", "[global]\nindex-url = https://me:planted@pip.test/simple\n"),
        (".cargo/config.toml", "[registries.own]\nindex = 'sparse+https://cargo.test/'\ntoken = 'planted'\n"),
        (
            ".m2/settings.xml",
            "<settings><servers><password>planted</password></servers><mirrors>maven.test</mirrors></settings>",
        ),
        ("authorities.pem", "the authority of the proxy"),
    ] {
        project.0.write(&format!("user/{path}"), text);
    }
    let run = |setup: &str| {
        let task =
            format!("[environment]\nnetwork = true\nsetup = '{setup}'\n[tests]\ncommand = 'sh check.sh'");
        project.0.write("tasks/one/task.toml", task);
        let mut command = project.command("run sweep.toml");
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", project.0.join("user"));
        command.env("LOOPYARD_HOME", project.0.join("home")).env("SSL_CERT_DIR", "/etc/ssl/certs");
        command
            .env("https_proxy", "http://me:planted@proxy.test:3128")
            .env("UV_INDEX_OWN_PASSWORD", "planted");
        Ran::of(Process::start(command.env("REQUESTS_CA_BUNDLE", project.0.join("user/authorities.pem"))))
    };

    run("(env; cat $NPM_CONFIG_USERCONFIG $PIP_CONFIG_FILE $MAVEN_SETTINGS /.cargo/config.toml) > /env/seen")
        .expect(0);

    let seen = server.asked()[1].last().to_owned();
    let (setup, agent) = seen.split_once("AGENT").unwrap();
    assert!(
        ["npm", "pip", "cargo", "maven", "proxy"].iter().all(|host| setup.contains(&format!("{host}.test"))),
        "{setup}"
    );
    assert!(
        agent.contains("HTTPS_PROXY=http://proxy.test:3128") && agent.contains("the authority of the proxy"),
        "{agent}"
    );
    assert!(!seen.contains("planted") && !agent.contains("PIP_CONFIG_FILE"), "{seen}");
    run("false").expect(3).says("give --share-credentials");
}

#[test]
fn a_server_without_tokens_answers_its_own_user_and_neither_another_nor_a_sandbox() {
    let project = Project::for_a_server(&ModelServer::start(diligent), "");
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let port = address.rsplit(':').next().unwrap();
    let get = format!(
        r"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET / HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\n\r\n' >&3; head -n 1 <&3"
    );
    let as_user = |wrapper: &str| {
        output_of(
            Command::new("env").args(wrapper.split_whitespace()).args(["bash", "-c", &get]).current_dir("/"),
        )
    };

    assert!(as_user("").contains("200"));
    if rustix::process::getuid().is_root() {
        assert!(as_user("setpriv --reuid 1234 --regid 1234 --clear-groups").contains("403"));
    }

    // While the sandbox waits for its model, the user is still answered.
    let (asking, own) = (get.clone(), get.clone());
    let server = ModelServer::start(move |asked| match asked.turn() {
        0 => Say::bash(&asking),
        _ => Say::text(output_of(Command::new("bash").args(["-c", &own]))),
    });
    let other = Project::new(&server, "", SOLO);
    other.0.write("tasks/one/task.toml", "[environment]\nnetwork = true\n[tests]\ncommand = 'sh check.sh'");
    let trial = other.only_row()["trial"].as_str().unwrap().to_owned();

    other.run(&format!("show {trial} --transcript")).says("403 Forbidden").says("200 OK");
}
