//! Where a plugin comes from.

use std::path::{Path, PathBuf};

use headstall_sandbox::plugins::{self, digest_of, invalid, signature, too_large};
use headstall_types::{Error, ErrorCode, Result, address, text};
use reqwest::StatusCode;
use reqwest::header::LOCATION;
use url::Url;

use super::oci::OciRegistry;
use crate::Host;

const MAX_REDIRECTS: usize = 10;

#[doc(hidden)]
pub enum Source {
    Path(PathBuf),
    Url(Url),
    Oci(String),
}

pub struct Fetched {
    pub component: Vec<u8>,
    pub signature: Option<String>,
    pub source: Option<String>,
    pub pinned_source: Option<String>,
}

#[doc(hidden)]
impl Source {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let path = headstall_config::home::expand_tilde(Path::new(text));
        let is_a_host =
            |first: &str| first == "localhost" || first.trim_matches('.').contains(['.', ':']);
        match text.split_once("://") {
            Some(("oci", reference)) => Ok(Self::Oci(reference.into())),
            Some(_) => Url::parse(text)
                .map(Self::Url)
                .map_err(|cause| Error::invalid_input(format!("{text}: {cause}"))),
            None if path.exists() => path.canonicalize().map(Self::Path).map_err(invalid),
            None if !text.ends_with(".wasm")
                && text.split_once('/').is_some_and(|(first, _)| is_a_host(first)) =>
            {
                Ok(Self::Oci(text.into()))
            }
            None => Err(Error::invalid_input(format!(
                "there is no {text}; give a file, a folder, an https:// URL, or an OCI reference \
                 such as registry.example.com/team/plugin:1.0.0"
            ))),
        }
    }

    pub async fn fetch(self, host: &Host) -> Result<Fetched> {
        let limits = host.config().sections.limits.clone();
        let (limit, timeout) = (limits.plugin_file_mib, limits.download_timeout_ms);
        let fetch = async {
            match self {
                Self::Path(path) => {
                    tokio::task::spawn_blocking(move || {
                        let file = plugins::built_file(&path)?;
                        let (component, signature) =
                            (plugins::read_file(&file, limit)?, signature::beside(&file)?);
                        let source = Some(path.to_string_lossy().into());
                        Ok(Fetched { component, signature, source, pinned_source: None })
                    })
                    .await?
                }
                Self::Url(url) => {
                    let mut beside = url.clone();
                    beside.set_path(&format!("{}.{}", url.path(), signature::EXTENSION));
                    let component = download(host, url.clone(), limit.bytes())
                        .await?
                        .ok_or_else(|| too_large(limit))?;
                    // Servers report a missing signature with many statuses, and some with a web
                    // page.
                    let signature =
                        download(host, beside, signature::MAX_BYTES).await.ok().flatten();
                    let signature = signature.map(|bytes| text::decode_lossy(&bytes).into_owned());
                    let signature = signature.filter(|text| text.starts_with("untrusted comment:"));
                    Ok(Fetched {
                        component,
                        signature,
                        source: Some(url.into()),
                        pinned_source: None,
                    })
                }
                Self::Oci(reference) => OciRegistry::of(&reference).await?.pull(limit).await,
            }
        };
        let late = |_| Error::limit(format!("getting it took over {timeout}"), "downloadTimeoutMs");
        tokio::time::timeout(timeout.duration(), fetch).await.map_err(late)?
    }
}

impl Fetched {
    pub fn expecting(self, digest: Option<&str>) -> Result<Self> {
        let Some(wanted) = digest.map(|digest| digest.trim().to_lowercase()) else {
            return Ok(self);
        };
        let found = digest_of(&self.component);
        if found == wanted || found.strip_prefix("sha256:") == Some(&wanted) {
            return Ok(self);
        }
        Err(invalid(format!(
            "its digest is {found}, and not {wanted}; it is another file, or has been changed"
        )))
    }
}

/// `None` if it has more than `limit` bytes.
async fn download(host: &Host, mut url: Url, limit: usize) -> Result<Option<Vec<u8>>> {
    let is_local = address::is_loopback(&url);
    for _ in 0..=MAX_REDIRECTS {
        if url.scheme() != "https"
            && !(url.scheme() == "http" && is_local && address::is_loopback(&url))
        {
            return Err(Error::invalid_input(format!(
                "{url} is not HTTPS, so anyone on the way could change it"
            )));
        }
        let request = host.resources.http.unguarded(&url).map_err(failed)?.get(url.clone());
        let response = request.send().await.map_err(failed)?;
        let location =
            response.headers().get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
        match (response.status(), location) {
            (status, Some(location)) if status.is_redirection() => url = location,
            (StatusCode::OK, _) => {
                return headstall_net::read_at_most(response, limit).await.map_err(failed);
            }
            (status, _) => return Err(failed(anyhow::anyhow!("the server answered {status}"))),
        }
    }
    Err(failed(anyhow::anyhow!("it was redirected over {MAX_REDIRECTS} times")))
}

pub fn failed(cause: impl Into<anyhow::Error>) -> Error {
    Error::new(ErrorCode::FetchFailed, text::clip_message(&format!("{:#}", cause.into())))
}
