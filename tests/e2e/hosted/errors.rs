//! What providers' errors mean, however they are worded.

use super::*;

fn after_two_turns(api: Api) -> World {
    let world = World::new().with_api(api);
    for answer in ["first answer", "second answer"] {
        world.play([say(answer)]).answer();
    }
    world
}

#[test]
fn an_overflow_in_any_wording_is_compacted_and_asked_again() {
    let ended = |reason| {
        let choice = json!({ "delta": { "content": "Half an" }, "finish_reason": reason });
        Reply::events([json!({ "choices": [choice] })])
    };
    let gemini =
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).";
    let stop = json!({ "stop_reason": "model_context_window_exceeded" });
    for (api, overflow) in [
        (
            Api::Chat,
            Reply::status(
                400,
                json!([{ "error": { "message": gemini, "status": "INVALID_ARGUMENT" } }]),
            ),
        ),
        (
            Api::Chat,
            Reply::status(
                400,
                json!({ "error": "prompt too long; exceeded max context length by 9 tokens" }),
            ),
        ),
        (
            Api::Chat,
            Reply::status(500, json!({ "error": "the input length exceeds the context length" })),
        ),
        (
            Api::Chat,
            refusal(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000"),
        ),
        (Api::Chat, ended("model_context_window_exceeded")),
        (Api::Anthropic, Reply::events([json!({ "type": "message_delta", "delta": stop })])),
    ] {
        let turn = after_two_turns(api).play([overflow, say("the gist"), say("it fits")]);
        assert_eq!(turn.answer(), "it fits");
        assert_eq!(turn.events("compaction")[0]["trigger"], "overflow");
        assert_eq!(turn.events("retry").len(), 1);
    }
}

#[test]
fn a_bad_key_an_empty_balance_or_a_refused_prompt_is_reported_at_once() {
    let anthropics = "Your credit balance is too low to access the Anthropic API.";
    let anthropics = json!({ "error": { "type": "invalid_request_error", "message": anthropics } });
    let filtered = json!({ "error": { "code": "content_filter", "message": "It was filtered." } });
    for (reply, code, says) in [
        (Reply::status(400, anthropics), "quota_exhausted", "credit balance"),
        (refusal(403, "Your team has used all available credits."), "quota_exhausted", "credits"),
        (
            refusal(400, "API key not valid. Please pass a valid API key."),
            "auth_failed",
            "not valid",
        ),
        (refusal(400, "Incorrect API key provided: xa***"), "auth_failed", "Incorrect"),
        (refusal(403, "Key limit exceeded (total limit)"), "quota_exhausted", "Key limit"),
        (refusal(429, "Usage limit reached for 5 hour"), "quota_exhausted", "Usage limit"),
        (refusal(200, "Insufficient credits"), "quota_exhausted", "credits"),
        (Reply::status(400, filtered), "refused", "It was filtered"),
        (refusal(400, "Content Exists Risk"), "refused", "Content Exists Risk"),
    ] {
        let world = World::new();
        world
            .play([Reply::Whole(vec![Part::Reasoning("Hmm."), Part::Text("Yes.".into())])])
            .answer();
        world.play([reply, say("never asked")]).assert_failed(1, code, &[says]);
        assert_eq!(world.model.requests().len(), 2);
    }
}

#[test]
fn a_routers_error_gives_the_cause_behind_it() {
    let wrapped = |raw: Value| {
        let metadata = json!({ "raw": raw, "provider_name": "Anthropic" });
        json!({ "error": { "code": 400, "message": "Provider returned error", "metadata": metadata } })
    };
    let cause = |message: &str| json!({ "type": "error", "error": { "message": message } });
    for (reply, code) in [
        (Reply::status(400, wrapped(cause("no oats").to_string().into())), "provider_rejected"),
        (Reply::status(400, wrapped("no oats".into())), "provider_rejected"),
        (Reply::events([wrapped(cause("no oats: prompt is too long"))]), "context_overflow"),
    ] {
        World::new().play([reply]).assert_failed(1, code, &["Anthropic says: no oats"]);
    }
}

#[test]
fn a_wait_that_an_error_asks_for_in_its_body_is_kept() {
    let worded = json!({ "code": "rate_limit_exceeded", "message": "Please try again in 17s." });
    let delay = json!({ "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "17s" });
    let googles = json!({ "message": "You exceeded your current quota.", "status": "RESOURCE_EXHAUSTED", "details": [delay] });
    for reply in [
        Reply::events([json!({ "type": "response.failed", "response": { "error": worded } })]),
        Reply::status(429, json!([{ "error": googles }])),
    ] {
        let world = World::new().with_api(Api::Responses);
        world.model.will([reply]);
        assert_eq!(world.start("go").wait_for("retry")["delay_ms"], 17_000);
    }
}
