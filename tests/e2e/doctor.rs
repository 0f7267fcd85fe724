//! `headstall doctor`, and what `--fix` may and may not change.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// The messages of the findings that have this severity.
fn findings(world: &World, flags: &[&str], severity: &str) -> String {
    let all = world.ask(&[&["doctor"], flags].concat());
    let found = all.as_array().unwrap().iter().filter(|finding| finding["severity"] == severity);
    found.map(|finding| format!("{}\n", finding["message"].as_str().unwrap())).collect()
}

fn config_text(world: &World) -> String {
    fs::read_to_string(world.config_file()).unwrap()
}

#[test]
fn a_sound_set_up_passes_in_every_area_with_no_request() {
    let world = World::new();
    assert_eq!(world.headstall(&["doctor"]).status, Some(0));
    let found = world.ask(&["doctor"]);
    let found = found.as_array().unwrap();
    assert!(found.iter().all(|finding| finding["severity"] == "ok"), "{found:?}");
    let areas = ["config", "agents", "keys", "jail", "plugins", "storage"];
    assert_has(&column(found, "area").to_string(), &areas);
    assert!(world.model.requests().is_empty());
}

#[test]
fn each_problem_comes_with_its_fix() {
    let agents = json!([{ "id": "a", "model": "openai/x" }, { "id": "b", "agentRuntime": { "id": "gone" } }]);
    let world = World::new()
        .with(json!({ "agents": { "list": agents }, "browser": {} }))
        .with(json!({ "programs": { "bwrap": { "command": "/nonexistent/bwrap" } } }))
        .with_rules(json!([{ "tool": "exec", "match": "(", "action": "deny" }]));
    assert_eq!(world.headstall(&["doctor"]).status, Some(1));
    let errors =
        ["export OPENAI_API_KEY", "b: there is no runtime `gone`; choose", "tool-policy: "];
    assert_has(&findings(&world, &[], "error"), &errors);
    assert_has(&findings(&world, &[], "warning"), &["browser", "outside the jail", "bubblewrap"]);
}

#[test]
fn a_host_or_an_origin_that_cannot_work_comes_with_the_line_that_would() {
    let origin = "http://127.0.0.1:4873";
    let exec = json!({
        "hosts": ["127.0.0.1:4873", "localhost:*", "a.barn.test", "*.field.test", "group:registries"],
        "origins": { "pkg.test": origin, "*.barn.test": origin, "a.field.test": origin, "pypi.org": origin },
    });
    let warnings =
        findings(&World::new().with(json!({ "tools": { "exec": exec } })), &[], "warning");
    let remedies = [
        r#""local.test": "http://127.0.0.1:4873" to tools.exec.origins"#,
        "http://localhost:PORT",
        r#"add "pkg.test" to tools.exec.hosts"#,
    ];
    assert_has(&warnings, &remedies);
    assert_eq!(warnings.lines().count(), remedies.len(), "{warnings}");
}

#[test]
fn a_config_or_database_that_will_not_open_is_a_finding() {
    let world = World::new();
    fs::write(world.home().join("headstall.db"), "not a database, by a long way").unwrap();
    assert_eq!(world.ask(&["doctor"])[0]["area"], "storage");
    fs::write(world.config_file(), "{ agnets: {} }").unwrap();
    assert_has(&findings(&world, &["--fix"], "error"), &["line 1", "did you mean `agents`"]);
    assert_eq!(world.headstall(&["doctor"]).status, Some(1));
}

#[test]
fn a_program_is_asked_its_version_in_the_jail() {
    let world = World::new();
    let (program, mark) = (world.root().join("baler"), world.workspace().join("mark"));
    let world = world
        .with_harness("baler", "[programs.baler]\nmin_version = '1.10.0'\ninstall = 'get baler'")
        .with_defaults(json!({ "agentRuntime": { "id": "baler" } }))
        .with(json!({ "programs": { "baler": { "command": program } } }));
    assert_has(&findings(&world, &[], "error"), &["is not a program", "`get baler`"]);
    for (version, severity, says) in
        [("1.9.0", "error", "1.10.0 or later"), ("1.10.2", "ok", "1.10.2")]
    {
        let script = format!("#!/bin/sh\ntouch {}\necho baler-cli {version}", mark.display());
        fs::write(&program, script).unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        assert_has(&findings(&world, &[], severity), &[says]);
    }
    assert!(!mark.exists(), "the program ran outside the jail");

    fs::write(&program, "#!/bin/sh\necho it is a stub >&2").unwrap();
    assert_has(&findings(&world, &[], "error"), &["gives no version", "it is a stub"]);

    fs::write(&program, format!("#!/bin/sh\ntouch {}", mark.display())).unwrap();
    let world = world.with(json!({ "programs": { "bwrap": { "command": "/nonexistent/bwrap" } } }));
    assert_has(&findings(&world, &[], "ok"), &["see for yourself that it is 1.10.0 or later"]);
    assert!(!mark.exists(), "the program ran with no jail");
}

