//! Subscriptions. OpenAI's hosts are stood in for on loopback.

use std::io::Read;
use std::net::TcpListener;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::*;

fn token() -> String {
    let account = json!({ "chatgpt_plan_type": "plus", "chatgpt_account_id": "barn" });
    let claims = json!({ "exp": 4_000_000_000_u64, "https://api.openai.com/auth": account });
    [json!({ "alg": "none" }), claims, json!("")]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".")
}

fn with_stand_ins(world: World) -> World {
    let origins = json!({ "chatgpt.com": world.model.url(), "auth.openai.com": world.site.url() });
    world.with_entry("codex", json!({ "origins": origins }))
}

fn save_users_own(world: &World) -> std::path::PathBuf {
    let tokens = json!({ "id_token": token(), "access_token": token(), "refresh_token": "r", "account_id": "barn" });
    let file = world.root().join(".codex/auth.json");
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(
        &file,
        json!({ "tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z" }).to_string(),
    )
    .unwrap();
    file
}

fn pays(world: &World) -> Value {
    world.ask(&["status"])["pays"].clone()
}

#[test]
fn codexs_own_sign_in_gives_a_login_that_pays_unless_the_config_chooses_the_key() {
    let world = with_stand_ins(on_codex());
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
fn the_users_own_login_is_shared_only_with_consent_and_pi_still_needs_a_key() {
    let world = with_stand_ins(on_codex())
        .with(json!({ "models": { "providers": { "openai": { "apiKey": null } } } }));
    let own = save_users_own(&world);
    world.run("go").assert_failed(2, "missing_key", &["OPENAI_API_KEY", "headstall login openai"]);

    let mut terminal = Terminal::start(world.command(&["login", "openai"]));
    terminal.wait_for("Share it?");
    terminal.press("y\n");
    assert_eq!(terminal.finish().0, Some(0));
    assert_eq!(world.play([say("hi")]).answer(), "hi");
    let on_pi =
        Running::start(&mut world.command(&["run", "--json", "--runtime", "pi", "go"])).finish();
    on_pi.assert_failed(2, "missing_key", &["needs a key", "`pi` cannot use the login"]);

    world.headstall(&["logout", "openai"]);
    assert_eq!((pays(&world), own.exists()), (json!("nothing"), true));
    assert_eq!(world.headstall(&["login", "anthropic"]).status, Some(2));
}

#[test]
fn a_refused_login_is_renewed_through_a_tunnel_to_its_own_host_alone() {
    let renewer = TcpListener::bind("127.0.0.1:0").unwrap();
    let origins = json!({ "auth.openai.com": format!("http://{}", renewer.local_addr().unwrap()) });
    let world = with_stand_ins(with_policy(on_codex(), json!({ "sandbox": "danger-full-access" })));
    let world = world.with_entry("codex", json!({ "origins": origins }));
    save_users_own(&world);
    world.headstall(&["login", "openai", "--reuse"]);

    let connect = format!(
        "port=$(grep -az ^HEADSTALL_BRIDGE /proc/$PPID/environ | tr -d '\\0' | cut -d: -f3); exec 3<>/dev/tcp/127.0.0.1/$port; \
         printf 'CONNECT {} HTTP/1.1\\r\\n\\r\\n' >&3; head -1 <&3",
        world.site.address()
    );
    assert_has(&step(&world, shell(&connect)).1, &["403"]);

    let greeting = std::thread::spawn(move || {
        let mut greeting = [0; 4096];
        let count = renewer.accept().unwrap().0.read(&mut greeting).unwrap();
        String::from_utf8_lossy(&greeting[..count]).into_owned()
    });
    world.model.answers(|_| Reply::status(401, "expired"));
    world.run("go").assert_failed(1, "auth_failed", &["headstall login openai"]);
    assert_has(&column(&steps(&world, "tunnel"), "host").to_string(), &["auth.openai.com"]);
    assert_has(&greeting.join().unwrap(), &["auth.openai.com"]);
}
