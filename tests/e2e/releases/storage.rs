//! A release's home, with its backup and its dump from PostgreSQL.

use super::*;
use crate::channels;
use crate::media::Services;

const HOOKS: &str = "after_compaction after_tool_call agent_end before_agent_finalize before_agent_run \
    before_compaction before_prompt_build before_tool_call llm_input llm_output message_sending \
    on_tool_result session_end session_start tool_result_persist";
const ROUTES: &str = "sessions sessions/s sessions/s/trajectory sessions/s/children plugins/own config secrets usage audit \
    cron tokens users webhooks";
const TENANTS_KEY: &str = "sk-the-tenants-own";

pub fn assert_opens(release: &Path) {
    let (recorded, dumped) = (read_json(release.join("shown.json")), Postgres::new());
    dumped.run(&fs::read_to_string(release.join("postgres.sql")).unwrap());
    let [in_place, from_dump] = [stage(), stage().on(&dumped)];
    let empty = Postgres::new();
    let [restored, on_postgres] = [stage(), stage().on(&empty)];
    for world in [&in_place, &from_dump] {
        copy(&release.join("home"), &world.home());
    }
    fs::remove_file(from_dump.home().join("headstall.db")).unwrap();
    for world in [&restored, &on_postgres] {
        world.headstall(&["restore", release.join("backup.tar").to_str().unwrap()]).succeeded();
    }
    // What was under way would change what is shown. `assert_goes_on` has it.
    let mut changes = vec!["DELETE FROM inbox"];
    if recorded.get("job").is_some() {
        // An end user's token lasts an hour.
        let prolong = r#"UPDATE tokens SET expires = 3 * expires, info = replace(info, '"expires":"20', '"expires":"21')"#;
        changes.extend([prolong, "DELETE FROM sendings"]);
    }
    let changes = changes.join(";");
    for world in [&in_place, &restored] {
        let database = rusqlite::Connection::open(world.home().join("headstall.db")).unwrap();
        database.execute_batch(&changes).unwrap();
    }
    for database in [&dumped, &empty] {
        database.run(&format!("SET search_path = public; {changes}"));
    }
    for world in [in_place, from_dump, restored, on_postgres] {
        let gateway = world.serve();
        let client = gateway.client(recorded["token"].as_str().unwrap());
        assert_kept(&recorded["shown"], &shown(&world, &client), "");
        let file = client.call(&format!("GET /v1/files/{}", recorded["file"].as_str().unwrap()));
        assert_eq!(file.text, "oats");
        if let Some(job) = recorded["job"].as_str() {
            assert_eq!(client.get(&format!("/v1/cron/{job}/runs"))[0]["text"], "It is dry.");
            let user = gateway.client(recorded["user"].as_str().unwrap());
            assert_eq!(user.said_by("assistant"), ["Good day."]);
        }

        let calls = [("probe", json!({ "act": "count" })), ("read", json!({ "path": "note" }))];
        world.model.will([Reply::Whole(calls.map(|(name, given)| Part::call(name, given)).into())]);
        world.model.answers(|_| say("the gist"));
        for text in ["/relay go on", "/compact"] {
            client.say(text);
        }
        assert_has(&world.model.all_bodies(), &["the first gist", "2 of 2", "oats"]);
        assert_eq!(
            world.model.last_header("authorization").unwrap(),
            format!("Bearer {TENANTS_KEY}")
        );
        client.say("/new");
        client.say("hello");
        let logged = HOOKS
            .split(' ')
            .filter(|hook| !hook.ends_with("tool_call") && !hook.ends_with("compaction"));
        assert_has(
            &gateway.log(),
            &Vec::from_iter(logged.chain([
                "before read",
                "after read",
                "compacting",
                "compacted",
                "ingest",
                "assemble",
                "after_turn",
            ])),
        );

        // The folder that the session has kept was the freezing run's own.
        world.model.will([call("count_words", json!({ "text": "a b" })), say("done")]);
        let turn = Running::start(world.turn("go").args(["--workspace", "."])).finish();
        assert_has(turn.calls()[0].output(), &["2 words"]);
        assert_has(&world.model.last_body(), &["What is this?", "data:image/gif"]);
    }
}

