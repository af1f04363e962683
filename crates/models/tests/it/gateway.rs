//! What the gateway lets an outside agent ask, and what it reads of that.

use std::time::Duration;

use loopyard_core::{Api, ConversationConfig, Tally};
use loopyard_models::{GatewayError, Relay, Said};
use loopyard_testkit::Say;
use serde_json::{Value, json};

use crate::Talk;

fn admit(talk: &Talk, path: &str, mut body: Value) -> Result<Relay, GatewayError> {
    let mut config = ConversationConfig::clone(&talk.conversation.config);
    config.model.max_output_tokens = Some(500);
    config.model.params.insert("temperature".into(), 0.into());
    body["model"] = config.model.id.clone().into();

    let headers =
        [("anthropic-beta", "newer"), ("cookie", "own")].map(|(name, value)| (name.into(), value.into()));
    Relay::admit(config, path, &headers, body.to_string().as_bytes())
}

#[tokio::test]
async fn a_request_is_sent_within_the_sweeps_settings_and_without_the_providers_own_tools() {
    let talk = Talk::new(Api::Messages, [Say::text("Hello.")]);
    let body = json!({
        "max_tokens": 64_000, "temperature": 1, "service_tier": "priority", "mcp_servers": [{}], "unknown": "dropped",
        "cache_control": {"type": "ephemeral", "ttl": "1h"},
        "context_management": {"edits": [{"type": "compact_20260112"}, {"type": "clear_thinking_20251015"}]},
        "tools": [{"name": "Bash"}, {"type": "web_search_20250305", "name": "web_search"}],
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]}],
    });

    let relay = admit(&talk, "/v1/messages", body).unwrap();
    let loopyard_models::Answer { reply, verbatim, .. } =
        talk.models().relay(&relay, Duration::from_secs(60), &mut Tally::default()).await.unwrap();

    let [asked] = &talk.server.asked()[..] else { panic!() };
    let expected = json!({
        "model": asked.model(), "max_tokens": 500, "temperature": 0, "tools": [{"name": "Bash"}],
        "cache_control": {"type": "ephemeral"}, "context_management": {"edits": [{"type": "clear_thinking_20251015"}]},
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi.", "cache_control": {"type": "ephemeral"}}]}],
    });
    assert_eq!(asked.body, expected);
    assert_eq!(
        (asked.headers.get("anthropic-beta").unwrap().as_bytes(), asked.headers.get("cookie")),
        (&b"newer"[..], None)
    );
    assert!(
        reply.text == "Hello." && verbatim.is_stream && verbatim.body.starts_with(b"event: message_start")
    );
}

#[tokio::test]
async fn the_agents_cap_gives_way_to_one_in_the_params_and_leaves_room_for_their_thinking() {
    let cases = [
        (json!({"max_completion_tokens": 9000}), Value::Null),
        (json!({"thinking": {"budget_tokens": 2000}}), json!(2100)),
    ];
    for (params, cap) in cases {
        let talk = Talk::new(Api::Chat, [Say::text("Hello.")]);
        let mut config = ConversationConfig::clone(&talk.conversation.config);
        (config.model.params, config.model.max_output_tokens) = (params.as_object().unwrap().clone(), None);
        let body = json!({"model": config.model.id, "max_tokens": 100, "messages": []}).to_string();

        let relay = Relay::admit(config, "/v1/chat/completions", &[], body.as_bytes()).unwrap();
        talk.models().relay(&relay, Duration::from_secs(60), &mut Tally::default()).await.unwrap();

        assert_eq!(talk.server.asked()[0].body["max_tokens"], cap);
    }
}

