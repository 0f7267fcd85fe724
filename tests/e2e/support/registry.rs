//! A real OCI registry on loopback.

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use tempfile::TempDir;

use super::{Value, counterpart, free_port, json, wait_until};

/// `rider`, with the password `oats`.
const USERS: &str = "rider:$2b$04$HE70n.bYpwMzNroZ0RGLp.7edMAavfBhMepuBzseq3AaNdhcDoYNm";

pub struct Registry {
    pub address: String,
    server: Child,
    folder: TempDir,
}

impl Registry {
    pub fn start(needs_login: bool) -> Self {
        let folder = TempDir::new().unwrap();
        let users = folder.path().join("users");
        std::fs::write(&users, USERS).unwrap();
        let auth = json!({ "htpasswd": { "realm": "barn", "path": users } });
        Self::in_folder(folder, needs_login.then_some(auth))
    }

    /// With this `auth` section in its config.
    pub fn with_auth(auth: Value) -> Self {
        Self::in_folder(TempDir::new().unwrap(), Some(auth))
    }

    fn in_folder(folder: TempDir, auth: Option<Value>) -> Self {
        let (file, address) =
            (folder.path().join("config.yml"), format!("127.0.0.1:{}", free_port()));
        let mut config = json!({
            "version": 0.1,
            "storage": { "filesystem": { "rootdirectory": folder.path() } },
            "http": { "addr": address },
        });
        if let Some(auth) = auth {
            config["auth"] = auth;
        }
        std::fs::write(&file, config.to_string()).unwrap();
        let mut server = counterpart("docker-registry");
        let server = server
            .arg("serve")
            .arg(file)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until(|| TcpStream::connect(&address).is_ok());
        Self { address, server, folder }
    }

    /// Where it keeps the blob with this digest.
    pub fn blob(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        self.folder.path().join(format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
