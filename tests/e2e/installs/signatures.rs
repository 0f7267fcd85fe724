//! Signatures, against the real minisign.

use super::*;

fn trusting(world: World, key: &str) -> World {
    world.with(json!({ "plugins": { "trustedKeys": { "barn": key }, "signedOnly": true } }))
}

fn minisign(world: &World, arguments: &[&str]) {
    let output = counterpart("minisign").args(arguments).current_dir(world.workspace()).output();
    Finished::from(output.unwrap()).succeeded();
}

#[test]
fn one_signature_covers_the_code_and_the_manifest() {
    let (world, plugin) = (World::new(), leash("1.0.0", ""));
    world.write("p.wasm", &plugin);
    let key = world.plugin(&["sign", "p.wasm"]).succeeded().to_owned();
    minisign(&world, &["-V", "-P", &key, "-m", "p.wasm"]);

    let world = trusting(world, &key);
    let other_code = headstall::plugins::pack(
        &wat_hook("", "", |wit| wit),
        b"id='leash'\nversion='1.0.0'\n[hooks.before_tool_call]",
    );
    for changed in [leash("1.0.0", "state = true"), other_code.unwrap()] {
        world.install(&changed).assert_refused(1, &["signature is wrong", "`barn`"]);
    }
    // As Git on Windows would check it out.
    world.write("p.wasm.minisig", world.read("p.wasm.minisig").unwrap().replace('\n', "\r\n"));
    assert_has(&world.install(&plugin).stderr, &["signed by barn"]);
    assert!(world.is_leashed());
}

#[test]
fn minisigns_own_keys_and_signatures_work() {
    let (world, plugin) = (World::new(), leash("1.0.0", ""));
    world.write("p.wasm", &plugin);
    minisign(&world, &["-G", "-W", "-p", "key.pub", "-s", "key"]);
    let key = world.read("key.pub").unwrap().lines().last().unwrap().to_owned();
    assert_eq!(world.plugin(&["sign", "p.wasm", "--key", "key"]).succeeded(), key);
    minisign(&world, &["-V", "-p", "key.pub", "-m", "p.wasm"]);

    minisign(&world, &["-S", "-s", "key", "-m", "p.wasm"]);
    assert_has(&trusting(world, &key).install(&plugin).stderr, &["signed by barn"]);
}

#[test]
fn signed_only_refuses_the_unsigned_and_strangers_even_once_installed() {
    let (world, plugin) = (World::new(), leash("1.0.0", ""));
    world.install(&plugin).succeeded();
    let stranger = World::new();
    stranger.write("p.wasm", &plugin);
    let world = trusting(world, stranger.plugin(&["sign", "p.wasm"]).succeeded());
    world.exec("true").assert_refused(&["signedOnly"]);
    world.install(&plugin).assert_refused(1, &["no signature"]);
    let tried = Running::start(world.turn("go").args(["--plugin", "p.wasm"])).finish();
    tried.assert_failed(1, "plugin_invalid", &["no signature"]);

    world.plugin(&["sign", "p.wasm"]).succeeded();
    world.install(&plugin).assert_refused(1, &["not in plugins.trustedKeys"]);
    world.write("p.wasm.minisig", "untrusted comment: a\nb");
    world.install(&plugin).assert_refused(1, &["signature is damaged"]);
}

#[test]
fn an_update_that_loses_its_signature_needs_consent() {
    let world = World::new();
    world.write("p.wasm", leash("1.0.0", ""));
    let key = world.plugin(&["sign", "p.wasm"]).succeeded().to_owned();
    let world = world.with(json!({ "plugins": { "trustedKeys": { "barn": key } } }));
    world.plugin(&["install", "p.wasm", "--yes"]).succeeded();
    world.write("p.wasm", leash("1.0.1", ""));
    fs::remove_file(world.workspace().join("p.wasm.minisig")).unwrap();
    world.plugin(&["update"]).assert_refused(1, &["its signer was barn", "--yes"]);
}

#[test]
fn the_signature_of_an_earlier_build_is_not_published() {
    let (world, registry) = (World::new(), Registry::start(false));
    world.write("p.wasm", leash("1.0.0", ""));
    world.plugin(&["sign", "p.wasm"]).succeeded();
    world.write("p.wasm", leash("1.0.1", ""));
    let published = world.plugin(&["publish", "p.wasm", &format!("{}/leash", registry.address)]);
    published.assert_refused(2, &["earlier build", "plugin sign"]);
}
