//! The services that Headstall connects to, and the proxies and certificates on the way.

mod mcp;
mod oauth;
mod postgres;
mod proxies;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

pub use self::proxies::Office;
use crate::support::*;

/// A script from `tests/counterparts` that listens on loopback.
pub struct Service {
    pub port: u64,
    _process: Running,
}

impl Service {
    pub fn start(script: &str, arguments: &[&str], folder: &Path) -> Self {
        let mut node = counterpart("node");
        node.arg(checkout().join("tests/counterparts").join(script)).args(arguments);
        node.env("NODE_PATH", tools().join("npm/node_modules")).env("PATH", full_search_path());
        let mut process = Running::start(node.current_dir(folder).stdin(Stdio::null()));
        Self { port: process.wait_for("listening")["port"].as_u64().unwrap(), _process: process }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }
}

/// Makes `NAMEkey` and `NAMEcert` in `folder`. `options` are for `openssl req`.
pub fn certify(folder: &Path, name: &str, options: &str) {
    let words = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}key \
         -out {name}cert {options}"
    );
    let mut openssl = counterpart("openssl");
    let made = openssl.args(words.split_whitespace()).current_dir(folder).output().unwrap();
    Finished::from(made).succeeded();
}

/// Makes a root, `ca.cert`, and from it a `key` and a `cert` for these alternative names.
pub fn certify_with_root(folder: &Path, names: &str) {
    certify(folder, "ca.", "-subj /CN=root");
    let leaf = "-subj /CN=barn -CA ca.cert -CAkey ca.key -addext basicConstraints=CA:FALSE";
    certify(folder, "", &format!("{leaf} -addext subjectAltName={names}"));
}

/// `command`, on a machine with no DNS. It knows only `localhost` and `inside.test`, which are
/// both loopback, and its system's roots are in the folder `roots` of the world's root.
pub fn without_dns(world: &World, command: &Command) -> Command {
    let root = world.root();
    fs::write(root.join("hosts"), "127.0.0.1 localhost inside.test\n").unwrap();
    fs::write(root.join("nsswitch.conf"), "hosts: files\n").unwrap();
    fs::create_dir_all(root.join("roots")).unwrap();
    let path = format!("{}:{}", tools().join("bubblewrap/bin").display(), search_path());
    let mut bwrap = Command::new(which::which_in("bwrap", Some(path), "/").unwrap());
    bwrap.args(["--die-with-parent", "--dev-bind", "/", "/"]);
    for (own, at) in
        [("hosts", "hosts"), ("nsswitch.conf", "nsswitch.conf"), ("roots", "ssl/certs")]
    {
        bwrap.arg("--ro-bind").arg(root.join(own)).arg(Path::new("/etc").join(at));
    }
    bwrap.arg(command.get_program()).args(command.get_args()).env_clear();
    bwrap.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    bwrap.current_dir(world.workspace()).stdin(Stdio::null());
    bwrap
}
