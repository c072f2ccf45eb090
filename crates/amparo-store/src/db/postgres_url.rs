//! From a `postgres://` URL to a connection's settings, with libpq's meanings of the `ssl` options.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

pub fn read(url: &Url, folder: &Path) -> Result<(tokio_postgres::Config, MakeRustlsConnect), String> {
    let is_tls =
        |pair: &str| ["sslmode=", "sslrootcert=", "sslcert=", "sslkey="].iter().any(|key| pair.starts_with(key));
    let (options, mut plain) = (url.query_pairs().collect::<HashMap<_, _>>(), url.clone());
    let others = url.query().map(|query| query.split('&').filter(|pair| !is_tls(pair)).collect::<Vec<_>>().join("&"));
    plain.set_query(others.as_deref().filter(|others| !others.is_empty()));
    let mut config: tokio_postgres::Config =
        plain.as_str().parse().map_err(|error: tokio_postgres::Error| super::Error::from(error).message)?;
    config.keepalives_idle(Duration::from_secs(15));
    if config.get_application_name().is_none() {
        config.application_name("amparo");
    }
    let option = |name: &str| options.get(name).map(AsRef::as_ref);
    let (mode, checked) = match option("sslmode").unwrap_or("prefer") {
        "disable" => (SslMode::Disable, false),
        "allow" | "prefer" => (SslMode::Prefer, false),
        "require" => (SslMode::Require, false),
        "verify-ca" | "verify-full" => (SslMode::Require, true),
        _ => return Err("sslmode must be disable, prefer, require or verify-full".into()),
    };
    config.ssl_mode(mode);
    let certificates = |file: &str| {
        let all = CertificateDer::pem_file_iter(folder.join(file)).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        all.map_err(|error| format!("cannot read {file}: {error}"))
    };
    let provider = Arc::new(aws_lc_rs::default_provider());
    let anyone = Arc::new(Anyone(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let (builder, mut roots) = (builder.map_err(|error| error.to_string())?, RootCertStore::empty());
    let builder = match option("sslrootcert") {
        None if !checked => builder.dangerous().with_custom_certificate_verifier(anyone),
        file => {
            roots.add_parsable_certificates(match file {
                None | Some("system") => rustls_native_certs::load_native_certs().certs,
                Some(file) => certificates(file)?,
            });
            builder.with_root_certificates(roots)
        }
    };
    let tls = match (option("sslcert"), option("sslkey")) {
        (None, None) => builder.with_no_client_auth(),
        (Some(chain), Some(key)) => {
            let key =
                PrivateKeyDer::from_pem_file(folder.join(key)).map_err(|_| format!("cannot read a key in {key}"))?;
            builder.with_client_auth_cert(certificates(chain)?, key).map_err(|error| error.to_string())?
        }
        _ => return Err("sslcert and sslkey go together".into()),
    };
    Ok((config, MakeRustlsConnect::new(tls)))
}

/// Encrypts without checking whose certificate it is, as `prefer` and `require` do.
#[derive(Debug)]
struct Anyone(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
