//! What each way for a reply to end means.

use loopyard_core::Api;
use loopyard_models::ModelError;
use loopyard_testkit::{Answer, Say};
use serde_json::json;

use crate::Talk;

#[tokio::test]
async fn a_filter_or_a_refusal_is_the_same_for_every_provider_and_its_calls_are_not_run() {
    let refusal = json!({"status": "completed", "output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]});
    let ending = |reason| Answer::from(Say::bash("rm -r /").ending(reason));
    for (api, answer, reason) in [
        (Api::Messages, ending("refusal"), "refusal"),
        (Api::Responses, ending("content_filter"), "content_filter"),
        (
            Api::Responses,
            Answer::events(&[json!({"type": "response.completed", "response": refusal})]),
            "refusal",
        ),
        (Api::Chat, ending("sensitive"), "sensitive"),
        (Api::Chat, ending("content_filter: RECITATION"), "RECITATION"),
    ] {
        let mut talk = Talk::new(api, [answer]);

        let Err(ModelError::Filtered(filtered)) = talk.turn().await else { panic!("{reason} was no filter") };

        assert!(filtered.answer.unwrap().reply.calls.is_empty());
        assert!(talk.calls()[0].stop_reason.as_ref().unwrap().contains(reason), "{:?}", talk.calls());
    }
}

#[tokio::test]
async fn an_aborted_or_unknown_ending_is_tried_again_and_is_none_of_the_models_work() {
    for (api, reason) in [
        (Api::Chat, "abort"),
        (Api::Chat, "insufficient_system_resource"),
        (Api::Messages, "novel"),
        (Api::Responses, "novel"),
    ] {
        let mut talk = Talk::new(api, [Say::text("Half a").ending(reason), Say::text("Whole.")]);

        let reply = talk.turn().await.unwrap();

        assert_eq!(
            (reply.text.as_str(), talk.tally.turns(), talk.calls().len()),
            ("Whole.", 1, 2),
            "{reason}"
        );
    }
}
