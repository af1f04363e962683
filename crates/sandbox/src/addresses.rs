//! The ranges of addresses that sandboxes are kept from.

/// Where clouds hand out a machine's credentials: the link-local ranges, and Azure's, Alibaba's, Amazon's and Google's own addresses.
pub(crate) const METADATA_RANGES: [&str; 6] = [
    "169.254.0.0/16",
    "168.63.129.16/32",
    "100.100.100.200/32",
    "fe80::/10",
    "fd00:ec2::/32",
    "fd20:ce::254/128",
];

/// A connection to the unspecified address reaches this machine too.
pub(crate) const LOOPBACK_RANGES: [&str; 3] = ["127.0.0.0/8", "0.0.0.0/8", "::/127"];

/// The fifth is reserved for benchmarks, and holds the networks of tasks that have services.
pub(crate) const PRIVATE_RANGES: [&str; 6] =
    ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15", "fc00::/7"];
