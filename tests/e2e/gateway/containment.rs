//! The rogue plugin, as one tenant's harness, hook and tool, beside another tenant.

use super::*;

/// What any kind of plugin can try, and what its error must say.
const ACTS: [(&str, &str); 11] = [
    ("spin", "limits.pluginCpuMs"),
    ("wait", "limits.pluginHttpMs"),
    ("recurse", "limits.pluginStackKib"),
    ("memory", "limits.pluginMemoryMib"),
    ("huge", "limits.pluginTransferMib"),
    ("log", "limits.pluginCpuMs"),
    ("state", "limits.pluginStateMib"),
    ("host", "may only use HTTPS to its hosts"),
    ("file", "may only use HTTPS to its hosts"),
    ("history", "lacks the `conversation` grant"),
    ("no such act", "panicked"),
];
const KEY: &str = "sk-the-operators-own-key";
/// The debug build starts with half of this.
const MEMORY_BOUND_MIB: u64 = 400;

struct Stage {
    world: World,
    gateway: Gateway,
    alice: Client,
    mallory: Client,
}

impl Stage {
    /// The rogue is the operator's, so that both tenants share its code and its id.
    fn new() -> Self {
        let limits = json!({
            "pluginCpuMs": 1_500, "pluginHttpMs": 100, "pluginMemoryMib": 64, "pluginStateMib": 1, "pluginLogKib": 1,
            "pluginHandles": 500, "turnEventsMib": 1, "turnHistoryMib": 1, "turnModelRequests": 20, "turnToolCalls": 20,
            "cancelGraceMs": 100,
        });
        let world =
            World::new().with_example("tests/guests/rogue").with_provider(json!({ "apiKey": KEY }));
        world.site.answers(|_| Reply::Stalled(Vec::new()));
        world.model.answers(|request| match request["messages"][1]["content"] == "handles" {
            true => Reply::Stalled(Vec::new()),
            false => say("done"),
        });
        let origins = json!({ "granted.example": world.site.url() });
        let agents = json!({ "list": [{ "id": "rogue", "agentRuntime": { "id": "rogue" } }] });
        let quotas = json!({ "quotas": { "guestCpuMsPerMinute": 600_000 } });
        let world = world
            .with_entry("rogue", json!({ "origins": origins }))
            .with_rules(json!([{ "match": "forbidden", "action": "deny" }]))
            .with(json!({ "limits": limits, "agents": agents, "tenants": quotas }));
        let (gateway, [alice, mallory]) = serve(&world, ["alice", "mallory"]);
        Self { world, gateway, alice, mallory }
    }

    fn as_harness(&self, client: &Client, act: &str) -> Value {
        let route = format!("POST /v1/sessions/{}/messages", act.replace(' ', "-"));
        client.send(&route, json!({ "text": act, "agent": "rogue" })).json()
    }

    fn assert_unharmed(&self) {
        assert_eq!(self.alice.say("hello"), "done");
        assert_has(
            &tool(&self.world, &self.mallory, "read", json!({ "path": "marker" })),
            &["No such file"],
        );
        let peak = self.gateway.peak_memory_mib();
        assert!(peak < MEMORY_BOUND_MIB, "{peak} MiB");
        assert!(self.gateway.log().len() < 1 << 20);
    }
}

#[test]
fn as_a_harness_each_act_ends_in_a_named_error() {
    let stage = Stage::new();
    let own = [
        ("tasks", "limits.pluginHandles"),
        ("handles", "limits.parallelModelRequests"),
        ("events", "limits.turnEventsMib"),
        ("values", "limits.turnEventsMib"),
        ("tools", "limits.turnToolCalls"),
        ("model", "limits.turnModelRequests"),
        ("mirror", "limits.turnHistoryMib"),
        ("forge", "no call runs twice"),
        ("speak for the user", "only a command may"),
        ("ignore a block", "limits.turnToolCalls"),
        ("attach", "outside the workspace"),
        ("program", "add [programs.sh]"),
    ];
    for (act, says) in ACTS.into_iter().chain(own) {
        let result = stage.as_harness(&stage.mallory, act);
        assert_has(&format!("{act}: {}", result["error"]), &[says]);
        stage.assert_unharmed();
    }
    for session in ["forge", "speak-for-the-user"] {
        assert_lacks(&stage.mallory.get(&format!("/v1/sessions/{session}")).to_string(), "forged");
    }
    assert_lacks(stage.as_harness(&stage.mallory, "key")["text"].as_str().unwrap(), KEY);
}

#[test]
fn as_a_hook_each_act_blocks_its_call_and_as_a_tool_fails_it() {
    let stage = Stage::new();
    for (act, says) in ACTS.into_iter().chain([("list", "only a harness may")]) {
        for (name, how) in [("ls", "Blocked, because a hook"), ("rogue", "")] {
            let told = tool(&stage.world, &stage.mallory, name, json!({ "path": act }));
            assert_has(&format!("{act}: {told}"), &[says, how]);
        }
        stage.assert_unharmed();
    }
}

#[test]
fn one_that_sleeps_or_works_on_after_a_cancel_is_dropped() {
    let stage = Stage::new();
    for act in ["sleep", "outlast"] {
        let mut turn = stage.mallory.start_in(act, json!({ "text": act, "agent": "rogue" }));
        turn.wait_for("text");
        stage.mallory.call(&format!("POST /v1/sessions/{act}/interrupt")).ok();
        assert_eq!(turn.wait_for("result")["status"], "interrupted");
    }
    assert_eq!(stage.world.model.requests().len(), 0);

    stage.assert_unharmed();
}

#[test]
fn its_state_for_one_tenant_is_not_there_for_another() {
    let stage = Stage::new();
    stage.as_harness(&stage.alice, "remember");
    let recalled = [&stage.alice, &stage.mallory]
        .map(|client| stage.as_harness(client, "recall")["text"].clone());
    assert_eq!(recalled, ["recalled Some(\"oats\")", "recalled None"]);
}

#[test]
fn a_full_host_refuses_the_next_turn_and_still_runs_hooks() {
    let limits = json!({ "runningPlugins": 1, "cancelGraceMs": 100 });
    let rules = json!([{ "tool": "exec", "action": "deny" }, { "tool": "write", "match": "nettles", "action": "deny" }]);
    let world = World::new().with(json!({ "limits": limits })).with_rules(rules);
    world.model.answers(|_| Reply::Stalled(Vec::new()));
    let (_gateway, [alice, bob]) = serve(&world, ["alice", "bob"]);
    std::thread::scope(|scope| {
        scope.spawn(|| bob.message("s", "hold a place"));
        wait_until(|| world.model.requests().len() == 1);
        alice.message("s", "hello").assert_error(
            503,
            "unavailable",
            &["only the operator can raise limits.runningPlugins"],
        );
        assert_eq!(alice.get("/v1/sessions"), json!([]));
        bob.call("POST /v1/sessions/s/interrupt");
    });
    tool(&world, &alice, "write", json!({ "path": "note", "content": "oats" }));
    assert_has(&tool(&world, &alice, "read", json!({ "path": "note" })), &["oats"]);
}
