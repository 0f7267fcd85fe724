//! Webhooks, which a receiver checks with the Standard Webhooks library.

use std::path::PathBuf;

use super::*;

on_both! {
    a_webhook_arrives_across_a_kill,
    a_delivery_can_be_inspected_and_sent_again,
}

pub struct Receiver {
    service: Service,
    folder: PathBuf,
}

impl Receiver {
    /// The world's tenants may reach it.
    pub fn start(world: World) -> (World, Self) {
        let folder = world.root().to_owned();
        let receiver =
            Self { service: Service::start("webhook-receiver.js", &[], &folder), folder };
        receiver.answer_with(204);
        let allowed = json!({ "privateOrigins": [receiver.service.url("")] });
        (world.with(json!({ "tenants": { "webhooks": allowed } })), receiver)
    }

    /// Returns the webhook's path.
    pub fn subscribe(&self, client: &Client, events: Value) -> String {
        let webhook = client
            .send(
                "POST /v1/webhooks",
                json!({ "url": self.service.url("/hook"), "events": events }),
            )
            .ok();
        std::fs::write(self.folder.join("secret"), webhook["secret"].as_str().unwrap()).unwrap();
        format!("/v1/webhooks/{}", id_of(&webhook))
    }

    fn answer_with(&self, status: u16) {
        let draft = self.folder.join("next-status");
        std::fs::write(&draft, status.to_string()).unwrap();
        std::fs::rename(draft, self.folder.join("status")).unwrap();
    }

    /// Waits until it has given `status` to `count` verified deliveries, and returns all such.
    #[track_caller]
    pub fn wait_for(&self, count: usize, status: u16) -> Vec<Value> {
        let received = || {
            let lines = std::fs::read_to_string(self.folder.join("received")).unwrap_or_default();
            let all = lines.lines().filter_map(|line| line.parse::<Value>().ok());
            Vec::from_iter(all.filter(|one| one["status"] == status))
        };
        wait_until(|| received().len() >= count);
        received()
    }
}

fn a_webhook_arrives_across_a_kill(world: World) {
    let (world, receiver) = Receiver::start(echoing(world));
    let (gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    receiver.subscribe(&acme, Value::Null);
    receiver.answer_with(0);
    other.say("not for it");
    let user = user_of(&acme, "first");
    let message = submit(&user, "s", "öne");
    let unanswered = receiver.wait_for(1, 0);
    world.model.will([stalled()]);
    user.start("two").wait_for("text");
    drop(gateway);

    receiver.answer_with(204);
    world.headstall(&["secret", "rotate-key"]).succeeded();
    let _gateway = world.serve();
    let received = receiver.wait_for(2, 204);
    assert_eq!(
        [&received[0]["id"], &received[0]["body"]],
        [&unanswered[0]["id"], &unanswered[0]["body"]]
    );
    let bodies = column(&received, "body");
    assert_eq!(
        column(bodies.as_array().unwrap(), "type"),
        json!(["turn.completed", "turn.failed"])
    );
    assert_eq!(
        [&bodies[0]["tenant"], &bodies[0]["user"], &bodies[0]["data"]["text"]],
        ["acme", "first", "re: öne"]
    );
    assert!(message.ends_with(bodies[0]["data"]["messages"][0].as_str().unwrap()));
}

fn a_delivery_can_be_inspected_and_sent_again(world: World) {
    let (world, receiver) = Receiver::start(echoing(world));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let webhook = receiver.subscribe(&acme, json!(["turn.completed"]));
    let deliveries = |status: &str| acme.get(&format!("{webhook}/deliveries?status={status}"));
    receiver.answer_with(302);
    acme.say("one");
    acme.say("two");
    receiver.wait_for(2, 302);
    assert_eq!(deliveries("pending")[1]["attempts"][0]["status"], 302);
    assert_eq!(deliveries("pending")[0]["attempts"], json!([]));
    receiver.answer_with(204);
    let texts = |received: Vec<Value>| {
        Value::from_iter(received.iter().map(|one| one["body"]["data"]["text"].clone()))
    };
    assert_eq!(texts(receiver.wait_for(2, 204)), json!(["re: one", "re: two"]));
    assert_eq!(acme.pages(&format!("{webhook}/deliveries?limit=1")).len(), 2);

    receiver.answer_with(410);
    acme.say("three");
    let failed = format!(
        "{webhook}/deliveries/{}",
        id_of(&acme.first_of(&format!("{webhook}/deliveries?status=failed")))
    );
    assert_eq!(acme.get(&webhook)["enabled"], false);
    assert_has(acme.get(&failed)["body"].as_str().unwrap(), &["re: three"]);
    acme.call(&format!("POST {failed}/retry")).assert_error(409, "conflict", &["enable"]);
    receiver.answer_with(204);
    acme.send(&format!("PATCH {webhook}"), json!({ "enabled": true })).ok();
    acme.call(&format!("POST {failed}/retry")).ok();
    assert_eq!(texts(receiver.wait_for(3, 204))[2], "re: three");

    assert_eq!(acme.get("/v1/secrets"), json!([]));
    acme.call(&format!("DELETE {webhook}")).ok();
    assert_eq!(world.sql("SELECT tenant FROM outbox UNION ALL SELECT name FROM secrets"), [""; 0]);
}

#[test]
fn an_approval_and_a_question_can_be_answered_from_their_webhooks() {
    let (world, receiver) = Receiver::start(asking_about_writes(echoing(World::new())));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    receiver.subscribe(&acme, json!(["approval.requested", "question.asked"]));
    world
        .model
        .will([writing(), call("ask_user", json!({ "questions": [{ "question": "Which?" }] }))]);
    let message = submit(&user_of(&acme, "first"), "s", "go");
    let asked = [
        ("approval.requested", "approvals", json!({ "decision": "allow-once" })),
        ("question.asked", "questions", json!({ "values": ["the grey"] })),
    ];
    for (index, (event, route, answer)) in asked.into_iter().enumerate() {
        let body = receiver.wait_for(index + 1, 204)[index]["body"].clone();
        assert_eq!(body["type"], event);
        acme.send(&format!("POST /v1/{route}/{}", id_of(&body["data"])), answer).ok();
    }
    assert_has(
        &result_at(&acme, &format!("{message}?user=first"))["text"].to_string(),
        &["the grey"],
    );
}

#[test]
fn a_webhook_reaches_no_private_address_that_the_operator_has_not_listed() {
    let (world, receiver) = Receiver::start(echoing(World::new()));
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let own = world.site.address().port();
    for url in [
        "http://127.0.0.1",
        "https://127.0.0.1",
        "https://localhost",
        "https://[::1]",
        "https://0x7f.1",
    ] {
        let refused = acme.send("POST /v1/webhooks", json!({ "url": format!("{url}:{own}/") }));
        refused.assert_error(400, "invalid_input", &["privateOrigins"]);
    }
    let webhook = receiver.subscribe(&acme, Value::Null);
    drop(gateway);

    let world = world.with(json!({ "tenants": { "webhooks": { "privateOrigins": [] } } }));
    let gateway = world.serve();
    let acme = gateway.client(&acme.token);
    acme.say("hello");
    let attempt = || acme.get(&format!("{webhook}/deliveries"))[0]["attempts"][0].clone();
    wait_until(|| !attempt().is_null());
    assert_has(&attempt()["error"].to_string(), &["privateOrigins"]);
    assert_eq!(receiver.wait_for(0, 204), [""; 0]);
}
