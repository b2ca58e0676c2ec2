use std::{
    process::Child,
    time::{Duration, Instant},
};

use super::*;

/// Reading a pipe that nobody writes to holds the coder at the repository, after it has measured the logs.
fn block_the_repository(home: &Home) {
    assert!(Command::new("mkfifo").arg(home.path("repo/.git/packed-refs")).status().unwrap().success());
}

fn steps(home: &Home, kind: &str) -> Vec<String> {
    let events = home.sh("runs show last --events --format json").json()["events"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    events
        .iter()
        .filter(|event| event["type"] == kind)
        .map(|event| event["step"]["task"].as_str().unwrap().into())
        .collect()
}

fn start_and_stall(home: &Home) -> Child {
    block_the_repository(home);
    let child = home
        .command(&["investigate", "--logs", "logs", "--repo", "repo", "--format", "json"])
        .spawn()
        .unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while steps(home, "step_finished").len() < 2 {
        assert!(Instant::now() < deadline, "the logs were never measured");
        std::thread::sleep(Duration::from_millis(20));
    }
    child
}

#[test]
fn a_run_resumes_after_sigkill_without_redoing_finished_steps() {
    let home = Home::with_incident();
    let mut child = start_and_stall(&home);
    assert!(home.sh("runs resume last").err.contains("still going in another process"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(home.sh("runs list").out.contains("its process died"));

    // With the logs gone, only the stored measurements can give the answer.
    std::fs::remove_dir_all(home.path("logs")).unwrap();
    std::fs::remove_file(home.path("repo/.git/packed-refs")).unwrap();
    let resumed = Ran::from(
        home.command(&["runs", "resume", "last", "--format", "json"]).current_dir("/").output().unwrap(),
    );
    assert_eq!(resumed.json()["hypotheses"][0]["commit"], home.planted_commit());
    assert_eq!(steps(&home, "step_started").iter().filter(|task| *task == "measure").count(), 1);
}

#[test]
fn a_signal_records_the_run_as_cancelled() {
    for (signal, code) in [("INT", 130), ("TERM", 143)] {
        let home = Home::with_incident();
        let child = start_and_stall(&home);
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{signal} {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
        let ran = Ran::from(child.wait_with_output().unwrap());
        let listed = &home.sh("runs list --format json").json()["runs"][0];
        assert_eq!(
            (ran.code, &listed["status"], &listed["id"]),
            (code, &"cancelled".into(), &ran.json()["run"])
        );
    }
}

#[test]
fn a_timeout_records_the_run_as_cancelled() {
    let home = Home::with_incident();
    block_the_repository(&home);
    let ran = home.sh("investigate --logs logs --repo repo --timeout 200ms");
    assert!(ran.code == 124 && ran.err.contains("coroner runs resume"), "{}", ran.err);
    assert_eq!(home.sh("runs list --format json").json()["runs"][0]["status"], "cancelled");
}

#[test]
fn a_stored_report_is_the_one_that_was_printed() {
    let home = Home::new();
    let printed = home.sh("demo --format json").json();
    let id = printed["run"].as_str().unwrap();
    assert_eq!(home.run(&["runs", "show", &id[id.len() - 8..], "--format", "json"]).json(), printed);
    assert_eq!(home.run(&["runs", "resume", id, "--format", "json"]).json(), printed);
    assert!(home.sh("runs show 12345678").err.contains("there is no run"));
}

#[test]
fn many_processes_share_a_new_data_folder() {
    let home = Home::with_incident();
    let children: Vec<Child> = (0..6)
        .map(|_| home.command(&["investigate", "--logs", "logs", "--format", "json"]).spawn().unwrap())
        .collect();
    children.into_iter().for_each(|child| assert_eq!(Ran::from(child.wait_with_output().unwrap()).err, ""));
    let runs = home.sh("runs list --format json").json();
    assert_eq!(runs["runs"].as_array().unwrap().iter().filter(|run| run["status"] == "completed").count(), 6);
}
