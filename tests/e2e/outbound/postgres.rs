//! `sslmode` and `sslrootcert`, against a PostgreSQL that takes only TLS.

use super::*;

struct Server {
    world: World,
    port: u16,
}

impl Server {
    /// With the `key` and `cert` in the world's root.
    fn start(world: World) -> Self {
        let server = Self { port: free_port(), world };
        server.order(&["start"]).succeeded();
        server.order(&["stop"]).succeeded();
        let (data, root) = (server.world.root().join("data"), server.world.root().display());
        let settings = format!(
            "ssl = on\nssl_cert_file = '{root}/cert'\nssl_key_file = '{root}/key'\nport = {}\n",
            server.port
        );
        fs::write(data.join("postgresql.auto.conf"), settings).unwrap();
        fs::write(data.join("pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust\n").unwrap();
        server.order(&["start", "127.0.0.1"]).succeeded();
        server
    }

    fn order(&self, words: &[&str]) -> Finished {
        let mut script = Command::new(checkout().join("scripts/postgres"));
        script.arg(self.world.root()).args(words).output().unwrap().into()
    }

    fn open(&self, url: &str) -> Finished {
        let mut command = self.world.command(&["sessions", "list"]);
        command.env("DATABASE", url);
        without_dns(&self.world, &command).current_dir(self.world.root()).output().unwrap().into()
    }

    fn open_at(&self, host: &str, query: &str) -> Finished {
        self.open(&format!("postgres://postgres@{host}:{}/postgres?{query}", self.port))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.order(&["stop"]);
    }
}

fn world() -> World {
    World::new().with(json!({ "storage": { "url": "${DATABASE}" } }))
}

#[test]
fn each_mode_checks_what_it_does_in_libpq() {
    let world = world();
    certify_with_root(world.root(), "DNS:localhost");
    certify(world.root(), "other.", "-subj /CN=other");
    let server = Server::start(world);
    let root = server.world.root();
    let cases = [
        ("localhost", "sslmode=verify-full&sslrootcert=ca%2Ecert", None),
        ("inside.test", "sslmode=verify-full&sslrootcert=ca.cert", Some("not valid for name")),
        ("inside.test", "sslmode=verify-ca&sslrootcert=ca.cert", None),
        ("inside.test", "sslrootcert=ca.cert&sslmode=require&application_name=barn", None),
        ("localhost", "sslmode=verify-ca&sslrootcert=other.cert", Some("UnknownIssuer")),
        ("localhost", "sslmode=require&sslrootcert=other.cert", Some("UnknownIssuer")),
        ("localhost", "sslmode=verify-full&sslrootcert=missing", Some("sslrootcert, missing")),
        ("localhost", "sslmode=verify-ca", Some("needs sslrootcert")),
        ("localhost", "sslmode=verify-ca&sslrootcert=system", Some("needs sslmode=verify-full")),
        ("localhost", "sslmode=verify", Some("sslmode must be")),
        ("localhost", "sslmode=disable", Some("no encryption")),
    ];
    for (host, query, refusal) in cases {
        let opened = server.open_at(host, query);
        assert_eq!(opened.status == Some(0), refusal.is_none(), "{query}: {}", opened.stderr);
        assert_has(&opened.stderr, refusal.as_slice());
    }

    fs::copy(root.join("ca.cert"), root.join("my root")).unwrap();
    let pairs = "host=localhost user=postgres sslmode = verify-full sslrootcert='my root'";
    server
        .open(&format!("{pairs} application_name='a sslmode=b' port={}", server.port))
        .succeeded();

    fs::copy(root.join("ca.cert"), root.join("roots/ca-certificates.crt")).unwrap();
    server.open_at("localhost", "sslrootcert=system").succeeded();
    server.open_at("inside.test", "sslmode=require").assert_refused(1, &["not valid for name"]);
    server.open_at("localhost", "sslrootcert=other.cert").assert_refused(1, &["UnknownIssuer"]);

    server.world.write("../.postgresql/root.crt", fs::read(root.join("ca.cert")).unwrap());
    server.open_at("inside.test", "sslmode=verify-ca").succeeded();
}

#[test]
fn the_self_signed_certificate_of_postgresqls_manual_is_its_own_root() {
    let world = world();
    certify(world.root(), "", "-subj /CN=localhost");
    certify(world.root(), "other.", "-subj /CN=localhost");
    let server = Server::start(world);
    server.open_at("localhost", "sslmode=verify-full&sslrootcert=cert").succeeded();
    for (host, root) in [("inside.test", "cert"), ("localhost", "other.cert")] {
        let opened = server.open_at(host, &format!("sslmode=verify-full&sslrootcert={root}"));
        opened.assert_refused(1, &["certificate"]);
    }
}
