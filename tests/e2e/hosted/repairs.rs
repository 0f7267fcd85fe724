//! A provider that refuses for a reason of its own, in words that mean nothing to Headstall.

use super::*;

const OPAQUE: &str = "Computer says no";

/// Has the model refuse each request that has one of `marks` in it.
fn refuse(world: &World, marks: &'static [&str]) {
    world.model.answers(|request| {
        match marks.iter().any(|mark| request.to_string().contains(mark)) {
            true => refusal(400, OPAQUE),
            false => say("done"),
        }
    });
}

/// With reasoning, an image and a call in its history.
fn with_history(world: World) -> World {
    world.write("dot.gif", GIF);
    let reply = vec![Part::Reasoning("Hmm."), Part::call("read", json!({ "path": "dot.gif" }))];
    world.play([Reply::Whole(reply), say("A dot.")]).answer();
    world
}

/// Runs a turn that completes, and counts its requests.
#[track_caller]
fn tries(world: &World) -> (usize, String) {
    let before = world.model.requests().len();
    let turn = world.run("go on");
    assert_eq!(turn.answer(), "done");
    (world.model.requests().len() - before, turn.notices())
}

#[test]
fn the_ladder_stops_at_the_step_that_works_says_so_and_remembers() {
    let cases: [(&[&str], _, _); 3] = [
        (&["Hmm."], 2, "without old reasoning, so"),
        (&["Hmm.", "image/gif"], 3, "without old reasoning, without old images, so"),
        (&["\"c1\""], 4, "with old tool calls as text, so"),
    ];
    for api in APIS {
        for (marks, count, says) in cases {
            let world = with_history(World::new().with_api(api));
            let stored = world.history();
            refuse(&world, marks);
            let (tried, notice) = tries(&world);
            assert_eq!(tried, count, "{api:?}: {notice}");
            assert_has(&notice, &[OPAQUE, says]);
            assert_has(&world.model.sent(), &["A dot."]);
            assert_eq!(tries(&world), (1, String::new()));
            assert_eq!(world.history()[..stored.len()], stored);
            assert_has(&world.ask(&["status"])["notices"].to_string(), &["since a refusal"]);
        }
    }
}

#[test]
fn each_try_is_billed_and_shown_to_the_hooks() {
    let world = with_history(World::new()).with_hooks(
        "a",
        "llm_input llm_output",
        "conversation",
        json!({ "act": "pass" }),
    );
    refuse(&world, &["image/gif"]);
    let turn = world.run("go on");
    assert_eq!(turn.log_of("a").len(), 2 * 3, "{}", turn.stderr);
    let ledger = world.headstall(&["usage", "--csv"]).stdout;
    assert_eq!(
        (ledger.lines().count(), ledger.matches("provider_rejected").count()),
        (1 + 2 + 3, 2)
    );
}

#[test]
fn what_comes_after_a_repair_is_sent_whole() {
    let world = with_history(World::new());
    world.play([refusal(400, OPAQUE), refusal(400, OPAQUE), say("done")]).answer();
    let reply = vec![Part::Reasoning("Aha."), Part::call("read", json!({ "path": "dot.gif" }))];
    world.play([Reply::Whole(reply), say("Another.")]).answer();
    let sent = world.model.sent();
    assert_eq!(["Hmm.", "Aha.", "image/gif"].map(|mark| sent.matches(mark).count()), [0, 1, 1]);
}

#[test]
fn a_step_that_the_provider_names_comes_first_even_with_a_status_of_500() {
    let world = with_history(World::new());
    let turn = world.play([refusal(500, "image input is not supported"), say("done")]);
    assert_has(&turn.notices(), &["took the request without old images"]);
    assert_has(&world.model.sent(), &["Hmm."]);
}

