//! What is sent, and what is sent back.

use loopyard_core::{Api, Cloud, Image, Message};
use loopyard_models::{RequestCache, request_body};
use loopyard_testkit::{Answer, Folder, Say};
use serde_json::{Value, json};

use crate::{APIS, Talk, chat};

/// What the second request holds between the first message and the tool's result.
async fn replayed(api: Api, answer: Answer) -> Vec<Value> {
    let mut talk = Talk::new(api, [answer]);
    talk.turn().await.unwrap();
    talk.turn().await.unwrap();

    let history = talk.server.asked()[1].history().to_vec();
    history[if api == Api::Chat { 2 } else { 1 }..history.len() - 1].to_vec()
}

#[tokio::test]
async fn requests_stream_and_hold_no_sampling_parameter_unless_one_is_set() {
    for (api, expected) in [
        (Api::Chat, "messages model stream stream_options tools"),
        (Api::Responses, "include input instructions model prompt_cache_key store stream tools"),
        (Api::Messages, "max_tokens messages model stream system tools"),
    ] {
        let mut talk = Talk::new(api, [Say::text("a")]);
        talk.turn().await.unwrap();

        let body = &talk.server.asked()[0].body;
        let mut keys: Vec<_> = body.as_object().unwrap().keys().map(String::as_str).collect();
        keys.sort_unstable();
        assert_eq!((keys.join(" ").as_str(), &body["stream"]), (expected, &json!(true)));
        assert!(api != Api::Chat || body["stream_options"]["include_usage"] == true);
    }
}

#[tokio::test]
async fn parameters_go_as_given_and_the_caps_field_is_the_providers() {
    let mut talk = Talk::new(Api::Chat, [Say::text("a")]);
    let config = &mut talk.conversation.config;
    config.model.params.insert("reasoning".into(), json!({"effort": "high"}));
    (config.model.max_output_tokens, config.max_tokens_field) =
        (Some(99), Some("max_completion_tokens".into()));

    talk.turn().await.unwrap();

    let body = &talk.server.asked()[0].body;
    assert_eq!(
        (&body["reasoning"]["effort"], &body["max_completion_tokens"], &body["max_tokens"]),
        (&json!("high"), &json!(99), &Value::Null)
    );
}

#[tokio::test]
async fn a_gateway_gets_its_header_its_query_and_the_key_as_it_is_now() {
    let folder = Folder::with(&[("key", "first\n")]);
    let mut talk = Talk::new(Api::Chat, [Say::text("a")]);
    talk.provider.api_key_file = Some(folder.join("key").display().to_string());
    talk.turn().await.unwrap();

    folder.write("key", "second");
    talk.provider.api_key_header = Some("api-key".into());
    talk.provider.headers.insert("x-team".into(), "evals".into());
    talk.provider.query.insert("api-version".into(), "2026".into());
    talk.turn().await.unwrap();

    let [usual, gateway] = &talk.server.asked()[..] else { panic!("two calls were made") };
    assert_eq!(usual.headers["authorization"], "Bearer first");
    assert_eq!([&gateway.headers["api-key"], &gateway.headers["x-team"]], ["second", "evals"]);
    assert_eq!((gateway.uri.query(), gateway.headers.get("authorization")), (Some("api-version=2026"), None));
}

