//! Matrix, on a real Synapse.

use std::process::Stdio;

use super::*;
use crate::media::Services;
use crate::{codex, delegation, media};

const API: &str = "/_matrix/client/v3";
const BOT: &str = "@barn:localhost";

struct Synapse {
    url: String,
    _process: Running,
    _folder: tempfile::TempDir,
}

/// Someone in a room with the bot.
struct Member {
    client: Client,
    room: String,
}

impl Synapse {
    /// Only the limit on messages is Synapse's own.
    fn start() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let lifted = json!({ "per_second": 1_000, "burst_count": 1_000 });
        let config = json!({
            "server_name": "localhost",
            "report_stats": false,
            "signing_key": "ed25519 a_test MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE",
            "macaroon_secret_key": "test",
            "bcrypt_rounds": 4,
            "database": { "name": "sqlite3", "args": { "database": ":memory:" } },
            "listeners": [{ "port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{ "names": ["client"] }] }],
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "enable_registration": true,
            "enable_registration_without_verification": true,
            "rc_registration": lifted,
            "rc_room_creation": lifted,
            "rc_message": { "per_second": 20, "burst_count": 5 },
        });
        std::fs::write(folder.path().join("config.yaml"), config.to_string()).unwrap();
        let mut bash = counterpart("bash");
        bash.args(["-c", r#"exec "$0" -m synapse.app.homeserver -c config.yaml >log 2>&1"#])
            .arg(tools().join("python/bin/python"));
        let process = Running::start(bash.current_dir(&folder).stdin(Stdio::null()));
        wait_until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { url: format!("http://127.0.0.1:{port}"), _process: process, _folder: folder }
    }

    fn register(&self, name: &str) -> Client {
        let account = json!({ "username": name, "password": "a-password", "auth": { "type": "m.login.dummy" } });
        let anyone = Client::new(&self.url, "");
        anyone.with_token(
            anyone.send(&format!("POST {API}/register"), account).ok()["access_token"]
                .as_str()
                .unwrap(),
        )
    }

    fn bot_in(&self, world: World, token: &str) -> World {
        world.with(
            json!({ "channels": { "matrix": { "homeserver": self.url, "accessToken": token } } }),
        )
    }
}

impl Member {
    fn in_new_room(client: Client, room: Value) -> Self {
        let room = client.send(&format!("POST {API}/createRoom"), room).ok()["room_id"].take();
        Self { client, room: format!("{API}/rooms/{}", room.as_str().unwrap()) }
    }

    /// Waits out the server's limit on messages.
    fn patiently(&self, method: &str, path: &str, body: Value) -> Value {
        let mut answer = None;
        wait_until(|| {
            answer
                .insert(self.client.send(&format!("{method} {}/{path}", self.room), body.clone()))
                .status
                != 429
        });
        answer.unwrap().ok()
    }

    fn send(&self, kind: &str, content: Value) -> Value {
        self.patiently("PUT", &format!("send/{kind}/{}", fastrand::u64(..)), content)["event_id"]
            .take()
    }

    fn write(&self, text: &str) {
        self.send("m.room.message", json!({ "msgtype": "m.text", "body": text }));
    }

    /// The content of each of the bot's messages, the latest first.
    fn heard(&self) -> Vec<Value> {
        let events =
            self.client.get(&format!("{}/messages?dir=b&limit=500", self.room))["chunk"].take();
        let events = events
            .as_array()
            .unwrap()
            .iter()
            .filter(|one| one["sender"] == BOT && one["type"] == "m.room.message");
        events.map(|event| event["content"].clone()).collect()
    }

    #[track_caller]
    fn hears(&self, text: &str) -> Value {
        let find = || {
            self.heard()
                .into_iter()
                .find(|content| content["body"].as_str().unwrap().contains(text))
        };
        wait_until(|| find().is_some());
        find().unwrap()
    }
}

#[test]
fn a_stranger_pairs_talks_sends_a_file_and_approves_a_command_on_pi_and_on_codex() {
    let synapse = Synapse::start();
    let token = synapse.register("barn").token;
    let command = "tr a-z A-Z <uploads/*/order.txt >feed.txt";
    let message = json!({ "files": ["feed.txt"] });
    for (name, world, replies) in [
        ("clover", World::new(), [exec(command), call("message", message.clone())]),
        (
            "bramble",
            codex::on_codex(),
            [codex::shell(command), codex::uses("headstall.message", message)],
        ),
    ] {
        let world = synapse.bot_in(asking_about_commands(world), &token);
        let _gateway = world.serve();
        status_when(&world, "connected");
        let stranger = Member::in_new_room(
            synapse.register(name),
            json!({ "is_direct": true, "invite": [BOT] }),
        );
        stranger.write("Who is there?");
        let code = code_in(stranger.hears("pairing code")["body"].as_str().unwrap());
        world.headstall(&["pairing", "approve", "matrix", &code, "--owner"]).succeeded();

        world.model.will([say("**Welcome**, @room <img src=x>")]);
        stranger.write("Hello");
        let welcome = stranger.hears("Welcome");
        assert_eq!(welcome["formatted_body"], "<b>Welcome</b>, @room &lt;img src=x&gt;");
        assert_eq!(welcome["m.mentions"], json!({}));

        world.model.will(replies.into_iter().chain([say("There you are.")]));
        let uploaded = stranger
            .client
            .with_header("content-type", "text/plain")
            .upload("POST /_matrix/media/v3/upload", "oats")
            .ok();
        stranger.send(
            "m.room.message",
            json!({ "msgtype": "m.file", "body": "order.txt", "url": uploaded["content_uri"] }),
        );
        let asked = stranger.hears("Approval")["body"].as_str().unwrap().to_owned();
        assert_has(&asked, &[command, "Reply `!approve "]);
        stranger.write(&format!("!approve {}", id_in(&asked)));
        stranger.hears("There you are.");
        let file =
            stranger.heard().into_iter().find(|content| content["msgtype"] == "m.file").unwrap();
        let place =
            file["url"].as_str().unwrap().replace("mxc://", "/_matrix/client/v1/media/download/");
        assert_eq!(stranger.client.call(&format!("GET {place}")).text, "OATS");
        assert_lacks(&world.model.all_bodies(), "Who is there?");
        assert!(!world.has_stored(&token));
    }
}

#[test]
fn a_voice_note_by_piper_is_heard_by_whisper_and_answered_in_speech_on_pi_and_on_codex() {
    let (synapse, models, port) = (Synapse::start(), tools().join("speech"), free_port());
    let mut server = counterpart("whisper-server");
    server.arg("--model").arg(models.join("whisper-tiny.bin")).args([
        "--host",
        "127.0.0.1",
        "--port",
        &port.to_string(),
    ]);
    server.args([
        "--threads",
        "1",
        "--audio-ctx",
        "512",
        "--inference-path",
        "/v1/audio/transcriptions",
    ]);
    let _whisper = Running::start(server.stdin(Stdio::null()));
    wait_until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    let token = synapse.register("barn").token;
    for (name, world) in [("clover", World::new()), ("bramble", codex::on_codex())] {
        let (world, piper) = Services::with_arguments(world, &["piper", models.to_str().unwrap()]);
        let world = synapse.bot_in(world, &token).with(json!({
            "models": { "providers": { "whisper": { "baseUrl": format!("http://127.0.0.1:{port}/v1") } } },
            "tools": { "media": { "models": [{ "provider": "whisper" }] } },
            "tts": { "provider": "images", "auto": "inbound" },
            "channels": { "matrix": { "allowFrom": [format!("@{name}:localhost")] } },
        }));
        let _gateway = world.serve();
        status_when(&world, "connected");
        let member = Member::in_new_room(
            synapse.register(name),
            json!({ "is_direct": true, "invite": [BOT] }),
        );
        let words = json!({ "model": "m", "voice": "coral", "input": "Please remind me to water the plants on Friday." });
        let note = Client::new(&piper.0.url(""), media::KEY)
            .download("POST /openai/v1/audio/speech", words.to_string());
        let uploaded = member
            .client
            .with_header("content-type", "audio/ogg")
            .upload("POST /_matrix/media/v3/upload", note)
            .ok();
        world.model.will([say("I **will** remind you.")]);
        let voice = "org.matrix.msc3245.voice";
        member.send("m.room.message", json!({ "msgtype": "m.audio", "body": "Voice message", "url": uploaded["content_uri"], voice: {} }));

        let answer = member.hears("speech.ogg");
        assert_has(&world.model.last_body().to_lowercase(), &["water the plants"]);
        assert_eq!((&answer["msgtype"], &answer[voice]), (&json!("m.audio"), &json!({})));
        assert_eq!(piper.asked("speech")[1]["input"], "I will remind you.");
        let place =
            answer["url"].as_str().unwrap().replace("mxc://", "/_matrix/client/v1/media/download/");
        let spoken = member.client.download(&format!("GET {place}"), []);
        assert!(spoken.starts_with(b"OggS") && spoken.len() > 2_000);
    }
}

#[test]
fn groups_gaps_threads_encryption_and_the_limit_on_messages() {
    let synapse = Synapse::start();
    let (token, clover) = (synapse.register("barn").token, synapse.register("clover"));
    let group = Member::in_new_room(clover.clone(), json!({ "preset": "public_chat" }));
    synapse.register("bramble").send(&format!("POST {}/join", group.room), json!({})).ok();
    let settings = json!({ "groups": { "*": {} }, "allowFrom": ["@clover:localhost"], "textChunkLimit": 200, "historyLimit": 100 });
    let world =
        synapse.bot_in(echoing(), &token).with(json!({ "channels": { "matrix": settings } }));
    let gateway = world.serve();
    status_when(&world, "connected");
    group.write(&format!("{BOT}: from before the invitation"));
    group.patiently("POST", "invite", json!({ "user_id": BOT }));
    let mention = |text: &str| json!({ "msgtype": "m.text", "body": format!("barn: {text}"), "m.mentions": { "user_ids": [BOT] } });
    let root = group.send("m.room.message", mention("one"));
    assert_eq!(group.hears("re: one")["m.relates_to"]["m.in_reply_to"]["event_id"], root);

    // More than a sync brings at once.
    drop(gateway);
    (0..60).for_each(|number| group.write(&format!("chatter-{number}.")));
    group.send("m.room.message", mention("two"));
    let _gateway = world.serve();
    group.hears("re: two");
    assert_eq!(world.model.last_body().matches("chatter-").count(), 60);
    assert_lacks(&world.model.all_bodies(), "from before");

    let mut threaded = mention("three");
    threaded["m.relates_to"] = json!({ "rel_type": "m.thread", "event_id": root });
    world.model.will([say(&format!("{}The end.", "trot ".repeat(600)))]);
    group.send("m.room.message", threaded);
    assert_eq!(group.hears("The end.")["m.relates_to"]["event_id"], root);
    assert_eq!(
        group
            .heard()
            .iter()
            .map(|one| one["body"].to_string().matches("trot").count())
            .sum::<usize>(),
        600
    );

    let private = Member::in_new_room(clover, json!({ "is_direct": true, "invite": [BOT] }));
    private.send(
        "m.room.encrypted",
        json!({ "algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "a" }),
    );
    private.hears("cannot read encrypted");
    assert_eq!(status_when(&world, "connected")["undelivered"], 0);
}

#[test]
fn a_room_is_joined_once_it_is_listed_and_a_third_person_ends_a_direct_chat() {
    let synapse = Synapse::start();
    let [bot, owner, guest] = ["barn", "clover", "bramble"].map(|name| synapse.register(name));
    let people = json!({
        "channels": { "matrix": { "allowFrom": ["@bramble:localhost"] } },
        "commands": { "ownerAllowFrom": ["matrix:@clover:localhost"] },
    });
    let world = synapse.bot_in(asking_about_commands(World::new()), &bot.token).with(people);
    let _gateway = world.serve();
    status_when(&world, "connected");
    let status_has = |world: &World, text: &str| {
        wait_until(|| world.headstall(&["channels", "status"]).stdout.contains(text));
    };
    let group = Member::in_new_room(owner.clone(), json!({ "invite": [BOT] }));
    status_has(&world, "is not listed");
    let id = group.room.rsplit('/').next().unwrap();
    let world = world.with(json!({ "channels": { "matrix": { "groups": { id: {} } } } }));
    wait_until(|| bot.get(&format!("{API}/joined_rooms")).to_string().contains(id));

    let direct = json!({ "is_direct": true, "invite": [BOT] });
    let [owner, guest] = [owner, guest].map(|one| Member::in_new_room(one, direct.clone()));
    owner.write("!help");
    assert_has(&owner.hears("!status").to_string(), &["!undo", "!approve"]);
    owner.patiently("POST", "invite", json!({ "user_id": "@bramble:localhost" }));
    world.model.will([exec("touch confidential")]);
    guest.write("go");
    status_has(&world, "a third person has been invited");
    assert_lacks(&json!(owner.heard()).to_string(), "confidential");
}

#[test]
fn a_reminder_and_the_news_of_a_child_each_arrive_once_across_a_kill() {
    let synapse = Synapse::start();
    let (token, clover) = (synapse.register("barn").token, synapse.register("clover"));
    let world = synapse
        .bot_in(World::new(), &token)
        .with(json!({ "channels": { "matrix": { "allowFrom": ["@clover:localhost"] } } }));
    let gateway = world.serve();
    status_when(&world, "connected");
    let member = Member::in_new_room(clover, json!({ "is_direct": true, "invite": [BOT] }));
    world.model.answers(|request| match delegation::last_of(request) {
        _ if delegation::is_childs(request) => Reply::Stalled(Vec::new()),
        last if last.contains("Status: interrupted") => say("The count was cut off."),
        last if last.contains("runs now") => say("Water the plants!"),
        last if last.starts_with("Count") => delegation::spawn("Count the bales."),
        last if last.starts_with("Remind") => {
            let job = json!({ "schedule": { "kind": "at", "at": "10s" }, "payload": { "message": "Remind them of the plants." } });
            call("cron", json!({ "action": "add", "job": job }))
        }
        last => say(if last.contains("nextRun") { "I will." } else { "It is under way." }),
    });
    member.write("Count the bales.");
    member.hears("It is under way.");
    member.write("Remind me in ten seconds.");
    member.hears("I will.");

    drop(gateway);
    let _gateway = world.serve();
    member.hears("The count was cut off.");
    member.hears("Water the plants!");
    wait_until(|| {
        world.sql("SELECT id FROM cron_jobs UNION ALL SELECT conversation FROM outbox").is_empty()
    });
    member.write("Thanks.");
    wait_until(|| world.model.sent().contains("Thanks."));
    assert_eq!(world.model.sent().matches("Water the plants!").count(), 1);
    for text in ["Water the plants!", "The count was cut off."] {
        assert_eq!(member.heard().iter().filter(|content| content["body"] == text).count(), 1);
    }
}
