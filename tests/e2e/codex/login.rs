//! Subscriptions. OpenAI's hosts are stood in for on loopback.

use super::*;

fn token() -> String {
    chatgpt_token(FAR_FUTURE)
}

fn pays(world: &World) -> Value {
    world.ask(&["status"])["pays"].clone()
}

#[test]
fn codexs_own_sign_in_gives_a_login_that_pays_unless_the_config_chooses_the_key() {
    let world = on_codex();
    let origins = json!({ "chatgpt.com": world.model.url() });
    let world = world.with_entry("codex", json!({ "origins": origins }));
    let issuer = format!("http://{}", world.site.address());
    let sign_in = || {
        world.headstall(&[
            "login",
            "openai",
            "--",
            "--device-auth",
            "--experimental_issuer",
            &issuer,
        ])
    };
    assert_has(&sign_in().stderr, &["did not sign in"]);
    assert_eq!(pays(&world), "key");

    world.site.will(
        [
            json!({ "device_auth_id": "d", "user_code": "OATS", "interval": "0" }),
            json!({ "authorization_code": "c", "code_challenge": "x", "code_verifier": "v" }),
            json!({ "id_token": token(), "access_token": token(), "refresh_token": "r" }),
        ]
        .map(|body| Reply::status(200, body)),
    );
    assert_has(&sign_in().stdout, &["OATS", "Signed in to openai"]);
    assert_eq!(pays(&world), "login");
    assert_eq!(world.ask(&["status", "--tenant", "other"])["pays"], "key");
    assert_eq!(world.play([say("first answer")]).result()["usage"]["input"], 100);
    assert_eq!(world.model.last_header("authorization").unwrap(), format!("Bearer {}", token()));

    let world =
        world.with(json!({ "models": { "providers": { "openai": { "auth": "api-key" } } } }));
    world.play([say("hi")]).answer();
    assert_eq!(
        (pays(&world), world.model.last_header("authorization")),
        (json!("key"), Some(format!("Bearer {KEY}")))
    );
    assert_has(&sent(&world), &["first answer"]);

    let world = world.with(json!({ "models": { "providers": { "openai": { "auth": "oauth" } } } }));
    assert_has(&world.headstall(&["logout", "openai"]).stdout, &["Signed out"]);
    world.run("go").assert_failed(2, "missing_key", &["headstall login openai"]);
}

#[test]
fn the_users_own_login_is_shared_only_with_consent() {
    let keyless = json!({ "models": { "providers": { "openai": { "apiKey": null } } } });
    let (world, _issuer) = Issuer::start(on_codex().with(keyless), FAR_FUTURE);
    let own = world.root().join(".codex/auth.json");
    world.run("go").assert_failed(2, "missing_key", &["OPENAI_API_KEY", "headstall login openai"]);

    let mut terminal = Terminal::start(world.command(&["login", "openai"]));
    terminal.wait_for("Share it?");
    terminal.press("y\n");
    assert_eq!(terminal.finish().0, Some(0));
    assert_eq!(world.play([say("hi")]).answer(), "hi");

    world.headstall(&["logout", "openai"]);
    assert_eq!((pays(&world), own.exists()), (json!("nothing"), true));
    assert_eq!(world.headstall(&["login", "anthropic"]).status, Some(2));
}

#[test]
fn no_command_finds_the_login_and_the_host_renews_it() {
    let world = with_policy(on_codex(), json!({ "sandbox": "danger-full-access" }));
    let (world, issuer) = Issuer::sign_in(world, FAR_FUTURE);
    let search =
        "grep -Rlas 'refres[h]-0' ~ /run/login /tmp /proc/[0-9]*/environ || echo no tokens";
    assert_has(&step(&world, shell(search)).1, &["no tokens"]);
    assert_eq!(world.model.last_header("chatgpt-account-id").unwrap(), "barn");

    assert_eq!(world.play([Reply::status(401, "expired"), say("hi")]).answer(), "hi");
    let sent = world.model.last_header("authorization").unwrap();
    assert_eq!((issuer.renewals(), sent), (1, format!("Bearer {}", issuer.access_token())));

    world.model.answers(|_| Reply::status(401, "expired"));
    world.run("go").assert_failed(1, "auth_failed", &["headstall login openai"]);
    assert!(steps(&world, "tunnel").is_empty());
}
