//! `HTTPS_PROXY` and its kin, on a machine whose only way out is the proxy.

use super::*;

pub struct Office {
    pub world: World,
    proxy: Service,
    scheme: &'static str,
}

impl Office {
    /// The proxy is reached by `scheme`. The system trusts the site behind it.
    pub fn new(world: World, scheme: &'static str) -> Self {
        let root = world.root();
        certify_with_root(root, "DNS:barn.test,DNS:inside.test,IP:127.0.0.1");
        for copy in ["../roots/ca-certificates.crt", "ca.cert"] {
            world.write(copy, fs::read(root.join("ca.cert")).unwrap());
        }
        let tls = (scheme == "https").then_some("tls");
        Self { proxy: Service::start("forward-proxy.js", tls.as_slice(), root), world, scheme }
    }

    /// `command`, with the proxy in `variable`.
    pub fn behind(&self, variable: &str, command: &Command) -> Command {
        let proxy = format!("{}://rider:p%40ss@127.0.0.1:{}", self.scheme, self.proxy.port);
        let mut command = without_dns(&self.world, command);
        command.env(variable, proxy);
        command
    }

    pub fn proxied(&self) -> String {
        self.world.read("../proxied").unwrap_or_default()
    }

    fn fetch(&self, url: &str, variables: &[(&str, &str)]) -> Called {
        self.world.model.will([call("probe", json!({ "act": "fetch", "with": url })), say("done")]);
        let mut turn = self.behind("HTTPS_PROXY", &self.world.turn("go"));
        Running::start(turn.envs(variables.iter().copied())).finish().calls().remove(0)
    }

    /// What a program of the harness gets from `curl`.
    fn curl(&self, url: &str) -> String {
        let turn = self.world.turn(&format!("sh drop: curl -sS --cacert ca.cert {url} 2>&1; echo"));
        Running::start(&mut self.behind("all_proxy", &turn)).finish().answer()
    }
}

fn with_plugin() -> Office {
    let manifest = "[tools]\n[grants]\nhosts = ['*']";
    Office::new(World::new().with_hook("a", manifest, json!({ "act": "pass" })), "http")
}

fn with_program(hosts: &str, scheme: &'static str) -> Office {
    let manifest = format!("[programs.sh]\n[grants]\nhosts = [{hosts}]");
    Office::new(World::new().with_harness("baler", &manifest).on_runtime("baler"), scheme)
}

#[test]
fn a_plugins_request_takes_the_proxy_unless_its_host_is_excepted() {
    let office = with_plugin();
    assert_eq!(office.fetch("https://barn.test/", &[]).output(), "oats from barn.test");
    office.fetch("https://barn.test/", &[("NO_PROXY", "a.example,.test")]).assert_refused(&["dns"]);
    assert_eq!(office.proxied(), "CONNECT barn.test:443\n");
}

#[test]
fn a_tenants_own_provider_takes_the_proxy_and_reaches_no_private_address() {
    let office = Office::new(World::new().with_settings("pi", json!({ "retries": 0 })), "http");
    let serve = office.world.command(&["serve", "--listen", "0"]);
    let gateway = Gateway::start(&mut office.behind("HTTPS_PROXY", &serve));
    let acme = gateway.client(&office.world.add_tenant("acme"));
    let ask = |host: &str| {
        let config = json!({
            "models": { "providers": { "own": { "baseUrl": format!("https://{host}/v1") } } },
            "agents": { "defaults": { "model": "own/m" } },
        });
        acme.send("PUT /v1/config", config).ok();
        acme.message("s", "go").text
    };
    assert_has(&ask("inside.test"), &["private address"]);
    assert_eq!(office.proxied(), "");
    ask("barn.test");
    assert_has(&office.proxied(), &["CONNECT barn.test:443"]);
}

#[test]
fn a_proxy_is_no_way_to_a_private_address() {
    let office = with_plugin();
    for host in ["127.0.0.1", "localhost", "inside.test"] {
        office.fetch(&format!("https://{host}/"), &[]).assert_refused(&["private address"]);
    }
    assert_eq!(office.proxied(), "");

    // Under `*`, a name that cannot be checked here could be anyone's.
    let office = with_program("'*'", "http");
    for host in ["127.0.0.1", "inside.test", "barn.test"] {
        assert_has(&office.curl(&format!("https://{host}/")), &["403"]);
    }
    assert_eq!(office.proxied(), "");
}

#[test]
fn a_programs_tunnel_takes_the_proxy() {
    for scheme in ["http", "https"] {
        let office = with_program("'barn.test'", scheme);
        assert_has(&office.curl("https://barn.test/"), &["oats from barn.test"]);
        assert_eq!(office.proxied(), "CONNECT barn.test:443\n");
    }
}

#[test]
fn ssl_cert_file_adds_to_the_systems_roots_until_ssl_cert_dir_is_set_too() {
    let office = with_plugin();
    certify(&office.world.workspace(), "own.", "-subj /CN=own");
    let file = ("SSL_CERT_FILE", "own.cert");
    assert_eq!(office.fetch("https://barn.test/", &[file]).output(), "oats from barn.test");
    office
        .fetch("https://barn.test/", &[file, ("SSL_CERT_DIR", "")])
        .assert_refused(&["certificate"]);
}

#[test]
fn traces_reach_a_collector_that_the_system_trusts_though_ssl_cert_file_is_set() {
    let office = Office::new(World::new(), "http");
    certify(&office.world.workspace(), "own.", "-subj /CN=own");
    let mut serve = office.world.command(&["serve", "--listen", "0"]);
    serve.env("SSL_CERT_FILE", "own.cert").env("OTEL_EXPORTER_OTLP_ENDPOINT", "https://barn.test");
    let gateway =
        Gateway::start(office.behind("HTTPS_PROXY", &serve).env("OTEL_BSP_SCHEDULE_DELAY", "10"));
    office.world.model.will([say("done")]);
    gateway.client(&office.world.add_tenant("acme")).say("go");
    wait_until(|| {
        office.world.read("../visited").is_some_and(|paths| paths.contains("/v1/traces"))
    });
}

#[test]
fn a_registry_on_this_machine_takes_no_proxy() {
    let (office, registry) = (Office::new(World::new(), "http"), Registry::start(false));
    let install =
        office.world.command(&["plugin", "install", &format!("{}/none", registry.address)]);
    let installed = Finished::from(office.behind("HTTP_PROXY", &install).output().unwrap());
    installed.assert_refused(1, &["manifest unknown"]);
    assert_eq!(office.proxied(), "");
}
