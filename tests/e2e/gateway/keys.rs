//! Tenants' own provider keys, and the key that seals them.

use super::*;

fn bring_key(client: &Client, name: &str) {
    let provider = json!({ "apiKey": format!("${{{name}}}") });
    client.send("PUT /v1/config", json!({ "models": { "providers": { "local": provider } } })).ok();
}

fn keys_sent(world: &World) -> String {
    world.model.last_header("authorization").unwrap()
}

#[test]
fn a_tenants_key_that_is_missing_or_refused_never_slides_to_the_operators() {
    let fallback = World::new();
    let world = echoing(keyed())
        .with(json!({ "models": { "providers": { "spare": { "baseUrl": fallback.model.url(), "apiKey": "sk-operator" } } } }))
        .with_defaults(json!({ "model": { "primary": "local/m", "fallbacks": ["spare/m"] } }));
    let gateway = world.serve_with(|command| command.env("KEY", "sk-environment"));
    let [acme, other] = ["acme", "other"].map(|name| gateway.client(&world.add_tenant(name)));
    bring_key(&acme, "KEY");
    assert_eq!(acme.message("s", "go").json()["error"]["code"], "missing_key");
    assert_eq!(world.model.requests().len(), 0);

    acme.send("PUT /v1/secrets/KEY", json!({ "value": "sk-own\n" })).ok();
    acme.say("go");
    assert_eq!(keys_sent(&world), "Bearer sk-own");
    world.model.will([Reply::status(401, "no")]);
    assert_eq!(acme.message("s", "go").json()["error"]["code"], "auth_failed");
    assert_eq!(
        (acme.billed("payer"), fallback.model.requests().len()),
        (json!(["tenant", "tenant"]), 0)
    );

    other.say("go");
    assert_eq!(
        (keys_sent(&world), other.billed("payer")),
        ("Bearer sk-operator".into(), json!(["operator"]))
    );
    assert!(!world.has_stored("sk-own"));
    assert_lacks(&(acme.get("/v1/secrets").to_string() + &gateway.log()), "sk-own");
}

#[test]
fn a_key_that_nothing_checks_gets_a_tenant_past_neither_the_policy_nor_the_bill() {
    let world = echoing(World::new())
        .with_provider(json!({ "apiKey": "none" }))
        .with_defaults(json!({ "modelPolicy": { "allow": ["local/m"] } }));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    acme.send("PUT /v1/secrets/KEY", json!({ "value": "made-up" })).ok();
    bring_key(&acme, "KEY");
    assert_has(&acme.message("s", "/model local/dear").text, &["local/dear is not allowed"]);
    acme.say("go");
    assert_eq!(acme.billed("payer"), json!(["operator"]));
}

#[test]
fn the_sealing_key_rotates_under_a_running_gateway() {
    let world = echoing(keyed());
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    acme.send("PUT /v1/secrets/KEY", json!({ "value": "sk-own" })).ok();
    let key = || std::fs::read(world.home().join("secret.key")).unwrap();
    let old = key();
    world.headstall(&["secret", "rotate-key"]).succeeded();
    assert_ne!(key(), old);
    bring_key(&acme, "KEY");
    acme.say("go");
    assert_eq!(keys_sent(&world), "Bearer sk-own");
}

#[test]
fn the_sealing_key_can_come_from_outside() {
    const VARIABLE: &str = "HEADSTALL_SECRET_KEYS";
    let (world, [old, new]) = (echoing(keyed()), ["A", "B"].map(|digit| digit.repeat(42) + "A="));
    let token = world.add_tenant("acme");
    let with = |keys: &str| world.serve_with(|command| command.env(VARIABLE, keys));
    let gateway = with(&old);
    gateway.client(&token).send("PUT /v1/secrets/KEY", json!({ "value": "sk-own" })).ok();
    bring_key(&gateway.client(&token), "KEY");
    assert!(!world.home().join("secret.key").exists());

    let gateway = with(&new);
    assert_eq!(gateway.client(&token).message("s", "go").json()["error"]["code"], "missing_key");
    let mut rotate = world.command(&["secret", "rotate-key"]);
    Finished::from(rotate.env(VARIABLE, format!("{new},{old}")).output().unwrap()).succeeded();
    let gateway = with(&new);
    gateway.client(&token).say("go");
    assert_eq!(keys_sent(&world), "Bearer sk-own");
}

#[test]
fn the_redactor_confirms_no_guess_at_part_of_an_operators_key() {
    let key = "a-long-known-prefix-then-the-secret";
    let world = echoing(World::new()).with_provider(json!({ "apiKey": key }));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    assert_eq!(acme.say(&key[..25]), format!("re: {}", &key[..25]));
    assert_eq!(acme.say(key), "re: [key withheld]");
}
