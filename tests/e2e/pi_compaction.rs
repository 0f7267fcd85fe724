//! How pi keeps a session inside its model's window.

use std::sync::Arc;

use headstall::{Config, Home, Host, Outcome, TenantId, TurnRequest, Unattended};

use crate::support::*;

const WINDOW: usize = 32_768;

fn with_window() -> World {
    World::new().with_provider(json!({ "models": [{ "id": "m", "contextWindow": WINDOW }] }))
}

fn is_for_a_summary(request: &Value) -> bool {
    request["messages"][0]["content"].as_str().unwrap().starts_with("You write the notes")
}

/// Of the whole body, which is more than a provider would count.
fn tokens(request: &Value) -> usize {
    request.to_string().len() / 4
}

fn overflow() -> Reply {
    Reply::status(
        400,
        json!({ "error": { "code": "context_length_exceeded", "message": "too long" } }),
    )
}

#[track_caller]
fn assert_all_fit_with_pairs_whole(world: &World) {
    for request in world.model.requests() {
        assert!(tokens(&request) < WINDOW, "{}", tokens(&request));
        assert_lacks(&request.to_string(), "The call was interrupted");
    }
}

fn two_turns(world: World) -> World {
    for answer in ["first answer", "second answer"] {
        world.play([say(answer)]).answer();
    }
    world
}

#[tokio::test(flavor = "multi_thread")]
async fn five_hundred_turns_stay_inside_the_window_and_each_summary_builds_on_the_last() {
    let world = with_window();
    world.write("feed", "oats and hay\n".repeat(60));
    let mut summaries = 0;
    world.model.answers(move |request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        if is_for_a_summary(request) {
            assert!(summaries == 0 || last.to_string().contains(&format!("gist {summaries}.")));
            summaries += 1;
            return say(&format!("gist {summaries}."));
        }
        match last["content"].as_str().unwrap().starts_with("read") {
            true => call("read", json!({ "path": "feed" })),
            false => say(&"neigh ".repeat(50)),
        }
    });
    let config = Config::load(world.config_file()).unwrap();
    let host =
        Host::builder(Home::open(world.home()).unwrap()).config(config).build().await.unwrap();
    for turn in 0..500 {
        let prompt =
            format!("{} {turn} {}", ["read", "chat", "chat"][turn % 3], "trot ".repeat(40));
        let request =
            TurnRequest::new(prompt).session("s".parse().unwrap()).workspace(world.workspace());
        let result = host.tenant(TenantId::local()).run(request, Arc::new(Unattended)).await;
        assert!(matches!(result.outcome, Outcome::Completed { .. }), "{result:?}");
    }
    assert_all_fit_with_pairs_whole(&world);
    assert_has(&world.model.last_request().to_string(), &["gist ", "chat 490 "]);
    assert_eq!(world.prompts().len(), 500);
}

#[test]
fn the_size_is_checked_before_every_request_of_a_turn() {
    for at_once in [1, 20] {
        let world = with_window();
        world.write("big", "0123456789012345678901234567890123456789012345678\n".repeat(200));
        let mut rounds = 20 / at_once;
        world.model.answers(move |request| match rounds {
            _ if is_for_a_summary(request) => say("the gist"),
            0 => say("read them all"),
            _ => {
                rounds -= 1;
                Reply::Whole(vec![Part::call("read", json!({ "path": "big" })); at_once])
            }
        });
        let turn = world.run("read big, twenty times");
        assert_eq!((turn.answer(), turn.calls().len()), ("read them all".into(), 20));
        assert_all_fit_with_pairs_whole(&world);
        assert_has(
            &world.model.last_request().to_string(),
            &["the gist", "read big, twenty times"],
        );
        assert_lacks(&column(&turn.events("text"), "text").to_string(), "gist");
    }
}

#[test]
fn a_providers_own_count_outweighs_the_estimate() {
    let world = two_turns(with_window());
    let usage = json!({ "prompt_tokens": 30_000, "completion_tokens": 1 });
    let choice = json!({ "delta": { "content": "dense" }, "finish_reason": "stop" });
    world.play([Reply::events([json!({ "choices": [choice], "usage": usage })])]).answer();
    assert_eq!(
        world.play([say("gist"), say("hi")]).events("compaction")[0]["trigger"],
        "threshold"
    );
}

