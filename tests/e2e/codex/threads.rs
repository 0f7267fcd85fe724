//! One thread for each session, and the mirror of it.

use super::*;

#[test]
fn a_turn_streams_is_metered_and_is_mirrored_with_its_reasoning_and_plan() {
    let world = on_codex();
    let plan = json!({ "plan": [{ "step": "feed", "status": "pending" }] });
    let first = vec![
        Part::Reasoning("hmm"),
        Part::Text("First a plan.".into()),
        function("update_plan", plan),
    ];
    let turn = world.play([Reply::Whole(first), say("oats")]);
    assert_eq!((turn.answer(), turn.notices()), ("oats".into(), String::new()));
    assert_eq!(column(&turn.events("text"), "text"), json!(["First ", "a plan.", "oa", "ts"]));
    let result = turn.result();
    assert_eq!(result["runtime"], "codex");
    assert_eq!(
        result["usage"],
        json!({ "input": 200, "output": 14, "cache_read": 60, "cost": 0.00115 })
    );

    let history = world.history();
    let texts = history
        .iter()
        .filter(|entry| entry["role"] != "tool")
        .filter_map(|entry| entry["content"][0]["text"].as_str());
    assert_eq!(
        Vec::from_iter(texts),
        ["go", "hmm", "First a plan.", "Plan:\n- feed (pending)", "oats"]
    );
    assert!(history[1..].iter().all(|entry| entry["reported"] == true));
    let status = world.ask(&["status"]);
    assert_eq!(
        json!([status["execution"], status["pays"], status["context_tokens"]]),
        json!(["program", "key", 107])
    );
    wait_until(|| world.processes() == 0);
}

#[test]
fn a_thread_outlasts_both_processes_takes_each_turns_settings_and_ends_with_the_session() {
    let world = on_codex();
    world.play([say("first answer")]).answer();
    let first = thread(&world);
    let policy =
        json!({ "approvalPolicy": "never", "sandbox": "read-only", "serviceTier": "priority" });
    let world = with_policy(world, policy).with_defaults(json!({ "thinkingDefault": "high" }));
    assert_eq!(world.play([say("second")]).result()["usage"]["input"], 100);
    assert_eq!(thread(&world), first);
    assert_eq!(sent(&world).matches("first answer").count(), 1);
    let request = world.model.last_request();
    assert_eq!([&request["service_tier"], &request["reasoning"]["effort"]], ["priority", "high"]);
    let asked = rpcs(&world, "turn/start").pop().unwrap();
    let keys = ["model", "approvalPolicy", "approvalsReviewer", "personality"];
    assert_eq!(keys.map(|key| &asked[key]), ["gpt-5.5", "never", "user", "none"]);
    step(&world, shell("touch marker"));
    assert_eq!(world.read("marker"), None);

    world.run("/model openai/gpt-5.2").answer();
    world.play([say("third")]).answer();
    assert_eq!(
        (thread(&world), &world.model.last_request()["model"]),
        (first.clone(), &json!("gpt-5.2"))
    );
    for command in ["/new", "/reset"] {
        let last = thread(&world);
        world.run(command).answer();
        world.play([say("third")]).answer();
        assert_ne!(thread(&world), last);
        assert_lacks(&sent(&world), "third");
    }
}

#[test]
fn a_model_switch_may_compact_on_the_old_model_first() {
    let world = on_codex();
    world.play([say("first")]).answer();
    world.run(&format!("/model {CODE_MODE}")).answer();
    let turn = world.play([say("the gist"), say("second")]);
    assert_eq!((turn.answer(), &turn.result()["model"]), ("second".into(), &json!(CODE_MODE)));
    assert_eq!(
        column(&world.model.requests(), "model"),
        json!(["gpt-5.5", "gpt-5.5", "gpt-5.6-sol"])
    );
}

#[test]
fn profile_files_skills_and_their_changes_reach_the_model_on_both_kinds_of_model() {
    for model in ["openai/gpt-5.5", CODE_MODE] {
        let world = on_codex().with_defaults(json!({ "model": model }));
        world.write("AGENTS.md", "Mind the gate.");
        world.write("SOUL.md", "You are a pony.");
        world.write(
            "skills/mucking/SKILL.md",
            "---\nname: mucking\ndescription: Cleans stalls\n---\n",
        );
        world.play([say("hi")]).answer();
        assert_has(&sent(&world), &["You are a pony.", "Cleans stalls"]);
        assert_lacks(&sent(&world), "# Personality");
        assert_eq!(sent(&world).matches("Mind the gate.").count(), 1);
        world.write("SOUL.md", "You are a mule.");
        for _ in 0..2 {
            world.play([say("hi")]).answer();
        }
        assert_eq!(sent(&world).matches("You are a mule.").count(), 1);
    }
}

