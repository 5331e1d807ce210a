//! Where a door is, and what opens it.

use std::ffi::CStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net;
use std::{fmt, io};

use bytemuck::{Pod, Zeroable};

pub(crate) type Secret = [u8; 16];

const PREFIX: &str = "rmpi1-";
/// The most IP addresses that a door names.
pub(crate) const IPS: usize = 4;

/// The way to a process or to one of its ports. It holds a secret. As text it takes 214 bytes.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Address {
    /// Equal for the processes that can use each other's Unix sockets.
    pub host: u64,
    /// Public. It names the Unix socket, and tells the door from any other.
    pub(crate) name: u64,
    pub(crate) secret: Secret,
    /// In IPv6 form. Those not in use are zero.
    pub(crate) ips: [[u8; 16]; IPS],
    pub(crate) tcp_port: u64,
}

impl Address {
    /// Whether other hosts can call it.
    pub fn is_on_network(&self) -> bool {
        self.tcp_port != 0
    }

    /// Reads what `Display` wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.trim().strip_prefix(PREFIX)?.chars().map(|digit| digit.to_digit(16));
        let digits = digits.collect::<Option<Vec<_>>>()?;
        let (pairs, []) = digits.as_chunks() else { return None };
        bytemuck::try_pod_read_unaligned(&Vec::from_iter(pairs.iter().map(|[high, low]| (high << 4 | low) as u8))).ok()
    }

    pub(crate) fn unix(&self) -> io::Result<net::SocketAddr> {
        net::SocketAddr::from_abstract_name(format!("rmpi-door-{:016x}", self.name))
    }

    pub(crate) fn tcp(&self) -> impl Iterator<Item = SocketAddr> {
        let ips = self.ips.iter().map(|&ip| Ipv6Addr::from(ip)).filter(|ip| !ip.is_unspecified());
        ips.map(|ip| SocketAddr::new(ip.to_canonical(), self.tcp_port as u16))
    }

    pub(crate) fn set_tcp(&mut self, ips: &[IpAddr], port: u16) {
        for (slot, ip) in self.ips.iter_mut().zip(ips) {
            *slot = match ip {
                IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
                IpAddr::V6(ip) => ip.octets(),
            };
        }
        self.tcp_port = port.into();
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PREFIX)?;
        bytemuck::bytes_of(self).iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// One address of each running interface among `wanted`, or of all but loopback if that is empty. IPv4 is preferred.
pub(crate) fn interfaces(wanted: &[String]) -> io::Result<Vec<IpAddr>> {
    let mut found = all_interfaces()?;
    found.retain(|(name, ip)| if wanted.is_empty() { !ip.is_loopback() } else { wanted.contains(name) });
    found.sort_by_key(|(_, ip)| ip.is_ipv6());
    let mut seen = std::collections::HashSet::new();
    Ok(found.into_iter().filter_map(|(name, ip)| seen.insert(name).then_some(ip)).take(IPS).collect())
}

fn all_interfaces() -> io::Result<Vec<(String, IpAddr)>> {
    let (mut list, mut found) = (std::ptr::null_mut(), Vec::new());
    // SAFETY: the list is read only until it is freed, and each address as the type that its family says.
    unsafe {
        if libc::getifaddrs(&mut list) != 0 {
            return Err(io::Error::last_os_error());
        }
        for entry in std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref()) {
            let ip = match entry.ifa_addr.as_ref().map(|address| i32::from(address.sa_family)) {
                _ if entry.ifa_flags & libc::IFF_RUNNING as u32 == 0 => continue,
                Some(libc::AF_INET) => {
                    let address = entry.ifa_addr.cast::<libc::sockaddr_in>().read_unaligned();
                    IpAddr::V4(Ipv4Addr::from(address.sin_addr.s_addr.to_ne_bytes()))
                }
                Some(libc::AF_INET6) => {
                    IpAddr::V6(entry.ifa_addr.cast::<libc::sockaddr_in6>().read_unaligned().sin6_addr.s6_addr.into())
                }
                _ => continue,
            };
            if !matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local()) {
                found.push((CStr::from_ptr(entry.ifa_name).to_string_lossy().into_owned(), ip));
            }
        }
        libc::freeifaddrs(list);
    }
    Ok(found)
}
