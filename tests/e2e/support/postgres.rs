//! A database of one test's own, on the server that `scripts/test` starts.

use tokio_postgres::{NoTls, SimpleQueryMessage};

pub struct Postgres {
    pub url: String,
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
        let sql = super::Finished::from(dumped).succeeded().to_owned();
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
