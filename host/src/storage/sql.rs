//! The seam between what is stored and the database that holds it: statements that SQLite and
//! PostgreSQL both take.

use anyhow::{Context, bail};
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{SessionId, TenantId};

/// A statement with `?1`, `?2` and so on, and their values.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::storage::sql::Statement {
            text: $text.into(),
            values: vec![$($value.into()),*],
            is_guard: false,
        }
    };
}

pub(super) use sql;

pub trait Database: Send + Sync {
    /// Where it is, for a message.
    fn name(&self) -> String;

    /// This process's id, as a `holder`.
    fn process(&self) -> i64;

    fn is_running(&self, process: i64) -> BoxFuture<'_, anyhow::Result<bool>>;

    /// Starts the batch at once, and sees it through even if the future is dropped. Gives the rows
    /// of its last statement, or none if a guard undid it.
    fn run(&self, batch: Batch) -> BoxFuture<'static, anyhow::Result<Vec<Row>>>;

    /// Reads everything, to see that it is whole.
    fn check(&self) -> BoxFuture<'_, anyhow::Result<()>>;
}

pub struct Statement {
    pub text: std::borrow::Cow<'static, str>,
    pub values: Vec<Value>,
    /// If it gives no row, its batch is undone.
    pub is_guard: bool,
}

/// Statements that take effect together or not at all.
#[derive(Default)]
pub struct Batch {
    pub statements: Vec<Statement>,
    pub care: Care,
    /// Whose watchers to wake afterwards.
    pub topic: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Care {
    /// It outlasts the process.
    #[default]
    Usual,
    /// It outlasts a power cut, and so does every batch before it.
    Synced,
    /// It does no harm to run twice, and is tried until it has run.
    Insistent,
}

/// A null has a type, since PostgreSQL wants to know it.
#[derive(Clone, Debug)]
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Blob(Option<Vec<u8>>),
}

/// Its columns are taken in order.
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
}

impl Batch {
    pub fn of(statements: impl IntoIterator<Item = Statement>) -> Self {
        Self { statements: Vec::from_iter(statements), ..Self::default() }
    }

    pub fn with(self, care: Care) -> Self {
        Self { care, ..self }
    }

    pub fn waking(self, topic: String) -> Self {
        Self { topic: Some(topic), ..self }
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
    i64 => Integer(Some),
    Option<i64> => Integer(|number| number),
    u64 => Integer(|number| Some(i64::try_from(number).unwrap_or(i64::MAX))),
    usize => Integer(|number| Some(i64::try_from(number).unwrap_or(i64::MAX))),
    bool => Integer(|flag| Some(i64::from(flag))),
    Timestamp => Integer(|at: Timestamp| Some(at.as_microsecond())),
    String => Text(Some),
    Option<String> => Text(|text| text),
    &str => Text(|text: &str| Some(text.into())),
    &String => Text(|text: &String| Some(text.clone())),
    &TenantId => Text(|id: &TenantId| Some(id.to_string())),
    &SessionId => Text(|id: &SessionId| Some(id.to_string())),
    Vec<u8> => Blob(Some),
    &[u8] => Blob(|bytes: &[u8]| Some(bytes.into())),
}

impl<T: Serialize> From<Json<T>> for Value {
    fn from(Json(value): Json<T>) -> Self {
        Self::Text(serde_json::to_string(&value).ok().filter(|json| json != "null"))
    }
}

macro_rules! columns {
    ($($kind:ident($value:ident) => $type:ty = $convert:expr,)*) => {$(
        impl Column for $type {
            fn read(value: Value) -> anyhow::Result<Self> {
                let Value::$kind(Some($value)) = value else { bail!("a column has the wrong type") };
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

impl<T: Column> Column for Option<T> {
    fn read(value: Value) -> anyhow::Result<Self> {
        match value {
            Value::Integer(None) | Value::Text(None) | Value::Blob(None) => Ok(None),
            value => T::read(value).map(Some),
        }
    }
}