/// The gateway was killed in a turn, with a message waiting. From 0.2.0 on, a video was being made,
/// and a bot had a chat.
pub fn assert_goes_on(release: &Path) {
    let ((world, _services), recorded) =
        (Services::start(stage()), read_json(release.join("shown.json")));
    world.write("../ready", "");
    copy(&release.join("home"), &world.home());
    // A key lasts a day.
    let database = rusqlite::Connection::open(world.home().join("headstall.db")).unwrap();
    database.execute("UPDATE receipts SET at = unixepoch() * 1000000", []).unwrap();
    world.model.will([say("I have counted both.")]);
    let gateway = world.serve();
    let client = gateway.client(recorded["token"].as_str().unwrap());
    assert_eq!(client.with_header("idempotency-key", "k").say("Thanks."), "You are welcome.");
    wait_until(|| client.call("GET /v1/sessions/cut").text.contains("I have counted both."));
    assert_has(&world.model.last_body(), &["Count the bales.", "And the sacks."]);
    world.model.will([say("Here I am.")]);
    client.message("cut", "Are you there?").ok();
    assert_has(&world.model.last_body(), &["Count the bales.", "And the sacks."]);
    if recorded.get("job").is_some() {
        wait_until(|| client.call("GET /v1/sessions/film/conversation").text.contains("video.mp4"));
        channels::stored::assert_goes_on(|world| {
            world.headstall(&["restore", release.join("bot.tar").to_str().unwrap()]).succeeded();
            // An update is known for a repeat only for a while.
            let database = rusqlite::Connection::open(world.home().join("headstall.db")).unwrap();
            database.execute("UPDATE updates SET at = unixepoch() * 1000000", []).unwrap();
        });
    }
}

pub fn freeze(release: &Path) {
    let (world, _services) =
        Services::start(stage().with_defaults(json!({ "mediaModels": { "video": "images/wan" } })));
    world.write("dot.gif", GIF);
    fs::copy(release.join("plugins/tool.wasm"), world.workspace().join("tool.wasm")).unwrap();
    world.plugin(&["install", "tool.wasm", "--yes"]).succeeded();
    world
        .model
        .will([Reply::Whole(vec![Part::Reasoning("It is small."), Part::Text("A dot.".into())])]);
    Running::start(world.turn("What is this?").args(["--image", "dot.gif"])).finish().answer();

    let gateway = world.serve();
    let client = gateway.client(&world.add_tenant("acme"));
    let hooks = String::from_iter(HOOKS.split(' ').map(|hook| format!("[hooks.{hook}]\n")));
    let manifest = format!(
        "id = 'own'\nversion = '1.0.0'\n{hooks}[tools]\n[context_engine]\n[commands.relay]\npurpose = 'send it'\n\
         [grants]\nconversation = true\nrewrite = true\nstate = true"
    );
    client.upload("POST /v1/plugins?yes=true", repack("tests/guests/test-hook", &manifest)).ok();
    client.send("PUT /v1/secrets/KEY", json!({ "value": TENANTS_KEY })).ok();
    let config = json!({
        "models": { "providers": { "local": { "apiKey": "${KEY}" } } },
        "plugins": { "entries": { "own": { "config": { "act": "pass" } } } },
    });
    client.send("PUT /v1/config", config).ok();
    world.model.will([
        Reply::status(500, "down"),
        call("probe", json!({ "act": "count" })),
        call("write", json!({ "path": "note", "content": "oats" })),
        call("message", json!({ "files": ["note"] })),
        say("Sent. 🐎"),
        say("You are welcome."),
        say("the first gist"),
    ]);
    let file = client.message("s", "Write a note.").ok()["files"][0]["id"].clone();
    client.with_header("idempotency-key", "k").say("Thanks.");
    client.say("/compact");
    let (job, user) = add_later_work(&world, &gateway, &client);
    world.model.will([Reply::Stalled(Vec::new())]);
    let _cut =
        [("Count the bales.", "started"), ("And the sacks.", "waiting")].map(|(text, event)| {
            let mut turn = client.start_in("cut", json!({ "text": text }));
            turn.wait_for(event);
            wait_until(|| world.model.last_body().contains("Count the bales."));
            turn
        });
    let recorded = json!({ "token": client.token, "file": file, "job": job, "user": user, "shown": shown(&world, &client) });
    fs::write(release.join("shown.json"), format!("{recorded:#}\n")).unwrap();
    drop(gateway);

    back_up(&world, &release.join("backup.tar"));
    for spare in ["cache", "ballast"] {
        fs::remove_file(world.home().join(spare)).unwrap();
    }
    fs::remove_dir_all(world.home().join("locks")).unwrap();
    copy(&world.home(), &release.join("home"));

    let database = Postgres::new();
    world.headstall(&["migrate", &database.url]).succeeded();
    fs::write(release.join("postgres.sql"), database.dump()).unwrap();

    back_up(&channels::stored::make(), &release.join("bot.tar"));
}

