//! A tenant's other tokens, and the sites that may use them.

use super::*;

on_both! {
    a_token_ends_with_those_that_it_was_made_by,
}

fn is_valid(client: &Client) -> bool {
    client.call("GET /v1/token").status == 200
}

fn a_token_ends_with_those_that_it_was_made_by(world: World) {
    let world = echoing(world);
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let operator = gateway.client(&world.operator_token());
    let backend = json!({ "scopes": ["chat", "tokens", "users"], "name": "backend" });
    let chat = |maker: &Client| minted(maker, json!({ "scopes": ["chat"], "user": "first" }));
    let [one, two] = [(); 2].map(|()| minted(&acme, backend.clone()));
    let lasting = operator.send("POST /admin/tenants/acme/tokens", backend).ok();
    let lasting = acme.with_token(lasting["token"].as_str().unwrap());
    let users = [&one, &two, &lasting].map(chat);
    let listed = acme.get("/v1/tokens");
    assert_eq!(
        column(listed.as_array().unwrap(), "name"),
        json!(["backend", "backend", "backend"])
    );
    assert_lacks(&listed.to_string(), "hst_");
    assert!(!world.has_stored(&one.token));

    users[0].say("hello");
    let mut stream = users[0].follow();
    stream.wait_for("result");
    let first = listed
        .as_array()
        .unwrap()
        .iter()
        .min_by_key(|one| one["created"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    acme.call(&format!("DELETE /v1/tokens/{}", id_of(first.unwrap()))).ok();
    assert_eq!(stream.next(), None);
    assert_eq!(users.each_ref().map(is_valid), [false, true, true]);

    operator.call("POST /admin/tenants/acme/token").ok();
    assert_eq!([&two, &users[1], &lasting, &users[2]].map(is_valid), [false, false, true, true]);
    operator.call("DELETE /admin/tenants/acme/token").ok();
    operator.call("POST /admin/tenants/acme/token").ok();
    assert_eq!([&lasting, &users[2]].map(is_valid), [false, false]);
}

#[test]
fn a_token_is_no_wider_than_its_maker() {
    let world = World::new();
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let maker = minted(&acme, json!({ "scopes": ["chat", "tokens"], "ttlSeconds": 600 }));
    for (token, status, says) in [
        (json!({ "scopes": ["files"] }), 403, "files"),
        (json!({ "scopes": ["tokens"] }), 403, "main token"),
        (json!({ "scopes": ["chat"], "user": "first" }), 403, "users"),
        (json!({ "scopes": ["settings"], "user": "first" }), 400, "can have only"),
        (json!({ "scopes": [] }), 400, "scopes"),
        (json!({ "scopes": ["admin"] }), 400, "admin"),
        (json!({ "scopes": ["chat"], "user": "" }), 400, "user"),
        (json!({ "scopes": ["chat"], "user": "first " }), 400, "space"),
        (json!({ "scopes": ["chat"], "ttlSeconds": 0 }), 400, "one second"),
        (json!({ "scopes": ["chat"], "ttlSeconds": u64::MAX }), 400, "ten years"),
        (json!({ "scopes": ["chat"], "ttl": 5 }), 400, "ttlSeconds"),
    ] {
        let code = if status == 403 { "forbidden" } else { "invalid_input" };
        maker.send("POST /v1/tokens", token).assert_error(status, code, &[says]);
    }
    let end = |client: &Client| client.get("/v1/token")["expires"].clone();
    assert_eq!(
        end(&minted(&maker, json!({ "scopes": ["chat"], "ttlSeconds": 9_000 }))),
        end(&maker)
    );
    assert!(end(&user_of(&acme, "first")).is_string());
}

#[test]
fn a_token_that_expires_ends_its_streams() {
    let world = echoing(World::new());
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    acme.say("hello");
    let brief = minted(&acme, json!({ "scopes": ["chat"], "ttlSeconds": 5 }));
    assert_eq!(brief.follow().last().unwrap()["type"], "result");
    wait_until(|| !is_valid(&brief));
}

#[test]
fn only_listed_sites_may_call_and_only_the_tenants_routes() {
    let world = World::new()
        .with(json!({ "tenants": { "cors": { "origins": ["https://Shop.example/"] } } }));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let allowed = |origin, route| {
        let client = acme.with_token("wrong").with_header("origin", origin);
        let answer = client.with_header("access-control-request-method", "POST").call(route);
        answer.headers.get("access-control-allow-origin").is_some_and(|allowed| allowed == origin)
    };
    for route in ["OPTIONS /v1/sessions/s/messages", "GET /v1/sessions"] {
        assert!(allowed("https://shop.example", route));
        for origin in ["http://shop.example", "https://shop.example.evil.test", "null"] {
            assert!(!allowed(origin, route), "{origin}");
        }
    }
    assert!(!allowed("https://shop.example", "OPTIONS /admin/tenants"));
    let world = world.with(json!({ "tenants": { "cors": { "origins": ["*"] } } }));
    world.headstall(&["tenant", "list"]).assert_refused(2, &["https://host"]);
}
