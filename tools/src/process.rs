//! Runs a program within a deadline and a cap on its output.

use std::{
    fs::File,
    io,
    os::unix::{fs::FileExt, process::CommandExt},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use crate::{bytes::text, redact::redact, scan::Cancel};

const LOOK_EVERY: Duration = Duration::from_millis(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// A signal counts as 128 and its number, as in a shell.
    Code(i32),
    OutOfTime,
    TooMuchOutput,
}

/// What it wrote is in files with no name, which vanish when they are dropped.
pub struct Finished {
    pub exit: Exit,
    pub stdout: File,
    pub stderr: File,
}

pub fn run(
    mut command: Command,
    deadline: Instant,
    most_bytes: u64,
    cancel: &Cancel,
) -> io::Result<Finished> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    // With no terminal, ssh fails at once where it would ask about a host's key. The session is a process group too.
    // SAFETY: `setsid` is safe to call between fork and exec.
    unsafe { command.pre_exec(|| if libc::setsid() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }) };
    let mut child = command.spawn()?;
    let exit = loop {
        let status = child.try_wait()?;
        if stdout.metadata()?.len() + stderr.metadata()?.len() > most_bytes {
            break Exit::TooMuchOutput;
        } else if let Some(status) = status {
            let signal = std::os::unix::process::ExitStatusExt::signal(&status);
            break Exit::Code(status.code().unwrap_or(128 + signal.unwrap_or(0)));
        } else if Instant::now() >= deadline || cancel.is_requested() {
            break Exit::OutOfTime;
        }
        std::thread::sleep(LOOK_EVERY);
    };
    if child.try_wait()?.is_none() {
        // SAFETY: it takes no pointer. The child is not yet reaped, so the group's id is still its own.
        unsafe { libc::killpg(child.id() as i32, libc::SIGKILL) };
        child.wait()?;
    }
    Ok(Finished { exit, stdout, stderr })
}

/// The end of what was written, redacted. A program says last what went wrong.
pub fn tail(file: &File, most_bytes: usize) -> String {
    // More is read than shown, so that no secret is cut in half before it is found.
    let length = file.metadata().map_or(0, |found| found.len());
    let mut bytes = vec![0; length.min(most_bytes as u64 + 4096) as usize];
    let from = length - bytes.len() as u64;
    let clean = file.read_exact_at(&mut bytes, from).map_or(String::new(), |()| redact(&text(&bytes)));
    match clean.ceil_char_boundary(clean.len().saturating_sub(most_bytes)) {
        0 => clean.trim().into(),
        start => format!("…{}", clean[start..].trim_end()),
    }
}
