//! Runs other people's code in bubblewrap: no network, no environment, and one writable folder.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    time::{Duration, Instant},
};

use crate::{
    process::{self, Exit},
    scan::Cancel,
};

/// Where the writable folder appears.
pub const WORK: &str = "/work";
/// Programs and their libraries. The rest of /etc, and every home folder, stay outside.
const SYSTEM: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime"];
const MOST_OUTPUT: u64 = 16 << 20;
const SHOWN_OUTPUT: usize = 2400;

/// Having one proves that bubblewrap works here.
#[derive(Clone, Copy, Debug)]
pub struct Sandbox(());

pub struct Job<'a> {
    pub command: &'a [String],
    pub writable: &'a Path,
    /// Folders to show read-only, each with where it appears.
    pub readable: Vec<(PathBuf, PathBuf)>,
    pub timeout: Duration,
    /// For each process, and for /tmp and each file too.
    pub memory_mib: u64,
}

pub struct Ran {
    pub exit: Exit,
    /// The end of its standard output and error, redacted.
    pub output: String,
}

impl Sandbox {
    pub fn find() -> Option<Self> {
        static WORKS: LazyLock<bool> = LazyLock::new(|| {
            let Ok(folder) = tempfile::tempdir() else { return false };
            let (writable, timeout) = (folder.path(), Duration::from_secs(10));
            let job =
                Job { command: &["true".into()], writable, readable: Vec::new(), timeout, memory_mib: 64 };
            Sandbox(()).run(&job, &Cancel::default()).is_ok_and(|ran| ran.exit == Exit::Code(0))
        });
        WORKS.then_some(Self(()))
    }

    pub fn run(self, job: &Job, cancel: &Cancel) -> Result<Ran, String> {
        let mut bwrap = Command::new("bwrap");
        // Its own environment would show in /proc/1.
        bwrap.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        bwrap
            .args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--clearenv"]);
        for path in SYSTEM {
            bwrap.args(["--ro-bind-try", path, path]);
        }
        bwrap.args(["--proc", "/proc", "--dev", "/dev"]);
        bwrap.args(["--size", &(job.memory_mib << 20).to_string(), "--tmpfs", "/tmp"]);
        let mut path = String::new();
        for (outside, inside) in &job.readable {
            bwrap.arg("--ro-bind").args([outside, inside]);
            path += &format!("{}/bin:", inside.display());
        }
        bwrap.arg("--bind").arg(job.writable).args([WORK, "--chdir", WORK]);
        bwrap.args(["--remount-ro", "/", "--remount-ro", "/dev", "--remount-ro", "/proc"]);
        for (name, value) in
            [("PATH", &*(path + "/usr/local/bin:/usr/bin:/bin")), ("HOME", "/tmp"), ("LANG", "C.UTF-8")]
        {
            bwrap.args(["--setenv", name, value]);
        }
        // The data limit leaves alone the address space that Go, Java and Node.js only reserve.
        let limits = format!(
            "ulimit -d {} && ulimit -f {} && exec \"$@\" 2>&1",
            job.memory_mib << 10,
            job.memory_mib << 11
        );
        bwrap.args(["--", "/bin/sh", "-c", &limits, "sh"]).args(job.command);
        let finished = process::run(bwrap, Instant::now() + job.timeout, MOST_OUTPUT, cancel)
            .map_err(|error| format!("bubblewrap cannot be started: {error}"))?;
        // The job's own errors go to its standard output, so these are bubblewrap's.
        match process::tail(&finished.stderr, 400) {
            complaint if complaint.starts_with("bwrap:") => {
                Err(format!("the sandbox cannot be set up: {complaint}"))
            }
            _ => Ok(Ran { exit: finished.exit, output: process::tail(&finished.stdout, SHOWN_OUTPUT) }),
        }
    }
}

impl Ran {
    pub fn ending(&self) -> String {
        match self.exit {
            Exit::Code(code) => format!("exited with {code}"),
            Exit::OutOfTime => "ran out of time".into(),
            Exit::TooMuchOutput => "wrote too much".into(),
        }
    }
}
