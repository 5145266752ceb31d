//! `trimtab image`. The tests on real nodes run its images.

use std::collections::BTreeMap;
use std::io::Read;

use super::*;

/// What is in a tar archive, by path.
fn unpack(archive: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(archive).entries().expect("an archive") {
        let mut entry = entry.expect("an entry");
        let mut content = Vec::new();
        entry.read_to_end(&mut content).expect("its content");
        files.insert(
            entry.path().expect("its path").display().to_string(),
            content,
        );
    }
    files
}

/// Packs a copy of the shell, which needs shared libraries.
fn pack_a_shell(modified: std::time::SystemTime) -> Vec<u8> {
    let folder = tempfile::tempdir().expect("a folder is made");
    let shell = folder.path().join("shell");
    std::fs::copy("/bin/sh", &shell).expect("the shell is copied");
    let file = std::fs::File::open(&shell).expect("the copy opens");
    file.set_modified(modified).expect("its time is set");
    let line = "image shell --tag localhost/shell:1 -o shell.tar -- -c true";
    let packed = run(program().current_dir(&folder).args(line.split(' ')));
    packed.assert(0, &["Wrote shell.tar: localhost/shell:1@sha256:"]);
    std::fs::read(folder.path().join("shell.tar")).expect("the image was written")
}

#[test]
#[cfg(target_os = "linux")]
fn an_image_has_the_program_and_its_libraries_and_depends_on_nothing_else() {
    let archive = pack_a_shell(std::time::SystemTime::now());
    assert!(archive == pack_a_shell(std::time::UNIX_EPOCH));

    let layout = unpack(&archive);
    let blob = |descriptor: &Value| {
        let digest = descriptor.text("/digest").replace(':', "/");
        &layout[&format!("blobs/{digest}")]
    };
    let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
    let manifest = parse(blob(&parse(&layout["index.json"])["manifests"][0]));
    parse(blob(&manifest["config"])).assert_has(json!({"config": {
        "Entrypoint": ["/usr/local/bin/shell"],
        "Cmd": ["-c", "true"],
        "User": "65532:65532",
    }}));
    let files = unpack(blob(&manifest["layers"][0]));
    assert!(files["usr/local/bin/shell"] == std::fs::read("/bin/sh").unwrap());
    let paths = Vec::from_iter(files.keys());
    assert!(paths.iter().any(|it| it.contains("/ld-")), "{paths:?}");
}

#[test]
fn what_cannot_run_in_a_container_is_refused_and_nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("script"), "#!/bin/sh\n").unwrap();
    for (line, complaint) in [
        (
            "script --tag=localhost/a:1",
            "script is not a Linux program",
        ),
        ("missing --tag=localhost/a:1", "cannot read missing"),
        ("--tag=a:1", "such as localhost/shop:1"),
    ] {
        let mut pack = program();
        pack.args(["image", "-o", "a.tar"]).args(line.split(' '));
        run(pack.current_dir(&folder)).assert(1, &[complaint]);
    }
    assert!(!folder.path().join("a.tar").exists());
}
