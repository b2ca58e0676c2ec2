//! Flattens OTLP, Jaeger, Loki and Prometheus objects, which hold many records each, into plain JSON records.

use serde_json::{Map, Value, json};

type Record = Map<String, Value>;

/// Passes each record in the bundle to `each`. Returns false if the text is no bundle.
pub fn flatten(text: &[u8], mut each: impl FnMut(&[u8])) -> bool {
    let Ok(bundle) = serde_json::from_slice::<Value>(text) else { return false };
    let mut found = false;
    let mut emit = |record: Record| {
        found = true;
        each(Value::Object(record).to_string().as_bytes());
    };
    otlp(&bundle, &mut emit);
    otlp_metrics(&bundle, &mut emit);
    loki(&bundle, &mut emit);
    jaeger(&bundle, &mut emit);
    prometheus(&bundle, &mut emit);
    found
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Copies a list of `{"key": …, "value": …}` into the record.
fn add_attributes(record: &mut Record, attributes: &Value) {
    for attribute in list(attributes) {
        if let Some(key) = attribute["key"].as_str() {
            record.insert(key.to_owned(), unwrapped(&attribute["value"]));
        }
    }
}

/// OTLP wraps each value in an object that names its type.
fn unwrapped(value: &Value) -> Value {
    value.as_object().and_then(|typed| typed.values().next()).unwrap_or(value).clone()
}

fn otlp(resource: &Value, emit: &mut impl FnMut(Record)) {
    let mut shared = Record::new();
    add_attributes(&mut shared, &resource["resource"]["attributes"]);
    let scopes = ["scopeLogs", "scopeSpans", "instrumentationLibrarySpans"]
        .into_iter()
        .flat_map(|key| list(&resource[key]));
    for item in scopes.flat_map(|scope| list(&scope["logRecords"]).iter().chain(list(&scope["spans"]))) {
        let mut record = shared.clone();
        add_attributes(&mut record, &item["attributes"]);
        list(&item["events"]).iter().for_each(|event| add_attributes(&mut record, &event["attributes"]));
        let plain = item
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_array() && !value.is_object());
        record.extend(
            plain.filter(|(_, value)| *value != "0").map(|(key, value)| (key.clone(), value.clone())),
        );
        record.insert("body".into(), unwrapped(&item["body"]));
        if item["status"]["code"] == 2 || item["status"]["code"] == "STATUS_CODE_ERROR" {
            record.insert("level".into(), json!("error"));
        }
        emit(record);
    }
}

/// Gauges and sums. A histogram's buckets are no single reading.
fn otlp_metrics(resource: &Value, emit: &mut impl FnMut(Record)) {
    for metric in list(&resource["scopeMetrics"]).iter().flat_map(|scope| list(&scope["metrics"])) {
        for point in ["gauge", "sum"].into_iter().flat_map(|kind| list(&metric[kind]["dataPoints"])) {
            let mut record = Record::new();
            add_attributes(&mut record, &resource["resource"]["attributes"]);
            let value = point.get("asDouble").unwrap_or(&point["asInt"]);
            record.extend(
                [("time", &point["timeUnixNano"]), ("metric", &metric["name"]), ("value", value)]
                    .map(|(key, value)| (key.into(), value.clone())),
            );
            emit(record);
        }
    }
}

fn loki(stream: &Value, emit: &mut impl FnMut(Record)) {
    let Some(labels) = stream["stream"].as_object() else { return };
    for entry in list(&stream["values"]) {
        let own = entry[1].as_str().and_then(|line| serde_json::from_str::<Record>(line).ok());
        let mut record = labels.clone();
        record.extend(own.unwrap_or_else(|| Record::from_iter([("message".into(), entry[1].clone())])));
        record.insert("timestamp".into(), entry[0].clone());
        emit(record);
    }
}

fn jaeger(trace: &Value, emit: &mut impl FnMut(Record)) {
    for span in list(&trace["spans"]).iter().filter(|span| span.is_object()) {
        let process = span["processID"].as_str().map_or(&span["process"], |id| &trace["processes"][id]);
        let mut record = Record::new();
        add_attributes(&mut record, &process["tags"]);
        add_attributes(&mut record, &span["tags"]);
        if record.remove("error").is_some_and(|error| error == true || error == "true") {
            record.insert("level".into(), json!("error"));
        }
        record.extend(
            ["traceID", "spanID", "operationName", "startTime"]
                .map(|key| (key.to_owned(), span[key].clone())),
        );
        record.insert("duration_us".into(), span["duration"].clone());
        record.insert("parentSpanId".into(), span["references"][0]["spanID"].clone());
        record.insert("service".into(), process["serviceName"].clone());
        emit(record);
    }
}

fn prometheus(series: &Value, emit: &mut impl FnMut(Record)) {
    let Some(labels) = series["metric"].as_object() else { return };
    let naming = ["__name__", "service", "app", "job", "pod", "instance", "container", "namespace"];
    let others = labels.iter().filter(|(label, _)| !naming.contains(&label.as_str()));
    let others: Vec<_> =
        others.map(|(label, value)| format!("{label}={}", value.as_str().unwrap_or_default())).collect();
    let name = series["metric"]["__name__"].as_str().unwrap_or("value");
    let name = if others.is_empty() { name.to_owned() } else { format!("{name}{{{}}}", others.join(",")) };
    let first = |names: &[&str]| names.iter().find_map(|name| labels.get(*name)).cloned();
    let instance = first(&["pod", "instance"]);
    let service = first(&["service", "app", "container"])
        .or_else(|| first(&["job"]).filter(|_| !labels.contains_key("pod")));
    for sample in list(&series["values"]).iter().chain(series.get("value")) {
        let record = json!({"time": sample[0], "value": sample[1], "metric": name, "service": service, "instance": instance});
        emit(record.as_object().cloned().unwrap_or_default());
    }
}
