//! What the page's browser tests cannot see: cookies, headers, and both databases.

use super::*;

on_both!(
    a_session_has_its_keys_role_and_needs_the_pages_header,
    edits_survive_a_redraft_and_never_overwrite_unawares
);

fn a_session_has_its_keys_role_and_needs_the_pages_header(size: Size) {
    let mut bot = Bot::start(
        size,
        "[keys]\nboard = { secret = 'viewer', role = 'viewer', services = ['tiny'] }\nhook = { secret = 'alerts', role = 'alerts' }",
    );
    let run = bot.submit(SERVICE, "ann");
    let sign_in = |bot: &Bot, key: &str| {
        let reply = bot.request("POST", "/api/session").bearer_auth(key).send().unwrap();
        reply
            .headers()
            .get("set-cookie")
            .map(|cookie| cookie.to_str().unwrap().to_owned())
            .unwrap_or_default()
    };
    let [admin, viewer, alerts, wrong] = [KEY, "viewer", "alerts", "wrong"].map(|key| sign_in(&bot, key));
    assert!(
        admin.contains("HttpOnly; SameSite=Lax")
            && !admin.contains(KEY)
            && alerts.is_empty()
            && wrong.is_empty()
    );
    let status = |bot: &Bot, cookie: &str, method: &str, path: &str, header: &str| {
        answer(
            bot.request(method, path)
                .header("cookie", cookie.split(';').next().unwrap())
                .header(header, "1")
                .body("{\"text\": \"x\"}"),
        )
        .0
    };
    let (page, notes) = (run.replace("/api", ""), format!("{run}/notes"));
    for (cookie, method, path, header, expected) in [
        (&admin, "GET", &*page, "x", 200),
        (&admin, "GET", "/operate", "x", 200),
        (&admin, "GET", "/?search=SLOW%25", "x", 200),
        (&wrong, "GET", &page, "x", 401),
        (&viewer, "GET", &page, "x", 404),
        (&admin, "POST", &notes, "x", 401),
        (&viewer, "POST", &notes, "x-coroner-page", 403),
        (&admin, "POST", &notes, "x-coroner-page", 204),
        (&viewer, "DELETE", "/api/session", "x-coroner-page", 204),
        (&viewer, "GET", "/", "x", 401),
    ] {
        assert_eq!(status(&bot, cookie, method, path, header), expected, "{method} {path}");
    }
    let policy = bot.request("GET", "/").send().unwrap().headers()["content-security-policy"]
        .to_str()
        .unwrap()
        .to_owned();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    bot.env.push(("CORONER_API_KEY", "a-new-admin-key".into()));
    bot.serve();
    assert_eq!(status(&bot, &admin, "GET", "/", "x"), 401, "a session ends with its key");
}

fn edits_survive_a_redraft_and_never_overwrite_unawares(size: Size) {
    let bot = Bot::start(size, "");
    let run = bot.submit(SERVICE, "ann");
    bot.reported(&run);
    let edit = |text: &str, version: i64| {
        bot.call(
            KEY,
            "POST",
            &format!("{run}/sections"),
            &json!({"title": "Impact", "text": text, "version": version}),
        )
    };
    assert_eq!(edit("Forty <b>customers</b>", 0).0, 204);
    let (status, refused) = edit("Nobody", 0);
    assert_eq!(
        (status, &refused["error"]["theirs"], &refused["error"]["version"]),
        (409, &json!("Forty <b>customers</b>"), &json!(1))
    );
    let again = path_of(&bot.post(&format!("{run}/again"), json!({}))["id"]);
    let postmortem = || bot.reported(&again)["report"]["postmortem"].as_str().unwrap().to_owned();
    assert!(postmortem().contains("## Impact\n\nForty \\<b\\>customers"));
    assert_eq!(edit("", 1).0, 204);
    assert!(!postmortem().contains("Forty"));
}
