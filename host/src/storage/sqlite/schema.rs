//! The tables, and the steps from each older version of them.

use anyhow::Context;
use rusqlite::Connection;

/// `user_version` counts how many have run. Once released, a step never changes.
pub const MIGRATIONS: &[&str] = &[include_str!("001-sessions.sql")];

pub fn migrate(database: &mut Connection, migrations: &[&str]) -> anyhow::Result<()> {
    let stored: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let pending = migrations.get(stored as usize..).with_context(|| {
        format!(
            "a newer Headstall wrote them (schema {stored}, where this one knows {}); upgrade it",
            migrations.len()
        )
    })?;
    for (step, version) in pending.iter().zip(stored + 1..) {
        let transaction = database.transaction()?;
        transaction.execute_batch(step)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(())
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
