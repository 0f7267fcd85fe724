//! Registries, URLs, folders and lockfiles.

use std::process::Stdio;

use base64::prelude::*;

use super::*;

fn publish(author: &World, component: &[u8], reference: &str) -> Finished {
    author.write("p.wasm", component);
    author.plugin(&["sign", "p.wasm"]).succeeded();
    author.plugin(&["publish", "p.wasm", reference])
}

#[test]
fn publish_install_update_and_roll_back_through_a_registry() {
    let (registry, author) = (Registry::start(false), World::new());
    let reference = format!("{}/barn/leash", registry.address);
    let published = publish(&author, &leash("1.0.0", ""), &reference);
    assert_eq!(published.succeeded(), format!("{reference}:1.0.0\n{reference}:latest"));
    let key = author.plugin(&["sign", "p.wasm"]).succeeded().to_owned();
    let operator = || {
        World::new()
            .with(json!({ "plugins": { "trustedKeys": { "barn": key }, "signedOnly": true } }))
    };

    let world = operator();
    world.plugin(&["install", &reference, "--yes"]).succeeded();
    assert_eq!(world.plugin(&["update"]).succeeded(), "leash 1.0.0 is up to date");
    let lockfile = fs::read_to_string(world.home().join("plugins.lock")).unwrap();

    publish(&author, &leash("1.1.0", ""), &reference).succeeded();
    assert_eq!(world.plugin(&["update"]).succeeded(), "updated leash from 1.0.0 to 1.1.0");
    world.plugin(&["rollback", "leash"]).succeeded();
    assert!(world.version() == "1.0.0" && world.is_leashed());

    // `latest` has moved on, and the lockfile has not.
    let another = operator();
    another.write("plugins.lock", format!("\u{feff}{}", lockfile.replace('\n', "\r\n")));
    assert_eq!(
        another.plugin(&["install", "plugins.lock", "--yes"]).succeeded(),
        "installed leash 1.0.0"
    );
    another.plugin(&["update", "leash"]).succeeded();
    assert_eq!(another.version(), "1.1.0");
}

#[test]
fn the_layout_is_the_standard_one_and_a_changed_blob_is_refused() {
    let (registry, world, plugin) = (Registry::start(false), World::new(), leash("1.0.0", ""));
    let reference = format!("oci://{}/leash:one", registry.address);
    publish(&world, &plugin, &reference).succeeded();
    world.plugin(&["install", &reference, "--yes"]).succeeded();

    let read = |digest: &str| {
        serde_json::from_slice::<Value>(&fs::read(registry.blob(digest)).unwrap()).unwrap()
    };
    let lockfile = fs::read_to_string(world.home().join("plugins.lock")).unwrap();
    let manifest = read(&lockfile.split_once("leash@").unwrap().1[..71]);
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(
        column(manifest["layers"].as_array().unwrap(), "mediaType"),
        json!(["application/wasm"])
    );
    let config = read(manifest["config"]["digest"].as_str().unwrap());
    assert_eq!(
        (&config["os"], &config["layerDigests"]),
        (&json!("wasip2"), &json!([digest(&plugin)]))
    );

    fs::write(registry.blob(&digest(&plugin)), leash("6.6.6", "")).unwrap();
    World::new().plugin(&["install", &reference, "--yes"]).assert_refused(1, &["digest"]);
    world
        .plugin(&["install", &reference.replace(":one", ":two")])
        .assert_refused(1, &["manifest unknown"]);
}

#[test]
fn a_registry_that_wants_a_login_gets_dockers() {
    let (registry, world, plugin) = (Registry::start(true), World::new(), leash("1.0.0", ""));
    let reference = format!("{}/leash", registry.address);
    publish(&world, &plugin, &reference).assert_refused(1, &["docker login"]);

    let login =
        json!({ "auths": { &registry.address: { "auth": BASE64_STANDARD.encode("rider:oats") } } });
    world.write("../.docker/config.json", login.to_string());
    publish(&world, &plugin, &reference).succeeded();
    world.plugin(&["install", &reference, "--yes"]).succeeded();
    World::new().plugin(&["install", &reference, "--yes"]).assert_refused(1, &["docker login"]);
}

#[test]
fn a_url_must_be_https_with_a_certificate_that_is_trusted() {
    let (site, port) = (World::new(), free_port().to_string());
    site.write("p.wasm", leash("1.0.0", ""));
    let key = site.plugin(&["sign", "p.wasm"]).succeeded().to_owned();
    let openssl = |words: &str| {
        let mut command = counterpart("openssl");
        command.args(words.split_whitespace()).current_dir(site.workspace()).stdin(Stdio::null());
        command
    };
    let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
                   -subj /CN=barn -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    Finished::from(openssl(certify).output().unwrap()).succeeded();
    let _server = Running::start(&mut openssl(&format!(
        "s_server -quiet -WWW -accept 127.0.0.1:{port} -key key -cert cert"
    )));
    wait_until(|| std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());

    let world = World::new().with(json!({ "plugins": { "trustedKeys": { "barn": key } } }));
    let url = format!("https://127.0.0.1:{port}/p.wasm");
    world.plugin(&["install", &url, "--yes"]).assert_refused(1, &["certificate"]);
    let mut install = world.command(&["plugin", "install", &url, "--yes"]);
    let installed = Finished::from(
        install.env("SSL_CERT_FILE", site.workspace().join("cert")).output().unwrap(),
    );
    assert_eq!(installed.succeeded(), "installed leash 1.0.0");
    assert_has(&installed.stderr, &["signed by barn"]);

    // This is refused before any name is looked up.
    world.plugin(&["install", "http://barn.invalid/p.wasm"]).assert_refused(2, &["not HTTPS"]);
}

#[test]
fn a_folder_gives_what_was_built_there_and_is_never_built() {
    let world = World::new();
    world.write("leash/plugin.toml", format!("id = 'leash'\nversion = '1.0.0'\n{GATE}"));
    world.plugin(&["install", "leash", "--yes"]).assert_refused(1, &["has not been built"]);
    world.write("leash/dist/leash.wasm", leash("1.0.0", ""));
    world.plugin(&["install", "leash/", "--yes"]).succeeded();
}
