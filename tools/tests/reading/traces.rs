use coroner_tools::{frames::Trace, parse::Level};

use super::*;

#[test]
fn every_language_gives_its_innermost_frames_first() {
    for (language, text) in samples(include_str!("traces.txt")) {
        let trace = Trace::parse(&text);
        let own = trace.frames.iter().filter(|frame| !frame.is_library() && !frame.function.is_empty());
        let frames: Vec<_> = own.map(|frame| (frame.function.to_lowercase(), frame.line)).take(2).collect();
        assert_eq!(frames, [("total".into(), 17), ("show".into(), 5)], "{language}");
        assert!(trace.frames.iter().any(|frame| frame.file.to_lowercase().contains("/cart.")), "{language}");
        assert!(
            trace.errors.iter().any(|error| error.contains("no price")),
            "{language}: {:?}",
            trace.errors
        );
    }
}

#[test]
fn a_trace_is_one_record_in_text_in_json_and_in_a_container() {
    for (language, text) in samples(include_str!("traces.txt")) {
        let plain = format!("2026-03-04 10:00:00 ERROR request failed\n{text}");
        let json = format!(
            "{{\"time\":\"2026-03-04T10:00:00Z\",\"level\":\"error\",\"stack\":{}}}\n",
            serde_json::json!(text)
        );
        let contained =
            plain.lines().map(|line| format!("2026-03-04T10:00:00.000000000Z stderr F {line}\n")).collect();
        for log in [plain, json, contained] {
            let profile = profile(log.repeat(3));
            assert_eq!(
                (profile.source.events, profile.source.unparsed, profile.templates.len()),
                (3, 0, 1),
                "{language}: {log}"
            );
            assert!(profile.templates[0].1 >= Level::Error, "{language}");
        }
    }
}

#[test]
fn empty_lines_and_a_jobs_tags_do_not_part_a_trace_from_its_message() {
    let java = "\njava.lang.IllegalStateException: no price\n\tat shop.Cart.total(Cart.java:17)\n\n";
    let ruby = "[ActiveJob] [CartJob] KeyError (no price):\n[ActiveJob] [CartJob] \n[ActiveJob] [CartJob] app/cart.rb:17:in `total'\n";
    for trace in [java, ruby] {
        let plain = format!("2026-03-04 10:00:00 ERROR request failed\n{trace}");
        let contained =
            plain.lines().map(|line| format!("2026-03-04T10:00:00.000000000Z stdout F {line}\n")).collect();
        for log in [plain, contained] {
            let profile = profile(log.repeat(3));
            assert_eq!((profile.source.events, profile.source.unparsed), (3, 0), "{log}");
            assert!(profile.templates[0].0.contains("no price"), "{:?}", profile.templates);
        }
    }
}

#[test]
fn a_place_within_a_message_is_a_frame() {
    for (text, file) in [
        ("no price at /srv/lib/Cart.pm line 17, <STDIN> line 5.", "/srv/lib/Cart.pm"),
        ("    (shop 0.1.0) lib/cart.ex:17: Shop.Cart.total/1", "lib/cart.ex"),
        ("runtime error: /srv/cart.lua:17: no price", "/srv/cart.lua"),
    ] {
        let frames: Vec<_> =
            Trace::parse(text).frames.into_iter().map(|frame| (frame.file, frame.line)).collect();
        assert_eq!(frames, [(file.into(), 17)]);
    }
}

#[test]
fn monologs_summary_of_an_exception_is_its_headline() {
    let text = "Uncaught PHP Exception TypeError\n[object] (TypeError(code: 0): no price at /srv/Cart.php:9)";
    assert_eq!(Trace::parse(text).headline(), Some("TypeError: no price"));
}
