//! Each limit on a plugin or a turn, reached by a small guest.

use crate::support::*;

/// Has the test harness do `act` under `limits.<key>`, and checks that the session lives on.
#[track_caller]
fn assert_ends_at(act: &str, key: &str, value: u32) -> World {
    let world = World::new().on_test_harness().with_limit(key, value);
    world.model.will(vec![say("hi"); 3].into_iter().chain([Reply::Stalled(Vec::new())]));
    let code = if key == "modelRequestMib" { "context_overflow" } else { "limit_exceeded" };
    world.run(&format!("excess: {act}")).assert_failed(1, code, &[&format!("raise limits.{key}")]);

    let world = world.with_limit(key, value.max(10_000));
    assert_eq!(world.run("answer").answer(), "an answer of my own");
    world
}

macro_rules! limit_tests {
    ($($name:ident: $act:literal under $key:literal = $value:literal;)*) => {$(
        #[test]
        fn $name() {
            assert_ends_at($act, $key, $value);
        }
    )*};
}

limit_tests! {
    cpu_time: "spin" under "pluginCpuMs" = 200;
    cpu_time_spent_in_imports: "spin through the host" under "pluginCpuMs" = 200;
    wall_time_asleep: "sleep" under "turnTimeoutMs" = 100;
    wall_time_spinning: "spin" under "turnTimeoutMs" = 100;
    stack: "recurse" under "pluginStackKib" = 512;
    memory: "memory" under "pluginMemoryMib" = 16;
    handles: "handles" under "pluginHandles" = 100;
    transfer: "transfer" under "pluginTransferMib" = 1;
    events: "events" under "turnEventsMib" = 1;
    history: "history" under "turnHistoryMib" = 1;
    compactions: "compactions" under "turnCompactions" = 2;
    request_size: "model request" under "modelRequestMib" = 1;
    requests_in_flight: "parallel model requests" under "parallelModelRequests" = 1;
}

#[test]
fn model_requests() {
    assert_eq!(assert_ends_at("model requests", "turnModelRequests", 3).model.requests().len(), 3);
}

#[test]
fn tool_calls() {
    let history = assert_ends_at("tool calls", "turnToolCalls", 3).history();
    assert_eq!(history.iter().filter(|entry| entry["role"] == "tool").count(), 3);
}

#[test]
fn log_lines_past_the_limit_are_dropped() {
    let turn = World::new().on_test_harness().with_limit("pluginLogKib", 1).run("excess: log");
    assert_eq!(turn.answer(), "done");
    assert!(turn.stderr.lines().count() < 20, "{}", turn.stderr);
    assert_has(&turn.stderr, &["again", "limits.pluginLogKib"]);
}

#[test]
fn a_hook_without_a_timeout_of_its_own_gets_the_hosts() {
    let world = World::new().with_hook("a", "[hooks.before_tool_call]", json!({ "act": "spin" }));
    world
        .with_limit("hookTimeoutMs", 1_000)
        .call("ls", json!({}))
        .assert_refused(&["limits.hookTimeoutMs"]);
}

#[test]
fn memories_and_tables_are_capped_in_sum() {
    let memories = "(memory $a 0) (memory $b 0)";
    let grow_memories =
        "(drop (memory.grow $a (i32.const 3000))) (drop (memory.grow $b (i32.const 3000)))";
    let tables = "(table $a 0 funcref) (table $b 0 funcref)";
    let grow_tables = "(drop (table.grow $a (ref.null func) (i32.const 60000)))
                       (drop (table.grow $b (ref.null func) (i32.const 60000)))";
    for (items, body, key, enough) in [
        (memories, grow_memories, "pluginMemoryMib", 512),
        (tables, grow_tables, "pluginTableElements", 200_000),
    ] {
        let world = World::new().with_plugin(&wat_hook(items, body, |wit| wit));
        world.call("ls", json!({})).assert_refused(&[&format!("limits.{key}")]);
        world.with_limit(key, enough).call("ls", json!({})).output();
    }
}

#[test]
fn a_prompt_past_its_limit_is_refused_before_anything_is_stored() {
    let world = World::new().with_limit("promptMib", 1);
    world.write("prompt", "x".repeat(2 << 20));
    let stdin = std::fs::File::open(world.workspace().join("prompt")).unwrap();
    let turn =
        Running::start(world.command(&["run", "--json", "--session", "s"]).stdin(stdin)).finish();
    turn.assert_failed(1, "limit_exceeded", &["limits.promptMib"]);
    assert!(world.history().is_empty());
}

#[test]
fn a_reply_past_its_limit_is_refused() {
    let turn = World::new().with_limit("modelReplyMib", 1).play([say(&"x".repeat(2 << 20))]);
    turn.assert_failed(1, "limit_exceeded", &["limits.modelReplyMib"]);
}

#[test]
fn no_more_tools_run_at_once_than_allowed() {
    let world = World::new().with_limit("parallelToolCalls", 1);
    let alone = ("exec", json!({ "command": "mkdir busy && sleep 0.05 && rmdir busy" }));
    for result in world.calls([alone.clone(), alone.clone(), alone]) {
        result.output();
    }
}
