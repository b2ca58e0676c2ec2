use super::*;

const SERVICE: &str = "[services.checkout-service]\nlogs = [\"../logs\"]\nrepo = \"../repo\"\n";

#[test]
fn a_service_is_found_with_paths_from_the_files_folder_however_it_was_saved() {
    let home = Home::with_incident();
    let utf16: Vec<u8> = format!("\u{feff}{}", SERVICE.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for content in [SERVICE.as_bytes(), &utf16] {
        home.write("etc/coroner.toml", content);
        let report = home
            .run(&[
                "investigate", "checkout-service is slow", "--config", "etc/coroner.toml", "--format", "json",
            ])
            .json();
        assert_eq!(report["hypotheses"][0]["commit"], home.planted_commit());
    }
}

#[test]
fn a_file_in_the_current_folder_is_not_loaded() {
    let home = Home::new();
    home.write("coroner.toml", "not TOML");
    assert_eq!(home.sh("runs list").code, 0);
    assert_eq!(
        home.command(&["runs", "list"]).env("CORONER_CONFIG", "coroner.toml").output().unwrap().status.code(),
        Some(2)
    );
}

#[test]
fn a_variable_wins_over_the_file() {
    let home = Home::with_incident();
    home.write("strict.toml", "[review]\nthreshold = 1.0\n");
    let passes = |threshold: &str| {
        let mut command =
            home.command(&["investigate", "--logs", "logs", "--config", "strict.toml", "--format", "json"]);
        Ran::from(command.env("CORONER_REVIEW_THRESHOLD", threshold).output().unwrap()).json()["critic"]["passed"].clone()
    };
    assert_eq!([passes(""), passes("0.5")], [false, true]);
}

#[test]
fn a_mistake_in_the_settings_is_named() {
    let home = Home::new();
    for (content, named) in [
        ("[review]\nmax_round = 2", "max_round"),
        ("[review]\nthreshold = 75", "from 0 to 1"),
        ("[[formats]]\nzone = \"Mars/Olympus\"", "Mars/Olympus"),
        ("[[formats]]\nregex = \"(\"", "regex cannot be used"),
    ] {
        home.write("bad.toml", content);
        let ran = home.sh("runs list --config bad.toml");
        assert!(ran.code == 2 && ran.err.contains(named), "{}", ran.err);
    }
}