#[tokio::test]
async fn a_proxy_carries_the_call() {
    let mut talk = Talk::new(Api::Chat, [Say::text("a")]);
    talk.provider.proxy = Some(talk.server.url());
    talk.provider.base_url = "http://127.0.0.1:1/v1".into();

    talk.turn().await.unwrap();

    assert_eq!(talk.server.asked()[0].uri, "http://127.0.0.1:1/v1/chat/completions");
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_and_is_never_sent_an_empty_reply() {
    let mut talk = Talk::new(Api::Messages, [Say::text("")]);
    talk.turn().await.unwrap();
    talk.conversation.messages.push(Message::User("Go on.".into()));
    talk.turn().await.unwrap();

    let asked = &talk.server.asked()[1];
    let content = json!([{"type": "text", "text": "Go."}, {"type": "text", "text": "Go on.", "cache_control": {"type": "ephemeral"}}]);
    assert_eq!(asked.history(), [json!({"role": "user", "content": content})]);
    assert_eq!(asked.headers["anthropic-version"], "2023-06-01");
}

#[tokio::test]
async fn broken_arguments_reach_the_agent_as_written_and_the_provider_as_an_empty_object() {
    for api in APIS {
        let mut talk = Talk::new(
            api,
            [Say::call("bash", r#"{"command": "unclosed"#).and_call("bash", r#"{"command":"ls"}"#).cut()],
        );

        let reply = talk.turn().await.unwrap();
        talk.turn().await.unwrap();

        let arguments: Vec<_> = reply.calls.iter().map(|call| call.arguments.as_str()).collect();
        assert_eq!(
            (arguments, reply.cut),
            (vec![r#"{"command": "unclosed"#, r#"{"command":"ls"}"#], true),
            "{api}"
        );
        let second = &talk.server.asked()[1];
        assert!(
            !second.mentions("unclosed") && second.mentions("call-0-0") && second.mentions("ls"),
            "{api}"
        );
    }
}

#[tokio::test]
async fn calls_with_no_index_or_no_id_or_the_wrong_finish_reason_are_all_found() {
    let call = |id: Value, index: Value, arguments| {
        let function = json!({"name": "bash", "arguments": arguments});
        json!({"tool_calls": [{"id": id, "index": index, "function": function}]})
    };
    for (ids, index) in [
        ([json!("a"), json!("b")], Value::Null),
        ([json!("a"), json!("b")], json!(0)),
        ([Value::Null, Value::Null], Value::Null),
    ] {
        let [first, second] = ids;
        let deltas = [call(first, index.clone(), json!("{\"n\":1}")), call(second, index, json!({"n": 2}))];

        let calls = Talk::new(Api::Chat, [chat(&deltas, "stop", Value::Null)]).turn().await.unwrap().calls;

        assert_eq!(
            calls.iter().map(|call| call.arguments.as_str()).collect::<Vec<_>>(),
            ["{\"n\":1}", "{\"n\":2}"]
        );
        assert!(
            calls[0].id != calls[1].id && calls.iter().all(|call| !call.id.is_empty() && call.name == "bash")
        );
    }
}

#[tokio::test]
async fn reasoning_content_and_thought_signatures_go_back_unchanged() {
    let signed = json!({"google": {"thought_signature": "sig"}});
    let detail = |text| json!([{"type": "reasoning.text", "index": 0, "text": text}]);
    let deltas = [
        json!({"role": "assistant", "content": null, "reasoning_content": "Let me ", "reasoning_details": detail("a")}),
        json!({"role": "assistant", "reasoning_content": "think.", "reasoning_details": detail("b")}),
        json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "bash", "arguments": "{}"}, "extra_content": signed}]}),
    ];

    assert_eq!(
        replayed(Api::Chat, chat(&deltas, "tool_calls", Value::Null)).await,
        [json!({
            "role": "assistant", "content": null, "reasoning_content": "Let me think.", "reasoning_details": detail("ab"),
            "tool_calls": [{"id": "c", "type": "function", "function": {"name": "bash", "arguments": "{}"}, "extra_content": signed}],
        })]
    );
}

#[tokio::test]
async fn encrypted_reasoning_goes_back_unchanged() {
    let output = json!([
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"},
        {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "bash", "arguments": "{ }", "novel": 1},
    ]);
    let answer = Answer::events(&[json!({"type": "response.completed", "response": {"output": output}})]);

    assert_eq!(Value::Array(replayed(Api::Responses, answer).await), output);
}

#[tokio::test]
async fn thinking_blocks_and_their_signatures_go_back_unchanged() {
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |delta| json!({"type": "content_block_delta", "index": 0, "delta": delta});
    let (redacted, call) = (
        json!({"type": "redacted_thinking", "data": "x"}),
        json!({"type": "tool_use", "id": "c", "name": "bash", "input": {}}),
    );
    let answer = Answer::events(&[
        json!({"type": "message_start", "message": {}}),
        start(0, json!({"type": "thinking", "thinking": ""})),
        delta(json!({"type": "thinking_delta", "thinking": "Hm"})),
        delta(json!({"type": "thinking_delta", "thinking": "m."})),
        delta(json!({"type": "signature_delta", "signature": "sig"})),
        start(1, redacted.clone()),
        start(2, call.clone()),
        json!({"type": "message_stop"}),
    ]);

    let thinking = json!({"type": "thinking", "thinking": "Hmm.", "signature": "sig"});
    assert_eq!(
        replayed(Api::Messages, answer).await,
        [json!({"role": "assistant", "content": [thinking, redacted, call]})]
    );
}

