//! Certificates for loopback servers.

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::Scratch;

pub fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// A root and an intermediate, as root.pem and intermediate.pem in its folder, and a server's key, as key.pem.
pub struct Authority {
    intermediate: CertifiedIssuer<'static, KeyPair>,
    pub key: KeyPair,
    pub scratch: Scratch,
}

impl Authority {
    pub fn new() -> Self {
        let authority = |name| {
            let mut params = named(name);
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params
        };
        let new_key = || KeyPair::generate().unwrap();
        let root = CertifiedIssuer::self_signed(authority("root.example"), new_key()).unwrap();
        let intermediate =
            CertifiedIssuer::signed_by(authority("intermediate.example"), new_key(), &root).unwrap();
        let (scratch, key) = (Scratch::new(), new_key());
        scratch.write("root.pem", root.pem()).write("intermediate.pem", intermediate.pem());
        scratch.write("key.pem", key.serialize_pem());
        Self { intermediate, key, scratch }
    }

    pub fn sign(&self, params: CertificateParams) -> Certificate {
        params.signed_by(&self.key, &self.intermediate).unwrap()
    }

    /// The setting that trusts one of its files.
    pub fn trusting(&self, file: &str) -> String {
        format!("ca_file: '{}'", self.scratch.path(file).display())
    }
}
