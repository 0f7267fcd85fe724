//! `tools.exec.hosts` and `origins`.

use super::*;
use crate::outbound::{Office, certify, without_dns};

fn exec(command: &str) -> Reply {
    call("exec", json!({ "command": command }))
}

#[test]
fn npm_installs_from_a_granted_registry_over_http_and_https() {
    for scheme in ["http", "https"] {
        let (world, _registry) = with_registry(World::unprivileged(), scheme);
        assert_has(world.exec(INSTALL).output(), &["added 1 package", "a bag of oats"]);
    }
}

#[test]
fn by_default_nothing_is_reached_and_the_refusal_names_the_line_that_allows_it() {
    let (world, _registry) = with_registry(World::unprivileged(), "https");
    let world = with_exec(world, json!({ "hosts": [] }));
    let turn = world.play([exec(INSTALL), say("done")]);
    let remedy = r#"add "pkg.test" to tools.exec.hosts"#;
    turn.calls()[0].assert_refused(&["nobody to ask", remedy]);
    assert_eq!(turn.notices().matches(remedy).count(), 1);
    assert_eq!(turn.events("question").len(), 1);
}

#[test]
fn a_grant_covers_its_own_hosts_and_ports_and_no_redirect_widens_it() {
    let world = with_hosts(World::new(), &["*.barn.test"]);
    let moved = vec![("location", "http://field.test/".into())];
    world.site.will([Reply::Status { status: 302, headers: moved, body: String::new() }]);
    assert_has(world.exec("curl -sL http://a.barn.test/").output(), &[r#"add "field.test""#]);
    for host in ["barn.test", "a.barn.test:81", "a.barn.test.field.test"] {
        world
            .exec(&format!("curl -sf http://{host}/"))
            .assert_refused(&[&format!("add \"{host}\"")]);
    }
    assert_eq!(world.site.requests().len(), 1);

    let post = r#"curl -s -H 'Host: field.test' -U rider:hay -d '{"feed":1}' http://A.barn.test./"#;
    assert_eq!(world.exec(post).output(), "oats");
    assert_eq!(world.site.last_request(), json!({ "feed": 1 }));
    assert_has(&world.site.last_header("host").unwrap(), &["a.barn.test"]);
    assert_eq!(world.site.last_header("proxy-authorization"), None);
}

#[test]
fn no_grant_reaches_a_private_address_without_an_origin() {
    let world = with_exec(World::new(), json!({ "hosts": ["*"] }));
    // An HTTP client needs a root, even for plain HTTP.
    certify(world.root(), "", "-subj /CN=root");
    world.write("../roots/ca-certificates.crt", world.read("../cert").unwrap());
    let port = world.site.address().port();
    for host in ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "inside.test"] {
        for tunnel in ["", "--proxytunnel"] {
            let command = format!("curl -sf --noproxy '' {tunnel} http://{host}:{port}/");
            world.model.will([exec(&command), say("done")]);
            let turn = Running::start(&mut without_dns(&world, &world.turn("go"))).finish();
            turn.calls()[0].assert_refused(&["private address", "tools.exec.origins"]);
        }
    }
    world.exec(&format!("curl -sS http://127.0.0.1:{port}/")).assert_refused(&["connect"]);
    assert!(world.site.requests().is_empty());
}

#[test]
fn one_group_opens_the_package_registries() {
    let world = with_hosts(World::new(), &[]);
    let origins = json!({ "*": site_of(&world) });
    let fetch = |world: &World, host: &str| {
        world.model.will([exec(&format!("curl -sf http://{host}/")), say("done")]);
        Running::start(&mut without_dns(world, &world.turn("go"))).finish().calls().remove(0)
    };
    let world = with_exec(world, json!({ "origins": origins }));
    fetch(&world, "pypi.org").assert_refused(&[r#"or "group:registries""#]);
    let world = with_exec(world, json!({ "hosts": ["group:registries"] }));
    for host in ["registry.npmjs.org", "pypi.org", "static.crates.io"] {
        assert_eq!(fetch(&world, host).output(), "oats");
    }
    fetch(&world, "example.com").assert_refused(&["tools.exec.hosts"]);
}

#[test]
fn a_command_goes_on_through_the_machines_own_proxy_and_never_sees_its_login() {
    let office = Office::new(with_exec(World::new(), json!({ "hosts": ["barn.test"] })), "http");
    let command = "curl -s --cacert ca.cert https://barn.test/; curl -s http://barn.test/a; env";
    office.world.model.will([exec(command), say("done")]);
    let turn = Running::start(&mut office.behind("ALL_PROXY", &office.world.turn("go"))).finish();
    assert_has(turn.calls()[0].output(), &["oats from barn.test", "hay from http://barn.test/a"]);
    assert_lacks(turn.calls()[0].output(), "rider");
    assert_eq!(office.proxied(), "CONNECT barn.test:443\nGET http://barn.test/a\n");
}

#[test]
fn a_background_command_keeps_its_grant_between_turns_and_gains_nothing() {
    let resident = Resident::new(with_hosts(World::new(), &["barn.test"]));
    let command = "until [ -e go ]; do sleep 0.01; done; \
                   curl -s http://barn.test/ http://field.test/ >part; mv part got";
    let start = call("exec", json!({ "command": command, "background": true }));
    assert_eq!(resident.play("go", [start, say("done")])["text"], "done");
    resident.world.write("go", "");
    wait_until(|| resident.world.read("got").is_some());
    assert_has(&resident.world.read("got").unwrap(), &["oats", "field.test, and there is nobody"]);
}

#[test]
fn a_tenant_gets_what_the_operator_grants_and_can_neither_set_nor_approve_more() {
    let world = with_hosts(World::new(), &["barn.test"]);
    let gateway = world.serve();
    let tenant = gateway.client(&world.add_tenant("alice"));
    tenant.send("PUT /v1/config", json!({ "tools": { "exec": { "hosts": ["*"] } } })).assert_error(
        400,
        "invalid_config",
        &["a tenant cannot set this"],
    );
    world.model.will([exec("curl -s http://barn.test/ http://field.test/"), say("done")]);
    assert_eq!(tenant.say("go"), "done");
    assert_has(&world.model.sent(), &["oats", "field.test, and only the operator can allow it"]);
    assert_eq!(world.site.requests().len(), 1);
}

#[test]
fn a_grant_that_could_never_match_is_refused_with_its_line() {
    let cases = [
        (json!({ "hosts": ["https://pkg.test/"] }), "no scheme or path"),
        (json!({ "hosts": ["group:npm"] }), "group:registries"),
        (json!({ "origins": { "pkg.test": "127.0.0.1:4873" } }), "http://host:port"),
    ];
    for (settings, says) in cases {
        let listed = with_exec(World::new(), settings).headstall(&["sessions", "list"]);
        listed.assert_refused(2, &["headstall.json, line", says]);
    }
}

#[test]
fn a_registry_on_the_users_loopback_is_refused_with_the_lines_that_reach_it() {
    let (world, registry) = with_registry(World::unprivileged(), "http");
    let origin = format!("http://127.0.0.1:{}", registry.port);
    let remedy = format!(r#""local.test": "{origin}" to tools.exec.origins"#);
    for command in [format!("npm_config_registry={origin} {INSTALL}"), format!("curl -sS {origin}")]
    {
        let turn = world.play([call("exec", json!({ "command": command })), say("done")]);
        turn.calls()[0].assert_refused(&[&remedy]);
        assert_has(&turn.notices(), &[&remedy]);
    }
    // Nothing can listen on this port, so it is like a dev server that is not up yet.
    assert_lacks(&world.exec("echo connect ECONNREFUSED 127.0.0.1:0").text, "origins");

    let world =
        with_exec(world, json!({ "hosts": ["local.test"], "origins": { "local.test": origin } }));
    let install = format!("npm_config_registry=http://local.test/ {INSTALL}");
    assert_has(world.exec(&install).output(), &["a bag of oats"]);
}