#[tokio::test]
async fn an_answer_that_is_not_streamed_is_read_too() {
    let usage = json!({"prompt_tokens": 7, "completion_tokens": 2, "input_tokens": 7, "output_tokens": 2});
    for (api, body) in [
        (
            Api::Chat,
            json!({"choices": [{"message": {"content": "whole"}, "finish_reason": "stop"}], "usage": usage}),
        ),
        (
            Api::Responses,
            json!({"status": "completed", "output": [{"type": "message", "content": [{"text": "whole"}]}], "usage": usage}),
        ),
        (
            Api::Messages,
            json!({"content": [{"type": "text", "text": "whole"}], "stop_reason": "end_turn", "usage": usage}),
        ),
    ] {
        let answer = Answer::Raw(200, vec![("content-type", "application/json".into())], body.to_string());

        let reply = Talk::new(api, [answer]).turn().await.unwrap();

        assert_eq!((reply.text.as_str(), reply.usage.unwrap().input), ("whole", 7), "{api}");
    }
}

#[tokio::test]
async fn each_api_is_asked_for_one_tool_call_if_only_one_is_allowed() {
    for api in APIS {
        let mut talk = Talk::new(api, [Say::text("a")]);
        talk.conversation.config.one_tool_call = true;
        talk.turn().await.unwrap();

        let body = &talk.server.asked()[0].body;
        assert!(
            body["parallel_tool_calls"] == false || body["tool_choice"]["disable_parallel_tool_use"] == true,
            "{api}"
        );
    }
}

#[tokio::test]
async fn claude_behind_a_router_is_asked_to_cache() {
    let mut talk = Talk::new(Api::Chat, [Say::text("a")]);
    (talk.model().provider, talk.model().id) = ("lab".into(), "anthropic/claude-opus-5".into());

    talk.turn().await.unwrap();

    assert!(talk.server.asked()[0].mentions("cache_control"));
}

#[tokio::test]
async fn a_reply_that_ends_in_thinking_is_not_sent_back_so() {
    let blocks =
        json!([{"type": "text", "text": "So."}, {"type": "thinking", "thinking": "Hm", "signature": "sig"}]);
    let body = json!({"content": blocks, "stop_reason": "max_tokens"}).to_string();
    let mut talk =
        Talk::new(Api::Messages, [Answer::Raw(200, vec![("content-type", "application/json".into())], body)]);
    talk.turn().await.unwrap();
    talk.conversation.messages.push(Message::User("Go on.".into()));

    talk.turn().await.unwrap();

    assert!(talk.server.asked()[1].mentions("So.") && !talk.server.asked()[1].mentions("signature"));
}

#[tokio::test]
async fn vertex_has_the_model_in_the_path_and_its_version_in_the_body() {
    let folder = Folder::with(&[("token", "ya29")]);
    let mut talk = Talk::new(Api::Messages, [Say::text("a")]);
    talk.provider.base_url += "/projects/p/locations/global";
    (talk.provider.cloud, talk.provider.api_key_file) =
        (Some(Cloud::Vertex), Some(folder.join("token").display().to_string()));

    talk.turn().await.unwrap();

    let asked = &talk.server.asked()[0];
    assert_eq!(asked.uri, "/v1/projects/p/locations/global/publishers/anthropic/models/m:streamRawPredict");
    assert_eq!(
        (&asked.body["anthropic_version"], asked.body.get("model")),
        (&json!("vertex-2023-10-16"), None)
    );
    assert_eq!(asked.headers["authorization"], "Bearer ya29");
}

#[tokio::test]
async fn a_request_that_is_built_on_the_last_equals_one_that_is_written_whole() {
    let image = Image { caption: "a dot".into(), media_type: "image/png".into(), data: "AAAA".into() };
    for (api, model) in APIS.map(|api| (api, "m")).into_iter().chain([(Api::Chat, "claude")]) {
        let call = || Say::call("bash", r#"{"command":"ls ["}"#);
        let replies =
            [Say::text(""), call(), call().and_call("bash", "{}"), Say::text(""), Say::text("["), call()];
        let mut talk = Talk::new(api, replies);
        talk.model().id = model.into();
        let mut cache = RequestCache::default();

        for turn in 0..6 {
            let whole = request_body(&talk.conversation.config, &talk.conversation.messages);
            let models = talk.models();
            let answer = models.call_cached(&talk.conversation, &mut cache, talk.time, &mut talk.tally).await;
            assert_eq!(talk.server.asked()[turn].body.to_string().as_bytes(), whole, "{api:?}, turn {turn}");

            let reply = answer.unwrap().reply;
            let next = match &reply.calls[..] {
                [] => vec![Message::User("Go on.".into())],
                calls => {
                    let results =
                        calls.iter().map(|call| Message::Tool { call: call.id.clone(), output: "ok".into() });
                    results.chain((turn == 2).then(|| Message::Image(image.clone()))).collect()
                }
            };
            talk.conversation.messages.extend([Message::Assistant(reply)].into_iter().chain(next));
        }
    }
}
