//! The `program` import, on a harness that drives `sh`.

use sha2::{Digest, Sha256};

use crate::support::*;

fn with_shell() -> World {
    World::new()
        .with_harness("baler", "[programs.sh]")
        .with_defaults(json!({ "agentRuntime": { "id": "baler" } }))
}

#[test]
fn a_program_needs_its_section_and_a_stranger_needs_the_jail() {
    let unlisted = World::new().on_test_harness();
    unlisted.run("sh keep: echo hi").assert_failed(1, "denied", &["add [programs.sh]"]);
    let unjailed =
        with_shell().with(json!({ "programs": { "bwrap": { "command": "/nonexistent/bwrap" } } }));
    unjailed.run("sh keep: echo hi").assert_failed(
        1,
        "runtime_unavailable",
        &["bubblewrap", "acceptDigest"],
    );
}

#[test]
fn a_program_that_an_agent_could_replace_is_not_started() {
    for path in ["work/copy", "work/link", "outside"] {
        let world = with_shell();
        world.shell("cp /bin/sh copy; ln -s /bin/sh link; ln -s $PWD/copy ../outside");
        let programs = json!({ "programs": { "sh": { "command": world.root().join(path) } } });
        let turn = world.with(programs).run("sh keep: echo hi");
        turn.assert_failed(1, "runtime_unavailable", &["lies in the workspace"]);
    }
}

#[test]
fn a_child_lasts_only_if_it_is_kept_and_its_harness_does_not_trap() {
    let resident = Resident::new(with_shell());
    let turns = [("keep", true), ("drop", false), ("keep", true)];
    for (act, is_new) in turns {
        assert_eq!(
            resident.play(&format!("sh {act}: echo hi"), [])["text"],
            format!("hi new={is_new}")
        );
    }
    assert_eq!(resident.play("sh trap: echo hi", [])["error"]["code"], "plugin_trapped");
    assert_eq!(resident.play("sh keep: echo hi", [])["text"], "hi new=true");
}

#[test]
fn the_relay_needs_the_token_and_a_turn() {
    let resident = Resident::new(with_shell());
    let said = |line: &str| resident.play(&format!("sh keep: {line}"), [])["text"].to_string();
    let relay = "/run/headstall helper relay 2>&1";
    assert_has(&said(&format!("echo oats | {relay}")), &["oats!"]);
    assert_has(&said(&format!("echo oats | HEADSTALL_TOKEN=x {relay}")), &["the token is wrong"]);

    said(&format!(
        "echo later; until [ -e go ]; do sleep 0.01; done; echo oats | {relay} | cat >out"
    ));
    resident.world.write("go", "");
    wait_until(|| resident.world.read("out").is_some_and(|out| out.contains("no turn is running")));
}

#[test]
fn a_program_that_does_not_read_cannot_be_sent_lines_without_end() {
    let world = with_shell().with_limit("programLineMib", 1);
    world.run("sh flood: echo hi; sleep 600").assert_failed(
        1,
        "limit_exceeded",
        &["programLineMib"],
    );
}

#[test]
fn a_program_that_renews_its_own_login_has_it_and_a_tunnel_to_its_own_host_alone() {
    let manifest = "[programs.sh.login]\nprovider = 'local'\narguments = []\nfile = 'auth'\n\
        base_url = 'https://app.test/v1'\nhosts = ['auth.test']\n[grants]\nmodel = true";
    let world = World::new().with_harness("baler", manifest).on_runtime("baler");
    let origins = json!({ "app.test": format!("http://{}", world.model.address()), "auth.test": world.site.url() });
    let digest =
        hex::encode(Sha256::digest(std::fs::read(world.root().join("plugin0.wasm")).unwrap()));
    let world = world.with_entry(
        "baler",
        json!({ "origins": origins, "acceptDigest": format!("sha256:{digest}") }),
    );
    std::fs::write(world.root().join("auth"), "its-own-token").unwrap();
    world.headstall(&["login", "local", "--reuse"]).succeeded();

    let send = |request: &str| {
        let script = format!(
            "exec 3<>/dev/tcp/127.0.0.1/${{HEADSTALL_BRIDGE##*:}}; printf \"{request}\" >&3; head -1 <&3"
        );
        world.run(&format!("sh drop: bash -c '{script}'")).answer()
    };
    let connect = |host: &str| send(&format!("CONNECT {host} HTTP/1.1\\r\\n\\r\\n"));
    assert_has(&connect(&world.site.address().to_string()), &["403"]);
    assert_has(&connect("auth.test:443"), &["200"]);

    let body = r#"{\"model\":\"m\",\"stream\":true}"#;
    world.model.will([Reply::status(401, "expired")]);
    let status = send(&format!(
        "POST /model/chat/completions HTTP/1.1\\r\\nhost: a\\r\\nx-headstall-token: $HEADSTALL_TOKEN\\r\\n\
         authorization: Bearer $(cat ~/auth)\\r\\ncontent-length: 27\\r\\n\\r\\n{body}"
    ));
    assert_has(&status, &["401"]);
    assert_eq!(world.model.last_header("authorization").unwrap(), "Bearer its-own-token");
}
