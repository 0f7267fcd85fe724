//! The processor time and the memory of a tenant's commands, programs and file tools.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;

const LOOPS: usize = 4;

/// The field of a process's `stat` with this number, as `proc_pid_stat(5)` counts.
fn stat(process: &Path, number: usize) -> Option<String> {
    let line = fs::read_to_string(process.join("stat")).ok()?;
    line.rsplit_once(") ")?.1.split(' ').nth(number - 3).map(Into::into)
}

fn is_paused(process: &Path) -> bool {
    stat(process, 3).is_some_and(|state| state == "T")
}

/// Whether it or its cgroup runs only when nothing else wants the core.
fn gives_way(process: &Path) -> bool {
    let groups = fs::read_to_string(process.join("cgroup")).unwrap();
    let is_idle = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        fs::read_to_string(format!("/sys/fs/cgroup/{controllers}{group}/cpu.idle")).ok()
    };
    let is_sched_idle = stat(process, 41).is_some_and(|policy| policy == "5");
    is_sched_idle || groups.lines().filter_map(is_idle).any(|switch| switch == "1\n")
}

fn named(gateway: &Gateway, name: &str) -> Vec<PathBuf> {
    let is_it =
        |one: &PathBuf| fs::read_to_string(one.join("comm")).is_ok_and(|own| own.trim() == name);
    gateway.descendants().into_iter().filter(is_it).collect()
}

/// A quota holds from the tenant's next request.
fn set_quota(world: &World, client: &Client, quota: &str) {
    world.headstall(&["tenant", "quota", "acme", quota]).succeeded();
    client.get("/v1/tenant");
}

fn busy_loops_give_way_and_are_paused_past_their_quota(world: World) {
    let [acme, other] = ["acme", "other"].map(|name| world.add_tenant(name));
    let gateway = world.serve();
    let [acme, other] = [acme, other].map(|token| gateway.client(&token));
    let script = format!("for i in $(seq {LOOPS}); do setsid sha1sum /dev/zero & done; sleep 600");
    world.model.will([call("exec", json!({ "command": script }))]);
    let mut turn = acme.start("go");
    wait_until(|| named(&gateway, "sha1sum").len() == LOOPS);
    let loops = named(&gateway, "sha1sum");
    wait_until(|| loops.iter().all(|one| gives_way(one)));

    set_quota(&world, &acme, "commandCpuMsPerMinute=0");
    wait_until(|| loops.iter().all(|one| is_paused(one)));
    assert_eq!(tool(&world, &other, "exec", json!({ "command": "echo ran" })), "ran\n");
    set_quota(&world, &acme, "commandCpuMsPerMinute=default");
    wait_until(|| !loops.iter().any(|one| is_paused(one)));

    set_quota(&world, &acme, "commandCpuMsPerMinute=1");
    wait_until(|| loops.iter().all(|one| is_paused(one)));
    acme.call("POST /v1/sessions/s/interrupt").ok();
    assert_eq!(turn.wait_for("result")["status"], "interrupted");
    wait_until(|| gateway.descendants().is_empty());
}

#[test]
fn commands_are_held_back_with_the_cgroups_that_the_tests_user_has() {
    busy_loops_give_way_and_are_paused_past_their_quota(World::new());
}

#[test]
fn commands_are_held_back_without_cgroups() {
    busy_loops_give_way_and_are_paused_past_their_quota(World::unprivileged());
}

#[test]
fn a_command_that_times_out_while_it_is_paused_names_the_quota() {
    let world = World::new();
    let (gateway, [acme, _]) = limited(&world, "commandCpuMsPerMinute=1");
    let told = tool(&world, &acme, "exec", json!({ "command": "sha1sum /dev/zero", "timeout": 3 }));
    assert_has(&told, &["paused", "commandCpuMsPerMinute", "killed after"]);
    assert_has(&gateway.log(), &["commandCpuMsPerMinute"]);
}

#[test]
fn commands_that_are_too_short_for_any_sample_count_too() {
    let world = World::new();
    let (_gateway, [acme, _]) = limited(&world, "commandCpuMsPerMinute=1");
    tool(&world, &acme, "exec", json!({ "command": "true", "timeout": 5 }));
    let told = tool(&world, &acme, "exec", json!({ "command": "sleep 600", "timeout": 1 }));
    assert_has(&told, &["paused", "commandCpuMsPerMinute"]);
}

#[test]
fn grep_counts_against_the_quota_and_waits_for_it() {
    let world = World::new();
    let (_gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    tool(&world, &acme, "exec", json!({ "command": "seq 300000 | split -l 100" }));
    // This leaves nothing of what the command used.
    set_quota(&world, &acme, "commandCpuMsPerMinute=1000000000");
    tool(&world, &acme, "ls", json!({}));
    set_quota(&world, &acme, "commandCpuMsPerMinute=10");

    let search = json!({ "pattern": "^299999$" });
    world.model.will([call("grep", search.clone())]);
    let mut turn = acme.start("go");
    turn.wait_for("tool_call");
    for _ in 0..5 {
        tool(&world, &other, "grep", search.clone());
    }
    assert_eq!(acme.said_by("tool").len(), 2);
    world.model.will([say("done")]);
    set_quota(&world, &acme, "commandCpuMsPerMinute=default");
    assert_has(turn.wait_for("tool_result")["text"].as_str().unwrap(), &["299999"]);
}

#[test]
fn a_tenants_commands_share_one_quota_on_memory() {
    let world = World::new();
    let (_gateway, [acme, _]) = limited(&world, "commandMemoryMib=64");
    let hold = "for i in 1 2 3 4; do (head -c 30M /dev/zero; sleep 600) | tail & done; wait";
    assert_has(&tool(&world, &acme, "exec", json!({ "command": hold })), &["commandMemoryMib"]);
}

#[test]
fn an_mcp_server_ends_with_a_session_that_cannot_go_on_and_when_it_is_idle() {
    let server = json!({ "command": npm_program("mcp-server-everything"), "args": ["stdio"] });
    let world = echoing(World::new()).with(json!({ "mcp": { "servers": { "all": server } } }));
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let ask = |client: &Client, user: Option<&str>| {
        let messages = json!([{ "role": "user", "content": "go" }]);
        let body = json!({ "model": "headstall", "user": user, "messages": messages });
        client.send("POST /v1/chat/completions", body).ok();
        assert_has(&world.model.last_body(), &["all__echo"]);
    };
    for _ in 0..3 {
        ask(&acme, None);
    }
    wait_until(|| gateway.descendants().is_empty());
    ask(&acme, Some("s"));
    assert!(!gateway.descendants().is_empty());

    let world = world.with_limit("programIdleMs", 100);
    let gateway = world.serve();
    gateway.client(&acme.token).say("go");
    wait_until(|| gateway.descendants().is_empty());
}
