//! The hooks around a turn, its model requests and its tools' results.

use crate::support::*;

const EVERY_HOOK: &str = "session_start before_agent_run before_prompt_build llm_input llm_output \
    on_tool_result tool_result_persist before_agent_finalize message_sending agent_end session_end";
const ALL_GRANTS: &str = "conversation rewrite";

fn pass() -> Value {
    json!({ "act": "pass" })
}

fn failures() -> [Value; 3] {
    ["fail", "panic", "spin"].map(|act| json!({ "act": act }))
}

/// A plugin `a` on one hook, with little time for it.
fn hooked(hook: &str, act: Value) -> World {
    let is_spinning = act["act"] == "spin";
    let world = World::new().with_hooks("a", hook, ALL_GRANTS, act);
    if is_spinning {
        world.with_entry("a", json!({ "hooks": { "timeouts": { hook: 50 } } }))
    } else {
        world
    }
}

fn last_sent(world: &World) -> String {
    world.model.last_request()["messages"].to_string()
}

#[test]
fn each_hook_fires_once_and_in_order() {
    let world = World::new().with_hooks("a", EVERY_HOOK, ALL_GRANTS, pass());
    let heard = [
        "before_agent_run go",
        "before_prompt_build go",
        "session_start StartCause::Fresh",
        "llm_input local/m Some(1)",
        "llm_output 7 ",
        "on_tool_result",
        "tool_result_persist",
        "llm_input local/m Some(3)",
        "llm_output 7 done",
        "before_agent_finalize done",
        "message_sending done",
        "agent_end completed done",
    ];
    let turn = world.play([call("ls", json!({})), say("done")]);
    let mut log = turn.log_of("a");
    // The first reply's observer runs beside its tool.
    log[4..7].sort();
    assert_eq!(log, heard.map(str::trim));
    assert_lacks(&world.play([say("again")]).stderr, "session_start");
}

#[test]
fn without_the_grant_a_hook_sees_nothing_that_was_said() {
    let world = World::new().with_hooks(
        "a",
        "before_prompt_build llm_input llm_output agent_end",
        "",
        pass(),
    );
    let heard = [
        "before_prompt_build unseen",
        "llm_input local/m None",
        "llm_output 7 unseen",
        "agent_end completed unseen",
    ];
    assert_eq!(world.play([say("hi")]).log_of("a"), heard);

    let revoked = json!({ "hooks": { "allowConversationAccess": false } });
    let world = World::new()
        .with_hooks("a", "agent_end", "conversation", pass())
        .with_entry("a", revoked.clone());
    assert_eq!(world.play([say("hi")]).log_of("a"), ["agent_end completed unseen"]);
    let world = hooked("message_sending", pass()).with_entry("a", revoked);
    world.run("go").assert_failed(2, "invalid_config", &["allowConversationAccess"]);
}

#[test]
fn a_session_ends_on_reset_and_on_delete() {
    let world = World::new().with_hooks("a", "session_start session_end", "", pass());
    world.play([say("hi")]).answer();
    assert_eq!(world.run("/new --carry").log_of("a"), ["session_end EndCause::Reset"]);
    assert!(world.run("/new --carry").log_of("a").is_empty());
    assert_eq!(world.play([say("hi")]).log_of("a"), ["session_start StartCause::Carried"]);
    let deleted = Running::start(&mut world.command(&["sessions", "delete", "s"])).finish();
    assert_eq!(deleted.log_of("a"), ["session_end EndCause::Deleted"]);
}

#[test]
fn agent_end_comes_once_however_the_turn_ends() {
    let world = World::new().with_hooks("a", "agent_end", "", pass());
    let stalled = || {
        world.model.will([Reply::Stalled(vec![Part::Text("hm".into())])]);
        let mut running = world.start("go");
        running.wait_for("text");
        running
    };
    assert_eq!(
        world.play([Reply::status(401, "no")]).log_of("a"),
        ["agent_end failed auth_failed"]
    );
    assert_eq!(stalled().interrupt().log_of("a"), ["agent_end Outcome::Interrupted"]);
    assert!(stalled().kill().log_of("a").is_empty());
    assert_eq!(
        world.play([say("hi")]).log_of("a"),
        ["agent_end failed internal", "agent_end completed unseen"]
    );

    let world = world.on_test_harness().with_hooks(
        "b",
        "before_agent_run",
        "conversation",
        act("block", "oats"),
    );
    world.run("/new").answer();
    assert_eq!(world.run("panic").log_of("a"), ["agent_end failed plugin_trapped"]);
    assert_eq!(world.run("oats").log_of("a"), ["agent_end failed blocked"]);
}

#[test]
fn a_message_that_is_blocked_or_not_judged_is_neither_sent_nor_stored() {
    for act in failures().into_iter().chain([act("block", "oats"), json!({ "act": "unknown" })]) {
        let world = hooked("before_agent_run", act);
        let turn = world.run("wild oats");
        assert_has(turn.result()["error"]["message"].as_str().unwrap(), &["Blocked", "a"]);
        assert_eq!((turn.status, world.model.requests().len()), (Some(1), 0));
        assert!(!world.has_stored("wild oats"));
    }
}

