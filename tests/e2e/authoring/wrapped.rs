//! `plugin wrap`, on pi's own example extensions and on a plugin of OpenClaw's, as npm has them.

use super::*;
use crate::codex;

const EXAMPLES: &str = "../node_modules/@earendil-works/pi-coding-agent/examples/extensions";

/// A world, and how its model runs a command, writes a file and calls a dynamic tool.
struct Runtime {
    world: World,
    shell: fn(&str) -> Reply,
    write: fn(&str) -> Reply,
    tool: fn(&str, Value) -> Reply,
}

impl Runtime {
    /// Returns what the model was then sent.
    #[track_caller]
    fn step(&self, reply: Reply) -> String {
        assert_eq!(self.world.play([reply, say("done")]).answer(), "done");
        self.world.model.sent()
    }

    fn request(&self) -> String {
        self.world.play([say("done")]).answer();
        self.world.model.sent()
    }
}

fn wrap(file: &str) -> Vec<u8> {
    let world = with_packages(World::new());
    let wrapped = shell(&world, &format!("headstall plugin wrap {file}"));
    built(&world, wrapped.succeeded().lines().last().unwrap())
}

fn on_pi_and_codex(file: &str) -> [Runtime; 2] {
    let plugin = wrap(file);
    let pi = Runtime {
        world: World::new().with_plugin(&plugin),
        shell: |command| call("exec", json!({ "command": command })),
        write: |path| call("write", json!({ "path": path, "content": "oats" })),
        tool: call,
    };
    let codex = Runtime {
        world: codex::on_codex().with_plugin(&plugin),
        shell: codex::shell,
        write: |path| codex::patch(&format!("*** Add File: {path}\n+oats")),
        tool: |name, arguments| codex::uses(&format!("headstall.{name}"), arguments),
    };
    [pi, codex]
}

fn example(name: &str) -> [Runtime; 2] {
    on_pi_and_codex(&format!("{EXAMPLES}/{name}.ts"))
}

/// Runs `prompt`, and answers each of its questions from elsewhere. Returns those too.
fn answering(world: &World, prompt: &str, answers: &[&str]) -> (Finished, String) {
    let mut turn = Running::start(world.turn(prompt).arg("--await-answers"));
    let asked = answers.iter().map(|answer| {
        let question = turn.wait_for("question");
        world
            .headstall(&["questions", "answer", question["id"].as_str().unwrap(), answer])
            .succeeded();
        question.to_string()
    });
    let asked = asked.collect();
    (turn.finish(), asked)
}

#[test]
fn permission_gate_asks_before_a_dangerous_command() {
    for Runtime { world, shell, .. } in example("permission-gate") {
        for (answer, stays) in [("deny", true), ("allow-once", false)] {
            world.write("build/out", "");
            world.model.will([shell("touch safe"), shell("rm -r build"), say("done")]);
            let (turn, asked) = answering(&world, "go", &[answer]);
            assert_has(&asked, &["\"approval\"", "Dangerous command", "rm -r build"]);
            assert_eq!((&*turn.answer(), world.read("build/out").is_some()), ("done", stays));
        }
        assert!(world.read("safe").is_some());
    }
}

#[test]
fn protected_paths_blocks_a_write() {
    for runtime in example("protected-paths") {
        assert_has(&runtime.step((runtime.write)(".env.local")), &["is protected"]);
        runtime.step((runtime.write)("notes"));
        assert_eq!(
            [".env.local", "notes"].map(|path| runtime.world.read(path).is_some()),
            [false, true]
        );
    }
}

#[test]
fn hello_greets() {
    for runtime in example("hello") {
        assert_has(
            &runtime.step((runtime.tool)("hello", json!({ "name": "Clover" }))),
            &["Hello, Clover!"],
        );
    }
}

#[test]
fn with_deps_uses_its_own_package() {
    for runtime in example("with-deps/index") {
        let parse = |duration| {
            runtime.step((runtime.tool)("parse_duration", json!({ "duration": duration })))
        };
        assert_has(&parse("2 days"), &["2 days = 172800000 milliseconds"]);
        assert_has(&parse("soon"), &["Invalid duration", "(index.ts:"]);
    }
}

#[test]
fn pirate_keeps_its_switch_for_the_session() {
    for runtime in example("pirate") {
        assert_lacks(&runtime.request(), "PIRATE MODE");
        assert_eq!(runtime.world.run("/pirate").answer(), "Arrr! Pirate mode enabled!");
        assert_has(&runtime.request(), &["PIRATE MODE"]);
        assert_eq!(runtime.world.run("/pirate").answer(), "Pirate mode disabled");
        runtime.world.run("/pirate").answer();
        runtime.world.run("/new").answer();
        assert_lacks(&runtime.request(), "PIRATE MODE");
    }
}

#[test]
fn todo_keeps_its_list() {
    for runtime in example("todo") {
        let todo = |arguments| runtime.step((runtime.tool)("todo", arguments));
        todo(json!({ "action": "add", "text": "hay" }));
        todo(json!({ "action": "add", "text": "oats" }));
        todo(json!({ "action": "toggle", "id": 1 }));
        assert_has(&todo(json!({ "action": "list" })), &[r"[x] #1: hay\n[ ] #2: oats"]);
    }
}

#[test]
fn prompt_customizer_adds_its_guidance() {
    for runtime in example("prompt-customizer") {
        assert_has(&runtime.request(), &["Use `bash` for file operations"]);
    }
}

