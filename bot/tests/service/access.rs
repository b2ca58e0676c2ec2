use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

on_both!(
    every_documented_call_needs_a_key_and_the_right_role,
    a_key_sees_only_its_services,
    a_first_start_generates_a_key,
    no_path_or_link_leads_outside_a_service,
    rates_and_depths_are_limited,
);

const KEYS: &str = r#"[keys]
grafana = { secret = "alerts", role = "alerts" }
board = { secret = "viewer", role = "viewer" }
oncall = { secret = "responder", role = "responder" }
team = { secret = "team", role = "admin", services = ["tiny"] }"#;

fn every_documented_call_needs_a_key_and_the_right_role(size: Size) {
    let bot = Bot::start(size, KEYS);
    let document = bot.get("/api/openapi.json");
    let paths = document["paths"].as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/api/"));
    let calls: Vec<_> = paths
        .flat_map(|(path, item)| {
            item.as_object().unwrap().keys().map(move |method| (method.to_uppercase(), path))
        })
        .collect();
    assert_eq!(calls.len(), 22);
    for (method, path) in calls {
        let status = |key| bot.call(key, &method, &path.replace("{sender}", "grafana"), &json!({})).0;
        let allowed: Vec<_> = ["alerts", "viewer", "responder", KEY]
            .into_iter()
            .filter(|key| ![401, 403].contains(&status(key)))
            .collect();
        let expected = match (&*method, &**path) {
            (_, "/api/audit") => vec![KEY],
            (_, "/api/alerts/{sender}" | "/api/changes") => vec!["alerts", "responder", KEY],
            ("GET", _) => vec!["viewer", "responder", KEY],
            _ => vec!["responder", KEY],
        };
        assert_eq!((allowed, status("wrong"), status("")), (expected, 401, 401), "{method} {path}");
    }
    let basic = |method, path| {
        answer(bot.request(method, path).basic_auth("any", Some("responder")).json(&group(&[]))).0
    };
    assert_eq!([basic("POST", "/api/alerts/alertmanager"), basic("GET", "/api/runs")], [200, 401]);
}

fn a_key_sees_only_its_services(size: Size) {
    let bot = Bot::start(size, KEYS);
    let body = |service| group(&[alert("Slow", json!({"service": service}), "14:30", None)]);
    let hidden = path_of(&bot.post("/api/alerts/grafana", body("stuck"))["runs"][0]);
    assert_eq!(
        ["stuck", "tiny"].map(|service| bot.call("team", "POST", "/api/alerts/grafana", &body(service)).0),
        [403, 200]
    );
    for (method, end) in
        [("GET", ""), ("GET", "/events"), ("GET", "/postmortem.md"), ("POST", "/cancel"), ("POST", "/retry")]
    {
        assert_eq!(bot.call("team", method, &format!("{hidden}{end}"), &Value::Null).0, 404);
    }
    for list in ["runs", "alerts", "audit"] {
        let seen = bot.call("team", "GET", &format!("/api/{list}"), &Value::Null).1.to_string();
        assert!(seen.contains("tiny") && !seen.contains("stuck"), "{seen}");
    }
    let (status, problem) = bot.call("team", "POST", "/api/runs", &json!({"service": "stuck"}));
    assert!(status == 400 && problem["error"]["message"].as_str().unwrap().ends_with("there are: tiny"));
    let entry = &bot.get("/api/audit")["entries"][0];
    assert_eq!([&entry["actor"], &entry["action"]], ["key:team", "alert"]);
    assert_eq!(bot.call("team", "POST", "/api/runs", &json!({"description": "stuck is slow"})).0, 202);
}

fn a_first_start_generates_a_key(size: Size) {
    let mut bot = Bot::prepare(size, "");
    bot.env.retain(|(name, _)| *name != "CORONER_API_KEY");
    bot.serve();
    let (file, said) = (bot.path("data/admin.key"), bot.server.as_ref().unwrap().said());
    let key = std::fs::read_to_string(&file).unwrap();
    assert!(said.contains(file.to_str().unwrap()) && !said.contains(key.trim()));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    bot.serve();
    assert_eq!([key.trim(), KEY].map(|key| bot.call(key, "GET", "/api/runs", &Value::Null).0), [200, 401]);
}

fn no_path_or_link_leads_outside_a_service(size: Size) {
    let bot =
        Bot::start(size, "[services.linked]\nlogs = [\"linked\", \"linked/*/a.log\"]\nroots = [\"pods\"]");
    for folder in ["linked", "pods", "private"] {
        std::fs::create_dir(bot.path(folder)).unwrap();
        std::fs::write(bot.path(folder).join("a.log"), format!("{ONSET} ERROR from the {folder} folder\n"))
            .unwrap();
    }
    for (target, link) in
        [("pods/a.log", "linked/pod.log"), ("private/a.log", "linked/file.log"), ("private", "linked/folder")]
    {
        symlink(bot.path(target), bot.path(link)).unwrap();
    }
    let description = format!(
        "Errors. Logs are at {}. The repo is at {}.",
        bot.path("private").display(),
        bot.path("repo").display()
    );
    let run = path_of(&bot.post("/api/runs", json!({"service": "linked", "description": description}))["id"]);
    let report = &bot.reported(&run)["report"];
    let sources = report["sources"].as_array().unwrap();
    let read: Vec<_> = sources
        .iter()
        .filter(|source| source["events"] != 0)
        .map(|source| source["name"].as_str().unwrap().rsplit('/').next().unwrap())
        .collect();
    assert_eq!(read, ["a.log", "pod.log"]);
    assert!(
        report.to_string().contains("leads out of") && !report.to_string().contains("the private folder")
    );
    assert_eq!(bot.events(&run)[1]["request"]["repo"], Value::Null);
}

fn rates_and_depths_are_limited(size: Size) {
    let bot = Bot::start(size, "[queue]\ndepth = 3\ndepth_per_user = 2\n[server]\nalerts_per_second = 1");
    let submit = |user| bot.call(KEY, "POST", "/api/runs", &json!({"service": "stuck", "user": user})).0;
    assert_eq!(["ann", "ann", "ann", "bob", "cy"].map(submit), [202, 202, 429, 202, 429]);
    let post = || {
        bot.call(KEY, "POST", "/api/alerts/alertmanager", &group(&[alert("Slow", json!({}), "14:30", None)]))
            .0
    };
    assert_eq!(post(), 200);
    assert_eq!(eventually(|| Some(post()).filter(|status| *status != 200)), 503);
}