#[test]
fn prompt_additions_join_by_priority_and_last_one_turn() {
    let later = "[hooks.before_prompt_build]\npriority = -1\n[grants]\nrewrite = true";
    let world = World::new()
        .with_hook("a", later, act("append", "SECOND"))
        .with_hooks("b", "before_prompt_build", "rewrite", act("append", "FIRST"))
        .with_hooks("c", "before_prompt_build", "rewrite", act("replace", "Be a horse."));
    world.play([say("hi")]).answer();
    world.play([say("hi")]).answer();
    let sent = column(world.model.last_request()["messages"].as_array().unwrap(), "content");
    assert_eq!(sent, json!(["Be a horse.\n\nFIRST\n\nSECOND", "go", "hi", "FIRST\nSECOND\ngo"]));
    assert!(!world.has_stored("SECOND"));
}

#[test]
fn a_prompt_hook_narrows_tools_freely_and_adds_text_only_if_allowed() {
    let world = World::new()
        .with_hooks("a", "before_prompt_build", "", act("allow", json!(["read", "ls", "web"])))
        .with_hooks("b", "before_prompt_build", "", act("allow", json!(["l*", "exec"])))
        .with_hooks("c", "before_prompt_build", "", act("append", "UNGRANTED"))
        .with_hooks("d", "before_prompt_build", "rewrite", act("append", "UNWANTED"))
        .with_entry("d", json!({ "hooks": { "allowPromptInjection": false } }))
        .with_hooks("e", "before_prompt_build", "", json!({ "act": "panic" }));
    let turn = world.play([call("exec", json!({ "command": "true" })), say("done")]);
    turn.calls()[0].assert_refused(&["The tools are: ls."]);
    assert_has(&turn.notices(), &["add `rewrite = true`", "`e` panicked"]);
    assert_lacks(&last_sent(&world), "UN");
}

#[test]
fn middleware_is_chained_and_one_that_fails_hides_the_result() {
    let world = World::new()
        .with_hooks("a", "on_tool_result", "rewrite", act("append", "-a"))
        .with_hooks("b", "on_tool_result after_tool_call", "rewrite", act("append", "-b"))
        .with_hook(
            "c",
            "[hooks.on_tool_result]\ntools = ['ls']\n[grants]\nrewrite = true",
            act("append", "-c"),
        );
    world.write("feed", "oats");
    assert_eq!(world.call("read", json!({ "path": "feed" })).output(), "oats-a-b");

    for act in failures() {
        let world = hooked("on_tool_result", act);
        world.write("feed", "wild oats");
        world.call("read", json!({ "path": "feed" })).assert_refused(&["withheld", "`a`"]);
        assert!(!world.has_stored("wild oats") && !last_sent(&world).contains("wild oats"));
    }
}

#[test]
fn what_is_persisted_is_what_later_turns_see() {
    for (act, later) in
        [(act("append", "-kept"), "wild oats-kept"), (json!({ "act": "panic" }), "withheld")]
    {
        let world = hooked("tool_result_persist", act);
        world.write("feed", "wild oats");
        assert_eq!(world.call("read", json!({ "path": "feed" })).output(), "wild oats");
        assert_has(&last_sent(&world), &["\"wild oats\""]);
        world.play([say("hi")]).answer();
        assert_has(&last_sent(&world), &[later]);
        assert_eq!(world.has_stored("wild oats"), later != "withheld");
    }
}

#[test]
fn a_revision_buys_one_more_pass_and_a_turn_has_three() {
    let world = hooked("before_agent_finalize", act("block", "draft"));
    let turn = world.play([say("a draft"), say("polished")]);
    assert_eq!((turn.answer(), turn.events("revision").len()), ("polished".into(), 1));
    assert_has(&last_sent(&world), &["a draft", "a: saw draft"]);

    let turn = world.play((1..=5).map(|pass| say(&format!("draft {pass}"))));
    assert_eq!(turn.answer(), "draft 4");
    assert_has(&turn.notices(), &["after 3 revisions"]);
}

#[test]
fn a_harness_gets_revisions_without_knowing_of_them() {
    let world = hooked("before_agent_finalize", act("block", "of my own")).on_test_harness();
    assert_eq!(world.run("answer").answer(), "a better answer");
    assert_eq!(column(&world.history(), "role"), json!(["user", "assistant", "user", "assistant"]));
}

#[test]
fn a_gate_on_the_answer_that_fails_keeps_it_from_the_result() {
    for hook in ["before_agent_finalize", "message_sending"] {
        for act in failures() {
            let turn = hooked(hook, act).play([say("wild oats")]);
            assert_eq!(turn.status, Some(1));
            assert_lacks(&turn.result().to_string(), "wild oats");
        }
    }
}

#[test]
fn observers_fail_alone_and_hear_of_failed_requests() {
    let observers = "session_start llm_input llm_output agent_end";
    let world = World::new().with_hooks("a", observers, "", json!({ "act": "panic" }));
    let turn = world.play([Reply::status(500, "oops"), say("hi")]);
    assert_eq!((turn.answer(), turn.events("notice").len()), ("hi".into(), 6));
    assert!(turn.log_of("a").contains(&"llm_output 0 provider_unavailable"));
}
