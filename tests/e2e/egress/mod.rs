//! What commands and MCP servers may reach, through the host's proxy.

mod commands;
mod consent;
mod runtimes;
mod servers;

use crate::outbound::{Service, certify_with_root};
use crate::support::*;

/// Installs a package, and prints what it exports.
const INSTALL: &str = "npm install --no-audit --no-fund --no-update-notifier oats \
                       && node --print 'require(\"oats\")'";

fn with_exec(world: World, settings: Value) -> World {
    world.with(json!({ "tools": { "exec": settings } }))
}

fn site_of(world: &World) -> String {
    format!("http://{}", world.site.address())
}

/// Every host under `.test` is the scripted site, which answers "oats". Only `hosts` are granted.
fn with_hosts(world: World, hosts: &[&str]) -> World {
    world.site.answers(|_| Reply::status(200, "oats"));
    let origins = json!({ "*.test": site_of(&world) });
    with_exec(world, json!({ "hosts": hosts, "origins": origins }))
}

/// Gives the workspace a project whose registry, `pkg.test`, is granted and reached by `scheme`.
pub fn with_registry(world: World, scheme: &str) -> (World, Service) {
    world.write("../oats/package.json", r#"{ "name": "oats", "version": "1.0.0" }"#);
    world.write("../oats/index.js", "module.exports = 'a bag of oats';");
    let mut pack = counterpart("npm");
    pack.args(["pack", "--offline", "--no-update-notifier", "./oats"]).current_dir(world.root());
    Finished::from(pack.env("PATH", search_path()).env("HOME", world.root()).output().unwrap())
        .succeeded();
    certify_with_root(world.root(), "DNS:pkg.test");
    let tls = (scheme == "https").then_some("tls");
    let registry = Service::start("npm-registry.js", tls.as_slice(), world.root());

    world.write("package.json", "{}");
    world.write("ca.cert", world.read("../ca.cert").unwrap());
    world
        .write(".npmrc", format!("registry={scheme}://pkg.test/\ncafile=ca.cert\nfetch-retries=0"));
    let node = which::which_in("node", Some(search_path()), "/").unwrap().canonicalize().unwrap();
    let folder = node.parent().unwrap();
    let settings = json!({
        "hosts": ["pkg.test"],
        "origins": { "pkg.test": format!("{scheme}://127.0.0.1:{}", registry.port) },
        "readOnlyPaths": [folder.parent()],
        "env": { "PATH": format!("{}:/usr/bin:/bin", folder.display()) },
    });
    (with_exec(world, settings), registry)
}