#[test]
fn a_context_engines_assembly_and_a_prompts_image_are_projected_in() {
    let engine = "[context_engine]\n[grants]\nconversation = true\nrewrite = true";
    let world = on_codex().with_hook("a", engine, act("replace", "it likes apples"));
    world.play([say("hi")]).answer();
    assert_has(&sent(&world), &["it likes apples"]);
    let world = world.with_settings("a", act("replace", "it likes pears"));
    world.write("pony.gif", GIF);
    world.model.will([say("a dot")]);
    Running::start(world.turn("look").args(["--image", "pony.gif"])).finish().answer();
    assert_has(&sent(&world), &["it likes pears", "data:image/"]);
}

#[test]
fn other_tools_start_a_thread_that_knows_the_past_but_no_arguments_values() {
    let world = on_codex();
    step(&world, shell("echo seen # hush-hush"));
    let first = thread(&world);
    let world = world.with(json!({ "tools": { "deny": ["ask_user"] } }));
    world.play([say("hi")]).answer();
    assert_ne!(thread(&world), first);
    assert_has(&sent(&world), &[r#"exec {\"command\":\"string\"}"#, "seen", "done"]);
    assert_lacks(&sent(&world), "hush-hush");
}

#[test]
fn a_lost_thread_is_seeded_again() {
    let world = on_codex();
    world.play([say("first answer")]).answer();
    std::fs::remove_dir_all(world.home().join("programs")).unwrap();
    assert_has(&world.play([say("hi")]).notices(), &["starting a new thread"]);
    assert_has(&sent(&world), &["first answer"]);
}

#[test]
fn a_resident_host_keeps_its_codex_until_another_process_runs_the_session() {
    let resident =
        resident(on_codex().with_rules(json!([{ "match": "marker", "action": "deny" }])));
    let world = &resident.world;
    assert_eq!(resident.play("one", [say("first answer")])["text"], "first answer");
    world.write("SOUL.md", "You are a mule.");
    assert_eq!(
        resident.play("two", [shell("touch marker"), say("second answer")])["text"],
        "second answer"
    );
    assert_eq!(resident.play("three", [say("third answer")])["text"], "third answer");
    assert_eq!((rpcs(world, "initialize").len(), world.read("marker")), (1, None));

    assert_eq!(world.play([say("from elsewhere")]).notices(), "");
    resident.play("five", [say("hi")]);
    assert_has(&sent(world), &["touch marker", "third answer", "from elsewhere"]);
    resident.play("/new", []);
    wait_until(|| world.processes() == 0);
}

#[test]
fn an_idle_codex_is_ended() {
    let resident = resident(on_codex().with_limit("programIdleMs", 50));
    resident.play("one", [say("first answer")]);
    wait_until(|| resident.world.processes() == 0);
    assert_eq!(resident.play("two", [say("hi")])["text"], "hi");
    assert_has(&sent(&resident.world), &["first answer"]);
}

#[test]
fn openclaws_settings_take_effect_or_draw_a_warning() {
    let settings = json!({ "discovery": {}, "codexDynamicToolsExclude": ["ask_user"] });
    let world = with_policy(on_codex(), json!({ "mode": "yolo" })).with_settings("codex", settings);
    assert_has(&world.play([say("hi")]).notices(), &["ignoring", "discovery"]);
    assert_eq!(rpcs(&world, "turn/start")[0]["sandboxPolicy"]["type"], "dangerFullAccess");
    assert_lacks(&sent(&world), "ask_user");
}

#[test]
fn two_messages_in_a_row_are_one_answer() {
    let turn =
        on_codex().play([Reply::Whole(["one", "two"].map(|text| Part::Text(text.into())).into())]);
    let streamed =
        String::from_iter(turn.events("text").iter().map(|event| event["text"].as_str().unwrap()));
    assert_eq!([turn.answer(), streamed], ["one\n\ntwo"; 2]);
}
