//! Where prices and providers come from.

use loopyard_core::{Api, Usage};
use loopyard_plan::{Operator, builtin_catalog};
use serde_json::json;

use crate::{IDLE, LAB, TASKS, project, read, read_in, read_with};

#[tokio::test]
async fn under_a_budget_no_price_is_refused_and_a_price_of_zero_runs() {
    let sweep = format!("budget_usd = 1\n{LAB}[[arms]]\nloop = 'solo'\nagent = 'lab/m'\n");

    let refusal = read_with(&sweep, &Default::default()).await.err().unwrap();
    let free = read(&format!("{sweep}[models.'lab/m']\nprice = {{ input = 0, output = 0 }}")).await;

    assert!(refusal.to_string().contains("sweep.toml:5: `lab/m` has no price"), "{refusal}");
    assert!(free.plan.arms[0].models["agent"].price.as_ref().unwrap().is_free());
}

#[tokio::test]
async fn a_sweeps_own_price_beats_litellms_which_beats_the_built_in_one() {
    let entry = |maker, input| json!({"litellm_provider": maker, "input_cost_per_token": input, "output_cost_per_token": 0});
    let mut tiered = entry("gemini", 1e-6);
    tiered["input_cost_per_token_above_200k_tokens"] = json!(2e-6);
    let file = json!({
        "sample_spec": {},
        "zai/glm": entry("zai", 1e-6),
        "gpt-5.5": entry("openai", 7e-6),
        "gpt-5.6": entry("openai", 7e-6),
        "gemini/long": tiered,
    });

    let folder = project();
    folder.write("é [1]/prices.json", file.to_string());
    let text = format!(
        "{TASKS}prices = 'prices.json'\n{LAB}[models.'openai/gpt-5.6']\nprice = {{ input = 9, output = 9 }}\n{IDLE}"
    );
    let catalog = read_in(&folder, &text, &Default::default(), Operator::User(builtin_catalog()))
        .await
        .unwrap()
        .catalog;

    let cost = |name, input| {
        Some(catalog.resolve(name).unwrap().price?.billed(Usage { input, ..Usage::default() }).usd())
    };
    let per_million =
        ["openai/gpt-5.6", "openai/gpt-5.5", "lab/gpt-5.5", "openai/gpt-5.4-mini", "zai/gpt-5.5"]
            .map(|name| cost(name, 1_000_000));
    assert_eq!(per_million, [Some(9.0), Some(7.0), Some(7.0), Some(0.75), None]);
    assert_eq!([cost("gemini/long", 200_000), cost("gemini/long", 200_001)], [Some(0.2), Some(0.400002)]);
}

#[tokio::test]
async fn a_built_in_providers_key_does_not_follow_it_to_another_address() {
    let catalog = read(&format!(
        "[providers.anthropic]\nbase_url = 'http://127.0.0.1:1'\n[providers.openai]\nretries = 1\n{IDLE}"
    ))
    .await
    .catalog;

    let (moved, amended) = (&catalog.providers["anthropic"], &catalog.providers["openai"]);
    assert_eq!((moved.api, moved.api_key_env.as_deref()), (Api::Messages, None));
    assert_eq!((amended.retries, amended.api_key_env.as_deref()), (1, Some("OPENAI_API_KEY")));
}

#[tokio::test]
async fn a_server_takes_aliases_and_refuses_providers_and_prices() {
    let on_server = async |text: &str| {
        read_in(
            &project(),
            &format!("{TASKS}{text}{IDLE}"),
            &Default::default(),
            Operator::Server(builtin_catalog().public()),
        )
        .await
    };

    assert!(on_server("[models.mine]\nmodel = 'openai/gpt-5.5'\n").await.is_ok());
    for text in [LAB, "prices = 'x.json'\n", "[models.'openai/gpt-5.5']\nprice = { input = 0, output = 0 }\n"]
    {
        assert!(
            on_server(text)
                .await
                .err()
                .unwrap()
                .to_string()
                .contains("sweep.toml:2: on a server, providers and prices belong")
        );
    }
}
