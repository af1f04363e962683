//! The user's token, and the certificates that they trust.

use std::path::Path;

use loopyard_core::InputError;

/// A flag would show it to every user of the machine.
pub(crate) fn token() -> Option<String> {
    std::env::var("LOOPYARD_TOKEN").ok().filter(|token| !token.trim().is_empty())
}

/// The certificates in a CA file, if one is named.
pub(crate) fn authorities(file: Option<&Path>) -> Result<Option<Vec<u8>>, InputError> {
    let Some(file) = file else { return Ok(None) };
    match std::fs::read_to_string(file) {
        Ok(pem) if pem.contains("-----BEGIN CERTIFICATE-----") => Ok(Some(pem.into())),
        Ok(_) => Err(InputError::of(file, "this holds no PEM certificate")),
        Err(error) => Err(InputError::of(file, format!("cannot read the CA file: {error}"))),
    }
}
