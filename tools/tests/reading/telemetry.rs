use coroner_tools::{
    measure::{Act, Measurements, Question},
    scan::Scan,
    time::Window,
};

use super::*;

fn measure(name: &str, content: &str) -> Measurements {
    let (_folder, logs) = open(&[(name, content.as_bytes())], in_utc());
    Measurements::of(&logs, &logs.scan(&Scan::of(Window::ALL)), &Question::default())
}

#[test]
fn spans_give_who_calls_whom() {
    let csv = "TraceID,SpanID,ParentID,Service,OperationName,StartTime,Duration_us\n\
        a1b2c3d4e5f60718,0a,root,web,GET /cart,2026-03-04T10:00:00Z,9000\na1b2c3d4e5f60718,0b,0a,cart,load,2026-03-04T10:00:00.001Z,5000\n";
    let jaeger = r#"{"data":[{"traceID":"a1b2","processes":{"p1":{"serviceName":"web"},"p2":{"serviceName":"cart"}},"spans":[
        {"traceID":"a1b2","spanID":"0a","operationName":"GET /cart","references":[],"startTime":1772618400000000,"duration":9000,"processID":"p1"},
        {"traceID":"a1b2","spanID":"0b","operationName":"load","references":[{"refType":"CHILD_OF","spanID":"0a"}],"startTime":1772618400001000,"duration":5000,"processID":"p2"}]}]}"#;
    let resource = |service: &str, ids: &str, end: &str| {
        format!(
            r#"{{"resource":{{"attributes":[{{"key":"service.name","value":{{"stringValue":"{service}"}}}}]}},"scopeSpans":[{{"spans":[{{"traceId":"a1b2",{ids},"name":"work","startTimeUnixNano":"1772618400000000000","endTimeUnixNano":"177261840000{end}000000"}}]}}]}}"#
        )
    };
    let otlp = format!(
        r#"{{"resourceSpans":[{},{}]}}"#,
        resource("web", r#""spanId":"0a""#, "9"),
        resource("cart", r#""spanId":"0b","parentSpanId":"0a""#, "5")
    );
    for spans in [csv, jaeger, &otlp] {
        assert_eq!(measure("traces", spans).edges, [("web".into(), "cart".into())], "{spans}");
        assert_eq!(profile(spans).latency_ms.unwrap().max, 9.0, "{spans}");
    }
}

#[test]
fn metrics_are_read_long_wide_or_from_prometheus() {
    let long = "timestamp,metric,value\n1772618400,cpu_percent,12\n1772618460,cpu_percent,14\n";
    let wide = "timestamp,cpu_percent\n2026-03-04T10:00:00Z,12\n2026-03-04T10:01:00Z,14\n";
    let prometheus = r#"{"status":"success","data":{"resultType":"matrix","result":[{"metric":{"__name__":"cpu_percent"},"values":[[1772618400,"12"],[1772618460,"14"]]}]}}"#;
    let points = r#"{"timeUnixNano":"1772618400000000000","asDouble":12},{"timeUnixNano":"1772618460000000000","asInt":"14"}"#;
    let otlp = format!(
        r#"{{"resourceMetrics":[{{"scopeMetrics":[{{"metrics":[{{"name":"cpu_percent","gauge":{{"dataPoints":[{points}]}}}}]}}]}}]}}"#
    );
    for profile in [long, wide, prometheus, &otlp].map(profile) {
        assert_eq!((profile.source.events, profile.metrics), (2, vec!["cpu_percent".to_owned()]));
    }
}

#[test]
fn deploys_and_flags_are_recognised_however_recorded() {
    for (name, record, act, named) in [
        (
            "deploys.csv",
            "time,service,revision\n2026-03-04T10:00:00Z,shop,4be91c0\n",
            Act::Deployed,
            "4be91c0",
        ),
        ("ci.log", "2026-03-04T10:00:00Z deployed shop from v1.1.0 to v1.2.0\n", Act::Deployed, "v1.2.0"),
        (
            "revisions.log",
            "Branch main (at 4be91c0) deployed as release 20260304100000 by ci\n",
            Act::Deployed,
            "4be91c0",
        ),
        ("shop.log", "2026-03-04T10:00:00Z INFO starting shop v1.2.0\n", Act::Started, "v1.2.0"),
        (
            "audit.log",
            "ts=2026-03-04T10:00:00Z msg=\"flag updated\" flag=live_rates\n",
            Act::Flag,
            "live_rates",
        ),
    ] {
        let mention = measure(name, record).mentions.remove(0);
        assert_eq!((mention.time, mention.act), (TEN_O_CLOCK, act), "{record}");
        assert_eq!(mention.revisions.first().unwrap_or(&mention.text), named);
    }
}
