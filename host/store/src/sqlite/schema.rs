//! Brings the tables up to date. `user_version` counts the steps that have run.

use rusqlite::Connection;

use crate::pending;

/// Returns whether any step had to run.
pub fn migrate(database: &mut Connection, migrations: &[&str]) -> anyhow::Result<bool> {
    let stored = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
    for (step, version) in pending(migrations, stored)? {
        let transaction = database.transaction()?;
        transaction.execute_batch(step)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(stored < i64::try_from(migrations.len())?)
}

/// Lets the file give back the space of deleted rows. A file that cannot yet must be rewritten,
/// and works as before if the disk has no room for that.
pub fn enable_shrinking(database: &Connection) {
    let enable =
        || match database.pragma_query_value(None, "auto_vacuum", |row| row.get::<_, i64>(0))? {
            0 => database.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM"),
            _ => Ok(()),
        };
    if let Err(cause) = enable() {
        tracing::warn!("the database will not shrink after deletions: {cause}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "CREATE TABLE notes (text); INSERT INTO notes VALUES ('kept');";

    fn notes(database: &Connection) -> String {
        database.query_row("SELECT group_concat(text) FROM notes", [], |row| row.get(0)).unwrap()
    }

    #[test]
    fn each_step_runs_once() {
        let mut database = Connection::open_in_memory().unwrap();
        migrate(&mut database, &[FIRST]).unwrap();
        for _ in 0..2 {
            migrate(&mut database, &[FIRST, "INSERT INTO notes VALUES ('added');"]).unwrap();
        }
        assert_eq!(notes(&database), "kept,added");
    }

    #[test]
    fn a_failed_step_changes_nothing() {
        let mut database = Connection::open_in_memory().unwrap();
        migrate(&mut database, &[FIRST, "DELETE FROM notes; NONSENSE;"]).unwrap_err();
        migrate(&mut database, &[FIRST]).unwrap();
        assert_eq!(notes(&database), "kept");
    }
}
