use pulldown_cmark::{Event, Options, Parser, Tag};

use super::*;

/// Every format's output, and every stored byte, of an incident with `text` in its logs, its culprit and its description.
fn outputs_with(text: &str) -> (Vec<(&'static str, String)>, String) {
    let home = Home::new();
    home.git(&["init", "-q", "repo"]);
    let commit = |code: &str, subject: &str| {
        home.write("repo/cart.py", code);
        home.git(&["-C", "repo", "add", "."]);
        home.git(&["-C", "repo", "commit", "-qm", subject]);
        home.git(&["-C", "repo", "rev-parse", "HEAD"])
    };
    let releases = [
        commit("def total():\n    return 0\n", "Start"),
        commit(&format!("def total():\n    return connect('''{text}''')\n"), text),
    ];
    let mut log = String::new();
    for second in 0..600 {
        let time = format!("2026-03-04T10:0{}:{:02}Z", second / 60, second % 60);
        log += &format!(
            "{time} INFO GET /cart?{} {} 9ms\n",
            text.replace(' ', "&"),
            if second < 300 { 200 } else { 500 }
        );
        if second % 300 == 0 {
            log += &format!("{time} INFO deployed {} {text}\nstray {text}\n", releases[second / 300]);
        }
        if second >= 300 {
            log += &format!(
                "{time} ERROR failed\nTraceback (most recent call last):\n  File \"/srv/cart.py\", line 2, in total\nValueError: refused {text}\n"
            );
        }
    }
    home.write("logs/shop.log", log);
    let mut outputs = Vec::new();
    for format in ["text", "markdown", "json", "html"] {
        let ran = home.run(&[
            "investigate",
            &format!("errors, {text}"),
            "--logs",
            "logs",
            "--repo",
            "repo",
            "--format",
            format,
        ]);
        assert!(ran.out.contains(&releases[1][..7]) && ran.out.contains("refused"), "{}{}", ran.out, ran.err);
        outputs.push((format, ran.out + &ran.err));
    }
    outputs.extend(
        ["logs logs", "logs logs --format json", "runs list", "runs show last --events --format json"]
            .map(|line| (line, home.sh(line).out)),
    );
    let files = std::fs::read_dir(home.path("data"))
        .unwrap()
        .filter_map(|file| std::fs::read(file.unwrap().path()).ok());
    (outputs, String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into())
}

#[test]
fn a_planted_secret_is_in_no_output_and_not_in_the_database() {
    let secrets = [
        "hunterTwo",
        "sesameStreet",
        "ghp_abcdefghijklmnopqrstuvwxyzABCDEFGHIJ",
        "ann.lee",
        "4111111111111111",
    ];
    let (outputs, stored) = outputs_with(
        "password=hunterTwo postgres://app:sesameStreet@db/x ghp_abcdefghijklmnopqrstuvwxyzABCDEFGHIJ ann.lee@example.org 4111111111111111",
    );
    assert!(stored.contains("refused"), "the database was not read");
    for (name, output) in outputs.iter().chain([&("the database", stored)]) {
        for secret in secrets {
            assert!(
                !output.contains(secret),
                "{secret} is in {name}: {:?}",
                output.find(secret).map(|at| &output[output.floor_char_boundary(at.saturating_sub(200))..at])
            );
        }
    }
}

#[test]
fn markup_and_escapes_stay_text() {
    let (outputs, _) =
        outputs_with("`<script>x()</script>``` ![a](http://a.invalid/) \u{1b}]0;title\u{7} \u{9b}2J");
    for (name, output) in outputs {
        assert!(!output.contains(['\u{1b}', '\u{7}', '\u{9b}']), "{name}");
        assert!(name != "html" || !output.contains("<script"));
        let is_markup = |event: &Event| {
            matches!(
                event,
                Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. } | Tag::Link { .. })
            )
        };
        assert!(
            name != "markdown" || !Parser::new_ext(&output, Options::all()).any(|event| is_markup(&event)),
            "{output}"
        );
    }
}
