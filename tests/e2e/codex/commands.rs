//! `/codex`, and the feedback that `/diagnostics` offers.

use super::*;

const COLLECTOR: &str = "o33249.ingest.us.sentry.io";

#[test]
fn status_and_threads_show_the_sessions_thread() {
    let world = on_codex();
    assert_has(&world.run("/help").answer(), &["/codex [WHAT]"]);
    assert_has(&world.run("/codex").answer(), &["/codex steer TEXT"]);
    assert_has(&world.run("/codex status").answer(), &["none yet", "supervision  off"]);
    world.run("/codex stauts").assert_failed(2, "invalid_input", &["/codex status"]);
    world.model.will([say("hi")]);
    world.run("feed the horse").answer();
    assert_has(&world.run("/CODEX  Status").answer(), &[&thread(&world), "gpt-5.5, idle"]);
    let listed = world.run("/codex threads").answer();
    assert_has(
        &listed,
        &[&format!("* {}", thread(&world)), "feed the horse", "supervision.enabled"],
    );
    world.model.will([say("hi")]);
    world.run("//codex status").answer();
    assert_eq!(world.prompts(), ["feed the horse", "/codex status"]);
}

#[test]
fn bind_moves_a_session_and_its_history_to_codex() {
    let world = on_codex().on_runtime("pi");
    world.play([say("from pi")]).answer();
    assert_has(&world.run("/codex status").answer(), &["is on `pi`"]);
    world.run("/codex bind").answer();
    assert_eq!(world.play([say("hi")]).result()["runtime"], "codex");
    assert_has(&sent(&world), &["from pi"]);

    let unfit = on_codex().with_defaults(json!({ "model": "local/m" }));
    unfit.run("/codex bind").assert_failed(
        1,
        "runtime_unavailable",
        &["openai-responses", "`/model`"],
    );
    assert_eq!(unfit.ask(&["sessions", "list"]), json!([]));
    unfit
        .headstall(&["run", "--session", "s", "--model", "openai/gpt-5.5", "/codex bind"])
        .succeeded();
    assert_eq!(unfit.play([say("hi")]).result()["runtime"], "codex");
}

#[test]
fn resume_goes_back_to_an_earlier_thread() {
    let excluding = |world: World, tools: Value| {
        world.with_settings("codex", json!({ "codexDynamicToolsExclude": tools }))
    };
    let mut world = on_codex();
    let mut threads = Vec::new();
    for (tools, answer) in [(json!([]), "first answer"), (json!(["message"]), "second answer")] {
        world = excluding(world, tools);
        world.play([say(answer)]).answer();
        threads.push(thread(&world));
    }
    let world = excluding(world, json!([]));
    world.run("/codex resume 123").assert_failed(2, "invalid_input", &["no such thread"]);
    world.run(&format!("/codex resume {}", threads[0])).answer();
    world.play([say("hi")]).answer();
    assert_eq!(thread(&world), threads[0]);
    assert_lacks(&sent(&world), "second answer");

    world.run(&format!("/codex resume {}", threads[1])).answer();
    assert_has(&world.play([say("hi")]).stdout, &["had other tools"]);
    assert!(!threads.contains(&thread(&world)));
}

#[test]
fn steer_and_stop_reach_the_running_turn_whatever_the_queue_mode() {
    let world = on_codex().with(json!({ "messages": { "queue": { "mode": "followup" } } }));
    assert_eq!(world.run("/codex steer now").answer(), "No Codex turn is running.");
    let (mut first, _steering) = (control::hold(&world), world.start("/codex steer and carrots"));
    first.wait_for("steered");
    assert_has(&world.run("/codex status").answer(), &["in a turn"]);
    assert_eq!(world.run("/codex stop").answer(), "Stopped the turn.");
    assert_eq!(first.finish().result()["status"], "interrupted");
    assert_eq!(world.prompts(), ["first", "and carrots"]);
}

#[test]
fn feedback_goes_out_only_after_a_yes() {
    let (site, world) = (World::new(), on_codex());
    let certify = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
         -subj /CN=barn -addext subjectAltName=DNS:{COLLECTOR} -addext basicConstraints=CA:FALSE"
    );
    let made = counterpart("openssl")
        .args(certify.split_whitespace())
        .current_dir(site.workspace())
        .output();
    Finished::from(made.unwrap()).succeeded();
    let script = checkout().join("tests/counterparts/collector.js");
    let mut collector =
        Running::start(counterpart("node").arg(script).current_dir(site.workspace()));
    let origin = format!("https://127.0.0.1:{}", collector.wait_for("listening")["port"]);
    world.write("cert", site.read("cert").unwrap());
    let trust = json!({ "SSL_CERT_FILE": world.workspace().join("cert") });
    let world = world
        .with_entry("codex", json!({ "origins": { COLLECTOR: origin } }))
        .with(json!({ "tools": { "exec": { "env": trust } } }));
    world.play([say("hi")]).answer();

    let unanswered = world.run("/diagnostics it bolted");
    assert_has(&unanswered.answer(), &["Wrote headstall-diagnostics.json", "nobody to ask"]);
    assert_lacks(&unanswered.stdout, &thread(&world));
    for (command, keys, is_sent) in
        [("/codex diagnostics it bolted", "n\n", false), ("/diagnostics it bolted", "y\n", true)]
    {
        let mut terminal = Terminal::start(world.command(&["run", "--session", "s", command]));
        terminal.wait_for("[y/N]");
        assert_eq!(site.read("received"), None);
        terminal.press(keys);
        let (_, screen) = terminal.finish();
        assert_has(&screen, &[COLLECTOR]);
        assert_eq!(screen.contains(&thread(&world)), is_sent, "{screen}");
    }
    let received = std::fs::read(site.workspace().join("received")).unwrap();
    assert_has(&String::from_utf8_lossy(&received), &["it bolted", &thread(&world)]);
    assert_lacks(&String::from_utf8_lossy(&received), KEY);
}
