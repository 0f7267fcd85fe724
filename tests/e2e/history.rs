//! What a turn loads of its history, and what it keeps of that for the next.

use crate::support::*;

/// A session of two turns, the first of which has been compacted away.
fn compacted(world: World) -> World {
    let world = world.with_settings("pi", json!({ "keepRecentTokens": 1 }));
    world.model.will([call("ls", json!({})), say("first answer")]);
    world.run("first prompt").answer();
    world.play([say("second answer")]).answer();
    world.model.will([say("the gist")]);
    assert_has(&world.run("/compact").answer(), &["Compacted"]);
    world
}

fn damage_first_entry(world: &World) {
    let database = rusqlite::Connection::open(world.home().join("headstall.db")).unwrap();
    database.execute("UPDATE entries SET message = '{' WHERE id = 1", []).unwrap();
}

#[test]
fn a_turn_and_its_status_read_nothing_that_was_compacted_away() {
    let world = compacted(World::new());
    damage_first_entry(&world);
    assert_eq!(world.play([say("third answer")]).answer(), "third answer");
    assert_has(&world.model.sent(), &["the gist"]);
    assert_has(&world.run("/status").answer(), &["session"]);
    world.headstall(&["sessions", "export", "s"]).assert_refused(1, &["cannot use the database"]);
}

#[test]
fn a_plugin_still_reaches_what_was_compacted_away() {
    let sections = "[tools]\n[context_engine]\n[grants]\nconversation = true\nrewrite = true";
    let world = compacted(World::new()).with_hook("e", sections, json!({ "act": "pass" }));
    assert_eq!(world.play([say("hi")]).log_of("e")[0], "ingest [1, 2, 3, 4, 5, 6, 7, 8]");

    let sections = "[tools]\n[grants]\nconversation = true";
    let world = compacted(World::new()).with_hook("t", sections, json!({ "act": "pass" }));
    assert_eq!(world.call("probe", json!({ "act": "history" })).output(), "9");
}

#[test]
fn a_harness_can_name_an_entry_that_was_compacted_away() {
    let world = compacted(World::new()).on_test_harness();
    world.run("/new --carry").answer();
    world.model.will([say("Oats")]);
    assert_eq!(world.run("ask aside").answer(), "titled Oats");
    assert_has(&world.model.sent(), &["first prompt"]);
}

#[test]
fn a_call_id_that_is_used_again_after_a_compaction_keeps_its_own_result() {
    let world = compacted(World::new());
    world.write("note", "oats");
    world.play([call("read", json!({ "path": "note" })), say("done")]).answer();
    let history = world.history();
    let results = Vec::from_iter(history.iter().filter(|entry| entry["role"] == "tool"));
    assert_eq!(results[0]["call_id"], results[1]["call_id"]);
    assert_lacks(&results[0].to_string(), "oats");
    assert_has(&results[1].to_string(), &["oats"]);
}

#[test]
fn a_gateway_keeps_a_history_between_turns_until_another_process_changes_it() {
    let world = World::new();
    let token = world.add_tenant("acme");
    let gateways = [world.serve(), world.serve()];
    let [first, second] = gateways.each_ref().map(|gateway| gateway.client(&token));
    world.model.answers(|_| say("noted"));
    first.say("oats");
    second.say("hay");
    first.say("straw");
    assert_has(&world.model.sent(), &["oats", "hay", "straw"]);

    // The new session has as many entries as the one that `first` remembers.
    for text in ["/new", "bran", "salt", "water"] {
        second.say(text);
    }
    first.say("carrots");
    assert_has(&world.model.sent(), &["bran", "salt", "water", "carrots"]);
    assert_lacks(&world.model.sent(), "straw");

    damage_first_entry(&world);
    assert_eq!(first.say("apples"), "noted");
    assert_eq!(second.message("s", "apples").status, 503);
}
