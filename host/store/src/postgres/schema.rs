//! Brings the tables up to date. `headstall_schema` counts the steps that have run.

use tokio_postgres::Client;

use crate::{MIGRATIONS, pending};

/// Rewrites a migration from SQLite's dialect to PostgreSQL's. The schemas differ in nothing else.
const TRANSLATIONS: [(&str, &str); 5] = [
    ("INTEGER PRIMARY KEY AUTOINCREMENT", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
    ("INTEGER", "BIGINT"),
    ("BLOB", "BYTEA"),
    (" STRICT, WITHOUT ROWID", ""),
    (" STRICT", ""),
];

/// A trigger's body becomes a function of the same name.
const TRIGGER: (&str, &str) = (
    r"(?s)CREATE TRIGGER (\w+) (.*?)( WHEN [^\n]*)? BEGIN(.*?)\nEND;",
    "CREATE FUNCTION $1() RETURNS trigger LANGUAGE plpgsql AS $$$$ BEGIN $4 RETURN NULL; END $$$$;
     CREATE TRIGGER $1 $2 FOR EACH ROW $3 EXECUTE FUNCTION $1();",
);

pub async fn migrate(client: &mut Client) -> anyhow::Result<()> {
    let transaction = client.transaction().await?;
    // Replicas may start together, so take a lock. Key 0 is free, as no process has that id.
    let prepare = "SELECT pg_advisory_xact_lock(0);
                   CREATE TABLE IF NOT EXISTS headstall_schema (version BIGINT NOT NULL)";
    transaction.batch_execute(prepare).await?;
    let stored = transaction
        .query_one("SELECT coalesce(max(version), 0) FROM headstall_schema", &[])
        .await?;
    for (step, version) in pending(MIGRATIONS, stored.try_get(0)?)? {
        let triggers = regex::Regex::new(TRIGGER.0)?;
        let step = TRANSLATIONS
            .iter()
            .fold(step.to_owned(), |step, (theirs, own)| step.replace(theirs, own));
        transaction.batch_execute(&triggers.replace_all(&step, TRIGGER.1)).await?;
        transaction.execute("INSERT INTO headstall_schema VALUES ($1)", &[&version]).await?;
    }
    transaction.batch_execute(super::commits::PRUNE).await?;
    Ok(transaction.commit().await?)
}
