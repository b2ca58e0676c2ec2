use super::*;

#[test]
fn unusable_input_names_its_cause_and_its_fix() {
    let home = Home::with_incident();
    std::fs::create_dir(home.path("empty")).unwrap();
    home.write("core", [1u8, 2, 3, 0, 200].repeat(100));
    home.write("notes.txt", "no times here\n");
    for (arguments, code, cause, fix) in [
        ("--logs nowhere", 1, "does not exist", "check the path"),
        ("--logs empty", 1, "is an empty folder", "point at"),
        ("--logs core", 1, "is a binary file", "export it"),
        ("--logs notes.txt", 1, "has no timestamps", "[[formats]]"),
        ("--logs logs --at 2020-01-01T00:00Z", 1, "the logs hold 2026-06-06", "check the time"),
        ("--logs logs --at soon", 2, "is no time", "write one like"),
        ("--logs logs --since 2026-06-09 --until 2026-06-08", 2, "must be before", "--until"),
        ("--logs logs --timeout never", 2, "is no length of time", "30s"),
        ("--logs logs --alert core", 2, "is not UTF-8", "save it"),
        ("--service cart", 2, "no logs to read", "[services.cart]"),
    ] {
        let text = home.sh(&format!("investigate {arguments}"));
        assert!(
            text.code == code && text.out.is_empty() && text.err.contains(cause) && text.err.contains(fix),
            "{arguments}: {}",
            text.err
        );
        let json = home.sh(&format!("investigate {arguments} --format json"));
        assert!(
            json.code == code
                && json.json()["version"] == 1
                && json.json()["error"]["message"].as_str().unwrap().contains(cause),
            "{}",
            json.out
        );
    }
}

#[test]
fn with_part_of_the_input_the_run_goes_on_and_says_what_it_lacked() {
    let home = Home::with_incident();
    home.git(&["init", "-q", "bare"]);
    home.git(&["clone", "-q", "--depth", "1", &format!("file://{}", home.path("repo").display()), "shallow"]);
    for (arguments, lack) in [
        ("--repo nowhere", "does not exist"),
        ("--repo logs", "is not a git repository"),
        ("--repo bare", "has no commits"),
        ("--repo shallow", "git fetch --unshallow"),
        ("--logs nowhere", "does not exist"),
    ] {
        let report = home.sh(&format!("investigate --logs logs {arguments} --format json")).json();
        assert_eq!(report["onset"], "2026-06-08T14:32:00Z");
        assert!(report["verdict"].to_string().contains(lack), "{arguments}: {}", report["verdict"]);
    }
}

#[test]
fn a_data_folder_that_cannot_be_used_costs_the_record_and_not_the_answer() {
    for (broken, content) in [("data", ""), ("data/coroner.db", "this is no database, but someone's file")] {
        let home = Home::with_incident();
        home.write(broken, content);
        let ran = home.sh("investigate --logs logs --repo repo");
        assert!(
            ran.code == 0 && ran.out.contains("cause found") && ran.err.contains("this run was not saved"),
            "{}",
            ran.err
        );
        assert_eq!(std::fs::read_to_string(home.path(broken)).unwrap(), content);
    }
}
