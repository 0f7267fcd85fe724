//! Plugins' tools, and the `state`, `history` and `http` imports that they try.

use crate::support::*;

fn probing(grants: &str) -> World {
    World::new().with_hook("a", &format!("[tools]\n[grants]\n{grants}"), json!({ "act": "pass" }))
}

fn probe(world: &World, act: &str, with: &str) -> Called {
    world.call("probe", json!({ "act": act, "with": with }))
}

/// The plugin may reach `barn.test`, with its secret, and `field.test`. Both are the scripted server.
fn online() -> World {
    let grants = "hosts = ['*.test']\n\
                  [secrets.key]\nhosts = ['barn.test']\nheader = 'x-key'\nprefix = 'Key '";
    let world = probing(grants);
    let origin = format!("http://{}", world.site.address());
    let origins = json!({ "barn.test": origin, "field.test": origin });
    world.with_entry("a", json!({ "secrets": { "key": "the-barn-key" }, "origins": origins }))
}

fn redirect(to: &str) -> Reply {
    Reply::Status { status: 302, headers: vec![("location", to.into())], body: String::new() }
}

#[test]
fn a_plugins_tool_passes_the_schema_the_hooks_and_the_agents_lists() {
    let world =
        probing("").with_rules(json!([{ "tool": "probe", "match": "spin", "action": "deny" }]));
    world.call("probe", json!({ "act": 5 })).assert_refused(&["arguments for `probe` are wrong"]);
    probe(&world, "spin", "").assert_refused(&["Blocked by tool-policy"]);
    let world = world.with_defaults(json!({ "tools": { "deny": ["group:plugins"] } }));
    probe(&world, "ramble", "").assert_refused(&["There is no tool `probe`"]);
}

#[test]
fn a_tool_that_panics_spins_or_rambles_harms_only_its_own_result() {
    let world = probing("");
    probe(&world, "dance", "").assert_refused(&["panicked: no act is called dance"]);
    assert!(probe(&world, "ramble", "").output().ends_with("x[997376 more bytes are not shown]"));
    probe(&world.with_limit("toolTimeoutMs", 50), "spin", "").assert_refused(&["toolTimeoutMs"]);
}

#[test]
fn a_tools_file_is_delivered_under_a_harmless_name() {
    let turn = probing("")
        .play([call("probe", json!({ "act": "file", "with": "../../x\n.txt" })), say("here")]);
    assert_eq!(turn.result()["files"][0]["name"], "x_.txt");
}

#[test]
fn a_clash_of_names_is_reported_and_the_first_keeps_the_name() {
    let world = probing("state = true").with_hook("b", "[tools]", json!({ "act": "pass" }));
    let turn = world.play([call("probe", json!({ "act": "count" })), say("done")]);
    turn.calls()[0].output();
    let clash = "the tool `probe` of plugin `b`, since plugin `a` has one of that name";
    assert_has(&turn.notices(), &[clash]);
    assert_has(&world.headstall(&["doctor"]).stdout, &[clash]);
}

#[test]
fn each_denial_gives_the_line_that_makes_the_call_work() {
    for (act, with) in [("count", ""), ("history", ""), ("fetch", "https://barn.test/")] {
        let denied = probe(&probing(""), act, with).text;
        let world = probing(denied.split_once("add `").unwrap().1.split('`').next().unwrap());
        world.site.will([Reply::status(200, "oats")]);
        let origins = json!({ "barn.test": format!("http://{}", world.site.address()) });
        probe(&world.with_entry("a", json!({ "origins": origins })), act, with).output();
    }
}

#[test]
fn state_lasts_as_long_as_its_session_or_its_tenant_and_has_a_quota() {
    let world = probing("state = true").with_limit("pluginStateMib", 1);
    probe(&world, "count", "");
    assert_eq!(probe(&world, "count", "").output(), r#"2 of 2 in ["count"]"#);
    probe(&world, "hoard", "").assert_refused(&["pluginStateMib"]);
    world.run("/new").answer();
    assert_has(probe(&world, "count", "").output(), &["1 of 3"]);

    world.model.will([call("probe", json!({ "act": "count" })), say("done")]);
    let other = Running::start(world.turn("go").args(["--tenant", "other"])).finish();
    assert_has(other.calls()[0].output(), &["1 of 1"]);
}

#[test]
fn a_secret_goes_only_to_its_own_host_and_never_comes_back() {
    let world = online();
    world.site.will([Reply::status(200, "you sent the-barn-key")]);
    assert_eq!(probe(&world, "fetch", "https://barn.test/").output(), "you sent [key withheld]");
    assert_eq!(world.site.last_header("x-key").unwrap(), "Key the-barn-key");

    world.site.will([redirect("https://field.test/"), Reply::status(200, "moved")]);
    assert_eq!(probe(&world, "fetch", "https://barn.test/").output(), "moved");
    assert_eq!(world.site.last_header("x-key"), None);
}

#[test]
fn a_request_stays_within_the_grant_and_the_limits() {
    let world = online().with_limit("pluginHttpMib", 1);
    let own_server = format!("https://{}/", world.site.address());
    for url in ["http://barn.test/", "https://barn.test:444/", "https://x.test@other/", &own_server]
    {
        probe(&world, "fetch", url).assert_refused(&["may only use HTTPS to its hosts"]);
    }
    assert!(world.site.requests().is_empty());
    for (reply, says) in [
        (redirect(&own_server), "may only use HTTPS"),
        (redirect("/again"), "redirected over 5 times"),
        (Reply::status(200, "x".repeat(2 << 20)), "pluginHttpMib"),
    ] {
        world.site.will(vec![reply; 6]);
        probe(&world, "fetch", "https://barn.test/").assert_refused(&[says]);
    }
}

#[test]
fn a_manifest_cannot_grant_itself_a_private_address() {
    let world = World::new();
    let hosts =
        ["127.0.0.1", "localhost"].map(|host| format!("{host}:{}", world.site.address().port()));
    let world = world.with_hook("a", &format!("[tools]\n[grants]\nhosts = {hosts:?}"), json!({}));
    for host in hosts {
        probe(&world, "fetch", &format!("https://{host}/")).assert_refused(&["private address"]);
    }
}
