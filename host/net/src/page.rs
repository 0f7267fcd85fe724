//! Fetches a page that a model has named. Each address on the way must be allowed, and public.

use std::io::Read;
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use headstall_types::{Error, ErrorCode, Result, text};
use reqwest::Response;
use reqwest::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, HOST, LOCATION, USER_AGENT,
};
use url::Url;

use super::fetch::{at_origin, failed, host_of};
use super::{Clients, Lookup, PrivateAddress};

const WANTED: &str = "text/markdown, text/html;q=0.9, */*;q=0.5";

pub struct PageRequest<'a> {
    /// Whether a host, with any port, may be reached at all.
    pub allows: &'a (dyn Fn(&str) -> bool + Sync),
    /// Where the operator sends a host's requests. That may be a private address.
    pub origin_for: &'a (dyn Fn(&str) -> Option<Url> + Sync),
    /// How much to read of a body of this media type.
    pub max_bytes: &'a (dyn Fn(&str) -> usize + Sync),
    pub max_redirects: usize,
    pub timeout: Duration,
    pub user_agent: Option<&'a str>,
}

pub struct Page {
    /// After any redirects.
    pub url: Url,
    pub status: u16,
    /// As the server has declared it, with any charset.
    pub media_type: String,
    pub body: Vec<u8>,
    /// The body goes on past what was read.
    pub is_cut: bool,
}

impl PageRequest<'_> {
    pub async fn get(&self, clients: &Clients, url: Url) -> Result<Page> {
        let late = |_| failed(format_args!("it took over {} s", self.timeout.as_secs()));
        tokio::time::timeout(self.timeout, self.follow(clients, url)).await.map_err(late)?
    }

    async fn follow(&self, clients: &Clients, mut url: Url) -> Result<Page> {
        for _ in 0..=self.max_redirects {
            let response = self.send(clients, &url).await?;
            let location =
                response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            match location {
                Some(to) => {
                    url = url.join(&String::from_utf8_lossy(to.as_bytes())).map_err(failed)?
                }
                None => return self.read(url, response).await,
            }
        }
        Err(failed(format_args!("it was redirected over {} times", self.max_redirects)))
    }

    async fn send(&self, clients: &Clients, url: &Url) -> Result<Response> {
        let host = host_of(url);
        let denied = |why: &str| {
            Error::new(ErrorCode::Denied, format!("{} {why}", text::clip(url.as_str(), 200)))
        };
        if !matches!(url.scheme(), "http" | "https") || host.contains('@') {
            return Err(denied("is not an http:// or https:// address without a password"));
        }
        if !(self.allows)(host) {
            return Err(denied("is at a host that tools.web.fetch does not allow"));
        }
        let explain = |cause: anyhow::Error| match PrivateAddress::caused(&cause) {
            true => denied("is at a private address, which only tools.web.fetch.origins can open"),
            false => failed(cause),
        };
        let request = match (self.origin_for)(host) {
            Some(origin) => {
                clients.unguarded(&origin).map_err(failed)?.get(at_origin(url, &origin))
            }
            None => {
                let mut target = url.clone();
                let client =
                    clients.public_by(&mut target, Lookup::Local).await.map_err(explain)?;
                // A proxy is given a checked address in place of the name.
                let name = (target != *url).then_some(host);
                name.into_iter()
                    .fold(client.get(target), |request, name| request.header(HOST, name))
            }
        };
        let request =
            self.user_agent.iter().fold(request, |request, name| request.header(USER_AGENT, *name));
        request
            .header(ACCEPT, WANTED)
            .header(ACCEPT_ENCODING, "gzip")
            .send()
            .await
            .map_err(|cause| explain(cause.without_url().into()))
    }

    async fn read(&self, url: Url, mut response: Response) -> Result<Page> {
        let declared = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let media_type = text::clip_line(declared.unwrap_or_default()).to_lowercase();
        let (limit, mut body) = ((self.max_bytes)(&media_type), Vec::new());
        while body.len() <= limit
            && let Some(chunk) = response.chunk().await.map_err(super::fetch::transport)?
        {
            body.extend(chunk);
        }
        let mut is_cut = body.len() > limit;
        let encoding = response.headers().get(CONTENT_ENCODING);
        match encoding.map(|name| name.as_bytes().to_ascii_lowercase()).as_deref() {
            None | Some(b"" | b"identity") => {}
            Some(b"gzip" | b"x-gzip") => {
                let packed = std::mem::take(&mut body);
                let mut unpacked = MultiGzDecoder::new(&packed[..]).take(limit as u64 + 1);
                // A stream that was cut ends in an error, after the part that came.
                unpacked
                    .read_to_end(&mut body)
                    .err()
                    .filter(|_| !is_cut)
                    .map_or(Ok(()), |cause| {
                        Err(failed(format_args!("its gzip is broken: {cause}")))
                    })?;
                is_cut |= body.len() > limit;
            }
            Some(_) => return Err(failed("it is compressed, and not with gzip")),
        }
        body.truncate(limit);
        Ok(Page { url, status: response.status().as_u16(), media_type, body, is_cut })
    }
}
