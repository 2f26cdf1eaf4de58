//! Appends to a file without pause, as a database would, and knows what the file must hold.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use crate::programs::{command, sha256};

pub struct Writer {
    path: PathBuf,
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Result<Vec<u8>>>,
}

impl Writer {
    pub fn start(path: PathBuf) -> Result<Self> {
        let mut file = File::options().append(true).create_new(true).open(&path)?;
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let (mut random, mut block, mut written) = (fastrand::Rng::with_seed(1), [0; 4096], Vec::new());
            while stopped.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
                random.fill(&mut block);
                file.write_all(&block)?;
                file.sync_data()?;
                written.extend(block);
            }
            Ok(written)
        });
        Ok(Self { path, stop, thread })
    }

    pub fn written(&self) -> Result<u64> {
        Ok(self.path.metadata()?.len())
    }

    /// Stops, and compares the checksum of what was written with that of what the device holds.
    pub fn verify(self) -> Result<String> {
        drop(self.stop);
        let written = self.thread.join().map_err(|_| anyhow!("the writer panicked"))??;
        // A direct read goes past the page cache, which would answer whatever became of the disk.
        let input = format!("if={}", self.path.display());
        let read = command("dd").args([&input, "iflag=direct", "bs=1M", "status=none"]).output()?.stdout;
        let (expected, found) = (sha256(&written), sha256(&read));
        ensure!(expected == found, "wrote {} bytes, {expected}; read {}, {found}", written.len(), read.len());
        Ok(format!("{} bytes, sha256 {found}", read.len()))
    }
}
