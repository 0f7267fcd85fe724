//! Dev servers, in Codex's own shell and in the host's background.

use super::*;
use crate::background::{FETCH, SERVER, in_background};

#[test]
fn its_own_shell_serves_its_next_command_and_reaches_nothing_else() {
    let world = on_codex();
    let host = format!("echo >/dev/tcp/127.0.0.1/{}", world.model.address().port());
    let serve = uses("exec_command", json!({ "cmd": SERVER, "yield_time_ms": 250 }));
    world.play([serve, shell(&format!("{FETCH}; {host}")), say("done")]).answer();
    assert_has(&last_output(&world.model.last_request()), &["42 ponies", "Connection refused"]);
    wait_until(|| world.processes() == 0);
}

#[test]
fn a_background_server_outlasts_the_turn_and_its_own_shell_reaches_it() {
    let host = resident(on_codex());
    let step = |reply| {
        assert_eq!(host.play("go", [reply, say("done")])["text"], "done");
        last_output(&host.world.model.last_request())
    };
    let process =
        |action| uses("headstall.process", json!({ "action": action, "sessionId": "bg-1" }));
    assert_has(&step(uses("headstall.exec", in_background(SERVER))), &["bg-1"]);
    assert_has(&step(shell(FETCH)), &["42 ponies"]);
    assert_has(&step(process("poll")), &["listening", "still running"]);
    assert_has(&step(process("kill")), &["was killed"]);
    assert_has(&step(shell("cat </dev/tcp/127.0.0.1/3000")), &["Connection refused"]);
}

#[test]
fn a_stricter_policy_is_given_no_way_round_it() {
    for policy in [json!({ "sandbox": "read-only" }), json!({ "approvalPolicy": "untrusted" })] {
        let world = with_policy(on_codex(), policy);
        let (_, told) = step(&world, uses("headstall.exec", in_background("touch ran")));
        assert_has(&told, &["allows no background commands"]);
        assert_eq!(world.read("ran"), None);
    }
}

#[test]
fn a_command_on_the_same_loopback_gets_no_tunnel_without_the_token() {
    let world = on_codex();
    // The bridge is among those that listen.
    let connect = "for port in $(awk '$4 == \"0A\" { print substr($2, 10) }' /proc/net/tcp); do \
        exec 3<>/dev/tcp/127.0.0.1/$((16#$port)); \
        printf 'CONNECT granted.test:443 HTTP/1.1\\r\\nConnection: close\\r\\n\\r\\n' >&3; timeout 1 cat <&3; done";
    assert_has(&step(&world, shell(connect)).1, &["the token is wrong"]);
}
