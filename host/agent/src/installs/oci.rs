//! Plugins in an OCI registry, in the layout of the CNCF's Wasm working group.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use headstall_sandbox::plugins::{Manifest, Outline, digest_of, invalid, too_large};
use headstall_types::limits::Mib;
use headstall_types::{Error, ErrorCode, Result, address};
use oci_client::client::{
    Certificate, CertificateEncoding, ClientConfig, ClientProtocol, Config, ImageLayer,
};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest, OciManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::json;
use url::Url;

use super::credentials;
use super::source::{Fetched, failed};

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
const SIGNATURE: &str = "dev.headstall.minisig";

/// An `oci://` source without its tag or digest.
pub fn repository(source: &str) -> Option<String> {
    let reference: Reference = source.strip_prefix("oci://")?.parse().ok()?;
    Some(format!("{}/{}", reference.registry(), reference.repository()))
}

#[doc(hidden)]
pub struct OciRegistry {
    client: Client,
    reference: Reference,
    /// The root of its API.
    api: Url,
    /// No tag was given, so it defaults to `latest`.
    is_untagged: bool,
}

#[doc(hidden)]
impl OciRegistry {
    pub async fn of(text: &str) -> Result<Self> {
        let text = text.trim().trim_start_matches("oci://");
        let reference: Reference = text.parse().map_err(|cause| {
            Error::invalid_input(format!(
                "{text} is no OCI reference ({cause}); write HOST/NAME:TAG"
            ))
        })?;
        let host = reference.resolve_registry();
        let address = |scheme| Url::parse(&format!("{scheme}://{host}/v2/")).map_err(failed);
        let is_local = address::is_loopback(&address("http")?);
        let api = address(if is_local { "http" } else { "https" })?;
        let roots =
            tokio::task::spawn_blocking(headstall_net::tls::displaced_roots).await?.into_iter();
        let mut settings = ClientConfig {
            extra_root_certificates: roots
                .map(|root| Certificate { encoding: CertificateEncoding::Der, data: root.to_vec() })
                .collect(),
            ..ClientConfig::default()
        };
        if is_local {
            settings.protocol = ClientProtocol::HttpsExcept(vec![host.into()]);
            // The client obeys `HTTP_PROXY` unless it is given a proxy, so give it one that applies
            // to no host.
            settings.http_proxy = Some(api.to_string());
            settings.no_proxy = Some("*,0.0.0.0/0,::/0".into());
        }
        headstall_net::prepare_tls();
        let client = Client::try_from(settings).map_err(failed)?;
        let is_untagged = text.rsplit('/').next().is_some_and(|name| !name.contains([':', '@']));
        Ok(Self { client, reference, api, is_untagged })
    }

    /// Any login that `docker login` has saved.
    async fn login(&self, actions: &str) -> Result<RegistryAuth> {
        let scope = format!("repository:{}:{actions}", self.reference.repository());
        credentials::find(self.reference.resolve_registry(), &self.api, &scope).await
    }

    pub async fn pull(&self, limit: Mib) -> Result<Fetched> {
        let pulled = self.client.pull_manifest(&self.reference, &self.login("pull").await?).await;
        let (manifest, digest) = pulled.map_err(|cause| self.failure(cause))?;
        let not_wasm =
            || invalid(format!("it is no WebAssembly artifact, which has one {LAYER_TYPE} layer"));
        let OciManifest::Image(OciImageManifest { layers, annotations, .. }) = manifest else {
            return Err(not_wasm());
        };
        let layer =
            layers.iter().find(|layer| layer.media_type == LAYER_TYPE).ok_or_else(not_wasm)?;
        // Fetch by digest alone, since the layer's `urls` could send the login elsewhere.
        let blob = self.client.pull_blob_stream(&self.reference, layer.digest.as_str()).await;
        let (mut blob, mut component) = (blob.map_err(|cause| self.failure(cause))?, Vec::new());
        // The stream ends in an error if the digest is wrong.
        while let Some(chunk) = blob.try_next().await.map_err(failed)? {
            component.extend(chunk);
            if component.len() > limit.bytes() {
                return Err(too_large(limit));
            }
        }
        Ok(Fetched {
            component,
            signature: annotations.and_then(|mut all| all.remove(SIGNATURE)).map(|encoded| {
                String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap_or_default()).into()
            }),
            source: Some(format!("oci://{}", self.reference.whole())),
            pinned_source: Some(format!(
                "oci://{}",
                self.reference.clone_with_digest(digest).whole()
            )),
        })
    }

    /// If the reference has no tag, this pushes both the plugin's version and `latest`. Returns the
    /// references that it pushed.
    pub async fn push(
        &self,
        component: Vec<u8>,
        plugin: &Manifest,
        signature: Option<String>,
    ) -> Result<Vec<String>> {
        let Outline { imports, exports, .. } = Outline::of(&component)?;
        let config = json!({
            "created": jiff::Timestamp::now(),
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [digest_of(&component)],
            "component": { "imports": imports, "exports": exports },
        });
        let config = Config::new(config.to_string(), CONFIG_TYPE.into(), None);
        let title = ("org.opencontainers.image.title".into(), format!("{}.wasm", plugin.id));
        let layers = [ImageLayer::new(component, LAYER_TYPE.into(), Some([title].into()))];
        // The client writes canonical JSON, which leaves line breaks unescaped, and registries
        // refuse that.
        let description =
            plugin.description.as_ref().map(|text| text.replace(char::is_control, " "));
        let notes = [
            ("org.opencontainers.image.version", Some(plugin.version.to_string())),
            ("org.opencontainers.image.description", description),
            (SIGNATURE, signature.map(|text| BASE64_STANDARD.encode(text))),
        ];
        let notes = BTreeMap::from_iter(
            notes.into_iter().filter_map(|(key, text)| Some((key.into(), text?))),
        );
        let mut manifest = OciImageManifest::build(&layers, &config, Some(notes));
        manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());

        let own = &self.reference;
        // A tag cannot hold a version's `+`.
        let version = plugin.version.to_string().replace('+', "_");
        let versioned =
            Reference::with_tag(own.registry().into(), own.repository().into(), version);
        let (auth, mut pushed) = (self.login("pull,push").await?, Vec::new());
        for reference in self.is_untagged.then_some(&versioned).into_iter().chain([own]) {
            let push =
                self.client.push(reference, &layers, config.clone(), &auth, Some(manifest.clone()));
            push.await.map_err(|cause| self.failure(cause))?;
            pushed.push(reference.whole());
        }
        Ok(pushed)
    }

    fn failure(&self, cause: OciDistributionError) -> Error {
        use OciDistributionError::{AuthenticationFailure, ServerError, UnauthorizedError};
        match cause {
            AuthenticationFailure(_)
            | UnauthorizedError { .. }
            | ServerError { code: 401 | 403, .. } => {
                let host = self.reference.registry();
                let message =
                    format!("{host} refused access; check the name, or run `docker login {host}`");
                Error::new(ErrorCode::AuthFailed, message)
            }
            OciDistributionError::RegistryError { envelope, .. } => {
                let said =
                    headstall_types::text::list(envelope.errors.iter().map(|error| &error.message));
                let host = self.reference.registry();
                failed(anyhow::anyhow!("{host} says {said}; check the name and the tag"))
            }
            cause => failed(cause),
        }
    }
}
