//! Docker's credential helpers and identity tokens.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::outbound::{Service, certify};

/// Makes `script` the body of Docker's credential helper, which finds the registry in `$key`.
fn set_helper(world: &World, script: &str) {
    world.write("../.docker/config.json", json!({ "credsStore": "barn" }).to_string());
    world.write("../bin/docker-credential-barn", format!("#!/bin/sh\nread -r key\n{script}"));
    let helper = world.root().join("bin/docker-credential-barn");
    fs::set_permissions(helper, fs::Permissions::from_mode(0o755)).unwrap();
}

fn answering(user: &str, secret: &str) -> String {
    format!("echo '{}'", json!({ "Username": user, "Secret": secret }))
}

fn run(world: &World, arguments: &[&str]) -> Finished {
    let mut command = world.command(&[&["plugin"], arguments].concat());
    let path = format!("{}:{}", world.root().join("bin").display(), search_path());
    // Whatever goes wrong, a name such as Docker Hub's leads nowhere.
    crate::outbound::without_dns(world, command.env("PATH", path))
        .env("SSL_CERT_FILE", world.root().join("cert"))
        .output()
        .unwrap()
        .into()
}

fn author() -> World {
    let world = World::new();
    certify(world.root(), "", "-subj /CN=barn");
    world.write("p.wasm", leash("1.0.0", ""));
    world
}

#[test]
fn a_helper_is_asked_under_dockers_name_and_its_failure_is_reported() {
    let world = author();
    set_helper(&world, "echo \"the keychain is locked for $key\"; exit 1");
    run(&world, &["install", "oci://docker.io/barn/leash"])
        .assert_refused(1, &["docker-credential-barn", "locked for https://index.docker.io/v1/"]);

    let registry = Registry::start(true);
    let publish = ["publish", "p.wasm", &format!("{}/leash", registry.address)];
    run(&world, &publish).assert_refused(1, &[&format!("locked for {}", registry.address)]);
    set_helper(&world, &answering("rider", "oats"));
    run(&world, &publish).succeeded();
    fs::remove_file(world.root().join("bin/docker-credential-barn")).unwrap();
    run(&world, &publish).assert_refused(1, &["is not installed"]);
    world.write("../.docker/config.json", "{");
    run(&world, &publish).assert_refused(1, &[".docker/config.json"]);
}

#[test]
fn a_helper_with_no_login_for_a_registry_leaves_it_anonymous() {
    let (world, registry) = (author(), Registry::start(false));
    set_helper(&world, "echo credentials not found in native keychain; exit 1");
    run(&world, &["publish", "p.wasm", &format!("{}/leash", registry.address)]).succeeded();
}

#[test]
fn an_identity_token_is_traded_for_access() {
    let world = author();
    let service = Service::start("token-service.js", &[], world.root());
    let registry = Registry::with_auth(json!({ "token": {
        "realm": service.url("/token"),
        "service": "stable",
        "issuer": "barn",
        "rootcertbundle": world.root().join("cert"),
    } }));
    let reference = format!("{}/leash", registry.address);
    set_helper(&world, &answering("<token>", "hay"));
    run(&world, &["publish", "p.wasm", &reference]).assert_refused(1, &["refused", "docker login"]);
    set_helper(&world, &answering("<token>", "oats"));
    run(&world, &["publish", "p.wasm", &reference]).succeeded();

    let login = json!({ "auths": { &registry.address: { "identitytoken": "oats" } } });
    world.write("../.docker/config.json", login.to_string());
    assert_eq!(run(&world, &["install", &reference, "--yes"]).succeeded(), "installed leash 1.0.0");
}
