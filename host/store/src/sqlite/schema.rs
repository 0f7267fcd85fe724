//! Brings the tables up to date. `user_version` counts the steps that have run.

use rusqlite::Connection;

use crate::pending;

pub fn migrate(database: &mut Connection, migrations: &[&str]) -> anyhow::Result<()> {
    let stored = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
    for (step, version) in pending(migrations, stored)? {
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
