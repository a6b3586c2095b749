//! Naming a failure of TLS. It is the agency's only where no client would go on.

use crate::model::{Failure, FailureKind};

const OLD_TLS: &str = "the server offers only TLS versions or ciphers that feedwatch does not speak, though other \
    clients may; ask the agency for TLS 1.2 with ECDHE and AES-GCM, or fetch it through a proxy that speaks them";
const ODD_CERTIFICATE: &str = "feedwatch cannot verify a certificate of this kind, though other clients may; \
    ask the agency for a current one";

/// rustls's errors reach us only as text. The first sign that is found decides.
const CAUSES: [(&str, FailureKind, &str); 17] = [
    (
        "not valid for any names",
        FailureKind::OurTls,
        "the certificate has no subjectAltName, which feedwatch needs and curl does not; \
         ask the agency to have it issued again",
    ),
    ("not valid for", FailureKind::Tls, "the certificate is for another name"),
    ("notvalidforname", FailureKind::Tls, "the certificate is for another name"),
    ("expired", FailureKind::Tls, "the certificate has expired"),
    ("not valid yet", FailureKind::Tls, "the certificate is not valid yet"),
    ("revoked", FailureKind::Tls, "the certificate is revoked"),
    (
        "unknownissuer",
        FailureKind::OurTls,
        "we do not trust the certificate's issuer: we lack its root, it is self-signed, or the server leaves out an \
         intermediate, which browsers may hide; update this machine's roots, or give the feed a `ca_file`",
    ),
    (
        "causedasendentity",
        FailureKind::OurTls,
        "the certificate is self-signed and marked as an authority; ask the agency for an ordinary one",
    ),
    ("peer certificate", FailureKind::OurTls, ODD_CERTIFICATE),
    (
        "certificate",
        FailureKind::OurTls,
        "the server asks us for a client certificate, which feedwatch cannot send",
    ),
    (
        "corrupt message of type invalidcontenttype",
        FailureKind::Tls,
        "the server does not speak TLS on this port",
    ),
    ("alert: unrecognisedname", FailureKind::Tls, "the server does not know this name"),
    ("alert: internalerror", FailureKind::Tls, "the server fails during the handshake"),
    ("alert", FailureKind::OurTls, OLD_TLS),
    ("peer is incompatible", FailureKind::OurTls, OLD_TLS),
    ("peer misbehaved", FailureKind::OurTls, OLD_TLS),
    ("handshake", FailureKind::Tls, "the handshake did not complete"),
];

pub(super) fn failure(error: &str) -> Option<Failure> {
    let lower = error.to_lowercase();
    let (_, kind, advice) = CAUSES.into_iter().find(|(sign, ..)| lower.contains(sign))?;
    Some(kind.because(format!("TLS failed: {advice} ({error})")))
}

/// For a server that has never answered us.
pub(super) fn broken_handshake() -> Failure {
    FailureKind::OurTls.because(
        "TLS failed: the server hangs up during the handshake, as old ones do when they share no cipher with us; \
         if `curl` gets an answer, ask the agency for TLS 1.2 with ECDHE and AES-GCM",
    )
}
