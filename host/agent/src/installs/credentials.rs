//! The login that `docker login` has saved for a registry.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use headstall_net::{Clients, oauth};
use headstall_types::{Error, ErrorCode, Result, text};
use oci_client::secrets::RegistryAuth;
use reqwest::header::WWW_AUTHENTICATE;
use url::Url;

const DOCKER_HUB: &str = "index.docker.io";
/// Docker stores Docker Hub's login under this key, and any other registry's under its host.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";
/// What a credential helper prints for a registry that it has no login for.
const NOT_FOUND: &str = "credentials not found in native keychain";
const TIMEOUT: Duration = Duration::from_secs(30);

/// The login for `scope` at `host`, whose API is at `api`. It is anonymous only if none is saved.
pub async fn find(host: &str, api: &Url, scope: &str) -> Result<RegistryAuth> {
    let key = if host == DOCKER_HUB { DOCKER_HUB_KEY } else { host }.to_owned();
    let found = async {
        Ok(match tokio::task::spawn_blocking(move || saved(&key)).await?? {
            Some(DockerCredential::IdentityToken(token)) => {
                let token = tokio::time::timeout(TIMEOUT, exchange(api, &token, scope)).await;
                token.context("its token service was silent")??
            }
            Some(DockerCredential::UsernamePassword(user, password)) if !password.is_empty() => {
                RegistryAuth::Basic(user, password)
            }
            _ => RegistryAuth::Anonymous,
        })
    };
    found.await.map_err(|cause: anyhow::Error| {
        let cause = text::clip_line(&format!("{cause:#}"));
        let message =
            format!("cannot use Docker's login for {host}: {cause}; run `docker login {host}`");
        Error::new(ErrorCode::AuthFailed, message)
    })
}

fn saved(key: &str) -> anyhow::Result<Option<DockerCredential>> {
    use CredentialRetrievalError::{
        HelperCommunicationError, HelperFailure, NoCredentialConfigured,
    };
    let chosen = std::env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
    let folder = chosen.map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".docker")));
    let Some(file) = folder.map(|folder| folder.join("config.json")) else { return Ok(None) };
    let config = match std::fs::read(&file) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        Ok(config) if config.trim_ascii().is_empty() => return Ok(None),
        config => config.with_context(|| file.display().to_string())?,
    };
    match docker_credential::get_credential_from_reader(&config[..], key) {
        Err(NoCredentialConfigured) => Ok(None),
        Err(HelperFailure { stdout, .. }) if stdout.trim() == NOT_FOUND => Ok(None),
        Err(HelperFailure { helper, stdout, stderr }) => {
            bail!("{helper} failed, and said: {stdout} {stderr}")
        }
        Err(HelperCommunicationError) => {
            bail!("the credential helper that {} names is not installed", file.display())
        }
        found => found.map(Some).with_context(|| file.display().to_string()),
    }
}

/// An identity token is an OAuth 2 refresh token, for the service that the registry names.
async fn exchange(api: &Url, identity_token: &str, scope: &str) -> anyhow::Result<RegistryAuth> {
    let clients = Clients::new(TIMEOUT);
    let response = clients.unguarded(api)?.get(api.clone()).send().await?;
    let Some(header) = response.headers().get(WWW_AUTHENTICATE) else {
        return Ok(RegistryAuth::Anonymous);
    };
    let mut challenges = http_auth::ChallengeParser::new(header.to_str()?).map_while(Result::ok);
    let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
    let parameter = |name: &str| {
        let found = bearer.as_ref()?.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        Some(found?.1.to_unescaped())
    };
    let realm: Url = parameter("realm")
        .context("it is an identity token, and the registry takes none")?
        .parse()?;
    oauth::check_endpoint(&realm, api)?;
    let service = parameter("service").unwrap_or_default();
    let fields = [("service", &*service), ("scope", scope), ("client_id", "headstall")];
    let post = clients.unguarded(&realm)?.post(realm.clone());
    Ok(RegistryAuth::Bearer(oauth::refresh(post, identity_token, &fields).await?.access_token))
}
