//! JavaScript with packages from npm, the web's globals and async handlers.

use super::*;

#[test]
fn ten_packages_and_the_webs_globals_run_in_a_tool() {
    let world = with_packages(World::new());
    new_script(&world, "tool", "packages.ts");
    shell(&world, "printf '[grants]\\nhosts = [\"barn.test\"]' >>mine/plugin.toml").succeeded();
    let (plugin, origin) = (built(&world, "mine"), format!("http://{}", world.site.address()));
    let world = world
        .with_plugin(&plugin)
        .with_entry("mine", json!({ "origins": { "barn.test": origin } }));
    world.site.answers(|request| match request.as_str() {
        Some("/slow") => Reply::Stalled(Vec::new()),
        _ => Reply::status(200, json!({ "got": request })),
    });
    let globals = json!({
        "order": ["early", "late"],
        "url": "https://barn.test/x/b?q=%C3%A9",
        "text": "é🐴",
        "clone": [[1, "1970-01-01T00:00:00.000Z"]],
        "form": true,
        "path": "b",
        "base64": "aGF5",
    });
    let cases = [
        ("cheerio", json!("oats & bran")),
        ("date-fns", json!("Monday 4 January")),
        ("diff", json!("-hay\n+oats\n")),
        ("js-yaml", json!({ "feed": ["hay", 2] })),
        ("ky", json!({ "got": { "kilos": 2 } })),
        ("lodash", json!({ "1": [1.2, 1.4], "2": [2.1] })),
        ("marked", json!("<p><em>oats</em></p>\n")),
        ("semver", json!("1.9.1")),
        ("zod", json!("Invalid URL")),
        ("globals", globals),
        ("many", json!("all sent")),
    ];
    let using = |name: &str| ("use", json!({ "name": name }));
    let results = world.calls(cases.each_ref().map(|(name, _)| using(name)));
    for ((name, expected), result) in cases.iter().zip(results) {
        assert_eq!(result.output(), expected.to_string(), "{name}");
    }

    let [first, second, ungranted, slow, mistake] =
        world.calls(["uuid", "uuid", "ungranted", "slow", "mistake"].map(using));
    let [first, second] =
        [first, second].map(|one| serde_json::from_str::<[Value; 3]>(one.output()).unwrap());
    assert!(first.iter().zip(&second).all(|(one, other)| one != other), "{first:?}");
    assert_has(ungranted.output(), &["denied", "elsewhere.test", "under [grants]"]);
    assert_has(slow.output(), &["TimeoutError"]);
    let source = world.read("mine/plugin.ts").unwrap();
    let line = source.lines().position(|line| line.contains("stall.feed.oats")).unwrap() + 1;
    mistake.assert_refused(&["TypeError", "oats", &format!("(plugin.ts:{line})")]);

    let logged = world.play([call("use", json!({ "name": "globals" })), say("done")]);
    assert_has(&logged.log_of("mine").concat(), &[r#"fed {\"kilos\":2}"#]);
}

#[test]
fn a_gate_may_be_async_and_gets_no_polyfill_that_it_does_not_use() {
    let world = with_packages(World::new());
    let gate = r#"export const toolHooks = { async beforeToolCall(_scope, call) {
        await new Promise((resolve) => setTimeout(resolve, 1));
        if (call.arguments.includes("fail")) throw new Error("no luck");
        if (call.arguments.includes("odd")) return { tag: "block", val: {} };
        return call.arguments.includes("rm") ? { tag: "block", val: "later" } : { tag: "pass" };
    } };"#;
    new_script(&world, "hook", gate);
    let plugin = built(&world, "mine");
    assert!(plugin.len() < 2 << 20, "{}", plugin.len());
    let is_stale = || {
        world.model.will([say("Yes.")]);
        world.headstall(&["run", "--plugin", "mine", "go"]).stderr.contains("changed since")
    };
    assert!(!is_stale());
    world.write("mine/plugin.ts", gate);
    assert!(is_stale());
    let bundle = world.read("mine/.headstall/js/bundle.js").unwrap();
    assert!(bundle.contains("setInterval") && !bundle.contains("ReadableStream"));
    let world = world.with_plugin(&plugin);
    world.exec("rm a").assert_refused(&["later"]);
    world.exec("fail").assert_refused(&["no luck (plugin.ts:3)"]);
    world.exec("odd").assert_refused(&["toolHooks.beforeToolCall().val must be a string"]);
    assert_eq!(world.exec("echo a").output(), "a\n");
}