#[test]
fn a_fix_keeps_the_layout_saves_a_backup_and_is_final() {
    let world = World::new().with_vendor_harnesses();
    let before = world.save_agents(
        "{\n    // Mine.\n    defaults: {\n      model:   'local/m', /* aligned */\n      \
         embeddedHarness: { runtime: 'absent', fallback: 'pi' }, // why\n    },\n  }",
    );
    let before = format!("\u{feff}{}", before.replace('\n', "\r\n"));
    fs::write(world.config_file(), &before).unwrap();
    assert_has(&findings(&world, &[], "warning"), &["line 6", "doctor --fix"]);
    assert_eq!(config_text(&world), before);

    let after = before.replace("embeddedHarness: { runtime", "agentRuntime: { id");
    assert_has(&findings(&world, &["--fix"], "fixed"), &["agentRuntime"]);
    assert_eq!(findings(&world, &["--fix"], "fixed"), "");
    assert_eq!(config_text(&world), after);
    assert_eq!(fs::read_to_string(world.home().join("headstall.json.bak")).unwrap(), before);
    assert!(!world.home().join("headstall.json.bak.1").exists());
}

#[test]
fn a_fix_never_changes_what_an_agent_selects() {
    let mut random = fastrand::Rng::with_seed(3);
    let world = World::new().with_vendor_harnesses();
    let models = ["openai-codex/a", "openai/a", "claude-cli/b", "anthropic/b", "local/m"];
    for _ in 0..25 {
        let mut scope = || {
            let mut pick = |choices: &[&'static str]| *random.choice(choices).unwrap();
            let [model, other, key] = [(); 3].map(|()| pick(&models));
            let runtime = pick(&["pi", "auto", "codex"]);
            let settings = [
                format!("model: {{ primary: '{model}', fallbacks: ['{other}'] }},"),
                format!("embeddedHarness: {{ runtime: '{runtime}', fallback: 'pi' }}, // old\n"),
                format!(
                    "models: {{ '{key}': {{ agentRuntime: {{ id: '{}' }} }} }},",
                    pick(&["pi", "auto"])
                ),
            ];
            String::from_iter(settings.into_iter().filter(|_| random.u8(..4) > 0))
        };
        let before = world.save_agents(&format!(
            "{{ defaults: {{ {} }}, entries: {{ x: {{ {} }} }} }}",
            scope(),
            scope()
        ));
        let selected = || {
            ["main", "x"].map(|agent| {
                let choice = world.ask(&["explain", "--agent", agent]);
                ["runtime", "model", "fallbacks"].map(|key| choice[key].clone())
            })
        };
        let wanted = selected();
        let unmended = findings(&world, &["--fix"], "warning").contains("do it by hand");
        let after = config_text(&world);
        assert_eq!(selected(), wanted, "{before}\n{after}");
        assert_eq!(before.matches("// old").count(), after.matches("// old").count());
        let old_forms = ["embeddedHarness", "openai-codex/", "claude-cli/"];
        assert_eq!(old_forms.iter().any(|old| after.contains(old)), unmended, "{before}\n{after}");
        assert_eq!(findings(&world, &["--fix"], "fixed"), "", "{before}\n{after}");
    }
}

#[test]
fn an_old_model_name_is_fixed_in_the_included_file_that_holds_it() {
    let world = World::new().with_vendor_harnesses();
    let included = world.home().join("agents.json5");
    fs::write(&included, "{ defaults: { model: 'claude-cli/opus' } }").unwrap();
    let root = world.save_agents("{ $include: './agents.json5' }");
    assert_has(&findings(&world, &["--fix"], "fixed"), &["agents.json5, line 1"]);
    assert_eq!(config_text(&world), root);
    assert_lacks(&fs::read_to_string(included).unwrap(), "claude-cli/");
    let choice = world.ask(&["explain"]);
    assert_eq!([&choice["runtime"], &choice["model"]], ["claude-cli", "anthropic/opus"]);
}

#[test]
fn a_pin_that_no_config_asks_for_is_cleared_and_the_history_goes_along() {
    let world = World::new().with_scripted_vendors().with_defaults(json!({ "model": "openai/x" }));
    world.model.will([say("oats")]);
    Running::start(world.turn("go").args(["--runtime", "pi"])).finish().answer();
    let world =
        world.with_vendor_harnesses().with_defaults(json!({ "agentRuntime": { "id": "pi" } }));
    assert_eq!(findings(&world, &["--fix"], "fixed"), "");

    let world = world.with_defaults(json!({ "agentRuntime": { "id": "auto" } }));
    assert_has(&findings(&world, &[], "warning"), &["session s is pinned to pi"]);
    assert_has(&findings(&world, &["--fix"], "fixed"), &["session s", "codex"]);
    assert_eq!(findings(&world, &["--fix"], "fixed"), "");
    world.model.will([say("hi")]);
    assert_eq!(world.run("ask").result()["runtime"], "codex");
    assert_has(&world.model.last_request().to_string(), &["oats"]);
}

#[test]
fn a_fix_keeps_a_bare_names_runtime_and_a_setting_that_still_counts() {
    let world = World::new().with_vendor_harnesses();
    world.save_agents(
        "{ defaults: { model: 'local/m', models: { 'claude-cli/opus': {} }, agentRuntime: {}, \
         embeddedHarness: { runtime: 'pi' } } }",
    );
    assert_has(&findings(&world, &["--fix"], "warning"), &["do it by hand"]);
    assert_lacks(&config_text(&world), "claude-cli/");
    assert_eq!(world.ask(&["explain", "--model", "opus"])["runtime"], "claude-cli");
    assert_eq!(world.ask(&["explain", "--model", "openai/x"])["runtime"], "pi");
}
