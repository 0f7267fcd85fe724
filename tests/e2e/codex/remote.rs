//! A real app-server in a network namespace of its own, behind a proxy with TLS.

use std::fs;
use std::path::PathBuf;

use super::*;
use crate::outbound::{Service, certify_with_root};

const TOKEN: &str = "the-token-that-opens-the-server";
const CALLBACK_PORT: u16 = 7001;

struct Server {
    folder: PathBuf,
    proxy: Service,
    _way_back: Service,
    _namespace: Running,
}

impl Server {
    fn start(world: World) -> (World, Self) {
        let (folder, callback) = (world.root().join("far"), free_port().to_string());
        for inner in ["home", "work", "proxy"] {
            fs::create_dir_all(folder.join(inner)).unwrap();
        }
        fs::write(folder.join("token"), TOKEN).unwrap();
        certify_with_root(&folder.join("proxy"), "DNS:localhost");
        let script = format!(
            r#"node "$1" in 7000 & node "$1" {CALLBACK_PORT} out &
            HOME=$PWD/home "$2" app-server --disable plugins --disable apps -c analytics.enabled=false \
                --listen ws://127.0.0.1:7000 --ws-auth capability-token --ws-token-file "$PWD/token" 2>log &
            until (: </dev/tcp/127.0.0.1/7000 </dev/tcp/127.0.0.1/{CALLBACK_PORT}) 2>/dev/null && [[ -e in ]]; do sleep 0.05; done
            echo '{{"type":"ready"}}'; wait"#
        );
        let mut bwrap = world.program("bwrap");
        let path = format!("{}:{}", tools().join("bubblewrap/bin").display(), full_search_path());
        bwrap.args(["--dev-bind", "/", "/", "--proc", "/proc", "--unshare-net", "--unshare-pid"]);
        // Codex's sandbox leaves a `.git` in `/tmp` when it is killed, which other tests would find.
        bwrap.args(["--tmpfs", "/tmp"]);
        for kept in [&folder, checkout(), &tools()] {
            bwrap.arg("--bind").args([kept, kept]);
        }
        bwrap.args(["--die-with-parent", "bash", "-c", &script, "-"]);
        bwrap
            .arg(checkout().join("tests/counterparts/relay.js"))
            .arg(native_codex())
            .env("PATH", path);
        let mut namespace = Running::start(bwrap.current_dir(&folder));
        namespace.wait_for("ready");
        let server = Self {
            proxy: Service::start("relay.js", &["0", "../in", "tls"], &folder.join("proxy")),
            _way_back: Service::start("relay.js", &["out", &callback], &folder),
            _namespace: namespace,
            folder,
        };
        let settings = json!({
            "transport": "websocket",
            "url": format!("wss://localhost:{}", server.proxy.port),
            "authToken": TOKEN,
            "remoteWorkspaceRoot": server.folder.join("work"),
            "callbackListen": format!("127.0.0.1:{callback}"),
            "callbackUrl": format!("http://127.0.0.1:{CALLBACK_PORT}"),
        });
        (with_policy(world, settings), server)
    }

    fn turn(&self, world: &World, replies: impl IntoIterator<Item = Reply>) -> Running {
        world.model.will(replies);
        Running::start(world.turn("go").env("SSL_CERT_FILE", self.folder.join("proxy/ca.cert")))
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.folder.join("work").join(file)).ok()
    }

    /// Has the proxy `cut` its connections or `mute` them, for as long as `during` runs.
    fn with_fault<T>(&self, fault: &str, during: impl FnOnce() -> T) -> T {
        let file = self.folder.join("proxy").join(fault);
        fs::write(&file, "").unwrap();
        let outcome = during();
        fs::remove_file(file).unwrap();
        outcome
    }
}

#[test]
fn a_turn_runs_there_behind_the_hooks_and_its_thread_is_resumed() {
    let rules = json!([{ "tool": "exec", "match": "forbidden", "action": "deny", "reason": "hands off" }, { "tool": "write", "path": "secret*", "action": "deny" }]);
    let (world, server) =
        Server::start(on_codex().with_codex_at("/nowhere/codex").with_rules(rules));
    let steps = || {
        [
            shell("echo oats >>allowed"),
            shell("touch forbidden"),
            patch("*** Add File: secret\n+a"),
            patch("*** Add File: note\n+a"),
            say("done"),
        ]
    };
    let turn = server.turn(&world, steps()).finish();
    assert_eq!((turn.answer(), turn.notices()), ("done".into(), String::new()));
    turn.calls()[1].assert_refused(&["hands off"]);
    let made = ["allowed", "forbidden", "secret", "note"].map(|file| server.read(file));
    assert_eq!(made, [Some("oats\n".into()), None, None, Some("a\n".into())]);
    assert_eq!((world.read("allowed"), &turn.result()["usage"]["input"]), (None, &json!(500)));

    let first = thread(&world);
    server.turn(&world, [shell("touch forbidden"), say("done")]).finish().calls()[0]
        .assert_refused(&["hands off"]);
    assert_eq!(thread(&world), first);
    assert!(!world.has_stored(TOKEN));
    assert_eq!(world.shell(&format!("grep -rl {KEY} {:?} || true", server.folder)), "");
}

