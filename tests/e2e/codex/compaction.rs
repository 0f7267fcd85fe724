//! Codex's own compaction.

use super::*;

const HOOKS: &str = "before_compaction after_compaction";

fn nearly_full(world: &World) {
    let content = json!([{ "type": "output_text", "text": "first answer" }]);
    let message = json!({ "type": "message", "role": "assistant", "content": content });
    let usage = json!({ "input_tokens": 260_000, "output_tokens": 1, "total_tokens": 260_001 });
    let events = [
        json!({ "type": "response.output_item.done", "item": message }),
        json!({ "type": "response.completed", "response": { "id": "r", "usage": usage } }),
    ];
    world.play([Reply::events(events)]).answer();
}

#[test]
fn the_command_and_a_full_window_both_compact_and_nothing_is_invented() {
    for (prompt, trigger, answer) in
        [("/compact", "manual", "Compacted the context."), ("go", "threshold", "hi")]
    {
        let world = on_codex().with_hooks("a", HOOKS, "conversation", json!({ "act": "pass" }));
        nearly_full(&world);
        world.model.will([say("the gist"), say("hi")]);
        let turn = world.run(prompt);
        assert_eq!(turn.answer(), answer);
        assert_eq!(
            turn.events("compaction"),
            [json!({ "type": "compaction", "trigger": trigger })]
        );
        assert_eq!(turn.log_of("a").len(), 2);
        assert_lacks(&turn.stdout, "gist");
        world.play([say("hi")]).answer();
        assert_has(&sent(&world), &["the gist", "the workspace"]);
        assert_lacks(&sent(&world), "first answer");
    }
}

#[test]
fn a_gate_vetoes_either() {
    let gate = "[hooks.before_compaction]\ngate = true";
    let world = on_codex().with_hook("a", gate, act("block", "compacting"));
    nearly_full(&world);
    for prompt in ["/compact", "go"] {
        world.run(prompt).assert_failed(1, "blocked", &["Blocked by a"]);
    }
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn one_that_fails_or_takes_too_long_is_reported_and_loses_nothing() {
    let world = on_codex();
    world.play([say("first answer")]).answer();
    world.model.will([Reply::status(400, "no summaries today")]);
    let failed = world.run("/compact");
    failed.assert_failed(1, "provider_rejected", &["no summaries today"]);
    assert_has(&failed.events("compaction")[0].to_string(), &["no summaries today"]);

    let world = world.with_settings("codex", json!({ "compactionTimeoutMs": 500 }));
    world.model.will([Reply::Stalled(Vec::new())]);
    world.run("/compact").assert_failed(1, "program_failed", &["compactionTimeoutMs"]);
    assert_eq!(rpcs(&world, "turn/interrupt").len(), 1);
    world.play([say("hi")]).answer();
    assert_has(&sent(&world), &["first answer"]);
}

#[test]
fn an_interrupt_that_is_not_confirmed_retires_the_process() {
    let deaf = faults::through(on_codex(), "sed -u '/turn.interrupt/d' | \"$CODEX\" \"$@\"");
    let resident =
        Resident::new(deaf.with_settings("codex", json!({ "compactionTimeoutMs": 500 })));
    resident.play("one", [say("first answer")]);
    assert_eq!(
        resident.play("/compact", [Reply::Stalled(Vec::new())])["error"]["code"],
        "program_failed"
    );
    assert_eq!(resident.play("two", [say("hi")])["text"], "hi");
    assert_eq!(rpcs(&resident.world, "initialize").len(), 2);
}
