//! Statements and batches, in the SQL that SQLite and PostgreSQL both accept.

use anyhow::{Context, bail};
use futures_util::future::BoxFuture;
use headstall_types::TenantId;
use headstall_types::ids::SessionKey;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

/// A statement with `?1`, `?2` and so on, and their values.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::sql::Statement {
            text: $text.into(),
            values: vec![$($value.into()),*],
            is_guard: false,
        }
    };
}

pub(super) use sql;

pub trait Database: Send + Sync {
    /// The database's location, for use in messages.
    fn name(&self) -> String;

    /// This process's id, as a `holder`.
    fn process(&self) -> i64;

    fn is_running(&self, process: i64) -> BoxFuture<'_, anyhow::Result<bool>>;

    /// A query for whether another process has the database open. `None` unless several homes can
    /// share the database.
    fn others(&self) -> Option<Statement> {
        None
    }

    /// A batch that writes starts at once, and finishes even if the future is dropped. Returns the
    /// rows of its last statement, or no rows if a guard rolled it back.
    fn run(&self, batch: Batch) -> BoxFuture<'static, anyhow::Result<Vec<Row>>>;

    /// Sends the rows of these queries from one consistent snapshot, without blocking any batch.
    fn export(
        &self,
        queries: Vec<String>,
        rows: mpsc::Sender<Export>,
    ) -> BoxFuture<'static, anyhow::Result<()>>;

    /// Gives the space of deleted rows back to the system, if the database does not by itself.
    fn shrink(&self) -> BoxFuture<'_, anyhow::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// Checks the database's integrity.
    fn check(&self) -> BoxFuture<'_, anyhow::Result<()>>;
}

#[derive(Clone)]
pub struct Statement {
    pub text: std::borrow::Cow<'static, str>,
    pub values: Vec<Value>,
    /// If a guard returns no row, its batch is rolled back.
    pub is_guard: bool,
}

/// Statements that take effect together or not at all.
#[derive(Default)]
pub struct Batch {
    pub statements: Vec<Statement>,
    /// Sync to disk, so that this batch and all earlier ones survive a power cut. Every batch
    /// survives a crash of the process.
    pub is_synced: bool,
    /// The batch is safe to run twice.
    pub is_idempotent: bool,
    /// The batch is retried until it has run, however long the database is away.
    pub never_gives_up: bool,
    /// The batch touches only a few rows, by key, so it may run on the caller's thread.
    pub is_quick: bool,
    /// The topics whose watchers are woken afterwards.
    pub topics: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// PostgreSQL receives this as a null of type text.
    Null,
    Integer(i64),
    Text(String),
    Blob(Vec<u8>),
}

/// A row of an export, with the index of its query.
pub type Export = (usize, Row);

/// A result row, whose columns are taken in order.
pub struct Row(pub std::vec::IntoIter<Value>);

/// A value that is stored as JSON text.
pub struct Json<T>(pub T);

pub trait Column: Sized {
    fn read(value: Value) -> anyhow::Result<Self>;
}

impl Statement {
    pub fn guard(self) -> Self {
        Self { is_guard: true, ..self }
    }

    /// Adds a value, and returns its placeholder.
    pub fn bind(&mut self, value: impl Into<Value>) -> String {
        self.values.push(value.into());
        format!("?{}", self.values.len())
    }

    /// Adds to the end of the text.
    pub fn push(&mut self, more: &str) {
        self.text.to_mut().extend([" ", more]);
    }

    pub fn quick(self) -> Batch {
        Batch::from(self).quick()
    }
}

impl Batch {
    pub fn of(statements: impl IntoIterator<Item = Statement>) -> Self {
        Self { statements: Vec::from_iter(statements), ..Self::default() }
    }

    pub fn size(&self) -> usize {
        self.statements.iter().flat_map(|statement| &statement.values).map(Value::size).sum()
    }

    /// The batch's only statement, if that only reads.
    pub fn as_read(&self) -> Option<&Statement> {
        match (&self.statements[..], &self.topics[..]) {
            ([only], []) if only.text.starts_with("SELECT") => Some(only),
            _ => None,
        }
    }

    pub fn synced(self) -> Self {
        Self { is_synced: true, ..self }
    }

    pub fn quick(self) -> Self {
        Self { is_quick: true, ..self }
    }

    pub fn idempotent(self) -> Self {
        Self { is_idempotent: true, ..self }
    }

    /// For an idempotent batch that nothing else would make up for.
    pub fn until_done(self) -> Self {
        Self { never_gives_up: true, ..self.idempotent() }
    }

    pub fn waking(mut self, topic: String) -> Self {
        self.topics.push(topic);
        self
    }
}

impl From<Statement> for Batch {
    fn from(statement: Statement) -> Self {
        Self::of([statement])
    }
}

impl Row {
    pub fn take<T: Column>(&mut self) -> anyhow::Result<T> {
        T::read(self.0.next().context("a row is too short")?)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        Ok(self.take::<Json<T>>()?.0)
    }
}

macro_rules! values {
    ($($type:ty => $kind:ident($convert:expr),)*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$kind($convert(value))
            }
        }
    )*};
}

values! {
    i64 => Integer(|number| number),
    u64 => Integer(|number| i64::try_from(number).unwrap_or(i64::MAX)),
    usize => Integer(|number| i64::try_from(number).unwrap_or(i64::MAX)),
    bool => Integer(i64::from),
    Timestamp => Integer(Timestamp::as_microsecond),
    String => Text(|text| text),
    &str => Text(String::from),
    &String => Text(String::from),
    &TenantId => Text(TenantId::to_string),
    &SessionKey => Text(SessionKey::stored_id),
    Vec<u8> => Blob(|bytes| bytes),
    &[u8] => Blob(Vec::from),
}

impl From<Option<String>> for Value {
    fn from(text: Option<String>) -> Self {
        text.map_or(Self::Null, Self::Text)
    }
}

impl Value {
    pub fn size(&self) -> usize {
        match self {
            Self::Null | Self::Integer(_) => 0,
            Self::Text(text) => text.len(),
            Self::Blob(bytes) => bytes.len(),
        }
    }
}

impl<T: Serialize> From<Json<T>> for Value {
    fn from(Json(value): Json<T>) -> Self {
        serde_json::to_string(&value).ok().filter(|json| json != "null").into()
    }
}

macro_rules! columns {
    ($($kind:ident($value:ident) => $type:ty = $convert:expr,)*) => {$(
        impl Column for $type {
            fn read(value: Value) -> anyhow::Result<Self> {
                let Value::$kind($value) = value else { bail!("a column has the wrong type") };
                Ok($convert)
            }
        }
    )*};
}

columns! {
    Integer(number) => i64 = number,
    Integer(number) => u64 = number.try_into()?,
    Integer(number) => bool = number != 0,
    Integer(number) => Timestamp = Timestamp::from_microsecond(number)?,
    Text(text) => String = text,
    Text(text) => TenantId = text.parse()?,
    Blob(bytes) => Vec<u8> = bytes,
}

impl<T: DeserializeOwned> Column for Json<T> {
    fn read(value: Value) -> anyhow::Result<Self> {
        let text = Option::<String>::read(value)?;
        Ok(Self(serde_json::from_str(text.as_deref().unwrap_or("null"))?))
    }
}

impl Column for Value {
    fn read(value: Value) -> anyhow::Result<Self> {
        Ok(value)
    }
}

impl<T: Column> Column for Option<T> {
    fn read(value: Value) -> anyhow::Result<Self> {
        match value {
            Value::Null => Ok(None),
            value => T::read(value).map(Some),
        }
    }
}
