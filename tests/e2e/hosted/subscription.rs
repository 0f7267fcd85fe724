//! pi on a ChatGPT subscription. OpenAI's hosts are stood in for on loopback.

use super::*;

fn signed_in(expiry: u64) -> (World, Issuer) {
    let world = World::new().with_defaults(json!({ "model": "openai/gpt-5.5" })).on_runtime("pi");
    Issuer::sign_in(world, expiry)
}

#[test]
fn the_login_pays_when_there_is_no_key_and_the_backend_gets_only_what_it_takes() {
    let (world, issuer) = signed_in(FAR_FUTURE);
    let world = world.with_settings("pi", json!({ "temperature": 0.5, "keepRecentTokens": 1 }));
    let turn = world.play([call("ls", json!({})), say("hi")]);
    assert_eq!((turn.answer(), turn.result()["usage"].get("cost")), ("hi".into(), None));
    world.model.will([say("the gist")]);
    assert_has(&world.run("/compact").answer(), &["Compacted"]);
    for request in world.model.requests() {
        assert!(request["instructions"].is_string() && request["store"] == false);
        assert_eq!([request.get("temperature"), request.get("max_output_tokens")], [None, None]);
    }
    assert_eq!(
        world.model.last_header("authorization").unwrap(),
        format!("Bearer {}", issuer.access_token())
    );
    assert_eq!(world.model.last_header("chatgpt-account-id").unwrap(), "barn");
    assert_eq!(column(world.ask(&["usage"]).as_array().unwrap(), "payer"), json!(["login"]));
    assert_has(&world.run("/cost").answer(), &["paid by a subscription"]);
    assert_eq!(issuer.renewals(), 0);
}

#[test]
fn with_a_key_too_the_login_pays_only_if_the_config_says_so() {
    let (world, _issuer) = signed_in(FAR_FUTURE);
    let world = world.with_scripted_vendors();
    assert_eq!(world.ask(&["status"])["pays"], "key");
    let world = world.with(json!({ "models": { "providers": { "openai": { "auth": "oauth" } } } }));
    assert_eq!(world.ask(&["status"])["pays"], "login");
}

#[test]
fn the_login_pays_for_a_fallback() {
    let (world, _issuer) = signed_in(FAR_FUTURE);
    let world = world.with_defaults(
        json!({ "model": { "primary": "local/m", "fallbacks": ["openai/gpt-5.5"] } }),
    );
    world.play([refusal(402, "pay"), say("hi")]).answer();
    assert_eq!(
        column(world.ask(&["usage"]).as_array().unwrap(), "payer"),
        json!(["operator", "login"])
    );
}

#[test]
fn an_ended_token_is_renewed_once_however_many_turns_and_processes_wait() {
    let (world, issuer) = signed_in(1);
    world.model.answers(|_| say("hi"));
    let others = [0; 3].map(|_| Running::start(&mut world.command(&["run", "--json", "go"])));
    let resident = Resident::new(world);
    let tenant = resident.host.tenant(headstall::TenantId::local());
    let turns = (0..20).map(|_| {
        let request = headstall::TurnRequest::new("go").workspace(resident.world.workspace());
        tenant.run(request, Arc::new(headstall::Unattended))
    });
    for result in resident.runtime.block_on(async { futures_util::future::join_all(turns).await }) {
        assert_eq!(json!(result)["text"], "hi", "{result:?}");
    }
    others.into_iter().for_each(|other| drop(other.finish().answer()));
    assert_eq!(issuer.renewals(), 1);

    let saved = issuer.saved();
    assert_eq!(saved["tokens"]["access_token"], issuer.access_token());
    assert_eq!(
        [&saved["tokens"]["refresh_token"], &saved["tokens"]["account_id"]],
        ["refresh-1", "barn"]
    );
    assert!(!resident.world.has_stored(&issuer.access_token()));
}

#[test]
fn a_refused_token_is_renewed_once_and_never_shown() {
    let (world, issuer) = signed_in(FAR_FUTURE);
    assert_eq!(world.play([refusal(401, "expired"), say("hi")]).answer(), "hi");
    assert_eq!(issuer.renewals(), 1);

    let echo = refusal(400, &format!("odd token {}", issuer.access_token()));
    world.model.answers(move |_| echo.clone());
    world.run("go").assert_failed(1, "provider_rejected", &["odd token [key withheld]"]);

    world.model.answers(|_| refusal(401, "expired"));
    world.run("go").assert_failed(1, "auth_failed", &["headstall login openai"]);
    assert_eq!(issuer.renewals(), 2);
}

#[test]
fn a_login_that_cannot_be_renewed_says_what_to_do_and_is_left_as_it_is() {
    let (world, issuer) = signed_in(1);
    let before = issuer.saved();
    world
        .site
        .answers(|_| Reply::status(401, json!({ "error": { "code": "refresh_token_reused" } })));
    world.run("go").assert_failed(1, "auth_failed", &["would not renew", "headstall login openai"]);
    assert_eq!((issuer.saved(), world.model.requests().len()), (before, 0));
}