#[test]
fn a_mistake_fails_the_build_by_its_name() {
    let world = with_packages(World::new());
    let gate = "export const toolHooks = { beforeToolCall: () => use() };";
    new_script(&world, "hook", "");
    for (code, says) in [
        (
            "import { readFileSync as use } from 'node:fs';",
            &["plugin.ts imports `node:fs`", "only Node.js"][..],
        ),
        ("import use from '@no/such/thing';", &["`npm install @no/such`"]),
        ("import { wirte as use } from 'headstall:agent/log@1.0.0';", &["wirte", "plugin.ts:1"]),
        ("\nconst use = crypto.randomUUID();", &["top of a module", "plugin.ts:2"]),
        ("export const toolHooks = { beforeToolCal() {} }; //", &["`toolHooks.beforeToolCall`"]),
        ("export const toolhooks = { beforeToolCall() {} }; //", &["`toolHooks.beforeToolCall`"]),
    ] {
        world.write("mine/plugin.ts", format!("{code} {gate}"));
        shell(&world, "headstall plugin build mine").assert_refused(1, says);
    }
}

#[test]
fn a_providers_own_client_runs_on_the_hosts_key_hooks_and_ledger() {
    let author = with_packages(World::new());
    new_script(&author, "harness", "own-client.ts");
    let plugin = built(&author, "mine");
    let on = |api: Api| {
        let world =
            World::new().with_api(api).with_provider(json!({ "apiKey": "sk-the-real-key" }));
        world
            .with_plugin(&plugin)
            .on_runtime("mine")
            .with_defaults(json!({ "systemPrompt": "Mind the gate." }))
    };

    let world = on(Api::Chat)
        .with_rules(json!([{ "command": ["rm"], "action": "deny", "reason": "no deletes" }]))
        .with_hooks("watcher", "llm_input llm_output", "conversation", json!({ "act": "pass" }));
    let turn = world.play([call("exec", json!({ "command": "rm a" })), say("I may not.")]);
    assert_eq!((&*turn.answer(), &turn.result()["usage"]["input"]), ("I may not.", &json!(200)));
    assert_eq!(world.model.last_header("authorization").unwrap(), "Bearer sk-the-real-key");
    assert_has(&world.model.sent(), &["no deletes", "Mind the gate."]);
    assert_has(&turn.log_of("watcher").concat(), &["llm_input", "llm_output", "I may not."]);
    assert_eq!(world.sql("SELECT model FROM ledger"), ["local/m"; 2]);
    for (body, says) in [
        (json!({ "model": "other", "stream": true }), "may not use `other`"),
        (json!({ "model": "m" }), "not streamed"),
        (
            json!({ "model": "m", "stream": true, "tools": [{ "type": "web_search" }] }),
            "web_search",
        ),
    ] {
        assert_has(
            &world.run(&json!(["/chat/completions", body]).to_string()).answer(),
            &["400 ", says],
        );
    }
    assert_has(&world.run(r#"["/files", {}]"#).answer(), &["400 ", "no such route"]);
    assert_eq!(world.model.count(), 2);

    for (api, route, key) in
        [(Api::Responses, "/responses", "instructions"), (Api::Anthropic, "/messages", "system")]
    {
        let world = on(api);
        world.model.will([say("hi")]);
        let body = json!({ "model": "m", "stream": true, key: "Be brief." });
        assert_has(&world.run(&json!([route, body]).to_string()).answer(), &["200 ", "data: "]);
        assert_has(&world.model.last_request()[key].to_string(), &["Mind the gate.", "Be brief."]);
    }
}

#[test]
fn dev_builds_and_tests_again_after_each_change_with_the_log_in_view() {
    let world = with_packages(World::new());
    shell(&world, "headstall plugin new mine --lang js").succeeded();
    let mut command = world.command(&["plugin", "dev", "mine"]);
    command.env("PATH", full_search_path()).env_remove("HEADSTALL_LOG");
    let mut terminal = Terminal::start(command);
    terminal.wait_for("1 passed");
    terminal.wait_for("Waiting for a change");
    let source = world.read("mine/plugin.js").unwrap();
    world.write("mine/plugin.js", "export const toolHooks = {");
    terminal.wait_for_nth(2, "Waiting for a change");
    terminal.wait_for("plugin.js:1");
    world.write(
        "mine/plugin.js",
        source.replace("const { command }", "console.log('looking'); const { command }"),
    );
    terminal.wait_for("looking");
    terminal.wait_for_nth(2, "1 passed");
}
