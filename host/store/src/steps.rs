//! Goes through many rows in small steps, so that no statement holds the database for long.

use headstall_types::Result;

use super::Storage;
use super::sql::{Row, Statement, Value};

/// A step ends at whichever limit comes first. Deleting that much takes a few milliseconds.
const STEP_ROWS: usize = 256;
const STEP_BYTES: u64 = 512 << 10;

/// Some of a table's rows.
pub struct Rows {
    pub table: &'static str,
    /// A condition, with its values.
    pub filter: Statement,
    /// The columns that order them. With those of `filter`, they must form an index.
    pub order: String,
    /// The column that holds most of a row's data.
    pub payload: &'static str,
}

/// The first few of some rows.
pub struct Step {
    /// The condition that selects them.
    filter: Statement,
    pub rows: usize,
    pub bytes: u64,
    pub is_last: bool,
}

impl Storage {
    /// `None` if there are no such rows.
    pub(crate) async fn first_step(&self, rows: &Rows) -> Result<Option<Step>> {
        let Rows { table, filter, order, payload } = rows;
        let text = format!(
            "SELECT coalesce(octet_length({payload}), 0), {order} FROM {table} WHERE {}
             ORDER BY {order} LIMIT {STEP_ROWS}",
            filter.text
        );
        let read = |row: &mut Row| Ok((row.take::<u64>()?, Vec::<Value>::from_iter(&mut row.0)));
        let found = self.rows(Statement { text: text.into(), ..filter.clone() }, read).await?;
        let (count, mut taken, mut bytes, mut last) = (found.len(), 0, 0, Vec::new());
        for (size, key) in found {
            if taken > 0 && bytes + size > STEP_BYTES {
                break;
            }
            (taken, bytes, last) = (taken + 1, bytes + size, key);
        }
        let mut filter = filter.clone();
        let places = Vec::from_iter(last.into_iter().map(|value| filter.bind(value))).join(", ");
        filter.text = format!("{} AND ({order}) <= ({places})", filter.text).into();
        let is_last = taken == count && count < STEP_ROWS;
        Ok((taken > 0).then_some(Step { filter, rows: taken, bytes, is_last }))
    }
}

impl Step {
    /// The statement `{start} WHERE … {end}`, on the step's rows.
    pub fn statement(&self, start: &str, end: &str) -> Statement {
        let text = format!("{start} WHERE {} {end}", self.filter.text).into();
        Statement { text, ..self.filter.clone() }
    }

    /// The statement that sets a column of the step's rows.
    pub fn update(&self, table: &str, column: &str, value: &str) -> Statement {
        let place = self.filter.values.len() + 1;
        let mut update = self.statement(&format!("UPDATE {table} SET {column} = ?{place}"), "");
        update.bind(value);
        update
    }
}
