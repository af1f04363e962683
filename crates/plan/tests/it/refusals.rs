//! Bad sweep files.

use crate::{IDLE, read_with};

#[tokio::test]
async fn each_mistake_is_refused_with_its_line_and_a_remedy() {
    let solo = "[[arms]]\nloop = 'solo'\n";
    let cases = [
        (format!("repeets = 3\n{IDLE}"), "2: unknown key `repeets`", "`repeats`"),
        (format!("repeats = '3'\n{IDLE}"), "2: invalid type", "without quotes"),
        (format!("repeats = 0\n{IDLE}"), "2: invalid value", "above zero"),
        (format!("budget_usd = -1\n{IDLE}"), "2: invalid value", "dollars"),
        (format!("sandbox = 'none'\n{IDLE}"), "2: `none` is not one of", "always run in a sandbox"),
        (format!("settings = ['slice']\n{IDLE}"), "2: no task has a slice", "\"full\""),
        (format!("settings = ['draft']\n{IDLE}"), "2: `draft` is not one of", "\"choice\""),
        (format!("settings = ['choice']\n{IDLE}"), "2: the setting `choice` needs questions", "questions ="),
        (format!("questions = 'q.jsonl'\n{IDLE}"), "2: only the setting `choice` asks", "`settings`"),
        (
            format!("settings = ['choice']\nquestions = 'q*'\n{IDLE}"),
            "3: no file of questions matches",
            "glob",
        ),
        (format!("strict = true\n{solo}agent = 'openai/x'\nsummarise = true"), "3: the arm", "`strict`"),
        (
            format!("{solo}agent = 'openai/x'\nsummariser = 'openai/y'"),
            "5: the arm has no summariser",
            "`summarise",
        ),
        (
            "[[arms]]\nloop = 'evolve'\nagent = 'openai/x'".into(),
            "2: this arm evolves toward the solution",
            "solution/",
        ),
        ("[[arms]]\nloop = 'evolve'\nautonomy = 1".into(), "4: `autonomy` cannot be 1", "everyday use"),
        (format!("name = 'unclosed\n{IDLE}"), "2: this is not valid TOML", "straight quotes"),
        (format!("{IDLE}limits.tunrs = 1"), "4: unknown key `tunrs`", "`turns`"),
        (format!("{IDLE}repeats = 2"), "4: unknown key `repeats`", "above the first heading"),
        (format!("{IDLE}{IDLE}"), "4: two arms are named `idle`", "`name`"),
        (format!("{IDLE}agent = 'openai/x'"), "4: unknown key `agent` for the loop `idle`", "choices"),
        ("[[arms]]\nloop = 'sollo'".into(), "3: unknown loop `sollo`", "`solo`"),
        ("[[arms]]\nloop = 'reference'\nshare = 80".into(), "4: `share` cannot be 80", "from 0 to 1"),
        ("[[arms]]\nloop = 'reference'".into(), "2: this arm applies the solution", "solution/"),
        (solo.into(), "2: a `solo` arm needs a model as its `agent`", "PROVIDER/ID"),
        (
            format!("{solo}agent = 'opneai/x'"),
            "4: there is no provider `opneai`. Did you mean `openai`?",
            "[providers]",
        ),
        (format!("{solo}agent = []"), "4: this list makes no arm", "crossed"),
        (format!("{solo}agent = 'openai/x'\nprompts.agent = 'lost.md'"), "5: ", "loopyard prompts"),
        (
            format!("{solo}agent = 'openai/x'\nprompts.controller = 'terse.md'"),
            "5: the loop `solo` has no prompt",
            "agent",
        ),
        (
            format!("[providers.lab]\nbase_url = 'localhost:80'\n{IDLE}"),
            "3: `base_url` is not a web address",
            "http://",
        ),
        (
            format!("[providers.openai]\napi = 'antropic'\n{IDLE}"),
            "3: unknown value `antropic`",
            "`anthropic`",
        ),
        (
            format!("[models.fast]\nparams.a = 1\n{IDLE}"),
            "2: `fast` is neither PROVIDER/ID nor an alias",
            "model =",
        ),
    ];

    for (text, message, help) in cases {
        let refusal = read_with(&text, &Default::default()).await.err().unwrap();

        assert!(refusal.to_string().contains(&format!("sweep.toml:{message}")), "{refusal}");
        assert!(refusal.help.as_ref().unwrap().contains(help), "{refusal}");
    }
}

#[tokio::test]
async fn a_limit_or_a_rule_that_cannot_hold_is_refused_with_its_cause() {
    for (text, cause) in [
        ("providers.openai.requests_per_minute = 0", "above zero"),
        ("providers.openai.tokens_per_minute = '2M'", "without quotes"),
        ("providers.openai.concurrent_calls = -1", "above zero"),
        ("priority = 'high'", "a whole number"),
        ("reuse = 3", "`reuse` cannot be 3"),
        ("adaptive.top = 0", "above zero"),
        ("adaptive.risk = 0.01", "needs `top` or `leaderboard`"),
        ("adaptive = { top = 1, exact_place = true }", "needs a `leaderboard`"),
        ("adaptive = { top = 1, leaderboard = ['earlier'] }", "do not apply"),
        ("adaptive = { top = 1, metric = 'reward' }", "no task gives rewards"),
        ("adaptive = { top = 1, metric = 'evoscore' }", "has no EvoScore"),
        ("adaptive = { top = 1, metric = 'cost' }", "ssr, reward, evoscore"),
        ("adaptive = { top = 1, risk = 0.2 }", "at most 0.05"),
        ("adaptive = { top = 1, funnel = 'full' }", "`full` cannot be a funnel"),
        ("adaptive = { top = 1, funnel = 'slice' }", "needs the setting `slice`"),
    ] {
        let refusal =
            read_with(&format!("{text}\n{IDLE}"), &Default::default()).await.err().unwrap().to_string();

        assert!(refusal.contains("sweep.toml:") && refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn a_key_pasted_in_place_of_its_variable_is_not_repeated() {
    let refusal =
        read_with(&format!("[providers.openai]\napi_key_env = 'sk-secret'\n{IDLE}"), &Default::default())
            .await
            .err()
            .unwrap();

    assert!(refusal.to_string().contains("sweep.toml:3") && !refusal.to_string().contains("sk-secret"));
}
