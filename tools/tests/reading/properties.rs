use coroner_tools::{
    frames::Trace,
    measure::{Measurements, Question},
    redact::redact,
    scan::Scan,
    time::{Clock, Window},
};
use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};

use super::*;

fn all_samples() -> Vec<String> {
    [include_str!("requests.txt"), include_str!("messages.txt"), include_str!("traces.txt")]
        .into_iter()
        .flat_map(samples)
        .map(|(_, sample)| sample)
        .collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damage_never_panics_and_never_invents_events(
        sample in prop::sample::select(all_samples()),
        edits in prop::collection::vec((any::<Index>(), 0usize..12, prop::collection::vec(any::<u8>(), 0..3)), 1..6),
    ) {
        let mut bytes = sample.into_bytes();
        for (place, removed, inserted) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + removed), inserted);
        }
        let (_folder, logs) = open(&[("app.log", &bytes)], in_utc());
        let measured = Measurements::of(&logs, &logs.scan(&Scan::of(Window::ALL)), &Question::default());
        prop_assert!(measured.sources[0].events <= 5);
        Trace::parse(&String::from_utf8_lossy(&bytes));
    }

    #[test]
    fn neither_key_order_nor_other_fields_change_a_json_record(
        orders in prop::collection::vec(Just(vec![0, 1, 2, 3, 4, 5]).prop_shuffle(), 1..6),
        noise in ".{0,40}",
        gap in "[ ]{0,2}",
    ) {
        let noise = serde_json::json!({"zz": [noise, {"status": 404}], "yy": noise});
        let fields = [("time", "\"2026-03-04T10:00:00Z\"".into()), ("path", "\"/a/1\"".into()), ("status", "500".into()), ("duration_ms", "12".into()), ("method", "\"GET\"".into()), ("zz", noise.to_string())];
        let line = |order: &Vec<usize>| format!("{{{}}}\n", order.iter().map(|&at| format!("\"{}\":{gap}{}", fields[at].0, fields[at].1)).collect::<Vec<_>>().join(&format!(",{gap}")));
        let profile = profile(orders.iter().map(line).collect::<String>());
        let count = orders.len() as u64;
        prop_assert_eq!((&*profile.routes[0].0, profile.routes[0].1.count, profile.routes[0].1.failed), ("GET /a/{id}", count, count));
        prop_assert_eq!(profile.latency_ms.unwrap().max, 12.0);
    }

    #[test]
    fn a_time_reads_back_from_every_layout(second in 1_000_000_000i64..2_000_000_000, quarters in -48i32..56) {
        let zone = jiff::tz::TimeZone::fixed(jiff::tz::Offset::from_seconds(quarters * 900).unwrap());
        let time = jiff::Timestamp::from_second(second).unwrap();
        for layout in ["%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M:%S", "%d/%b/%Y:%H:%M:%S", "%a %b %e %H:%M:%S %Y", "%b %d, %Y %I:%M:%S %p", "%b %e %H:%M:%S", "%Y%m%d%H%M%S"] {
            let text = zone.to_datetime(time).strftime(layout).to_string();
            prop_assert_eq!(Clock::new(zone.clone(), time.as_microsecond()).value(text.as_bytes()), Some(time.as_microsecond()), "{}", text);
        }
    }

    #[test]
    fn a_secret_goes_whatever_surrounds_it(
        secret in "[A-Za-z0-9]{12,30}",
        before in "[a-z ]{0,20}",
        form in prop::sample::select(vec!["password=#", "\"apiKey\": \"#\"", "Authorization: Bearer #", "amqp://app:#@mq/", "?access_token=#&a=1", "#@example.org"]),
    ) {
        let clean = redact(&format!("{before} {} done", form.replace('#', &secret)));
        prop_assert!(!clean.contains(&secret) && clean.starts_with(&before));
    }
}
