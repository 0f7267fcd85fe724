//! What `sessions export` tells of how a turn went.

use crate::support::*;

fn steps(world: &World) -> Vec<Value> {
    let exported = world.headstall(&["sessions", "export", "s"]).json();
    exported.into_iter().filter(|line| line["turn"].is_number()).collect()
}

#[test]
fn a_turn_records_its_selection_decisions_approvals_calls_and_requests() {
    let world = World::new().with_rules(json!([{ "tool": "exec", "action": "ask" }]));
    world.model.will([
        call("ls", json!({})),
        call("exec", json!({ "command": "true" })),
        say("done"),
    ]);
    world.run("go").answer();
    let kinds = "selection started model_request tool_call hook tool_result model_request tool_call \
                 hook question answer approval tool_result model_request result";
    let steps = steps(&world);
    assert_eq!(column(&steps, "type"), json!(kinds.split(' ').collect::<Vec<_>>()));
    assert_eq!(
        [&steps[0]["source"], &steps[4]["decision"], &steps[8]["decision"]],
        ["fallback", "pass", "ask"]
    );
    assert_eq!(steps[2]["usage"]["input"], 100);
}

#[test]
fn it_holds_no_key_and_is_bounded_by_text_turn_and_session() {
    let key = "sk-a-real-looking-key-0123456789";
    let world = World::new()
        .with_provider(json!({ "apiKey": key }))
        .with_limit("turnTrajectoryKib", 16)
        .with_limit("trajectoryTurns", 2);
    let write =
        call("write", json!({ "content": format!("{key} {}", "x".repeat(100_000)), "path": "a" }));
    for _ in 0..3 {
        world.play([write.clone(), write.clone(), write.clone(), say("done")]).answer();
    }
    let steps = steps(&world);
    assert_eq!((&steps[0]["turn"], &steps.last().unwrap()["type"]), (&json!(2), &json!("result")));
    let all = json!(steps).to_string();
    assert_has(&all, &["[key withheld]", "\"truncated\""]);
    assert_lacks(&all, key);
    assert!(all.len() < 2 * 17 * 1_024);
}