#[test]
fn openclaws_avatar_tells_its_relay_of_each_step() {
    for runtime in on_pi_and_codex("../node_modules/@projectavatar/openclaw-avatar/src/index.ts") {
        let origins =
            json!({ "relay.projectavatar.io": format!("http://{}", runtime.world.site.address()) });
        let world = runtime.world.with_entry("openclaw-avatar", json!({ "origins": origins }));
        let runtime = Runtime { world, ..runtime };
        let site = &runtime.world.site;
        site.answers(|_| Reply::status(200, "{}"));
        assert_has(
            &runtime.step((runtime.shell)("true")),
            &["Call avatar_signal before each reply"],
        );
        let pushed = site.requests();
        assert_eq!(
            [&pushed[0]["emotions"]["interest"], &pushed[0]["sessionId"]],
            ["medium", "agent:main:s"]
        );
        // It sends this only if it remembers that the avatar was not idle.
        runtime.world.run("/new").answer();
        assert_eq!(
            (site.count(), &site.last_request()["action"]),
            (pushed.len() + 1, &json!("idle"))
        );
    }
}

#[test]
fn dialogs_become_questions_and_nothing_before_one_happens_twice() {
    let plugin = wrap(checkout().join("tests/e2e/authoring/js/stable.ts").to_str().unwrap());
    let world = World::new().with_plugin(&plugin);
    let origins = json!({ "barn.test": format!("http://{}", world.site.address()) });
    let world = world.with_entry("stable", json!({ "origins": origins }));
    world.site.answers(|_| Reply::status(200, "open"));
    let (fed, asked) = answering(&world, "/feed Clover", &["hay", "2 kilos"]);
    assert_has(&asked, &["stable: Which feed?", "\"Oats\",\"Hay\"", "stable: How much?"]);
    assert_eq!((&*fed.answer(), world.site.count()), ("Meal 1.", 1));
    assert_eq!(answering(&world, "/feed Clover", &["Oats", "1 kilo"]).0.answer(), "Meal 2.");

    world.model.will([call("meals", json!({})), say("done")]);
    let (turn, _) = answering(&world, "go", &["Yes"]);
    assert_eq!(turn.calls()[0].output(), "1 start; Clover: 2 kilos of Hay,1 kilo of Oats");
    assert_eq!(world.call("meals", json!({})).output(), "private");
    world.run("/muck").assert_failed(2, "invalid_input", &["cannot serve `pi.exec` (stable.ts:"]);
}

#[test]
fn a_gate_of_openclaws_blocks_asks_and_rewrites() {
    let world = with_packages(World::new());
    let source = r#"import { definePluginEntry } from "openclaw/plugin-sdk/plugin-entry";
        const guard = (host) => host.on("before_tool_call", ({ params: { command } }) => ({
            [host.pluginConfig.word]: { block: true, blockReason: "prickly" },
            [host.pluginConfig.barn.word]: { block: true, blockReason: host.id },
            ask: { requireApproval: { title: "Gate", description: "mind it" } },
            hay: { params: { command: "echo oats" } },
        })[command], { matcher: ["exec"] });
        export default definePluginEntry({ id: "guard", register(api) {
            guard(api);
            api.on("message_sending", ({ content }) => ({ content: content.replace("hay", "bran") }));
        } });"#;
    world.write("guard.js", source);
    let word = json!({ "word": { "default": "nettle" } });
    let settings = json!({ "word": word["word"], "barn": { "default": {}, "properties": word } });
    let manifest = json!({ "id": "barn-guard", "configSchema": { "properties": settings } });
    world.write("openclaw.plugin.json", manifest.to_string());
    shell(&world, "headstall plugin wrap guard.js").succeeded();
    let plugin = built(&world, "guard");
    world.write(
        "guard.js",
        source.replace("guard(api);", "guard(api); api.on('before_agent_run', () => {});"),
    );
    shell(&world, "headstall plugin build guard")
        .assert_refused(1, &["now needs [hooks.before_agent_run]"]);

    let world = world.with_plugin(&plugin).with_settings("guard", json!({ "word": "thistle" }));
    world.exec("thistle").assert_refused(&["prickly"]);
    world.exec("nettle").assert_refused(&["barn-guard"]);
    world.exec("ask").assert_refused(&["needs approval", "Gate: mind it"]);
    assert_eq!(world.exec("hay").output(), "oats\n");
    assert_eq!(world.play([say("more hay")]).answer(), "more bran");
}

#[test]
fn what_cannot_be_served_is_named_and_half_a_gate_is_refused() {
    let world = with_packages(World::new());
    let wrapping = |file: &str| shell(&world, &format!("headstall plugin wrap {file}"));
    let partial = wrapping(&format!("{EXAMPLES}/claude-rules.ts"));
    assert_eq!(partial.succeeded(), "claude-rules");
    assert_has(&partial.stderr, &["ctx.cwd (claude-rules.ts:", "node:fs"]);

    let gate =
        "export default (x) => x.on('tool_call', async () => ({ block: await x.exec('git') }));";
    world.write("asks-git.ts", gate);
    world.write("unnamed.ts", "export default (pi) => pi.on(name, () => {});");
    for (file, says) in [
        ("asks-git.ts".into(), "pi.exec (asks-git.ts:1)"),
        ("unnamed.ts".into(), "not written out"),
        (format!("{EXAMPLES}/dirty-repo-guard.ts"), "session_before_switch"),
        (format!("{EXAMPLES}/tool-override.ts"), "in place of a built-in one"),
        (format!("{EXAMPLES}/plan-mode/index.ts"), "pi.setActiveTools"),
    ] {
        wrapping(&file).assert_refused(2, &["only in part", says]);
    }
    wrapping(&format!("{EXAMPLES}/model-status.ts"))
        .assert_refused(2, &["no hook, tool or command", "model_select"]);
    wrapping("nothing.ts").assert_refused(2, &["is no file"]);
    assert_eq!(world.shell("ls -d */"), "claude-rules/");
}
