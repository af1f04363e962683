//! What a sandbox may reach.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::Invalid;

/// The longest name of a host, in bytes.
const MAX_HOST_BYTES: usize = 253;

/// What a sandbox may reach.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    /// Nothing.
    Off,
    /// The package mirrors.
    Mirrors,
    /// Some hosts.
    Allowlist {
        /// Each is a name, `*.` and a name, an address, or a range of addresses.
        hosts: Vec<String>,
    },
    /// Every public host.
    Public,
}

words! {
    /// The network that an agent had, from the narrowest to the widest.
    NetworkMode {
        /// None.
        None = "none",
        /// Only the package mirrors.
        Mirrors = "mirrors",
        /// Only the hosts that its task lists.
        Allowlist = "allowlist",
        /// Every public host.
        Public = "public",
    }
}

impl Network {
    /// The whole network, or none.
    pub fn public_if(is_public: bool) -> Self {
        if is_public { Self::Public } else { Self::Off }
    }

    /// Checks a list of hosts, and gives each its one spelling. A list of no hosts is no network.
    pub fn allowing(hosts: &[impl AsRef<str>]) -> Result<Self, Invalid> {
        let check = |written: &str| {
            let host = Self::normal_host(written.trim());
            if range_of(&host).is_some() || Self::is_host_name(host.strip_prefix("*.").unwrap_or(&host)) {
                return Ok(host);
            }
            Err(Invalid(format!("`{written}` is not a host's name, an address or a range of addresses")))
        };
        let mut hosts = hosts.iter().map(|host| check(host.as_ref())).collect::<Result<Vec<_>, _>>()?;
        hosts.sort();
        hosts.dedup();
        Ok(if hosts.is_empty() { Self::Off } else { Self::Allowlist { hosts } })
    }

    /// A host in lower case, without the brackets of an IPv6 address or the last dot of a name.
    pub fn normal_host(host: &str) -> String {
        host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
    }

    /// Whether some text can be a host's name.
    pub fn is_host_name(name: &str) -> bool {
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        name.len() <= MAX_HOST_BYTES && name.split('.').all(is_label)
    }

    /// Whether an entry of an allowlist covers a host, which is in its [normal form](Self::normal_host).
    pub fn covers(entry: &str, host: &str) -> bool {
        if let Ok(address) = host.parse::<IpAddr>() {
            return range_of(entry).is_some_and(|range| range.contains(&address));
        }
        match entry.strip_prefix('*') {
            Some(ending) => host.ends_with(ending),
            None => entry == host,
        }
    }

    /// What a sealed task's agent has in its place. Sealing gives no network to an agent that had none.
    #[must_use]
    pub fn sealed(&self) -> Self {
        if *self == Self::Off { Self::Off } else { Self::Mirrors }
    }

    /// Its kind.
    pub fn mode(&self) -> NetworkMode {
        match self {
            Self::Off => NetworkMode::None,
            Self::Mirrors => NetworkMode::Mirrors,
            Self::Allowlist { .. } => NetworkMode::Allowlist,
            Self::Public => NetworkMode::Public,
        }
    }
}

fn range_of(entry: &str) -> Option<IpNet> {
    entry.parse().ok().or_else(|| entry.parse::<IpAddr>().ok().map(IpNet::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_only_what_it_names() {
        let cases = [
            ("pypi.org", "pypi.org", true),
            ("pypi.org", "evil-pypi.org", false),
            ("pypi.org", "files.pypi.org", false),
            ("*.pypi.org", "a.files.pypi.org", true),
            ("*.pypi.org", "pypi.org", false),
            ("*.pypi.org", "evilpypi.org", false),
            ("192.0.2.0/24", "192.0.2.7", true),
            ("192.0.2.0/24", "192.0.3.7", false),
            ("*.2.7", "192.0.2.7", false),
            ("2001:db8::1", "2001:db8:0::1", true),
        ];

        for (entry, host, expected) in cases {
            assert_eq!(Network::covers(entry, host), expected, "{entry} {host}");
        }
    }

    #[test]
    fn an_allowlist_holds_only_hosts() {
        assert_eq!(
            Network::allowing(&[" PyPI.org.", "pypi.org"]),
            Ok(Network::Allowlist { hosts: vec!["pypi.org".into()] })
        );
        assert_eq!(Network::allowing(&[""; 0]), Ok(Network::Off));
        for entry in ["", "*", "https://pypi.org", "pypi.org:443", "pypi.org/simple", "a.*.org"] {
            assert!(Network::allowing(&[entry]).is_err(), "{entry}");
        }
    }
}
