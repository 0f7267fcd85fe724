//! Where one of the gateway's tenants stores its files, and whether it may store more.

use std::path::PathBuf;

use headstall_types::{Error, ErrorCode, Result};

use super::Workspace;
use crate::machine::DiskSpace;

pub struct TenantFolders {
    pub all: [PathBuf; 8],
    pub volume: PathBuf,
    /// The config's `tenants.diskReserveMib`.
    pub reserve_mib: Option<u32>,
}

impl TenantFolders {
    /// A disk that does not report its space counts as endless.
    pub fn disk_space(&self) -> DiskSpace {
        let endless = DiskSpace { free: u64::MAX, reserve: 0, used: 0, size: 0 };
        DiskSpace::of(&self.volume, self.reserve_mib).unwrap_or(endless)
    }
}

impl Workspace {
    /// Counts a file that the host is about to write for a tenant. Fails if there is no room for it.
    pub fn reserve_space(&self, bytes: usize) -> Result<()> {
        let (Some(account), Some(folders)) = (&self.account, &self.tenant_folders) else {
            return Ok(());
        };
        account.stored.check(bytes)?;
        if folders.disk_space().room_for_files() <= bytes as u64 {
            let why = "this gateway's disk is nearly full; tell the operator";
            return Err(Error::new(ErrorCode::Unavailable, why));
        }
        account.stored.add_files(bytes as u64);
        Ok(())
    }
}
