//! Tenants' own bots, and replicas.

use super::*;

fn state_of(client: &Client) -> Value {
    client.get("/v1/channels")[0]["state"].take()
}

#[test]
fn a_tenant_adds_a_bot_pairs_someone_and_removes_it() {
    for database in [None, Some(Postgres::new())] {
        let platform = Platform::start(Kind::Telegram);
        let world = database.iter().fold(platform.reachable_in(echoing()), World::on);
        let gateway = world.serve();
        let [acme, other] = ["acme", "other"].map(|name| gateway.client(&world.add_tenant(name)));
        assert_has(&acme.get("/v1/connectors").to_string(), &["telegram", "BotFather"]);
        acme.send("PATCH /v1/channels/telegram", platform.credentials()).ok();
        wait_until(|| state_of(&acme) == "connected");
        assert_lacks(&acme.call("GET /v1/config").text, TOKEN);
        assert_eq!(other.get("/v1/channels"), json!([]));

        platform.write("9", "hello");
        let code =
            json!({ "code": code_in(platform.hears("pairing code")["text"].as_str().unwrap()) });
        assert_eq!(other.send("POST /v1/channels/telegram/people", code.clone()).status, 404);
        acme.send("POST /v1/channels/telegram/people", code).ok();
        platform
            .does("say", json!({ "from": "9", "text": "hay", "file": file("order.txt", "oats") }));
        platform.hears("order.txt");
        assert_eq!(column(acme.get("/v1/users").as_array().unwrap(), "id"), json!(["telegram:9"]));
        assert_lacks(&acme.get("/v1/workspace").to_string(), "uploads");

        world.headstall(&["tenant", "suspend", "acme"]).succeeded();
        wait_until(|| gateway.log().contains("the bot is stopped"));
        platform.write("9", "later");
        world.headstall(&["tenant", "resume", "acme"]).succeeded();
        platform.hears("re: later");

        assert_eq!(acme.call("DELETE /v1/channels/telegram").status, 204);
        assert_eq!((acme.get("/v1/channels"), acme.get("/v1/secrets")), (json!([]), json!([])));
        world.headstall(&["tenant", "remove", "acme"]).succeeded();
    }
}

#[test]
fn a_tenants_bot_gets_no_private_address_and_nothing_of_the_operators() {
    let platform = Platform::start(Kind::Telegram);
    let world =
        World::new().with(json!({ "env": { "OPERATORS": TOKEN }, "channels": { "slack": {} } }));
    let gateway = world.serve();
    let acme = gateway.client(&world.add_tenant("acme"));
    for (channel, keys, says) in [
        (
            "telegram",
            json!({ "botToken": "1:a", "apiRoot": platform.service.url("") }),
            "on the internet",
        ),
        (
            "matrix",
            json!({ "accessToken": "a", "homeserver": "https://127.0.0.1:1" }),
            "on the internet",
        ),
        ("matrix", json!({ "accessToken": "a" }), "homeserver"),
        ("telegram", json!({ "botToken": "${OPERATORS}" }), "no secret OPERATORS"),
        ("pigeon", json!({ "token": "a" }), "no connector"),
    ] {
        let refused = acme.send(&format!("PATCH /v1/channels/{channel}"), keys);
        assert!((400..500).contains(&refused.status) && refused.text.contains(says), "{refused:?}");
    }
    assert_eq!((acme.get("/v1/channels"), acme.get("/v1/secrets")), (json!([]), json!([])));
}

#[test]
fn one_replica_holds_a_bot_and_another_takes_it_over() {
    let (platform, database) = (Platform::start(Kind::Discord), Postgres::new());
    let world = platform.bot_in(echoing().on(&database), json!({}));
    let (first, _second) = (platform.connect(&world), world.serve());
    platform.write(GUEST, "one");
    platform.hears("re: one");
    assert_eq!((platform.count("identifies"), platform.count("resumes")), (1, 0));
    drop(first);
    platform.write(GUEST, "two");
    platform.hears("re: two");
    assert_eq!((platform.count("identifies"), platform.count("resumes")), (1, 1));
}
