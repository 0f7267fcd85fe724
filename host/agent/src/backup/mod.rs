//! Backups, and the move to PostgreSQL.
//!
//! A backup is a tar file. Its database is always SQLite, whatever the host's is, so that a later
//! release opens it through the usual migrations.

mod archive;

use std::fs::File;
use std::path::Path;

use anyhow::{Context, ensure};
use headstall_config::home::ON_THE_VOLUME;
use headstall_config::{Config, Home};
use headstall_store::{Storage, count_running};
use headstall_types::{Error, ErrorCode, Result};
use tokio::task::spawn_blocking;

use self::archive::{Archive, move_into};
use crate::Host;

/// In the archive, the folders that stand for the home and the volume.
const HOME: &str = "home";
const VOLUME: &str = "volume";
const DATABASE: &str = "database";

/// What a backup takes from the home, beside the config's files.
const IN_THE_HOME: [&str; 3] = ["plugins.lock", "signing.key", "logins"];

impl Host {
    /// Writes the database, the config, the keys and every workspace on the volume to one file,
    /// while turns keep running. The database is a consistent snapshot, but the files are not.
    pub async fn backup(&self, file: &Path) -> Result<()> {
        let failed = |cause: anyhow::Error| {
            failure(format!("cannot write the backup {}: {cause:#}", file.display()))
        };
        let folder =
            std::path::absolute(file).ok().and_then(|file| Some(file.parent()?.to_owned()));
        let scratch = tempfile::tempdir_in(folder.unwrap_or_default())
            .map_err(|cause| failed(cause.into()))?;
        let copy = Home::open(scratch.path())?;
        self.storage().copy_to(&open(&copy, None).await?).await?;

        let (home, config, target) = (self.home().clone(), self.config(), file.to_owned());
        let write = move || {
            let draft = tempfile::NamedTempFile::new_in(&scratch)?;
            let mut archive = Archive::new(draft.as_file());
            archive.add(copy.path(), "headstall.db".as_ref(), DATABASE)?;
            let configs = config.files().filter_map(|file| file.strip_prefix(home.path()).ok());
            for name in configs.chain(IN_THE_HOME.map(Path::new)) {
                archive.add(home.path(), name, HOME)?;
            }
            for name in ON_THE_VOLUME {
                archive.add(&home.volume, name.as_ref(), VOLUME)?;
            }
            archive.finish()?;
            draft.as_file().sync_all()?;
            anyhow::Ok(draft.persist(target).map(drop)?)
        };
        spawn_blocking(write).await?.map_err(failed)
    }
}

/// Restores a backup into `home`, and into the storage that `config` names. With no `config`, the
/// backup's own is used, and restored too. Storage that holds anything is refused, unless
/// `replace` is set.
pub async fn restore(
    file: &Path,
    home: &Home,
    config: Option<Config>,
    replace: bool,
) -> Result<()> {
    let failed =
        |cause: anyhow::Error| failure(format!("cannot restore {}: {cause:#}", file.display()));
    let (source, inside) = (file.to_owned(), home.path().to_owned());
    let unpack = move || {
        let scratch = tempfile::tempdir_in(inside)?;
        archive::unpack(File::open(source)?, scratch.path())
            .context("it is damaged, or no backup")?;
        ensure!(
            scratch.path().join(DATABASE).join("headstall.db").is_file(),
            "it is no backup of Headstall's"
        );
        Ok(scratch)
    };
    let scratch = spawn_blocking(unpack).await?.map_err(failed)?;
    let [saved_home, saved_volume, saved_database] =
        [HOME, VOLUME, DATABASE].map(|name| scratch.path().join(name));
    let saved = open(&Home::open(saved_database)?, None).await?;
    saved.check().await?;

    let keeps_config = config.is_some();
    let config = config.map_or_else(|| Config::load_from(&Home::open(&saved_home)?), Ok)?;
    // A relative path in the backup's config must resolve against the real home, not the scratch
    // one.
    let volume = config.volume().map(|path| {
        path.strip_prefix(&saved_home).map_or(path.clone(), |rest| home.path().join(rest))
    });
    let home = home.clone().with_volume(volume)?;
    let target = open(&home, config.storage_url()?).await?;
    require_alone(&home, &target).await?;
    if replace {
        target.clear().await?;
    }
    require_empty(&target, "use an empty home or database, or add --force to replace it").await?;

    let place_files = move || {
        let is_wanted =
            |name: &Path| !keeps_config || IN_THE_HOME.iter().any(|own| name == Path::new(own));
        move_into(&saved_home, home.path(), is_wanted)?;
        move_into(&saved_volume, &home.volume, |name| {
            ON_THE_VOLUME.iter().any(|own| name == Path::new(own))
        })
    };
    // The database comes last, so that a restore that fails can be run again.
    spawn_blocking(place_files).await?.map_err(|cause| failed(cause.into()))?;
    saved.copy_to(&target).await.map(drop)
}

/// Copies the home's SQLite database to the empty PostgreSQL one at `url`, or at the config's
/// `storage.url`, and its folders to any `storage.volume`. Returns the number of rows.
pub async fn move_to_postgres(home: &Home, config: &Config, url: Option<String>) -> Result<usize> {
    let url = url.map_or_else(|| config.storage_url(), |url| Ok(Some(url)))?;
    let url = url.ok_or_else(|| {
        Error::invalid_input("give the database's URL, or set storage.url in the config")
    })?;
    if !home.database().exists() {
        return Err(Error::invalid_input(format!(
            "there is no {} to move",
            home.database().display()
        )));
    }
    let (source, target) = (open(home, None).await?, open(home, Some(url)).await?);
    require_alone(home, &target).await?;
    require_empty(&target, "give an empty one").await?;
    let volume = home.clone().with_volume(config.volume())?.volume;
    let is_to_move = |name: &Path| {
        ON_THE_VOLUME.iter().any(|own| name == Path::new(own)) && !volume.join(name).exists()
    };
    move_into(home.path(), &volume, is_to_move)
        .map_err(|cause| failure(format!("cannot move files to {}: {cause}", volume.display())))?;
    source.copy_to(&target).await
}

async fn open(home: &Home, url: Option<String>) -> Result<Storage> {
    let home = home.clone();
    spawn_blocking(move || Storage::open(&home, url.as_deref())).await?
}

async fn require_alone(home: &Home, target: &Storage) -> Result<()> {
    let in_use = match count_running(&home.locks()) > 1 {
        true => home.path().display().to_string(),
        false if target.is_shared_now().await? => target.name(),
        false => return Ok(()),
    };
    Err(failure(format!("another Headstall is using {in_use}; stop it first")))
}

async fn require_empty(storage: &Storage, remedy: &str) -> Result<()> {
    let taken = || failure(format!("the database {} holds data already; {remedy}", storage.name()));
    storage.is_empty().await?.then_some(()).ok_or_else(taken)
}

fn failure(message: String) -> Error {
    Error::new(ErrorCode::StorageFailed, message)
}
