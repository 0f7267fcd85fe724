//! JWTs from a real OpenID Connect provider.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::*;

const AUDIENCE: &str = "https://headstall.test";

fn with_provider(settings: Value) -> (World, Service, Client) {
    let world = echoing(World::new());
    let service = Service::start("oidc-provider.js", &[], world.root());
    let (client, mut provider) = (Client::new(&service.url(""), ""), settings);
    (provider["issuer"], provider["audience"]) = (service.url("").into(), AUDIENCE.into());
    (world.with(json!({ "tenants": { "oidc": [provider] } })), service, client)
}

fn signed_in(provider: &Client, gateway: &Gateway, login: &str) -> Client {
    gateway
        .client(provider.get(&format!("/sign-in?login={login}"))["access_token"].as_str().unwrap())
}

#[test]
fn a_user_signs_in_and_goes_on_across_a_change_of_keys() {
    let claims = json!({ "tenantClaim": "org.id", "scopes": ["chat", "files", "usage"], "scopesClaim": "roles" });
    let (world, _service, provider) = with_provider(claims);
    let (gateway, [acme, _other]) = serve(&world, ["acme", "other"]);
    let first = signed_in(&provider, &gateway, "first@acme");
    let who = first.get("/v1/token");
    assert_eq!(
        [&who["tenant"], &who["user"], &who["scopes"]],
        [&json!("acme"), &json!("first@acme"), &json!(["chat", "files"])]
    );
    assert_eq!(first.say("hello"), "re: hello");
    assert_eq!(acme.get("/v1/sessions")[0]["user"], "first@acme");
    for login in ["second@acme", "first@other"] {
        assert_eq!(signed_in(&provider, &gateway, login).get("/v1/sessions"), json!([]));
    }
    for login in ["first@nobody", "first@local"] {
        signed_in(&provider, &gateway, login).call("GET /v1/token").assert_error(
            401,
            "unauthorized",
            &["tenant"],
        );
    }

    provider.call("GET /rotate");
    let again = signed_in(&provider, &gateway, "first@acme");
    assert_eq!(again.said_by("user"), ["hello"]);
    first.call("GET /v1/token").assert_error(401, "unauthorized", &["no key"]);
    world.headstall(&["tenant", "revoke", "acme"]).succeeded();
    again.call("GET /v1/token").assert_error(401, "unauthorized", &["revoked"]);
}

#[test]
fn a_jwt_that_is_not_for_here_and_now_is_refused() {
    let (world, service, provider) = with_provider(json!({ "tenant": "acme" }));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let now = jiff::Timestamp::now().as_second();
    let signed = |key: &str, value: Value| {
        let mut claims =
            json!({ "iss": service.url(""), "aud": AUDIENCE, "sub": "first", "exp": now + 600 });
        claims[key] = value;
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("claims", &claims.to_string())
            .finish();
        provider.call(&format!("GET /sign?{query}")).text
    };
    let good = signed("aud", json!(["another", AUDIENCE]));
    assert_eq!(acme.with_token(&good).get("/v1/token")["scopes"], json!(["chat"]));

    let parts = Vec::from_iter(good.split('.'));
    let others = signed("sub", "second".into());
    let with_header = |header: Value| {
        format!("{}.{}.{}", BASE64_URL_SAFE_NO_PAD.encode(header.to_string()), parts[1], parts[2])
    };
    for (token, says) in [
        (signed("exp", (now - 600).into()), "expired"),
        (signed("exp", Value::Null), "exp"),
        (signed("nbf", (now + 600).into()), "not valid yet"),
        (signed("iss", "https://elsewhere.test".into()), "`iss`"),
        (signed("sub", Value::Null), "`sub`"),
        (signed("sub", " first".into()), "space"),
        (provider.get("/sign-in?login=first")["id_token"].as_str().unwrap().into(), "`aud`"),
        ([parts[0], others.split('.').nth(1).unwrap(), parts[2]].join("."), "signature"),
        (with_header(json!({ "alg": "HS256" })), "key pair"),
        (with_header(json!({ "alg": "none" })), "no signed JWT"),
        ("a.b.c".into(), "no signed JWT"),
    ] {
        acme.with_token(&token).call("GET /v1/token").assert_error(401, "unauthorized", &[says]);
    }

    drop(service);
    acme.with_token(&good).get("/v1/token");
    world.serve().client(&good).call("GET /v1/token").assert_error(503, "unavailable", &["keys"]);
}

#[test]
fn a_provider_that_could_mix_users_up_is_refused() {
    let provider = |issuer, more: Value| {
        let mut provider = json!({ "issuer": issuer, "audience": "a", "tenant": "acme" });
        provider.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        provider
    };
    for (providers, says) in [
        (json!([provider("http://id.example", json!({}))]), "https://"),
        (json!([provider("https://id.example", json!({ "tenantClaim": "org" }))]), "either"),
        (json!([provider("https://id.example", json!({ "scopes": ["settings"] }))]), "only"),
        (
            json!([
                provider("https://a.example", json!({})),
                provider("https://b.example", json!({ "userPrefix": "b:" }))
            ]),
            "userPrefix",
        ),
    ] {
        let world = World::new().with(json!({ "tenants": { "oidc": providers } }));
        world.headstall(&["tenant", "list"]).assert_refused(2, &[says]);
    }
}
