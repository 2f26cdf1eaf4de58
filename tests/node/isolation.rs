//! Namespaces in which a node can run as root and change nothing on the machine.
//!
//! Everything in them, mounts and loop devices included, goes away when this process ends.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Result, ensure};

use crate::programs::{link_libraries, run};

pub const NODE_IP: &str = "192.0.2.2";
const SERVICES: &str = "10.96.0.0/16";
const MARKER: &str = "HEADROOM_NODE_TEST_INSIDE";

/// A kubelet writes each of these unless it finds the value already there.
const SYSCTLS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

pub fn is_inside() -> bool {
    std::process::id() == 1 && std::env::var_os(MARKER).is_some()
}

/// Runs this program again as the first process of new namespaces.
pub fn reenter() -> Result<ExitStatus> {
    // Without the death signal, killing this process would leave the namespaces running.
    Ok(Command::new("setpriv")
        .args(["--pdeathsig", "KILL", "unshare", "--net", "--mount", "--pid", "--uts", "--ipc"])
        .args(["--propagation", "private", "--fork", "--kill-child", "--mount-proc"])
        .arg(std::env::current_exe()?)
        .env(MARKER, "1")
        .status()?)
}

/// Covers what a node writes to, and makes the kernel's settings read-only, but for this network's own.
pub fn seal() -> Result<()> {
    ensure!(is_inside(), "these mounts would cover the machine's own directories");
    for directory in ["/run", "/var/log", "/var/lib", "/var/tmp", "/var/cache/ldconfig"] {
        // Without --no-mtab, the first of these would make /run/mount on the machine.
        run("mount", &["--no-mtab", "-t", "tmpfs", "-o", "mode=755", "tmpfs", directory])?;
    }

    link_libraries()?;

    run("mount", &["--bind", "/proc/sys", "/proc/sys"])?;
    run("mount", &["--bind", "/proc/sys/net", "/proc/sys/net"])?;
    read_only("/proc/sys")?;
    for (name, value) in SYSCTLS {
        let (real, file) = (format!("/proc/sys/{name}"), format!("/run/{}", name.replace('/', ".")));
        if Path::new(&real).exists() {
            fs::write(&file, format!("{value}\n"))?;
            run("mount", &["--bind", &file, &real])?;
        }
    }
    // crun refuses to start where both versions of cgroups are mounted.
    if Path::new("/sys/fs/cgroup/unified/cgroup.procs").exists() {
        run("umount", &["/sys/fs/cgroup/unified"])?;
    }
    let mounts = run("findmnt", &["--list", "--noheadings", "--submounts", "--output", "TARGET", "/sys"])?;
    mounts.lines().try_for_each(read_only)?;

    // Both ends of the pair stay in here, so no packet can leave. A node's address cannot be loopback.
    run("ip", &["link", "set", "lo", "up"])?;
    run("ip", &["link", "add", "node", "up", "type", "veth", "peer", "name", "nowhere"])?;
    run("ip", &["link", "set", "nowhere", "up"])?;
    run("ip", &["address", "add", &format!("{NODE_IP}/24"), "dev", "node"])?;
    run("ip", &["route", "add", SERVICES, "dev", "node"])?;
    Ok(())
}

/// With `bind`, only this namespace's view of the mount changes.
fn read_only(mount: &str) -> Result<()> {
    run("mount", &["-o", "remount,bind,ro", mount]).map(drop)
}
