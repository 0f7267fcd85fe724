//! `sslmode` and `sslrootcert`, which the client library leaves to its user.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use headstall_config::home::expand_tilde;
use headstall_net::tls;
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::ext::pkix::SubjectAltName;

/// Where libpq looks when `sslrootcert` is not given.
const USUAL_ROOTS: &str = "~/.postgresql/root.crt";

/// The two settings, as the connection string has them.
#[derive(Default)]
pub struct Settings {
    mode: Option<String>,
    roots: Option<String>,
}

/// Takes the settings out of a URL, or out of `key=value` pairs, and parses the rest.
pub fn parse(text: &str) -> anyhow::Result<(Config, Settings)> {
    let mut settings = Settings::default();
    let mut take = |key: &str, value: String| {
        match key {
            "sslmode" => settings.mode = Some(value),
            "sslrootcert" => settings.roots = Some(value),
            _ => return false,
        }
        true
    };
    let rest = if text.starts_with("postgres://") || text.starts_with("postgresql://") {
        // A password may hold a bare `?`.
        let host = text.find('@').unwrap_or(0);
        let query = text[host..].find('?').map_or(text.len(), |mark| host + mark + 1);
        let kept = text[query..].split('&').filter(|pair| {
            let (key, value) = pair.split_once('=').unwrap_or_default();
            !take(key, percent_decode_str(value).decode_utf8_lossy().into())
        });
        format!("{}{}", &text[..query], Vec::from_iter(kept).join("&"))
    } else {
        let pair = Regex::new(r"(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|\S)*))")?;
        let escape = Regex::new(r"\\(.)")?;
        let keep = |pair: &Captures| {
            let value = pair.get(2).or(pair.get(3)).map_or("", |value| value.as_str());
            let is_taken = take(&pair[1], escape.replace_all(value, "$1").into());
            if is_taken { String::new() } else { pair[0].to_owned() }
        };
        pair.replace_all(text, keep).into()
    };
    Ok((rest.parse().context("write it as postgres://USER:PASSWORD@HOST/DATABASE")?, settings))
}

impl Settings {
    /// Sets the mode of `config`. Unlike libpq, this checks the certificate whenever TLS is used.
    pub fn apply(self, config: &mut Config) -> anyhow::Result<MakeRustlsConnect> {
        let named = self.roots.as_deref().filter(|roots| !roots.is_empty());
        let is_system = named == Some("system");
        let mode = self.mode.as_deref().unwrap_or(if is_system { "verify-full" } else { "prefer" });
        ensure!(
            !is_system || mode == "verify-full",
            "sslrootcert=system needs sslmode=verify-full, since anyone can get such a certificate"
        );
        config.ssl_mode(match mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
        });
        // PostgreSQL has no TLS on a Unix socket, so libpq ignores the mode there.
        let is_socket = |host: &Host| matches!(host, Host::Unix(_));
        if config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(is_socket) {
            config.ssl_mode(SslMode::Disable);
        }

        let usual = || Some(expand_tilde(USUAL_ROOTS.as_ref())).filter(|file| file.exists());
        let file = match named {
            Some(_) if is_system => None,
            Some(file) => Some(PathBuf::from(file)),
            None => mode.starts_with("verify").then(usual).flatten(),
        };
        let builder = tls::builder();
        let builder = match file {
            _ if config.get_ssl_mode() == SslMode::Disable => {
                builder.with_root_certificates(RootCertStore::empty())
            }
            Some(file) => {
                let algorithms = builder.crypto_provider().signature_verification_algorithms;
                let verifier = Verifier::load(&file, mode == "verify-full", algorithms)
                    .with_context(|| format!("cannot use sslrootcert, {}", file.display()))?;
                builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
            None if mode == "verify-ca" => {
                bail!("sslmode=verify-ca needs sslrootcert=FILE, or {USUAL_ROOTS}")
            }
            None => builder.with_root_certificates(tls::system_roots()?),
        };
        let mut settings = builder.with_no_client_auth();
        // `sslnegotiation=direct` needs this.
        settings.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(settings))
    }
}

/// Checks a server's certificate against the user's own roots, as libpq does.
#[derive(Debug)]
struct Verifier {
    listed: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn load(
        file: &Path,
        checks_name: bool,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> anyhow::Result<Self> {
        let listed: Vec<_> = CertificateDer::pem_file_iter(file)?.collect::<Result<_, _>>()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        ensure!(!roots.is_empty(), "it holds no PEM certificate");
        Ok(Self { listed, roots, checks_name, algorithms })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            all,
        ) {
            // PostgreSQL's manual has users make a self-signed CA certificate. rustls refuses a CA
            // as a server's certificate, but only after it has checked the dates.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.listed.contains(certificate) => {}
            verdict => verdict?,
        }
        if self.checks_name && !has_only_common_name(certificate, &name.to_str()) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// libpq goes by the common name of a certificate that has no alternative names.
fn has_only_common_name(certificate: &CertificateDer, host: &str) -> bool {
    let Ok(certificate) = x509_cert::Certificate::from_der(certificate) else { return false };
    let fields = &certificate.tbs_certificate;
    let mut subject = fields.subject.0.iter().flat_map(|part| part.0.iter());
    let Some(common) = subject.find(|attribute| attribute.oid == COMMON_NAME) else { return false };
    let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
    let mut names = [host].into_iter().chain(wildcard.as_deref());
    matches!(fields.get::<SubjectAltName>(), Ok(None))
        && names.any(|name| common.value.value().eq_ignore_ascii_case(name.as_bytes()))
}