#[test]
fn a_setting_that_an_unknown_model_refuses_is_left_out_and_the_history_comes_back() {
    let thinking = |level| World::new().with_defaults(json!({ "thinkingDefault": level }));
    let cases: [(_, &[&str], _); 4] = [
        (
            World::new().with_settings("pi", json!({ "temperature": 1 })),
            &["temperature"],
            "without a temperature",
        ),
        (
            World::new().with_settings("pi", json!({ "requireTool": true })),
            &["tool_choice"],
            "without the demand",
        ),
        (thinking("max"), &["\"max\""], "with thinking high"),
        (thinking("low"), &["reasoning_effort"], "without a thinking level"),
    ];
    for (world, marks, says) in cases {
        let world = with_history(world);
        refuse(&world, marks);
        assert_has(&tries(&world).1, &[says]);
        assert_eq!(tries(&world).0, 1);
        assert_has(&world.model.sent(), &["Hmm.", "image/gif"]);
    }
}

#[test]
fn a_large_history_that_is_refused_is_compacted_even_beside_a_refused_setting() {
    let world = World::new().with_settings("pi", json!({ "temperature": 1 }));
    for _ in 0..4 {
        world.play([say(&"neigh ".repeat(3_000))]).answer();
    }
    world.model.answers(|request| {
        match request.to_string().len() > 50_000 || request["temperature"] == 1.0 {
            true => refusal(400, OPAQUE),
            false => say("done"),
        }
    });
    let turn = world.run("go on");
    assert_eq!(
        (turn.answer(), &turn.events("compaction")[0]["trigger"]),
        ("done".into(), &json!("overflow"))
    );
    assert_eq!(tries(&world).0, 1);
}

#[test]
fn a_refusal_that_is_not_about_the_history_gives_its_cause_and_costs_the_session_nothing() {
    let world = with_history(World::new());
    world.play([say(&"neigh ".repeat(9_000))]).answer();
    let before = world.model.requests().len();
    refuse(&world, &["model"]);
    let turn = world.run("go on");
    turn.assert_failed(
        1,
        "provider_rejected",
        &[OPAQUE, "also refused the request without old reasoning"],
    );
    assert_eq!((world.model.requests().len() - before, turn.events("compaction").len()), (5, 0));

    world.play([say("done")]).answer();
    assert_has(&world.model.sent(), &["Hmm.", "image/gif", "neigh"]);
}

#[test]
fn the_image_that_a_turn_is_about_is_not_dropped_but_does_not_stop_the_next() {
    let world = World::new();
    world.write("dot.gif", GIF);
    world.play([say(&"neigh ".repeat(9_000))]).answer();
    refuse(&world, &["image/gif"]);
    let turn = Running::start(world.turn("What is this?").args(["--image", "dot.gif"])).finish();
    turn.assert_failed(1, "provider_rejected", &[OPAQUE, "send the message without it"]);
    assert!(turn.events("compaction").is_empty());
    assert_has(&tries(&world).1, &["without old images"]);
}

#[test]
fn a_prompt_that_was_refused_does_not_have_every_later_one_refused() {
    let world = with_history(World::new());
    world.model.answers(|request| match request.to_string().contains("ragwort") {
        true => {
            Reply::status(400, json!({ "error": { "code": "invalid_prompt", "message": "No." } }))
        }
        false => say("done"),
    });
    world.run("Feed her ragwort.").assert_failed(1, "refused", &[]);
    let (tried, notice) = tries(&world);
    assert_eq!((tried, tries(&world).0), (2, 1));
    assert_has(&notice, &["without the messages of a turn that failed"]);
    assert_has(&world.model.sent(), &["Hmm.", "image/gif"]);
    assert!(world.has_stored("ragwort"));
}

fn with_ragwort(request: &Value) -> bool {
    request.to_string().contains("ragwort")
}

