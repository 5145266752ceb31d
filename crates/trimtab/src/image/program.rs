//! A Linux program, and the shared libraries that it needs.

use std::ffi::CStr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

/// The start of a 64-bit, little-endian ELF file.
const ELF_MAGIC: &[u8] = b"\x7fELF\x02\x01";
/// The type of the segment that names the dynamic loader.
const PT_INTERP: usize = 3;

pub struct Program {
    pub bytes: Vec<u8>,
    /// As OCI names it, such as `amd64`.
    pub architecture: &'static str,
    /// Each with its absolute path.
    pub libraries: Vec<(String, Vec<u8>)>,
}

impl Program {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
        let (Some(architecture), Some(linking)) = (architecture(&bytes), linking(&bytes)) else {
            bail!("{name} is not a Linux program for x86-64, ARM64, POWER or RISC-V");
        };
        let libraries = match linking {
            Linking::Static => Vec::new(),
            Linking::Dynamic { loader } => libraries_of(path, loader).with_context(|| {
                format!("cannot pack the shared libraries of {name} (a static program needs none)")
            })?,
        };
        Ok(Self {
            bytes,
            architecture,
            libraries,
        })
    }
}

/// The little-endian number of `width` bytes at `offset`.
fn number(elf: &[u8], offset: usize, width: usize) -> Option<usize> {
    let mut bytes = [0; 8];
    bytes[..width].copy_from_slice(elf.get(offset..)?.get(..width)?);
    u64::from_le_bytes(bytes).try_into().ok()
}

fn architecture(elf: &[u8]) -> Option<&'static str> {
    if !elf.starts_with(ELF_MAGIC) {
        return None;
    }
    match number(elf, 18, 2)? {
        21 => Some("ppc64le"),
        62 => Some("amd64"),
        183 => Some("arm64"),
        243 => Some("riscv64"),
        _ => None,
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Linking<'a> {
    Static,
    Dynamic { loader: &'a str },
}

/// `None` if the file is cut off.
fn linking(elf: &[u8]) -> Option<Linking<'_>> {
    let table = elf.get(number(elf, 32, 8)?..)?;
    let entry_size = number(elf, 54, 2)?;
    for index in 0..number(elf, 56, 2)? {
        let entry = table.get(index * entry_size..)?;
        if number(entry, 0, 4)? == PT_INTERP {
            let segment = elf.get(number(entry, 8, 8)?..)?;
            let loader = CStr::from_bytes_until_nul(segment).ok()?.to_str().ok()?;
            return Some(Linking::Dynamic { loader });
        }
    }
    Some(Linking::Static)
}

fn libraries_of(program: &Path, loader: &str) -> Result<Vec<(String, Vec<u8>)>> {
    let ldd = Command::new("ldd")
        .arg(std::path::absolute(program)?)
        .output()
        .context("cannot run ldd")?;
    let complaint = String::from_utf8_lossy(&ldd.stderr);
    ensure!(ldd.status.success(), "ldd says: {}", complaint.trim());
    let read = |path: &str| {
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {path}"))?;
        Ok((path.to_owned(), bytes))
    };
    let listing = String::from_utf8_lossy(&ldd.stdout);
    let mut paths = library_paths(&listing)?;
    // ldd leaves it out for a program that needs nothing else, as many written in Go do.
    paths.push(loader);
    paths.into_iter().map(read).collect()
}

/// Reads lines such as `libc.so.6 => /lib/libc.so.6 (0x7f00)`.
fn library_paths(listing: &str) -> Result<Vec<&str>> {
    let mut paths = Vec::new();
    for line in listing.lines().map(str::trim) {
        ensure!(!line.ends_with("not found"), "ldd says: {line}");
        let without_address = line.rsplit_once(" (").map_or(line, |(start, _)| start);
        let names = without_address.split(" => ");
        paths.extend(names.filter(|name| name.starts_with('/')));
    }
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A header, and one segment of each of these types. All hold the path of a loader.
    fn elf(machine: u8, segments: &[u8]) -> Vec<u8> {
        let mut bytes = ELF_MAGIC.to_vec();
        bytes.resize(64 + 56 * segments.len(), 0);
        bytes[18] = machine;
        bytes[32] = 64;
        bytes[54] = 56;
        bytes[56] = segments.len() as u8;
        let end = bytes.len() as u8;
        for (index, kind) in segments.iter().enumerate() {
            bytes[64 + 56 * index] = *kind;
            bytes[64 + 56 * index + 8] = end;
        }
        bytes.extend(b"/lib/ld.so\0");
        bytes
    }

    #[test]
    fn the_header_gives_the_architecture_and_the_linking() {
        assert_eq!(architecture(&elf(62, &[])), Some("amd64"));
        assert_eq!(architecture(&elf(183, &[])), Some("arm64"));
        assert_eq!(architecture(&elf(3, &[])), None);
        assert_eq!(
            architecture(b"#!/bin/sh\necho a script, not a program"),
            None
        );
        let loader = "/lib/ld.so";
        let dynamic = Linking::Dynamic { loader };
        assert_eq!(linking(&elf(62, &[6, 3, 1])), Some(dynamic));
        // A static program that can be moved in memory has a dynamic segment, but no loader.
        assert_eq!(linking(&elf(62, &[1, 2])), Some(Linking::Static));
    }

    #[test]
    fn a_file_that_is_cut_off_is_no_program() {
        let whole = elf(62, &[1, 3]);
        for length in 0..whole.len() {
            assert_eq!(linking(&whole[..length]), None, "{length}");
        }
    }

    #[test]
    fn every_library_must_be_found() {
        let listing = "\tlinux-vdso.so.1 (0x1)\n\
                       \tlibz.so.1 => /opt/my libs/libz.so.1 (0x2)\n\
                       \t/lib64/ld-linux-x86-64.so.2 (0x3)\n";
        assert_eq!(
            library_paths(listing).unwrap(),
            ["/opt/my libs/libz.so.1", "/lib64/ld-linux-x86-64.so.2"]
        );
        let error = library_paths("\tlibz.so.1 => not found\n").unwrap_err();
        assert_eq!(error.to_string(), "ldd says: libz.so.1 => not found");
    }
}
