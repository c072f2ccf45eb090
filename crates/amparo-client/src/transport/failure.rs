//! Why an exchange brought no answer: a fact, which the table then judges.

use std::error::Error;

use amparo_core::table::Transport;
use rustls::AlertDescription;

/// How a provider turns a client certificate down.
const CERTIFICATE_ALERTS: [AlertDescription; 7] = [
    AlertDescription::BadCertificate,
    AlertDescription::UnsupportedCertificate,
    AlertDescription::CertificateRevoked,
    AlertDescription::CertificateExpired,
    AlertDescription::CertificateUnknown,
    AlertDescription::UnknownCA,
    AlertDescription::CertificateRequired,
];

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub kind: Transport,
    /// For a person. It holds no URL and no header.
    pub detail: String,
    /// The status and headers of an answer whose body then failed.
    pub head: Option<Box<(http::StatusCode, http::HeaderMap)>>,
}

impl Failure {
    pub fn new(kind: Transport, detail: impl Into<String>) -> Failure {
        Failure { kind, detail: detail.into(), head: None }
    }

    /// A failure of this `kind`, unless `error` shows that a certificate was turned down.
    pub fn of(kind: Transport, error: &(dyn Error + 'static)) -> Failure {
        let chain = std::iter::successors(Some(error), |error| (*error).source());
        let detail = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        // In TLS 1.3 the provider's alert arrives after we have sent, though it has read nothing.
        // h2 keeps only the text of an I/O error, so that is what is compared.
        let refused =
            CERTIFICATE_ALERTS.iter().any(|alert| detail.ends_with(&rustls::Error::AlertReceived(*alert).to_string()));
        Failure::new(if refused { Transport::TlsCertificate } else { kind }, detail)
    }
}

/// How sending on one connection failed.
pub(super) enum SendError {
    /// The connection had ended, and the provider provably did not take the request up.
    Ended,
    Failed(Failure),
}