#[test]
fn what_reaches_the_network_or_has_no_known_cost_is_refused() {
    let talk = Talk::new(Api::Responses, [Say::text("")]);
    let with = |part: Value| json!({"input": [{"role": "user", "content": [part]}]});
    let refused = [
        json!({"previous_response_id": "earlier"}),
        json!({"thread": "stored"}),
        json!({"background": true}),
        json!({"n": 8}),
        json!({"input": [{"type": "item_reference", "id": "stored"}]}),
        with(json!({"type": "input_image", "image_url": "http://127.0.0.1/picture"})),
        with(json!({"type": "input_file", "file_id": "stored"})),
    ];
    for body in refused {
        assert!(
            matches!(admit(&talk, "/v1/responses", body.clone()), Err(GatewayError::Forbidden(_))),
            "{body}"
        );
    }

    assert!(
        admit(
            &talk,
            "/v1/responses",
            with(json!({"type": "input_image", "image_url": "data:image/png;base64,AA"}))
        )
        .is_ok()
    );
    assert!(matches!(admit(&talk, "/v1/chat/completions", json!({})), Err(GatewayError::Forbidden(_))));
    assert!(matches!(admit(&talk, "/v1/files", json!({})), Err(GatewayError::NoSuchPath)));
}

#[test]
fn the_same_conversation_is_read_from_each_api() {
    let user = json!({"role": "user", "content": "Go."});
    let call = json!({"type": "tool_use", "id": "c", "input": {"url": "http://127.0.0.1/is-only-text"}});
    let requests = [
        (
            Api::Chat,
            "/chat/completions",
            json!({"messages": [
                {"role": "system", "content": "Own."}, user, {"role": "assistant", "content": "So.", "tool_calls": [{"id": "c"}]},
                {"role": "tool", "tool_call_id": "c", "content": "out"},
            ]}),
        ),
        (
            Api::Responses,
            "/v1/responses",
            json!({"instructions": "Own.", "input": [
                user, {"type": "reasoning"}, {"role": "assistant", "content": [{"type": "output_text", "text": "So."}]},
                {"type": "function_call", "call_id": "c"}, {"type": "function_call_output", "call_id": "c", "output": "out"},
            ]}),
        ),
        (
            Api::Messages,
            "/v1/messages",
            json!({"system": [{"text": "Own."}], "messages": [
                user, {"role": "assistant", "content": [{"type": "text", "text": "So."}, call]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [{"text": "out"}]}]},
            ]}),
        ),
    ];
    let expected = [
        Said::User("Go.".into()),
        Said::Assistant { text: "So.".into(), calls: vec!["c".into()] },
        Said::Tool { call: "c".into(), output: "out".into() },
    ];
    for (api, path, body) in requests {
        let relay = admit(&Talk::new(api, [Say::text("")]), path, body).unwrap();

        assert_eq!((relay.config.system.as_str(), &relay.history[..]), ("Own.", &expected[..]), "{api}");
    }
}

#[tokio::test]
async fn the_providers_tools_are_taken_out_wherever_they_stand_and_the_agents_are_recorded() {
    let talk = Talk::new(Api::Responses, [Say::text("Hello.")]);
    let (own, search) = (json!({"type": "function", "name": "shell"}), json!({"type": "web_search"}));
    let more = json!({"type": "additional_tools", "tools": [search, {"type": "namespace", "name": "all", "tools": [own, search]}]});
    let added = json!({"role": "user", "content": [{"type": "tool_addition", "tool": search}]});

    let relay = admit(&talk, "/v1/responses", json!({"input": [more, added]})).unwrap();
    talk.models().relay(&relay, Duration::from_secs(60), &mut Tally::default()).await.unwrap();

    assert!(!talk.server.asked()[0].mentions("web_search"));
    assert_eq!(relay.config.tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>(), ["shell"]);
}

#[tokio::test]
async fn params_are_laid_over_a_nested_object_and_a_document_reserves_the_whole_window() {
    let mut talk = Talk::new(Api::Responses, [Say::text("Hello.")]).within(0.5);
    talk.model().params.insert("reasoning".into(), json!({"effort": "high"}));
    let document = json!({"type": "input_file", "file_data": "data:application/pdf;base64,AA"});
    let send = async |body| {
        let relay = admit(&talk, "/v1/responses", body).unwrap();
        talk.models().relay(&relay, Duration::from_secs(60), &mut Tally::default()).await
    };

    send(json!({"input": [], "reasoning": {"effort": "low", "summary": "auto"}})).await.unwrap();

    assert_eq!(talk.server.asked()[0].body["reasoning"], json!({"effort": "high", "summary": "auto"}));
    assert!(
        send(json!({"input": [{"role": "user", "content": [document]}]})).await.is_err()
            && talk.server.calls() == 1
    );
}
