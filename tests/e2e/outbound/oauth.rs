//! OAuth for remote MCP servers, against the official SDK's authorization server.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;

use super::mcp::with_server;
use super::*;

const SIGN_IN: &str = "headstall mcp login barn";

fn start(path: &str, arguments: &[&str]) -> (World, Service) {
    let world = World::new();
    let service = Service::start("mcp-server.js", &[arguments, &["oauth"]].concat(), world.root());
    (with_server(world, json!({ "url": service.url(path), "auth": "oauth" })), service)
}

fn get(url: &str) -> reqwest::blocking::Response {
    headstall::prepare_tls();
    let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]);
    client.redirect(reqwest::redirect::Policy::none()).build().unwrap().get(url).send().unwrap()
}

/// `user` gets the address that the browser is sent back to, and returns any text to paste.
fn sign_in_by(world: &World, user: impl FnOnce(&str) -> Option<String>) -> Finished {
    let mut login = world.command(&["mcp", "login", "barn"]);
    let login = login.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut login, mut address) = (login.spawn().unwrap(), String::new());
    BufReader::new(login.stdout.as_mut().unwrap()).read_line(&mut address).unwrap();
    if !address.is_empty()
        && let Some(text) = user(get(address.trim()).headers()["location"].to_str().unwrap())
    {
        writeln!(login.stdin.as_ref().unwrap(), "{text}").unwrap();
    }
    login.wait_with_output().unwrap().into()
}

fn sign_in(world: &World) -> Finished {
    sign_in_by(world, |callback| {
        assert_eq!(get(&callback.replace("state=", "state=x")).status(), 400);
        assert_eq!(get(callback).status(), 200);
        None
    })
}

/// The kind and the token of each grant so far.
fn grants(world: &World) -> (Vec<String>, Vec<String>) {
    let lines = fs::read_to_string(world.root().join("grants")).unwrap();
    let grants = lines.lines().map(|line| line.split_once(' ').unwrap_or((line, "")));
    grants.map(|(kind, token)| (kind.into(), token.into())).unzip()
}

#[track_caller]
fn assert_signed_in(world: &World) {
    assert_eq!(world.call("barn__whoami", json!({})).output(), "Bearer [key withheld]");
}

#[track_caller]
fn assert_signed_out(world: &World) {
    assert_has(&world.play([say("hi")]).notices(), &[SIGN_IN]);
}

#[test]
fn a_sign_in_opens_the_server_on_either_transport_and_its_token_stays_private() {
    for path in ["/mcp", "/sse"] {
        let (world, _service) = start(path, &[]);
        assert_signed_out(&world);
        sign_in(&world).succeeded();
        assert_signed_in(&world);

        let (kinds, tokens) = grants(&world);
        assert_eq!(kinds, ["code"]);
        assert!(!world.has_stored(&tokens[0]) && !world.model.all_bodies().contains(&tokens[0]));
        let files = fs::read_dir(world.home().join("mcp-logins")).unwrap();
        let mut files = files.map(|file| file.unwrap().path());
        let file = files.find(|file| fs::read_to_string(file).unwrap().contains(&tokens[0]));
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);

        assert_eq!(world.headstall(&["mcp", "logout", "barn"]).succeeded(), "Signed out of barn.");
        assert_signed_out(&world);
    }
}

#[test]
fn with_no_browser_here_the_user_pastes_the_address_or_the_code() {
    let (world, _service) = start("/mcp", &[]);
    sign_in_by(&world, |address| Some(address.replace("state=", "state=x")))
        .assert_refused(1, &["not the answer to this sign-in"]);
    assert_signed_out(&world);

    sign_in_by(&world, |address| Some(address.into())).succeeded();
    let code = |address: &str| Some(address.split_once("code=")?.1.split('&').next()?.into());
    sign_in_by(&world, code).succeeded();
    assert_eq!(grants(&world).0, ["code", "code"]);
    assert_signed_in(&world);
}

#[test]
fn a_token_that_runs_out_or_is_refused_is_renewed_once_for_all_processes() {
    let (world, service) = start("/mcp", &["secret"]);
    get(&service.url("/control?lifetime=0"));
    sign_in(&world).succeeded();
    world.model.answers(|_| say("hi"));
    for renewals in 1..=2 {
        let turn = |_| Running::start(&mut world.command(&["run", "--json", "go"]));
        for turn in [(); 4].map(turn) {
            assert_eq!(turn.finish().notices(), "");
        }
        assert_eq!(grants(&world).0[1..], vec!["refresh"; renewals]);
        get(&service.url("/control?revoke"));
    }

    get(&service.url("/control?revoke=all"));
    assert_signed_out(&world);
    assert_signed_out(&world);
    assert_eq!(grants(&world).0[3..], ["refused"]);
}

#[test]
fn a_token_serves_only_the_address_and_the_identity_that_it_was_made_for() {
    let (world, service) = start("/mcp", &[]);
    sign_in(&world).succeeded();
    let world = with_server(world, json!({ "url": service.url("/sse") }));
    assert_signed_out(&world);
    let each = json!({ "url": service.url("/mcp"), "oauth": { "identity": "per-requester" } });
    assert_has(&with_server(world, each).play([say("hi")]).notices(), &["oauth.identity"]);
}

#[test]
fn a_sign_in_that_cannot_work_says_why() {
    let (world, _service) = start("/mcp", &[]);
    world.headstall(&["mcp", "login", "bran"]).assert_refused(2, &["the config has barn"]);
    let world = with_server(world, json!({ "oauth": { "scope": "field" } }));
    sign_in(&world).assert_refused(1, &["access_denied"]);
    let world = with_server(world, json!({ "auth": null }));
    sign_in(&world).assert_refused(2, &["auth: \"oauth\""]);
    assert_has(&world.play([say("hi")]).notices(), &["auth: \"oauth\"", SIGN_IN]);
}
