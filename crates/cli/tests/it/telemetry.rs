//! Traces, metrics and JSON logs.

use std::{
    collections::BTreeSet,
    io::{ErrorKind, Read, Write},
    net::{TcpListener, TcpStream},
};

use loopyard_testkit::{Answer, Collector, ModelServer, Process, Span};
use serde_json::{Value, json};

use crate::project::{Project, Ran, SOLO, diligent};

/// A span and all below it, one a line, with children in the order of their text.
fn outline(span: &Span, all: &[Span], depth: usize) -> String {
    let children = all.iter().filter(|child| child.parent == span.id);
    let mut children: Vec<_> = children.map(|child| outline(child, all, depth + 1)).collect();
    children.sort();
    let service = span.service.trim_start_matches("loopyard-");
    format!("{}{} ({service})\n{}", "  ".repeat(depth), span.name, children.concat())
}

fn get(url: &str, path: &str) -> String {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

const TRACE: &str = "\
trial (coordinator)
  lease (coordinator)
    job (worker)
      open sandbox (worker)
      round (worker)
        chat agent (worker)
  lease (coordinator)
    job (worker)
      open sandbox (worker)
      round (worker)
        chat agent (worker)
        chat agent (worker)
        command (worker)
        grade (worker)
          command (worker)
          open sandbox (worker)
";

#[test]
fn a_trial_of_two_attempts_is_one_connected_trace_that_logs_and_metrics_agree_with() {
    let server = ModelServer::start(|asked| match asked.number {
        0 => Answer::error(500, "broken down"),
        _ => diligent(asked).into(),
    });
    let (project, collector) = (Project::for_a_server(&server, ""), Collector::start());
    let start = |line: &str, protocol: &str| {
        let variables =
            [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url()), ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)];
        Process::start(project.command(&format!("{line} --log-format json")).envs(variables))
    };
    let mut coordinator =
        start("serve --listen 127.0.0.1:0 --providers providers.toml --monitor 127.0.0.1:0", "grpc");
    let [monitor, address] = ["the monitor is at ", "listening on "]
        .map(|words| coordinator.wait_to_say(words).replace("\"}", ""));
    let worker = start(&format!("worker --server {address}"), "http/protobuf");

    project.run(&format!("run sweep.toml --server {address}")).expect(0);
    let (readiness, metrics) = (get(&monitor, "/readyz"), get(&monitor, "/metrics"));
    let logs = [worker, coordinator].map(|process| {
        process.terminate();
        Ran::of(process).expect(0).err
    });

    let spans = collector.spans();
    let root = spans.iter().find(|span| span.name == "trial").unwrap();
    let trace: Vec<_> = spans.iter().filter(|span| span.trace == root.trace).cloned().collect();
    assert_eq!(
        (outline(root, &trace, 0).as_str(), trace.len(), root.parent.as_str()),
        (TRACE, TRACE.lines().count(), "")
    );
    assert_eq!([&root.attributes["arm"], &root.attributes["end"]], ["solo", "passed"]);

    let call = trace.iter().rfind(|span| span.name == "chat agent").unwrap();
    let conventions =
        ["operation.name", "provider.name", "response.model", "usage.input_tokens", "usage.output_tokens"];
    let found = conventions.map(|name| &call.attributes[&format!("gen_ai.{name}")]);
    assert_eq!(json!(found), json!(["chat", "lab", "scripted-agent", 1000, 100]));

    for log in logs {
        let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
        let of_the_fault =
            lines.iter().filter(|line| line["message"].as_str().unwrap().contains("broken down"));
        assert_eq!(
            of_the_fault.map(|line| line["trace_id"].as_str()).collect::<BTreeSet<_>>(),
            [Some(&*root.trace)].into()
        );
    }

    assert!(readiness.contains("200 OK"));
    for line in [
        "loopyard_leader 1",
        "# TYPE loopyard_queued_trials gauge",
        "# TYPE loopyard_leases gauge",
        r#"loopyard_tokens_total{kind="output",model="lab/agent"} 200"#,
        r#"loopyard_billed_usd_total{model="lab/agent"} 0.006"#,
        r#"loopyard_errors_total{kind="fault"} 1"#,
        r#"loopyard_results_total{result="success"} 1"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "no `{line}` in:\n{metrics}");
    }
    assert!(collector.everything().contains("loopyard.billed_usd"));
}

#[test]
fn with_no_endpoint_nothing_goes_to_a_collector_at_the_usual_ports() {
    let ports =
        [4317, 4318].map(|port| TcpListener::bind(("127.0.0.1", port)).expect("a collector is running here"));

    Project::new(&ModelServer::start(diligent), "", SOLO).run("run sweep.toml").expect(0);

    for port in ports {
        port.set_nonblocking(true).unwrap();
        assert_eq!(port.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[test]
fn a_services_last_error_is_json_too() {
    let project = Project::new(&ModelServer::start(diligent), "", SOLO);

    let line: Value = serde_json::from_str(&project.run("worker --log-format json").expect(2).err).unwrap();

    assert!(line["level"] == "error" && line["message"].as_str().unwrap().contains("needs a coordinator"));
}
