//! Where a provider is, and how to trust it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use amparo_core::Fingerprint;
use http::HeaderValue;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use url::{Host, Position, Url};

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    /// HTTP/2 where TLS offers it, else HTTP/1.1.
    Auto,
    Http1,
    Http2,
}

/// PEM texts.
#[derive(Default)]
pub(crate) struct Trust {
    /// Used instead of the system's roots.
    pub ca: Option<String>,
    /// A client certificate and its key.
    pub identity: Option<(String, String)>,
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub url: Url,
    pub(super) authority: HeaderValue,
    pub(super) tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    pub(super) protocol: Protocol,
    pub(super) max_age: Duration,
    pub(super) max_idle: Duration,
    /// Who is called, and as whom.
    pub account: Fingerprint,
    /// Endpoints with the same fingerprint can share connections.
    pub fingerprint: Fingerprint,
}

impl Endpoint {
    pub fn new(
        url: Url,
        protocol: Protocol,
        trust: &Trust,
        max_age: Duration,
        max_idle: Duration,
    ) -> Result<Endpoint, String> {
        let name = match url.host().ok_or("the URL has no host")? {
            Host::Domain(name) => {
                ServerName::try_from(name.to_owned()).map_err(|_| "the URL's host is not a valid name")?
            }
            Host::Ipv4(address) => address.into(),
            Host::Ipv6(address) => address.into(),
        };
        let tls = if url.scheme() == "https" { Some((Arc::new(client_config(trust, protocol)?), name)) } else { None };
        let authority =
            url[Position::BeforeHost..Position::AfterPort].parse().map_err(|_| "the URL's host is not a valid name")?;
        let account =
            Fingerprint::of([url.as_str(), trust.identity.as_ref().map_or("", |(cert, _)| cert)].map(str::as_bytes));
        let settings = format!("{} {max_age:?} {max_idle:?} {:?}", protocol as u8, trust.ca);
        Ok(Endpoint {
            url,
            authority,
            tls,
            protocol,
            max_age,
            max_idle,
            account,
            fingerprint: account.and(settings.as_bytes()),
        })
    }

    /// The path that goes in front of `target`.
    pub(super) fn base_for(&self, target: &str) -> &str {
        let path = self.url.path();
        if target.starts_with('/') { path.trim_end_matches('/') } else { path }
    }
}

fn certificates(pem: &str, key: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|all| !all.is_empty()).ok_or_else(|| format!("`tls.{key}` holds no PEM certificate"))
}

fn client_config(trust: &Trust, protocol: Protocol) -> Result<ClientConfig, String> {
    let roots = match &trust.ca {
        None => SYSTEM_ROOTS.clone(),
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            for certificate in certificates(pem, "ca")? {
                roots.add(certificate).map_err(|error| format!("`tls.ca` cannot be used: {error}"))?;
            }
            Arc::new(roots)
        }
    };
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots);
    let mut config = match &trust.identity {
        None => builder.with_no_client_auth(),
        Some((cert, key)) => {
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
                .map_err(|_| "`tls.key` holds no unencrypted PEM private key")?;
            let config = builder.with_client_auth_cert(certificates(cert, "cert")?, key);
            config.map_err(|error| format!("`tls.cert` and `tls.key` cannot be used together: {error}"))?
        }
    };
    let offered: &[&[u8]] = match protocol {
        Protocol::Auto => &[b"h2", b"http/1.1"],
        Protocol::Http1 => &[b"http/1.1"],
        Protocol::Http2 => &[b"h2"],
    };
    config.alpn_protocols = offered.iter().map(|name| name.to_vec()).collect();
    Ok(config)
}
