//! Tries a pod's network, and keeps a container's from reaching some addresses.

use std::{
    env, fs,
    io::{self, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    thread,
    time::Duration,
};

use crate::{
    frames::garbled,
    messages::{API_SERVER, CLUSTER_RESOLVER_PATH, NAME_SERVER},
    sys,
};

const DNS_PORT: u16 = 53;

// From linux/rtnetlink.h and linux/fib_rules.h.
const RTM_NEWRULE: u16 = 32;
const REQUEST_ACK_CREATE: u16 = 0x405;
const AF_INET: u8 = 2;
const MAIN_TABLE: u8 = 254;
const TO_TABLE: u8 = 1;
const PROHIBIT: u8 = 8;
const FRA_DST: u16 = 1;
const FRA_PRIORITY: u16 = 6;
const FRA_IP_PROTO: u16 = 22;
const FRA_DPORT_RANGE: u16 = 24;
const TCP_AND_UDP: [u8; 2] = [6, 17];
const NETLINK_HEADER_BYTES: usize = 16;

/// The targets to which a connection opens. All are tried at once.
pub fn dial(targets: Vec<Vec<u8>>, timeout: Duration) -> io::Result<Vec<Vec<u8>>> {
    let mut tries = Vec::new();
    for target in targets {
        if let Some(address) = address_of(&String::from_utf8_lossy(&target))? {
            let connect = move || TcpStream::connect_timeout(&address, timeout).is_ok().then_some(target);
            tries.push(thread::Builder::new().spawn(connect)?);
        }
    }
    Ok(tries.into_iter().filter_map(|thread| thread.join().ok().flatten()).collect())
}

/// A cluster may have no name server. Any other missing address is an error, so that it is never taken for silence.
fn address_of(target: &str) -> io::Result<Option<SocketAddr>> {
    let api_server = || {
        let part = |name| env::var(format!("KUBERNETES_SERVICE_{name}")).ok();
        Some(SocketAddr::new(part("HOST")?.parse().ok()?, part("PORT")?.parse().ok()?))
    };
    let address = match target {
        NAME_SERVER => {
            let settings = fs::read_to_string(CLUSTER_RESOLVER_PATH)?;
            let first =
                settings.lines().find_map(|line| line.strip_prefix("nameserver")?.trim().parse().ok());
            return Ok(first.map(|address| SocketAddr::new(address, DNS_PORT)));
        }
        API_SERVER => api_server(),
        other => other.parse().ok(),
    };
    address.map(Some).ok_or_else(|| garbled("there is no address at which to try the network"))
}

/// Adds routing rules from arguments such as `allow=10.1.2.3/32` and `deny=10.0.0.0/8`, of which the first that fits
/// an address decides. Name servers stay in reach wherever they are.
pub fn restrict(arguments: &[String]) -> io::Result<()> {
    let any_name_server =
        attribute(FRA_DPORT_RANGE, &[DNS_PORT.to_ne_bytes(), DNS_PORT.to_ne_bytes()].concat());
    add_rule(1, TO_TABLE, 0, &any_name_server)?;

    for (priority, argument) in (2..).zip(arguments) {
        let parse = || {
            let (verb, range) = argument.split_once('=')?;
            let (address, prefix) = range.split_once('/')?;
            Some((verb == "allow", address.parse::<Ipv4Addr>().ok()?, prefix.parse().ok()?))
        };
        let (allows, address, prefix) =
            parse().ok_or_else(|| io::Error::other(format!("no rule: {argument}")))?;

        // A rule for every protocol would also stop ARP with the gateway.
        for protocol in TCP_AND_UDP {
            let selectors =
                [attribute(FRA_DST, &address.octets()), attribute(FRA_IP_PROTO, &[protocol])].concat();
            add_rule(priority, if allows { TO_TABLE } else { PROHIBIT }, prefix, &selectors)?;
        }
    }
    Ok(())
}

fn add_rule(priority: u32, action: u8, prefix: u8, selectors: &[u8]) -> io::Result<()> {
    let table = if action == TO_TABLE { MAIN_TABLE } else { 0 };
    let rule = [AF_INET, prefix, 0, 0, table, 0, 0, action, 0, 0, 0, 0];
    let body = [&rule, &attribute(FRA_PRIORITY, &priority.to_ne_bytes())[..], selectors].concat();

    let length = (NETLINK_HEADER_BYTES + body.len()) as u32;
    let header =
        [&length.to_ne_bytes()[..], &RTM_NEWRULE.to_ne_bytes(), &REQUEST_ACK_CREATE.to_ne_bytes(), &[0; 8]];
    let mut socket = sys::routing_socket()?;
    socket.write_all(&[header.concat(), body].concat())?;

    // The answer is a header and then an error's number, negated.
    let mut answer = [0; NETLINK_HEADER_BYTES + 4];
    socket.read_exact(&mut answer)?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = 4 + value.len() as u16;
    let mut bytes = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}
