//! Updates and rollbacks.

use super::*;

#[test]
fn an_update_that_asks_for_more_stops_and_shows_the_difference() {
    let world = World::new();
    world.install(&leash("1.0.0", "state = true")).succeeded();
    world.plugin(&["rollback", "leash"]).assert_refused(2, &["nothing to roll back"]);
    world.write("p.wasm", leash("2.0.0", "hosts = ['example.com']"));
    let stopped = world.plugin(&["update"]);
    stopped.assert_refused(1, &["more than 1.0.0", "+ hosts:", "- storage:", "--yes"]);
    assert_lacks(&stopped.stderr, "rewriting:");
    assert_eq!(world.version(), "1.0.0");

    world.plugin(&["update", "--yes"]).succeeded();
    for version in ["1.0.0", "2.0.0"] {
        world.plugin(&["rollback", "leash"]).succeeded();
        assert_eq!(world.version(), version);
    }
}

#[test]
fn another_source_needs_consent_and_a_failed_update_changes_nothing() {
    let world = World::new();
    world.install(&leash("1.0.0", "")).succeeded();
    world.write("elsewhere.wasm", leash("1.0.1", ""));
    world.plugin(&["install", "elsewhere.wasm"]).assert_refused(1, &["its source was"]);

    world.write("p.wasm", wat_hook("", "", |wit| wit));
    world.plugin(&["update", "--yes"]).assert_refused(1, &["now holds `handmade`"]);
    world.write("p.wasm", leash("1.0.2", ""));
    let world = world.with_limit("compileTimeoutMs", 1);
    fs::remove_file(world.home().join("cache")).unwrap();
    world.plugin(&["update"]).assert_refused(1, &["compileTimeoutMs"]);
    assert_eq!(
        (world.version(), &world.installed()[0]["previous"]),
        (json!("1.0.0"), &Value::Null)
    );
}

#[test]
fn a_running_turn_finishes_on_the_version_that_it_began_with() {
    let world = World::new();
    world.install(&leash("1.0.0", "# of its own, since removing it drops its code")).succeeded();
    let wait = call("exec", json!({ "command": "until [ -e release ]; do sleep 0.01; done" }));
    world.model.will([
        call("ls", json!({})),
        wait,
        call("exec", json!({ "command": "true" })),
        say("done"),
    ]);
    let mut running = world.start("go");
    running.wait_for("hook");
    world.plugin(&["remove", "leash"]).succeeded();
    world.write("release", "");
    assert_eq!(column(&running.finish().events("hook"), "decision"), json!(["rewrite", "rewrite"]));
}

#[test]
fn a_host_that_stays_up_has_each_change_at_its_next_turn() {
    let resident = Resident::new(World::new());
    let was_leashed = || {
        resident.play("go", [call("exec", json!({ "command": "true" })), say("done")]);
        resident.world.history().iter().rev().nth(1).unwrap()["rewritten_arguments"].is_string()
    };
    assert!(!was_leashed());
    resident.world.install(&leash("1.0.0", "")).succeeded();
    assert!(was_leashed());
    resident.world.plugin(&["disable", "leash"]).succeeded();
    assert!(!was_leashed());
}