#[test]
fn a_lost_connection_or_an_unconfirmed_interrupt_repeats_nothing_and_unbinds_the_thread() {
    let (world, server) = Server::start(on_codex());
    for (fault, count) in [("cut", 1), ("mute", 2)] {
        let running = server.turn(&world, [shell("echo ran >>log; sleep 5"), say("late")]);
        wait_until(|| server.read("log").is_some_and(|log| log.lines().count() == count));
        let first = thread(&world);
        match fault {
            "cut" => server.with_fault(fault, || running.finish()).assert_failed(
                1,
                "program_failed",
                &["connection", "is lost"],
            ),
            _ => assert_eq!(
                server.with_fault(fault, || running.interrupt()).result()["status"],
                "interrupted"
            ),
        }
        let next = server.turn(&world, [say("afresh")]).finish();
        assert_eq!(next.answer(), "afresh");
        assert_has(&next.notices(), &["never said", &first]);
        assert_ne!(thread(&world), first);
        assert_eq!(server.read("log").unwrap().lines().count(), count);
    }
}

#[test]
fn no_turn_runs_with_a_wrong_token_an_unknown_certificate_or_no_way_back() {
    let (world, server) = Server::start(on_codex());
    world.run("go").assert_failed(1, "runtime_unavailable", &["certificate"]);
    let world = with_policy(world, json!({ "callbackUrl": "http://127.0.0.1:7002" }));
    server.turn(&world, []).finish().assert_failed(
        1,
        "runtime_unavailable",
        &["cannot reach Headstall at http://127.0.0.1:7002"],
    );
    let world = with_policy(world, json!({ "authToken": "wrong" }));
    server.turn(&world, []).finish().assert_failed(
        1,
        "runtime_unavailable",
        &["refuses the token"],
    );
    let world = with_policy(world, json!({ "url": "ws://codex.example" }));
    world.run("go").assert_failed(1, "invalid_config", &["appServer.url", "wss://"]);
    assert_eq!(world.model.count(), 0);
}

#[test]
fn an_address_alone_runs_nothing_here_and_status_and_doctor_name_the_server() {
    let url = format!("ws://127.0.0.1:{}", free_port());
    let world = with_policy(on_codex(), json!({ "url": url, "remoteWorkspaceRoot": "/srv/barn" }));
    world.run("go").assert_failed(1, "invalid_config", &["appServer.transport", "websocket"]);
    let world = with_policy(world, json!({ "transport": "websocket" }));
    assert_has(world.headstall(&["status"]).succeeded(), &["/srv/barn", "not jailed", &url]);
    assert_has(&world.headstall(&["doctor"]).stdout, &[&format!("{url} cannot be used")]);
}

#[test]
fn a_folder_that_the_server_lacks_is_named() {
    let (world, server) = Server::start(on_codex());
    let world = with_policy(world, json!({ "remoteWorkspaceRoot": "/srv/mistyped" }));
    let turn = server.turn(&world, [shell("pwd"), say("done")]).finish();
    turn.assert_failed(1, "invalid_config", &["remoteWorkspaceRoot", "/srv/mistyped"]);
    assert_eq!(world.model.count(), 0);
}

#[test]
fn a_server_is_one_tenants_and_everyone_else_gets_the_jail() {
    let (world, server) = Server::start(on_codex());
    let world = with_policy(world, json!({ "tenant": "acme" }));
    let gateway = world
        .serve_with(|command| command.env("SSL_CERT_FILE", server.folder.join("proxy/ca.cert")));
    let [acme, other] = ["acme", "other"].map(|name| gateway.client(&world.add_tenant(name)));
    for (client, query, name) in
        [(&acme, "", "own"), (&acme, "?user=first", "users"), (&other, "", "others")]
    {
        world.model.will([shell(&format!("touch {name}")), say("done")]);
        let result =
            client.send(&format!("POST /v1/sessions/s/messages{query}"), json!({ "text": "go" }));
        assert_eq!(result.ok()["text"], "done", "{}", result.text);
        assert_eq!(server.read(name).is_some(), name == "own");
    }
}
