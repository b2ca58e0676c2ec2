//! The built binary, as a person or a script runs it.

mod bad_input;
mod reports;
mod runs;
mod settings;
mod untrusted_text;

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;

/// A folder to run in, with its own data and configuration folders.
struct Home(tempfile::TempDir);

struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{}{}", self.out, self.err))
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the demo's `logs` and `repo` in it, and no runs.
    fn with_incident() -> Self {
        let home = Self::new();
        assert_eq!(home.run(&["demo"]).code, 0);
        let demo = std::fs::read_dir(home.path("data/demo")).unwrap().next().unwrap().unwrap().path();
        ["logs", "repo"].iter().for_each(|name| std::fs::rename(demo.join(name), home.path(name)).unwrap());
        std::fs::remove_dir_all(home.path("data")).unwrap();
        home
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_coroner"));
        command
            .args(arguments)
            .current_dir(self.path(""))
            .env_clear()
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.env("HOME", self.path("")).env("CORONER_DATA_DIR", self.path("data")).env("TZ", "UTC");
        command
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs a command line that needs no quoting.
    fn sh(&self, line: &str) -> Ran {
        self.run(&line.split(' ').collect::<Vec<_>>())
    }

    fn git(&self, arguments: &[&str]) -> String {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
        let ran = Ran::from(
            Command::new("git").args(identity).args(arguments).current_dir(self.path("")).output().unwrap(),
        );
        assert_eq!(ran.code, 0, "{}", ran.err);
        ran.out.trim().into()
    }

    fn planted_commit(&self) -> String {
        self.git(&["-C", "repo", "log", "--format=%H", "-Sfor item in"])
    }
}
