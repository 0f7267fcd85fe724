//! One workspace's copies of files, and each turn's changes, in a database of their own.
//!
//! A tenant's sessions in one workspace share it, so only the first has to copy everything.
//! Everything here blocks.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use headstall_config::home::create_private_dir;
use headstall_types::SessionId;
use headstall_types::ids::random_hex;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};

use super::version::{Hash, Stamp, Version, hash};
use super::{Bounds, Change, TurnChanges};

/// Another session may be making the first copy of a large workspace.
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);

/// In the store's folder, for the repositories that `/undo` has taken out of the workspace.
const REPOSITORIES: &str = "repositories";

const SCHEMA: &str = "
    PRAGMA auto_vacuum = FULL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS contents (hash BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
    -- The workspace as it was last seen. A file with no stamp has to be read again.
    CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp BLOB, hash BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS sessions (id TEXT PRIMARY KEY);
    -- `gap` says why some of a turn's changes are not here.
    CREATE TABLE IF NOT EXISTS turns (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        prompt TEXT NOT NULL,
        gap TEXT
    );
    CREATE TABLE IF NOT EXISTS changes (
        turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
        path BLOB NOT NULL,
        old_mode INTEGER, old_hash BLOB, new_mode INTEGER, new_hash BLOB
    );
    CREATE INDEX IF NOT EXISTS changes_by_turn ON changes (turn);
    PRAGMA user_version = 1;
    COMMIT;";

pub struct Store {
    database: Connection,
    /// A shared lock, held while the store is open, since a snapshot in memory relies on its
    /// contents.
    lock: File,
    folder: PathBuf,
    bounds: Bounds,
}

impl Store {
    pub fn open(folder: &Path, bounds: Bounds) -> Result<Self> {
        let lock = loop {
            create_private_dir(folder)?;
            let mut options = File::options();
            let lock = options.read(true).append(true).create(true).open(folder.join("lock"))?;
            lock.lock_shared()?;
            // Try again if the store was deleted meanwhile, as it is when its last session ends.
            if lock.metadata()?.nlink() > 0 {
                break lock;
            }
        };
        let database = Connection::open(folder.join("undo.db"))?;
        database.busy_timeout(BUSY_TIMEOUT)?;
        // Without `secure_delete`, a removed session's files would linger in the pages' free space.
        database.execute_batch(
            "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON",
        )?;
        if database.query_row("PRAGMA user_version", [], |row| row.get::<_, i64>(0))? == 0 {
            database.execute_batch(SCHEMA)?;
        }
        Ok(Self { database, lock, folder: folder.into(), bounds })
    }

    pub fn begin(&self) -> Result<Transaction<'_>> {
        Ok(Transaction::new_unchecked(&self.database, TransactionBehavior::Immediate)?)
    }

    pub fn size(&self) -> Result<u64> {
        let number = |pragma| {
            self.database.prepare_cached(pragma)?.query_row([], |row| row.get::<_, i64>(0))
        };
        Ok((number("PRAGMA page_count")? * number("PRAGMA page_size")?).unsigned_abs())
    }

    /// Stores `content` and returns its hash, or `None` if there is no room for it.
    pub fn keep(&self, content: &[u8]) -> Result<Option<Hash>> {
        let hash = hash(content);
        if self.database.prepare_cached("SELECT 1 FROM contents WHERE hash = ?1")?.exists([hash])? {
            return Ok(Some(hash));
        }
        if self.size()? + content.len() as u64 > self.bounds.store_bytes {
            return Ok(None);
        }
        self.execute("INSERT OR IGNORE INTO contents VALUES (?1, ?2)", params![hash, content])?;
        Ok(Some(hash))
    }

    pub fn content(&self, wanted: Hash) -> Result<Vec<u8>> {
        let mut select =
            self.database.prepare_cached("SELECT data FROM contents WHERE hash = ?1")?;
        let content: Vec<u8> = select.query_row([wanted], |row| row.get(0))?;
        ensure!(hash(&content) == wanted, "its copy is damaged");
        Ok(content)
    }

    /// A new path to move a repository to. It is deleted with the store.
    pub fn place_for_repository(&self) -> Result<PathBuf> {
        let folder = self.folder.join(REPOSITORIES);
        create_private_dir(&folder)?;
        Ok(folder.join(format!("{}.git", random_hex())))
    }

    pub fn known_files(&self) -> Result<HashMap<OsString, (Option<Stamp>, Hash)>> {
        let mut select = self.database.prepare("SELECT path, stamp, hash FROM files")?;
        let rows = select.query_map([], |row| {
            Ok((OsString::from_vec(row.get(0)?), (row.get(1)?, row.get(2)?)))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn know_file(&self, path: &Path, stamp: Option<Stamp>, hash: Hash) -> Result<()> {
        self.execute("REPLACE INTO files VALUES (?1, ?2, ?3)", params![bytes(path), stamp, hash])
    }

    pub fn forget_file(&self, path: &Path) -> Result<()> {
        self.execute("DELETE FROM files WHERE path = ?1", [bytes(path)])
    }

    pub fn add_session(&self, session: &SessionId) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO sessions VALUES (?1)", [session.as_str()])
    }

    /// Adds a turn and returns its id. At the limit, the session's oldest turn is dropped.
    pub fn add_turn(&self, session: &SessionId, prompt: &str) -> Result<i64> {
        self.execute(
            "DELETE FROM turns WHERE id IN (
                 SELECT id FROM turns WHERE session = ?1 ORDER BY id DESC LIMIT -1 OFFSET ?2)",
            params![session.as_str(), self.bounds.turns.0.get() - 1],
        )?;
        let insert = "INSERT INTO turns (session, prompt) VALUES (?1, ?2)";
        self.execute(insert, [session.as_str(), prompt])?;
        Ok(self.database.last_insert_rowid())
    }

    pub fn add_changes(&self, turn: i64, changes: &[Change]) -> Result<()> {
        let Bounds { store_bytes, set_by, .. } = self.bounds;
        ensure!(self.size()? <= store_bytes, "the room for copies is full ({set_by})");
        let transaction = self.begin()?;
        for Change { path, before, after } in changes {
            let ((old_mode, old_hash), (new_mode, new_hash)) =
                (before.to_parts(), after.to_parts());
            self.execute(
                "INSERT INTO changes VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
                params![turn, bytes(path), old_mode, old_hash, new_mode, new_hash],
            )?;
        }
        Ok(transaction.commit()?)
    }

    pub fn add_gap(&self, turn: i64, why: &str) -> Result<()> {
        self.execute("UPDATE turns SET gap = ?2 WHERE id = ?1", params![turn, why])
    }

    /// The session's latest turns, the oldest of them first.
    pub fn turns(&self, session: &SessionId, count: u32) -> Result<Vec<TurnChanges>> {
        let mut turns = self.database.prepare(
            "SELECT * FROM (SELECT id, prompt, gap FROM turns WHERE session = ?1
                            ORDER BY id DESC LIMIT ?2) ORDER BY id",
        )?;
        let mut changes =
            self.database.prepare("SELECT * FROM changes WHERE turn = ?1 ORDER BY rowid")?;
        let turns = turns.query_map(params![session.as_str(), count], |turn| {
            let id = turn.get(0)?;
            let changes = changes.query_map([id], |row| {
                Ok(Change {
                    path: OsString::from_vec(row.get(1)?).into(),
                    before: Version::from_parts(row.get(2)?, row.get(3)?),
                    after: Version::from_parts(row.get(4)?, row.get(5)?),
                })
            })?;
            let changes = changes.collect::<Result<_, _>>()?;
            Ok(TurnChanges { id, prompt: turn.get(1)?, gap: turn.get(2)?, changes })
        })?;
        Ok(turns.collect::<Result<_, _>>()?)
    }

    pub fn remove_turn(&self, turn: i64) -> Result<()> {
        self.execute("DELETE FROM turns WHERE id = ?1", [turn])
    }

    pub fn remove_session(&self, session: &SessionId) -> Result<()> {
        self.execute("DELETE FROM sessions WHERE id = ?1", [session.as_str()])
    }

    /// Drops unused contents, and old turns while space is short. If no session is left, deletes
    /// the whole store. If someone else has the store open, this is left to them.
    pub fn compact(self) -> Result<()> {
        self.lock.unlock()?;
        if self.lock.try_lock().is_err() || self.lock.metadata()?.nlink() == 0 {
            return Ok(());
        }
        if !self.database.prepare("SELECT 1 FROM sessions")?.exists([])? {
            // Remove the lock last, so that whoever makes a new one finds nothing of the old store.
            headstall_config::folders::remove(&self.folder.join(REPOSITORIES))?;
            fs::remove_file(self.folder.join("undo.db"))?;
            fs::remove_file(self.folder.join("lock"))?;
            let _ = fs::remove_dir(&self.folder);
            return Ok(());
        }
        loop {
            self.database.execute_batch(
                "DELETE FROM contents WHERE hash IN (
                     SELECT hash FROM contents EXCEPT SELECT hash FROM files
                     EXCEPT SELECT old_hash FROM changes EXCEPT SELECT new_hash FROM changes)",
            )?;
            let oldest = "DELETE FROM turns WHERE id = (SELECT min(id) FROM turns)
                          AND id < (SELECT max(id) FROM turns)";
            if self.size()? <= self.bounds.idle_bytes() || self.database.execute(oldest, [])? == 0 {
                return Ok(());
            }
        }
    }

    fn execute(&self, statement: &str, values: impl rusqlite::Params) -> Result<()> {
        self.database.prepare_cached(statement)?.execute(values)?;
        Ok(())
    }
}

pub fn is_damage(cause: &anyhow::Error) -> bool {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    let code = cause.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    matches!(code, Some(DatabaseCorrupt | NotADatabase))
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
