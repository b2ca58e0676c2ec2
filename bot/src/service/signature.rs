//! HMAC-SHA256, as Grafana, PagerDuty and Coroner's own webhooks use it.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// How far off a signed time may be.
const FRESH_SECONDS: u64 = 300;

pub fn is_fresh(unix_time: &str) -> bool {
    unix_time.parse().is_ok_and(|time| jiff::Timestamp::now().as_second().abs_diff(time) <= FRESH_SECONDS)
}

fn mac(secret: &str, parts: &[&[u8]]) -> Hmac<Sha256> {
    let empty = Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    parts.iter().fold(empty, Mac::chain_update)
}

pub fn sign(secret: &str, parts: &[&[u8]]) -> String {
    hex::encode(mac(secret, parts).finalize().into_bytes())
}

/// Whether any of the signatures is right, compared in constant time.
pub fn verify<'a>(secret: &str, parts: &[&[u8]], signatures: impl IntoIterator<Item = &'a str>) -> bool {
    let mac = mac(secret, parts);
    signatures
        .into_iter()
        .filter_map(|text| hex::decode(text).ok())
        .any(|given| mac.clone().verify_slice(&given).is_ok())
}
