//! The names of `spec.usages` as X.509 has them.

use trimtab_api::Str;

/// The names of each bit of the key usage extension.
const BITS: [&[&str]; 9] = [
    &["digital signature", "signing"],
    &["content commitment"],
    &["key encipherment"],
    &["data encipherment"],
    &["key agreement"],
    &["cert sign"],
    &["crl sign"],
    &["encipher only"],
    &["decipher only"],
];

const PURPOSES: [(&[&str], &[u64]); 12] = [
    (&["any"], &[2, 5, 29, 37, 0]),
    (&["server auth"], &[1, 3, 6, 1, 5, 5, 7, 3, 1]),
    (&["client auth"], &[1, 3, 6, 1, 5, 5, 7, 3, 2]),
    (&["code signing"], &[1, 3, 6, 1, 5, 5, 7, 3, 3]),
    (
        &["email protection", "s/mime"],
        &[1, 3, 6, 1, 5, 5, 7, 3, 4],
    ),
    (&["ipsec end system"], &[1, 3, 6, 1, 5, 5, 7, 3, 5]),
    (&["ipsec tunnel"], &[1, 3, 6, 1, 5, 5, 7, 3, 6]),
    (&["ipsec user"], &[1, 3, 6, 1, 5, 5, 7, 3, 7]),
    (&["timestamping"], &[1, 3, 6, 1, 5, 5, 7, 3, 8]),
    (&["ocsp signing"], &[1, 3, 6, 1, 5, 5, 7, 3, 9]),
    (&["microsoft sgc"], &[1, 3, 6, 1, 4, 1, 311, 10, 3, 3]),
    (&["netscape sgc"], &[2, 16, 840, 1, 113730, 4, 1]),
];

#[derive(Debug, Default, PartialEq)]
pub struct Usages {
    /// The key usage bits, the first being the highest.
    pub bits: u16,
    /// The object identifiers of the extended key usage.
    pub purposes: Vec<&'static [u64]>,
}

impl Usages {
    pub fn parse(usages: &[Str]) -> Result<Self, String> {
        let known = || {
            BITS.into_iter()
                .chain(PURPOSES.map(|(names, _)| names))
                .flatten()
        };
        if let Some(unknown) = usages
            .iter()
            .find(|usage| !known().any(|known| *usage == known))
        {
            return Err(format!("unrecognized usage value {unknown:?}"));
        }
        let asked = |names: &[&str]| usages.iter().any(|usage| names.contains(&usage.as_str()));
        Ok(Self {
            bits: BITS
                .iter()
                .enumerate()
                .filter(|(_, names)| asked(names))
                .map(|(bit, _)| 0x8000 >> bit)
                .sum(),
            purposes: PURPOSES
                .iter()
                .filter(|(names, _)| asked(names))
                .map(|(_, purpose)| *purpose)
                .collect(),
        })
    }
}
