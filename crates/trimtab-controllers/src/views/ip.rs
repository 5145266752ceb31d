//! Addresses as the API server takes them: it still lets an IPv4 address have leading zeros, which
//! are decimal.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

pub fn parse(text: &str) -> Option<IpAddr> {
    let padded = || {
        let octets: Vec<u8> = text
            .split('.')
            .map(|octet| octet.parse().ok())
            .collect::<Option<_>>()?;
        Some(Ipv4Addr::from(<[u8; 4]>::try_from(octets).ok()?).into())
    };
    text.parse::<IpAddr>()
        .ok()
        .map(|address| address.to_canonical())
        .or_else(padded)
}

/// A range without its host bits.
pub fn parse_range(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    let address = address.parse().ok().or_else(|| parse(address))?;
    Some(IpNet::new(address, length.parse().ok()?).ok()?.trunc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_server_accepts_is_read_as_it_means_it() {
        for (text, meaning) in [
            ("010.0.0.01", "10.0.0.1"),
            ("::ffff:1.2.3.4", "1.2.3.4"),
            ("FD00:0::1", "fd00::1"),
        ] {
            assert_eq!(parse(text).unwrap().to_string(), meaning);
        }
        assert_eq!(
            parse_range("10.01.2.3/16").unwrap().to_string(),
            "10.1.0.0/16"
        );
        assert_eq!(
            (parse("1.2.3"), parse(""), parse_range("1.2.3.4/33")),
            (None, None, None)
        );
    }
}