#[test]
fn an_overflow_gets_one_compaction_and_one_retry() {
    let world = two_turns(World::new());
    let turn = world.play([overflow(), say("the gist"), say("it fits")]);
    assert_eq!(
        (turn.answer(), &turn.events("compaction")[0]["trigger"]),
        ("it fits".into(), &json!("overflow"))
    );
    assert_lacks(&world.model.last_request().to_string(), "first answer");

    let turn = world.play([overflow(), say("a shorter gist"), overflow(), say("never asked")]);
    turn.assert_failed(1, "context_overflow", &[]);
    assert_eq!(turn.events("compaction").len(), 1);
}

#[test]
fn a_summary_that_overflows_is_made_in_smaller_pieces() {
    let world = World::new();
    world.play([say(&"neigh ".repeat(20_000))]).answer();
    world.model.answers(|request| match (tokens(request) > 8_000, is_for_a_summary(request)) {
        (true, _) => overflow(),
        (false, true) => say("the gist"),
        (false, false) => say("it fits"),
    });
    assert_eq!(world.run("go on").answer(), "it fits");
}

#[test]
fn the_command_compacts_with_a_focus_and_hooks_hear_all_of_it() {
    assert_eq!(World::new().run("/compact").answer(), "There is nothing to compact.");
    let world = two_turns(World::new()).with_hooks(
        "a",
        "before_compaction after_compaction",
        "conversation",
        json!({ "act": "pass" }),
    );
    world.model.will([say("the gist")]);
    let compacted = world.run("/compact the feed\nschedule");
    assert_has(&compacted.answer(), &["Compacted the context from about"]);
    assert_has(
        &world.model.last_request().to_string(),
        &["focus on: the feed\\nschedule", "first answer"],
    );
    let report = &compacted.events("compaction")[0];
    let facts =
        ["trigger", "summary", "first_dropped", "first_kept"].map(|key| report[key].clone());
    assert_eq!(json!(facts), json!(["manual", "the gist", 1, 3]));
    assert!(report["tokens_after"].as_u64().unwrap() < report["tokens_before"].as_u64().unwrap());
    assert_has(&compacted.log_of("a").join("\n"), &["Manual Some(", "Some(3): the gist"]);
}

#[test]
fn a_compaction_that_fails_or_is_interrupted_loses_nothing() {
    let world = two_turns(World::new());
    world.model.will([Reply::status(400, "no summaries today")]);
    let failed = world.run("/compact");
    failed.assert_failed(1, "provider_rejected", &["no summaries today"]);
    assert_eq!(failed.events("compaction")[0].get("summary"), None);

    world.model.will([Reply::Stalled(vec![Part::Text("half a".into())])]);
    let running = world.start("/compact");
    wait_until(|| world.model.requests().len() == 4);
    let interrupted = running.interrupt();
    assert_eq!((interrupted.status, interrupted.events("compaction").len()), (Some(130), 1));
    world.play([say("hi")]).answer();
    assert_has(&world.model.last_request().to_string(), &["first answer", "second answer"]);
}

#[test]
fn a_prompt_that_was_too_long_does_not_wedge_the_session() {
    let world = with_window();
    world.model.answers(|request| match (tokens(request) > WINDOW, is_for_a_summary(request)) {
        (true, _) => overflow(),
        (false, true) => say("the gist"),
        (false, false) => say("it fits"),
    });
    world.run(&"neigh ".repeat(21_700)).assert_failed(1, "context_overflow", &[]);
    assert_eq!(world.run("shorter").answer(), "it fits");
}

#[test]
fn a_failed_summary_is_tried_again_as_the_turn_grows() {
    let world = with_window();
    world.write("big", "0123456789012345678901234567890123456789012345678\n".repeat(100));
    let (mut rounds, mut summaries) = (0..30, [Reply::status(402, "not now")].into_iter());
    world.model.answers(move |request| match is_for_a_summary(request) {
        true => summaries.next().unwrap_or(say("the gist")),
        false => rounds.next().map_or(say("done"), |_| call("read", json!({ "path": "big" }))),
    });
    assert_eq!(world.run("read").answer(), "done");
    assert_all_fit_with_pairs_whole(&world);
}
