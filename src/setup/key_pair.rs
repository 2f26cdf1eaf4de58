//! A server's certificate under a CA of its own, whose key is thrown away.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    IsCa, KeyUsagePurpose,
};

const VALID_FOR: Duration = Duration::from_hours(3650 * 24);

/// All in PEM.
pub struct KeyPair {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl KeyPair {
    /// It is also valid for the loopback addresses, where a port-forward ends.
    pub fn issue<'a>(names: impl Iterator<Item = &'a str>) -> Result<Self> {
        let mut authority = params("Headroom CA", Vec::new())?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let authority = CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate()?)?;

        let mut server = params("headroom", names.chain(["127.0.0.1", "::1"]).map(String::from).collect())?;
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Two CAs of one name can be trusted at once, and this tells a client which to try.
        server.use_authority_key_identifier_extension = true;
        let key = rcgen::KeyPair::generate()?;
        let certificate = server.signed_by(&key, &authority)?.pem();
        Ok(Self { ca: authority.pem(), certificate, key: key.serialize_pem() })
    }
}

fn params(common_name: &str, names: Vec<String>) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names).context("a certificate's DNS names must be ASCII")?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    // From yesterday, for clocks that are behind.
    params.not_before = (SystemTime::now() - Duration::from_hours(24)).into();
    params.not_after = (SystemTime::now() + VALID_FOR).into();
    Ok(params)
}
