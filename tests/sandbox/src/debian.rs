//! Programs that conda-forge lacks: from PATH, or else unpacked from Debian's packages.

use std::{env, fs, path::PathBuf, process::Command};

use crate::{Output, cache};

/// Downloads the first of the packages `$@` that exists, and those of its libraries that a small
/// image lacks. Package lists of its own need no root.
const UNPACK: &str = r#"
    set -e
    mkdir -p apt/partial
    apt() { tool=$1; shift; "apt-$tool" -o Dir::State::Lists="$PWD/apt" -o Dir::Cache="$PWD/apt" "$@"; }
    apt get update
    for package; do apt get download "$package" && break; done
    for library in $(apt cache depends "$package" | grep -oE 'lib(event|c-?ares)[-a-z0-9.]*'); do
        apt get download "$library"
    done
    for archive in ./*.deb; do dpkg -x "$archive" .; done
    rm -r ./*.deb apt
"#;

pub struct DebianProgram {
    pub path: PathBuf,
    /// For `LD_LIBRARY_PATH`.
    pub libraries: PathBuf,
}

impl DebianProgram {
    /// `packages` are the names under which Debian's releases ship `program`.
    pub async fn find(program: &str, packages: &[&str]) -> Self {
        let unpacked = cache().expect("a cache").join(program);
        let mut directories: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        directories.extend(["usr/bin", "usr/sbin"].map(|directory| unpacked.join(directory)));
        let find = || directories.iter().map(|directory| directory.join(program)).find(|path| path.is_file());
        if find().is_none() {
            let partial = unpacked.with_extension(uuid::Uuid::new_v4().to_string());
            fs::create_dir_all(&partial).expect("making a directory in the cache");
            let mut shell = Command::new("sh");
            shell.args(["-c", UNPACK, "unpack"]).args(packages).current_dir(&partial);
            let Output { code, stderr, .. } = Output::of(shell).await;
            // Another test may have been quicker.
            if code != Some(0) || fs::rename(&partial, &unpacked).is_err() {
                let _ = fs::remove_dir_all(&partial);
            }
            assert_eq!(code, Some(0), "put {program} on PATH; apt could not fetch it: {stderr}");
        }
        Self {
            path: find().unwrap_or_else(|| panic!("{packages:?} hold no {program}")),
            libraries: unpacked.join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH)),
        }
    }
}
