//! Tokens and money.

use std::time::Duration;

use loopyard_core::{Api, Halt, Money, Price, Rates, Usage};
use loopyard_models::ModelError;
use loopyard_testkit::{Answer, Say};
use serde_json::{Value, json};

use crate::{APIS, Talk, chat};

#[tokio::test]
async fn each_api_gives_the_same_tokens_and_the_same_bill() {
    let usage = Usage { input: 10, cache_write: 20_000, cache_read: 100_000, output: 500 };
    for api in APIS {
        let mut talk = Talk::new(api, [Say::text("Done, é.").using(usage)]);

        let reply = talk.turn().await.unwrap();

        assert_eq!((reply.text.as_str(), reply.usage), ("Done, é.", Some(usage)), "{api}");
        let [call] = &talk.calls()[..] else { panic!("one call was made") };
        assert_eq!((call.billed.unwrap().usd(), call.is_priced()), (0.11253, true));
        assert_eq!(call.returned_model.as_deref(), Some("scripted-m"));
        assert_eq!(talk.tally.cost().unwrap().usd(), 0.36753);
    }
}

#[tokio::test]
async fn geminis_thinking_and_deepseeks_cache_are_counted() {
    for (told, expected) in [
        (
            json!({"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 400, "prompt_tokens_details": {"cached_tokens": 60}}),
            Usage { input: 40, cache_read: 60, cache_write: 0, output: 300 },
        ),
        (
            json!({"prompt_tokens": 100, "completion_tokens": 5, "prompt_cache_hit_tokens": 64}),
            Usage { input: 36, cache_read: 64, cache_write: 0, output: 5 },
        ),
    ] {
        let mut talk = Talk::new(Api::Chat, [chat(&[json!({"content": "a"})], "stop", told)]);

        assert_eq!(talk.turn().await.unwrap().usage, Some(expected));
    }
}

#[tokio::test]
async fn missing_usage_or_a_missing_price_is_unknown_and_never_zero() {
    let mut unmetered = Talk::new(Api::Chat, [chat(&[json!({"content": "a"})], "stop", Value::Null)]);
    let mut unpriced = Talk::new(Api::Chat, [Say::text("a")]);
    unpriced.conversation.config.model.price = None;

    for talk in [&mut unmetered, &mut unpriced] {
        talk.turn().await.unwrap();

        assert_eq!((talk.tally.turns(), talk.tally.cost(), talk.calls()[0].billed), (1, None, None));
    }
    assert!(unmetered.calls()[0].max_cost > Money::ZERO && unmetered.tally.estimated_cost() > Money::ZERO);
}

#[tokio::test]
async fn a_reply_that_is_billed_but_cannot_be_parsed_still_costs() {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 100});
    let garbled = Answer::events(&[
        json!("{\"choices\": [{\"del"),
        json!({"choices": [], "usage": usage}),
        json!("[DONE]"),
    ]);
    let empty = Answer::Raw(
        200,
        vec![("content-type", "application/json".into())],
        json!({"usage": usage}).to_string(),
    );

    for unusable in [garbled, empty] {
        let mut talk = Talk::new(Api::Chat, [unusable, Say::text("a").into()]);

        talk.turn().await.unwrap();

        assert_eq!(
            talk.calls().iter().map(|call| call.billed.unwrap().usd()).collect::<Vec<_>>(),
            [0.0045, 0.0045]
        );
        assert_eq!(talk.tally.cost().unwrap().usd(), 0.009);
    }
}

#[tokio::test]
async fn a_stream_that_ends_early_is_billed_as_far_as_is_known_and_is_not_counted_work() {
    let start =
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 1000, "output_tokens": 0}}});
    let mut talk = Talk::new(Api::Messages, [Answer::events(&[start]), Say::text("a").into()]);

    talk.turn().await.unwrap();

    let lost = &talk.calls()[0];
    assert_eq!((lost.billed.unwrap().usd(), lost.is_priced()), (0.003, false));
    assert_eq!((talk.tally.turns(), talk.tally.cost().unwrap().usd()), (1, 0.0045));
}

