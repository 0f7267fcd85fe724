//! A database of one test's own, on the server that `scripts/test` starts.

use std::process::Command;

use tempfile::TempDir;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::{Finished, checkout};

pub struct Postgres {
    pub url: String,
}

/// A server that no other test uses. It is stopped when dropped.
pub struct PostgresServer(TempDir);

impl PostgresServer {
    pub fn start() -> Self {
        let server = Self(TempDir::new().unwrap());
        server.order("start").succeeded();
        server
    }

    pub fn database(&self) -> Postgres {
        Postgres::at(self.0.path().to_str().unwrap(), "postgres")
    }

    pub fn crash_and_restart(&self) {
        self.order("stop").succeeded();
        self.order("start").succeeded();
    }

    fn order(&self, verb: &str) -> Finished {
        let mut script = Command::new(checkout().join("scripts/postgres"));
        script.arg(self.0.path()).arg(verb).output().unwrap().into()
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        self.order("stop");
    }
}

impl Postgres {
    pub fn new() -> Self {
        let name = format!("test_{}", fastrand::u64(..));
        Self::named("postgres").run(&format!("CREATE DATABASE {name}"));
        Self::named(&name)
    }

    fn named(name: &str) -> Self {
        let socket = std::env::var("HEADSTALL_TEST_POSTGRES")
            .expect("this test needs the PostgreSQL that `scripts/test` starts");
        Self::at(&socket, name)
    }

    pub fn at(socket: &str, name: &str) -> Self {
        Self { url: format!("postgres:///{name}?host={socket}&user=postgres&sslmode=disable") }
    }

    /// As statements that [`Self::run`] takes.
    pub fn dump(&self) -> String {
        let mut pg_dump = super::counterpart("pg_dump");
        let dumped = pg_dump.args(["--inserts", "--no-owner", &self.url]).output().unwrap();
        let sql = Finished::from(dumped).succeeded().to_owned();
        // Only psql knows the lines that start with a backslash.
        sql.split_inclusive('\n').filter(|line| !line.starts_with(['\\', '-'])).collect()
    }

    /// Returns the first column.
    pub fn run(&self, sql: &str) -> Vec<String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (client, connection) =
            runtime.block_on(tokio_postgres::connect(&self.url, NoTls)).unwrap();
        runtime.spawn(connection);
        let first = |message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
            _ => None,
        };
        runtime.block_on(client.simple_query(sql)).unwrap().into_iter().filter_map(first).collect()
    }
}
