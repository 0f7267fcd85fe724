//! A developer's first task from end to end, for a user who is not root.

use crate::background::in_background;
use crate::egress::with_registry;
use crate::support::*;

const PACKAGE: &str = r#"{ "scripts": { "test": "node --test", "dev": "node server.js" } }"#;
const SERVER: &str = "require('http').createServer((_, reply) => reply.end(require('oats')))
    .listen(3000, () => console.log('listening'));\n";
const TEST: &str =
    "require('node:test')('feed', () => require('assert').match(require('oats'), /bag/));\n";

/// How a runtime's model runs a command, and how it calls one of the host's tools.
struct Calls {
    shell: fn(&str) -> Reply,
    host_tool: fn(&str, Value) -> Reply,
}

fn install_test_serve_commit_and_undo(world: World, Calls { shell, host_tool }: Calls) {
    let (world, _registry) = with_registry(world, "https");
    world.write("../.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n");
    world.write(".gitignore", "node_modules\n");
    world.write("package.json", PACKAGE);
    world.write("server.js", SERVER);
    world.write("feed.test.js", TEST);
    world.shell("git init -qb main; git add .; git commit -qm 'Start a shop'");

    let turn = world.play([
        shell("npm install --no-audit --no-fund --no-update-notifier oats"),
        shell("npm test"),
        host_tool("exec", in_background("npm run dev")),
        shell("curl -s --retry 30 --retry-delay 1 --retry-connrefused localhost:3000"),
        host_tool("process", json!({ "action": "poll", "sessionId": "bg-1" })),
        host_tool("process", json!({ "action": "kill", "sessionId": "bg-1" })),
        shell("git add . && git commit -m 'Sell oats'"),
        say("done"),
    ]);
    assert_eq!(turn.answer(), "done");
    let expected =
        ["added 1 package", "pass 1", "bg-1", "a bag of oats", "listening", "killed", "2 files"];
    assert_eq!(turn.calls().len(), expected.len());
    for (call, says) in turn.calls().iter().zip(expected) {
        assert_has(call.output(), &[says]);
    }
    let state = "git log --format='%an: %s'; git status --porcelain";
    let committed = "Tester: Sell oats\nTester: Start a shop";
    assert_eq!(world.shell(state), committed);

    let change = "sed -i s/3000/8080/ server.js; rm feed.test.js; echo hay >notes";
    world.play([shell(change), say("done")]).answer();
    assert_has(&world.run("/diff").answer(), &["+    .listen(8080", "feed.test.js", "+hay"]);
    assert_has(&world.run("/undo").answer(), &["server.js", "feed.test.js", "notes"]);
    assert_eq!(world.shell(state), committed);
}

#[test]
fn on_pi() {
    let shell = |command: &str| call("exec", json!({ "command": command }));
    install_test_serve_commit_and_undo(World::unprivileged(), Calls { shell, host_tool: call });
}

#[test]
fn on_codex() {
    let world = World::unprivileged().on_codex();
    let calls = Calls {
        shell: |command| call("exec_command", json!({ "cmd": command, "yield_time_ms": 30_000 })),
        host_tool: |name, arguments| crate::codex::uses(&format!("headstall.{name}"), arguments),
    };
    install_test_serve_commit_and_undo(world, calls);
}