#[tokio::test]
async fn a_late_answer_is_out_of_time_and_is_paid_for_and_silence_is_the_providers_fault() {
    let (mut late, mut silent) =
        (Talk::new(Api::Chat, [Say::text("a")]), Talk::new(Api::Chat, [Answer::Stall(String::new())]));
    (late.time, silent.time) = (Duration::from_nanos(1), Duration::from_nanos(1));
    silent.provider.idle_timeout = Duration::from_millis(200);

    assert!(matches!(late.turn().await, Err(ModelError::OutOfTime)));
    assert!(matches!(&late.calls()[..], [call] if call.is_priced()));
    assert!(matches!(silent.turn().await, Err(ModelError::Halt(Halt::Fault(_)))));
    assert!(matches!(&silent.calls()[..], [first, _] if !first.is_priced()));
}

async fn call_with(usage: Value) -> loopyard_core::Call {
    let mut talk = Talk::new(Api::Chat, [chat(&[json!({"content": "a"})], "stop", usage)]);
    talk.turn().await.unwrap();
    talk.calls().remove(0)
}

#[tokio::test]
async fn cache_counts_are_found_under_any_name() {
    for (place, name) in [
        (None, "cached_tokens"),
        (None, "cache_read_input_tokens"),
        (None, "num_cached_tokens"),
        (Some("prompt_tokens_details"), "cache_read_tokens"),
    ] {
        let mut usage = json!({"prompt_tokens": 100, "completion_tokens": 5});
        (if let Some(place) = place { &mut usage[place] } else { &mut usage })[name] = 60.into();

        assert_eq!(
            call_with(usage).await.usage.map(|it| (it.input, it.cache_read)),
            Some((40, 60)),
            "{name}"
        );
    }
}

#[tokio::test]
async fn counts_that_cannot_be_right_are_unknown_and_are_charged_in_full() {
    for usage in [
        json!({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}),
        json!({"prompt_tokens": 100, "completion_tokens": 0}),
        json!({"prompt_tokens": -1, "completion_tokens": 5}),
        json!({"prompt_tokens": u64::MAX, "completion_tokens": 5}),
        json!({"prompt_tokens": 100, "completion_tokens": 5, "cached_tokens": 101}),
    ] {
        let call = call_with(usage.clone()).await;

        assert!(call.billed.is_none() && call.max_cost.usd() > 1.9, "{usage}");
    }
}

#[tokio::test]
async fn a_providers_own_cost_and_the_tier_that_it_returns_decide_the_bill() {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 100});
    let in_tier = |tier| {
        let reply = json!({"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}], "usage": usage, "service_tier": tier});
        Answer::events(&[reply, json!("[DONE]")])
    };
    let mut talk = Talk::new(Api::Chat, ["flex", "default", "unheard of"].map(in_tier));
    let flex = Price::flat(Rates { input: Money(1_000_000), ..Rates::default() });
    talk.model().price.as_mut().unwrap().service_tiers.insert("flex".into(), flex);
    for _ in 0..3 {
        talk.turn().await.unwrap();
    }

    let stated = call_with(json!({"prompt_tokens": 1000, "completion_tokens": 100, "cost": 0.5})).await;

    let bills: Vec<_> =
        talk.calls().iter().chain([&stated]).map(|call| call.billed.map(Money::usd)).collect();
    assert_eq!(bills, [Some(0.001), Some(0.0045), None, Some(0.5)]);
}

#[tokio::test]
async fn an_error_before_any_output_costs_nothing_and_a_dropped_stream_only_what_it_can_have() {
    let error = Answer::events(&[json!({"error": {"message": "Upstream error", "code": 502}})]);
    let dropped = Answer::events(&[json!({"choices": [{"delta": {"content": "Half a"}}]})]);
    let mut talk = Talk::new(Api::Chat, [error, dropped, Say::text("a").into()]);
    talk.provider.retries = 2;

    talk.turn().await.unwrap();

    let [cut, _whole] = &talk.calls()[..] else { panic!("the error was charged for") };
    assert!((0.03..0.1).contains(&cut.max_cost.usd()), "{cut:?}");
}

#[tokio::test]
async fn a_small_budget_caps_a_reply_and_one_that_this_cap_cuts_is_never_used() {
    let mut talk = Talk::new(Api::Chat, [Say::text("Whole."), Say::text("Cut").cut()]).within(0.1);

    let whole = talk.turn().await.unwrap();
    let cut = talk.turn().await.unwrap_err();

    let cap = talk.server.asked()[0].body["max_tokens"].as_u64().unwrap();
    assert!(whole.text == "Whole." && (5000..6600).contains(&cap), "{cap}");
    assert!(
        matches!(cut, ModelError::Halt(Halt::Suspend(loopyard_core::Suspension::Budget(_))))
            && talk.tally.turns() == 1
    );
}