fn back_up(world: &World, file: &Path) {
    // It names this run's own folders and ports.
    fs::remove_file(world.config_file()).unwrap();
    world.headstall(&["backup", file.to_str().unwrap()]).succeeded();
}

/// A job that has run, an end user, a child, a video under way and a webhook. Returns the job's id
/// and the user's token.
fn add_later_work(world: &World, gateway: &Gateway, client: &Client) -> (Value, Value) {
    let rarely = json!({ "everyMs": 90 * 365 * 86_400_000_u64 });
    let job = client
        .send(
            "POST /v1/cron",
            json!({ "schedule": rarely, "payload": { "message": "Check the hay." } }),
        )
        .ok()["id"]
        .take();
    let route = format!("/v1/cron/{}", job.as_str().unwrap());
    world.model.will([say("It is dry.")]);
    client.call(&format!("POST {route}/run")).ok();
    wait_until(|| client.get(&route)["lastRun"]["status"] == "ok");

    let user = client.send("POST /v1/tokens", json!({ "scopes": ["chat"], "user": "first" })).ok()
        ["token"]
        .take();
    world.model.will([say("Good day.")]);
    gateway.client(user.as_str().unwrap()).say("Hello");

    world.model.will([call("video_generate", json!({ "prompt": "A canter" })), say("Soon.")]);
    client.message("film", "Film it.").ok();

    let mut spawn = Some(call("sessions_spawn", json!({ "task": "Weigh it." })));
    world.model.answers(move |_| spawn.take().unwrap_or_else(|| say("Two kilos.")));
    client.say("Have it weighed.");
    wait_until(|| client.said_by("user").concat().contains("[Report on"));
    wait_until(|| world.sql("SELECT session FROM leases").is_empty());

    let webhook =
        client.send("POST /v1/webhooks", json!({ "url": "https://hooks.invalid/a" })).ok();
    client
        .send(
            &format!("PATCH /v1/webhooks/{}", webhook["id"].as_str().unwrap()),
            json!({ "enabled": false }),
        )
        .ok();
    (job, user)
}

fn stage() -> World {
    World::new()
        .with_provider(json!({ "apiKey": "sk-operator" }))
        .with_settings("pi", json!({ "keepRecentTokens": 1 }))
}

/// All that a user can see of what is stored.
fn shown(world: &World, client: &Client) -> Value {
    let mut shown = Value::from_iter(
        ROUTES.split(' ').map(|route| (route, client.get(&format!("/v1/{route}")))),
    );
    shown["export"] = world.headstall(&["sessions", "export", "s"]).json().into();
    shown
}

/// A later release may add fields.
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(fields), _) => {
            fields
                .iter()
                .for_each(|(key, field)| assert_kept(field, &new[key], &format!("{path}.{key}")));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new, path));
        }
        _ => assert_eq!(old, new, "at {path}"),
    }
}
