//! The certificates that outbound connections trust.

use anyhow::ensure;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

/// Installs the TLS crypto provider, unless one is installed. Call it before another library makes
/// an HTTP client.
pub fn prepare_tls() {
    // This fails only if the embedding program has installed a provider, which is then used.
    #[expect(deprecated, reason = "ring builds in seconds, where aws-lc takes minutes")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub fn builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    prepare_tls();
    #[expect(deprecated, reason = "this uses the provider that the process has chosen")]
    ClientConfig::builder()
}

/// The system's roots, with those of `SSL_CERT_FILE` and `SSL_CERT_DIR`. This blocks.
pub fn system_roots() -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots.add_parsable_certificates(displaced_roots());
    ensure!(!roots.is_empty(), "this system has no certificates; set SSL_CERT_FILE");
    Ok(roots)
}

/// The system's roots, if the TLS library would drop them because only `SSL_CERT_FILE` is set.
/// OpenSSL keeps them until `SSL_CERT_DIR` is set too, and people who add one private root rely on
/// that.
pub fn displaced_roots() -> Vec<CertificateDer<'static>> {
    let is_set = |name| std::env::var_os(name).is_some();
    if !is_set("SSL_CERT_FILE") || is_set("SSL_CERT_DIR") {
        return Vec::new();
    }
    openssl_probe::candidate_cert_dirs()
        .flat_map(|folder| rustls_native_certs::load_certs_from_paths(None, Some(folder)).certs)
        // A certificate that cannot be parsed would fail the whole client.
        .filter(|root| RootCertStore::empty().add(root.clone()).is_ok())
        .collect()
}