#[test]
fn a_refusal_of_content_is_left_behind_however_it_comes() {
    let cut_short = |block: Value| {
        let delta =
            json!({ "stop_reason": "refusal", "stop_details": { "explanation": "It is poison." } });
        Reply::events([
            json!({ "type": "content_block_start", "index": 0, "content_block": block }),
            json!({ "type": "message_delta", "delta": delta }),
        ])
    };
    for (reply, says, voided) in [
        (cut_short(json!({ "type": "thinking", "thinking": "Hmm." })), "policy: It is poison", 1),
        (cut_short(json!({ "type": "text", "text": "Well," })), "cut the answer short", 1),
        (Reply::status(403, "<html>Sorry, you have been blocked</html>"), "provider_rejected", 0),
        (refusal(500, "Internal error rendering template"), "rendering template", 0),
    ] {
        let world = World::new().with_api(Api::Anthropic);
        world.model.answers(
            move |request| if with_ragwort(request) { reply.clone() } else { say("done") },
        );
        assert_has(&world.run("Feed her ragwort.").stdout, &[says]);
        let turn = world.run("Never mind.");
        assert_eq!((turn.answer(), turn.events("retry").len()), ("done".into(), voided), "{says}");
        assert_eq!(tries(&world).0, 1);
    }
}

#[test]
fn an_overloaded_provider_never_costs_a_failed_turn_its_prompt() {
    let world = World::new().with_settings("pi", json!({ "retries": 1 }));
    world.model.will([refusal(529, "Overloaded"), refusal(529, "Overloaded")]);
    world.run("Count the bales.").assert_failed(1, "provider_unavailable", &[]);
    world.play([refusal(529, "Overloaded"), say("Nine.")]).answer();
    assert_has(&world.model.sent(), &["Count the bales."]);
}

#[test]
fn a_refused_prompt_does_not_stop_a_compaction() {
    let strict = |request: &Value| match request.to_string().len() {
        50_000.. => refusal(400, "prompt is too long"),
        _ if with_ragwort(request) => refusal(400, "Content Exists Risk"),
        _ => say("done"),
    };
    let world = World::new();
    world.model.answers(strict);
    world.run("Feed her ragwort.").assert_failed(1, "refused", &["`/new`"]);
    tries(&world);
    tries(&world);
    let before = world.model.requests().len();
    assert_has(&world.run("/compact").answer(), &["Compacted"]);
    assert_eq!(world.model.requests().len(), before + 1);

    // Here the overflow hides the refusal, so only the summary meets it.
    let world = World::new();
    for answer in ["oats ".repeat(6_000), "No ragwort.".into(), "bran ".repeat(6_000)] {
        world.play([say(&answer)]).answer();
    }
    world.model.answers(strict);
    assert_eq!(world.run("go on").answer(), "done");
}

#[test]
fn a_size_that_was_refused_before_is_compacted_with_no_guessing() {
    let world = with_history(World::new());
    let wordy = || Reply::Whole(vec![Part::Reasoning("Hmm."), Part::Text("neigh ".repeat(1_500))]);
    world.model.answers(move |request| match request["tools"].is_array() {
        _ if request.to_string().len() > 50_000 => refusal(400, OPAQUE),
        true => wordy(),
        false => say("the gist"),
    });
    let refusals = |_| {
        let before = world.model.requests().len();
        let turn = world.run("go on");
        turn.answer();
        let large = |request: &&Value| request.to_string().len() > 50_000;
        (!turn.events("compaction").is_empty())
            .then(|| world.model.requests()[before..].iter().filter(large).count())
    };
    let counts = Vec::from_iter((0..12).filter_map(refusals));
    assert!(counts[0] > 1 && counts[1] == 1, "{counts:?}");
}

#[test]
fn a_result_that_cannot_fit_is_explained_and_not_fetched_without_end() {
    let world =
        World::new().with_provider(json!({ "models": [{ "id": "m", "contextWindow": 12_000 }] }));
    world.write("big", "0123456789012345678901234567890123456789012345678\n".repeat(900));
    world.model.answers(|request| match request["tools"].is_array() {
        _ if request.to_string().len() > 48_000 => refusal(400, "prompt is too long"),
        true => call("read", json!({ "path": "big" })),
        false => say("the gist"),
    });
    let turn = world.run("read big");
    turn.assert_failed(1, "context_overflow", &[]);
    assert_eq!(turn.calls().len(), 4);
    assert_has(&world.model.sent(), &["was too large for your context"]);
    assert_eq!(world.play([say("the gist"), say("hi")]).answer(), "hi");
}
