//! Plain connections, for a program that does its own TLS.

use tokio::net::{TcpStream, lookup_host};
use wildmatch::WildMatch;

use super::{Web, address};
use crate::limits::Limits;
use crate::{Error, ErrorCode, Result};

const HTTPS_PORT: u16 = 443;

impl Web {
    /// Reaches one of the plugin's hosts, or of `more`.
    pub async fn dial(
        &self,
        host: &str,
        port: u16,
        more: &[String],
        limits: &Limits,
    ) -> Result<TcpStream> {
        let name = if port == HTTPS_PORT { host.to_lowercase() } else { format!("{host}:{port}") };
        if !self
            .hosts
            .iter()
            .chain(more)
            .any(|glob| WildMatch::new_case_insensitive(glob).matches(&name))
        {
            let message = format!("it is not among the `hosts` of plugin `{}`", self.plugin);
            return Err(Error::new(ErrorCode::Denied, message));
        }
        let connect = async {
            let found: Vec<_> = match self.origin_of(&name) {
                Some(origin) => {
                    let port = origin.port_or_known_default().unwrap_or(port);
                    lookup_host(format!("{}:{port}", origin.host_str().unwrap_or_default()))
                        .await?
                        .collect()
                }
                None => lookup_host((host, port))
                    .await?
                    .filter(|found| address::is_public(found.ip()))
                    .collect(),
            };
            TcpStream::connect(&found[..]).await
        };
        let connected = tokio::time::timeout(limits.model_connect_ms.duration(), connect).await;
        let connected = connected.unwrap_or_else(|late| Err(late.into()));
        connected.map_err(|cause| Error::new(ErrorCode::FetchFailed, cause))
    }
}
