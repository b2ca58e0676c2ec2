//! Slack and Discord, each over a socket and over signed HTTP, against fakes.

mod discord;
pub mod people;
mod slack;
pub mod world;

use people::{Chat, Transport};
use world::*;

use super::*;

macro_rules! over_each_transport {
    ($($test:ident),* $(,)?) => {
        over_each_transport!(slack_socket SlackSocket $($test)*);
        over_each_transport!(slack_http SlackHttp $($test)*);
        over_each_transport!(discord_gateway DiscordGateway $($test)*);
        over_each_transport!(discord_http DiscordHttp $($test)*);
    };
    ($module:ident $transport:ident $($test:ident)*) => {
        mod $module {
            $(#[test] fn $test() { super::$test(super::Transport::$transport) })*
        }
    };
}

over_each_transport!(
    a_command_leads_to_a_postmortem_through_outages,
    an_alert_repeats_and_resolves_in_one_thread,
    follow_ups_are_answered_in_the_thread,
    buttons_are_authorised_and_obeyed,
    a_users_commands_keep_their_order_across_a_restart,
    strangers_and_closed_channels_are_told_why,
    nothing_in_a_log_pings_or_overflows,
);

const SLOW: &str = "investigate checkout is slow since 16:30";

fn a_command_leads_to_a_postmortem_through_outages(transport: Transport) {
    let chat = Chat::start(transport, Size::Embedded, "[server]\npublic_url = 'https://coroner.example.com'");
    chat.bot.git(&["remote", "add", "origin", "git@git.example.com:shop/checkout.git"]);
    let [throttle, outage, lost] = [Mishap::Throttle, Mishap::Outage, Mishap::LostReply].map(Some);
    chat.world().mishaps = vec![lost, lost, throttle, lost, outage];
    assert!(chat.command(ANN, CHANNEL, SLOW).contains("Investigating checkout-service"));
    let (root, commit) = (chat.root(0, "cause found"), chat.bot.planted_commit());
    let link = format!("https://git.example.com/shop/checkout/commit/{commit}");
    for part in [
        "97% sure",
        "14:32:00 UTC",
        "40%",
        &link,
        "Roll back to v2.4.0",
        "which is 14:30 UTC",
        "https://coroner.example.com/runs/",
    ] {
        assert!(root.text.contains(part), "{part} in {}", root.text);
    }
    let markdown = String::from_utf8(chat.reply(&root, "postmortem-").file.unwrap().1).unwrap();
    assert!(markdown.contains("## Root cause") && markdown.contains(&link));

    let thread = chat.thread(&root);
    let openings: Vec<&str> = thread
        .iter()
        .map(|post| post.file.as_ref().map_or(post.text.trim(), |(name, _)| name))
        .map(|text| &text[..5])
        .collect();
    assert_eq!((chat.roots().len(), &openings[..4]), (1, &["chart", "Evide", "Ruled", "Postm"][..]));
    assert!(
        thread[0].file.as_ref().unwrap().1.starts_with(b"\x89PNG") && thread[1].text.contains("for item in")
    );
    assert!(thread.windows(2).all(|pair| pair[0].text != pair[1].text || pair[0].file != pair[1].file));
    for (command, says) in [
        ("history", "cause found"),
        ("status", "Nothing is running"),
        ("services", "tiny"),
        ("help", "why not"),
        ("postmortem", "thread"),
    ] {
        assert!(chat.command(ANN, CHANNEL, command).contains(says), "{command}");
    }
}

fn an_alert_repeats_and_resolves_in_one_thread(transport: Transport) {
    let chat = Chat::start(transport, Size::Embedded, "");
    let post = |labels: Value, ends| {
        chat.bot.post("/api/alerts/alertmanager", group(&[alert("Slow", labels, "14:35", ends)]))
    };
    post(json!({"service": "tiny"}), None);
    post(json!({"team": "payments"}), None);
    let root = chat.root(0, "cause found");
    chat.reply(&root, "postmortem-");
    let told = chat.thread(&root).len();
    post(json!({"team": "payments"}), None);
    chat.mention(ANN, &root, "{} note rolled back to v2.4.0", None);
    chat.reply(&root, "Noted");
    assert_eq!(chat.thread(&root).len(), told + 1);

    post(json!({"team": "payments"}), Some("14:41"));
    assert!(chat.root(0, "Resolved").text.contains("14:41:00"));
    chat.reply(&root, "Final postmortem");
    let last = eventually(|| {
        chat.thread(&root)
            .split_off(told)
            .into_iter()
            .find_map(|post| post.file.filter(|(name, _)| name.ends_with(".md")))
    });
    assert_eq!(
        String::from_utf8(last.1).unwrap().matches("Note from `Ann`: `rolled back to v2.4.0`").count(),
        1
    );
    assert_eq!(chat.roots().len(), 1, "an alert with no route posts nothing");

    chat.bot.post(
        "/api/alerts/alertmanager",
        group(&[alert("Slow", json!({"team": "payments"}), "14:43", None)]),
    );
    eventually(|| (!chat.roots()[0].text.contains("Resolved")).then_some(()));
}

#[test]
fn a_group_shows_no_channel_a_service_that_it_may_not_see() {
    let mut chat = Chat::start(Transport::SlackHttp, Size::Embedded, "");
    let settings = std::fs::read_to_string(chat.bot.path("coroner.toml")).unwrap();
    let settings = settings
        .replace("alerts = [", &format!("alerts = [{{ channel = '{LIMITED}' }}, "))
        .replace("\nlogs = [", "\ngroup = 'shop'\nlogs = [");
    std::fs::write(chat.bot.path("coroner.toml"), settings).unwrap();
    chat.bot.serve();
    let [first, second] = [json!({"team": "payments"}), json!({"service": "tiny"})].map(|labels| {
        chat.bot.post("/api/alerts/alertmanager", group(&[alert("Slow", labels, "14:35", None)]))
    });
    assert_eq!(first["incidents"], second["incidents"]);
    chat.reply(&chat.root(0, "cause found"), "postmortem-");
    assert_eq!(chat.roots().iter().map(|root| &*root.channel).collect::<Vec<_>>(), [CHANNEL]);
}

#[test]
fn a_guest_from_another_workspace_cannot_press_a_button() {
    let chat = Chat::start(Transport::SlackHttp, Size::Embedded, "");
    chat.command(ANN, CHANNEL, SLOW);
    let (root, slash) = (chat.root(0, "Dig deeper"), chat.slash(BOB, "", ""));
    let (_, id) = root.buttons.iter().find(|(label, _)| label == "Dig deeper").unwrap();
    chat.deliver(&json!({"type": "block_actions", "team": {"id": WORKSPACE}, "user": {"id": BOB, "team_id": "7999"},
        "channel": {"id": CHANNEL}, "actions": [{"action_id": id}], "trigger_id": slash["trigger_id"], "response_url": slash["response_url"]}));
    assert!(chat.whisper().contains("does not serve") && chat.bot.all("runs", "").len() == 1);
}

fn follow_ups_are_answered_in_the_thread(transport: Transport) {
    let chat = Chat::start(transport, Size::Embedded, "");
    chat.command(ANN, CHANNEL, SLOW);
    let root = chat.root(0, "cause found");
    let why_not =
        format!("{{}} why not {}", &chat.bot.git(&["log", "-1", "--format=%H", "--", "README.md"])[..8]);
    chat.mention(RITA, &root, "```\n{} wrong: pasted\n```", None);
    for (user, typed, says) in [
        (ANN, &*why_not, "changed only tests, documents or formatting"),
        (ANN, "{} show e5", "logs/checkout-service.log"),
        (ANN, "{} logs coupon", "takes a responder"),
        (RITA, "{} logs coupon", "records with coupon"),
        (ANN, "{} compare /api/orders/7", "on /api/orders/{id}"),
        (ANN, "{} what now?", "What Coroner can do"),
        (ANN, "{} since 16:20", "which is 14:20 UTC"),
    ] {
        chat.mention(user, &root, typed, None);
        chat.reply(&root, says);
    }
    chat.reply(&root, "the verdict stands");
    chat.mention(
        ANN,
        &root,
        "{}",
        Some(("photo.png", &b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x02\x01\x08\x06\0\xf3".repeat(9))),
    );
    chat.reply(&root, "binary file");
    chat.mention(
        ANN,
        &root,
        "{}",
        Some((
            "db.log",
            b"{\"time\":\"2026-06-08T14:33:00Z\",\"password\":\"hunter2\",\"msg\":\"vacuum\"}\r\n",
        )),
    );
    chat.reply(&root, "Added as a source");
    let runs = chat.bot.all("runs", "work=investigation");
    let report = &chat.bot.reported(&path_of(&runs[0]["id"]))["report"];
    assert!(
        each(&report["sources"]).any(|source| source["name"] == "attached/db.log" && source["events"] == 1),
        "{}",
        report["sources"]
    );
    assert_eq!((runs.len(), &report["feedback"]), (3, &Value::Null));
}

#[test]
fn an_answer_stays_in_the_thread_where_it_was_asked() {
    let chat = Chat::start(Transport::SlackHttp, Size::Embedded, "");
    chat.command(ANN, CHANNEL, "investigate tiny is slow");
    let root = chat.root(0, "Dig deeper");
    let run = chat.bot.all("runs", "")[0]["id"].as_str().unwrap().to_owned();
    chat.mention(RITA, &root, "{} logs private-words", None);
    chat.reply(&root, "private-words");
    let question = chat.bot.all("runs", "work=question")[0]["id"].as_str().unwrap().to_owned();
    assert!(chat.command(ANN, LIMITED, &format!("postmortem {question}")).contains("has a report"));
    chat.command(ANN, LIMITED, &format!("postmortem {run}"));
    let other = chat.root(1, "Dig deeper");
    chat.reply(&other, "postmortem-");
    chat.mention(ANN, &other, "{} help", None);
    chat.reply(&other, "What Coroner can do");
    assert!(chat.thread(&other).iter().all(|message| !message.text.contains("private-words")));
}

#[test]
fn a_failure_is_told_to_whoever_asked_with_a_line_for_each_problem() {
    let settings = "[queue]\nattempts = 1\n[services.gone]\nlogs = ['one.log', 'two.log']";
    let chat = Chat::start(Transport::SlackHttp, Size::Embedded, settings);
    chat.command(ANN, CHANNEL, SLOW);
    let root = chat.root(0, "cause found");
    assert_eq!(chat.bot.json(&["runs", "issues", "last"]).0, 1);
    chat.mention(RITA, &root, "{} issues", None);
    chat.reply(&root, "has no forge");
    chat.mention(RITA, &root, "{} logs coupon", None);
    chat.reply(&root, "records with coupon");
    assert_eq!(chat.thread(&root).iter().filter(|post| post.text.contains("has no forge")).count(), 1);
    std::fs::remove_dir_all(chat.bot.path("repo")).unwrap();
    chat.click(RITA, &root, "Prepare a fix", None);
    chat.reply(&root, "The fix failed");

    chat.command(ANN, CHANNEL, "investigate gone is slow");
    let shown = chat.root(1, "two.log").text;
    let printed = String::from_utf8(chat.bot.command(&["runs", "show", "last"]).output().unwrap().stdout);
    for text in [shown, printed.unwrap()] {
        assert!(text.lines().any(|line| line.contains("two.log") && !line.contains("one.log")), "{text}");
    }
}

#[test]
fn a_confirmed_cause_outlasts_a_later_look_that_finds_another() {
    let chat = Chat::start(Transport::SlackHttp, Size::Embedded, "");
    chat.command(ANN, CHANNEL, SLOW);
    let (root, commit) = (chat.root(0, "cause found"), chat.bot.planted_commit());
    chat.click(RITA, &root, "Right cause", None);
    std::fs::remove_dir_all(chat.bot.path("repo")).unwrap();
    chat.click(ANN, &root, "Dig deeper", None);
    let later = path_of(&chat.bot.all("runs", "")[0]["id"]);
    let report = &chat.bot.reported(&later)["report"];
    assert_eq!(
        (&report["hypotheses"][0]["commit"], &report["feedback"]["is_right"]),
        (&json!(commit), &json!(true))
    );
    assert!(report["postmortem"].as_str().unwrap().contains("## Root cause\n\nCommit 9405297"), "{report}");
    assert!(chat.root(0, "A person confirmed this").text.contains("cause confirmed"));

    chat.bot.post(&format!("{later}/verdict"), json!({"right": false, "comment": "a cold cache"}));
    let postmortem = chat.bot.get(&later)["report"]["postmortem"].to_string();
    assert!(postmortem.contains("a cold cache") && !postmortem.contains("Revert 9405297"), "{postmortem}");
}

fn buttons_are_authorised_and_obeyed(transport: Transport) {
    let chat = Chat::start(transport, Size::Embedded, "[review]\nthreshold = 1.0");
    chat.command(ANN, CHANNEL, SLOW);
    let root = chat.root(0, "Dig deeper");
    let run = path_of(&chat.bot.all("runs", "")[0]["id"]);
    assert!(chat.click(ANN, &root, "Right cause", None).contains("takes a responder"));
    chat.click(RITA, &root, "Right cause", None);
    chat.root(0, "A person confirmed");
    assert!(chat.click(RITA, &root, "Wrong cause", Some("a cold cache")).contains("Marked as wrong"));
    chat.root(0, "a cold cache");
    let report = chat.bot.get(&run)["report"].clone();
    let postmortem = report["postmortem"].as_str().unwrap();
    assert!(
        report["feedback"]["is_right"] == false && postmortem.contains("## Root cause\n\nA person marked")
    );
    assert!(!postmortem.contains("Roll back") && !postmortem.contains("Fix the change"), "{postmortem}");
    assert!(chat.click(ANN, &root, "Dig deeper", None).contains("Digging deeper"));
    assert_eq!(chat.bot.all("runs", "").len(), 2);

    for (place, label, status) in [(1, "Accept", "completed"), (2, "Abort", "cancelled")] {
        chat.command(ANN, LIMITED, "investigate it is slow");
        let (root, run) = (chat.root(place, "Abort"), path_of(&chat.bot.all("runs", "")[0]["id"]));
        assert!(chat.click(ANN, &root, label, None).contains("takes a responder"));
        chat.click(RITA, &root, "Retry", None);
        chat.bot.reaches(&run, "awaiting_decision");
        chat.click(RITA, &root, label, None);
        assert_eq!(of_type(&chat.bot.events(&run), &["decided"]).len(), 2);
        chat.bot.reaches(&run, status);
    }
    chat.command(ANN, CHANNEL, "investigate stuck");
    let root = chat.root(3, "reading the logs");
    assert!(chat.click(BOB, &root, "Cancel", None).contains("whoever started it"));
    chat.click(ANN, &root, "Cancel", None);
    chat.root(3, "stuck: cancelled");
}

fn a_users_commands_keep_their_order_across_a_restart(transport: Transport) {
    let mut chat = Chat::start(transport, Size::Embedded, "");
    chat.command(ANN, CHANNEL, "investigate stuck is slow");
    let first = chat.root(0, "coder is reading the logs");
    chat.command(ANN, CHANNEL, "investigate tiny is slow");
    chat.root(1, "number 2 in line");
    chat.command(BOB, CHANNEL, SLOW);
    chat.root(2, "cause found");
    assert!(chat.command(ANN, CHANNEL, "status").contains("number 2 in line"));

    chat.bot.server = None;
    chat.bot.open_gate();
    chat.bot.serve();
    chat.await_connection(2);
    assert_eq!(chat.root(0, "Dig deeper").id, first.id);
    chat.root(1, "Dig deeper");
    let started = |service: &str| {
        chat.bot.events(&path_of(&chat.bot.all("runs", &format!("service={service}"))[0]["id"]))
    };
    assert!(
        started("stuck").last().unwrap()["time"].as_i64()
            <= of_type(&started("tiny"), &["started"])[0]["time"].as_i64()
    );
    let third = chat.root(2, "");
    chat.reply(&third, "postmortem-");
    assert_eq!(
        (
            chat.roots().len(),
            chat.thread(&third).iter().filter(|post| post.text.trim().starts_with("Evidence")).count()
        ),
        (3, 1)
    );

    // Slack warns before it hangs up. A gateway just goes.
    if transport != Transport::SlackHttp {
        let goodbye = chat.is_slack().then(|| json!({"type": "disconnect", "reason": "refresh_requested"}));
        chat.world().sockets[1].send(goodbye).unwrap();
        chat.await_connection(3);
    }
    chat.mention(ANN, &third, "{} help", None);
    chat.reply(&third, "What Coroner can do");
}

fn strangers_and_closed_channels_are_told_why(transport: Transport) {
    let chat = Chat::start(transport, Size::Embedded, "");
    assert!(chat.command(ANN, "8999", SLOW).contains("does not serve"));
    let mut foreign = chat.slash(ANN, CHANNEL, SLOW);
    foreign[if chat.is_slack() { "team_id" } else { "guild_id" }] = "7999".into();
    assert!(chat.deliver(&foreign).to_string().contains("does not serve"));
    assert!(
        chat.command(ANN, CHANNEL, "investigate chekout is slow").contains("did you mean checkout-service?")
    );
    assert!(!chat.command(ANN, LIMITED, "services").contains("checkout"));
    if !chat.is_slack() {
        let typing = json!([{"name": "investigate", "type": 1, "options": [{"name": "service", "type": 3, "value": "chek", "focused": true}]}]);
        let choices = chat.deliver(&chat.interaction(
            4,
            ANN,
            CHANNEL,
            json!({"id": "1", "name": "coroner", "type": 1, "options": typing}),
        ));
        assert_eq!(
            choices["data"]["choices"],
            json!([{"name": "checkout-service", "value": "checkout-service"}])
        );
        assert_eq!(chat.world().commands[0]["options"][0]["options"][0]["autocomplete"], true);
        assert!(chat.bot.server.as_ref().unwrap().said().contains("oauth2/authorize?client_id=9000"));
    }
    let command = chat.encode(&chat.slash(ANN, CLOSED, SLOW));
    if matches!(transport, Transport::SlackHttp | Transport::DiscordHttp) {
        assert_eq!(
            [chat.post(&command, 0, " ").0, chat.post(&command, 400, "").0, chat.post(&command, -400, "").0],
            [401; 3]
        );
        assert!(chat.bot.all("runs", "").is_empty());
        assert_eq!([chat.post(&command, 0, "").0, chat.post(&command, 0, "").0], [200; 2]);
        let (ping, pong) = if chat.is_slack() {
            (json!({"type": "url_verification", "challenge": "c"}), json!({"challenge": "c"}))
        } else {
            (chat.interaction(1, ANN, CHANNEL, Value::Null), json!({"type": 1}))
        };
        assert_eq!(chat.post(&ping.to_string(), 0, "").1, pong);
    } else {
        chat.command(ANN, CLOSED, SLOW);
    }
    assert!(chat.whisper().contains("cannot post in this channel"));
    chat.world().is_channel_open = true;
    chat.root(0, "cause found");
    assert_eq!(chat.bot.all("runs", "").len(), 1);
    let doctor =
        String::from_utf8(chat.bot.command(&["doctor", "--service", "tiny"]).output().unwrap().stdout)
            .unwrap();
    assert!(
        doctor.contains(if chat.is_slack() { "ok   slack: signed in" } else { "ok   discord: signed in" }),
        "{doctor}"
    );
}

fn nothing_in_a_log_pings_or_overflows(transport: Transport) {
    let chat = Chat::start(transport, Size::Embedded, "");
    let hostile = format!(
        "@everyone <!channel> <@1> ``` [x](http://evil.example) <http://evil.example|y> {}",
        "障害_𝒳*".repeat(400)
    );
    let line = |second: i32| {
        format!(
            "{}\n",
            json!({"time": format!("2026-06-08T14:{}:{:02}Z", 32 + second / 60, second % 60), "level": "error", "service": SERVICE, "msg": hostile})
        )
    };
    std::fs::write(chat.bot.path("logs/errors.log"), (0..300).map(line).collect::<String>()).unwrap();
    let mut firing = alert("Slow", json!({"team": "payments"}), "14:35", None);
    firing["annotations"]["summary"] = hostile.as_str().into();
    chat.bot.post("/api/alerts/alertmanager", group(&[firing]));
    let root = chat.root(0, "Dig deeper");
    assert!(root.text.contains("@everyone <!channel>") && root.text.contains("Do now"), "{}", root.text);
    chat.mention(RITA, &root, "{} logs <!channel>", None);
    assert!(chat.reply(&root, "300 records with").text.contains("障害"));
    chat.reply(&root, "postmortem-");
}

mod cluster {
    use super::*;

    #[test]
    #[ignore = "needs scripts/services"]
    fn a_mention_is_told_when_the_database_fails() {
        let chat = Chat::start(Transport::SlackHttp, Size::Cluster, "");
        chat.command(ANN, CHANNEL, SLOW);
        let root = chat.root(0, "cause found");
        let (_, database) = chat.bot.env.iter().find(|(name, _)| *name == "CORONER_DATABASE_URL").unwrap();
        let mut psql = std::process::Command::new("psql");
        assert!(
            psql.args(["-qX", database, "-c", "ALTER TABLE threads RENAME TO gone"])
                .status()
                .unwrap()
                .success()
        );
        chat.mention(ANN, &root, "{} help", None);
        chat.reply(&root, "database is not available");
    }

    #[test]
    #[ignore = "needs scripts/services"]
    fn replicas_that_hear_one_command_run_and_post_it_once() {
        let chat = Chat::start(Transport::DiscordGateway, Size::Cluster, "");
        let _second = chat.bot.replica();
        chat.await_connection(2);
        chat.command(ANN, CHANNEL, SLOW);
        let root = chat.root(0, "cause found");
        chat.mention(ANN, &root, "{} note seen", None);
        chat.mention(ANN, &root, "{}", Some(("db.log", b"2026-06-08T14:33:00Z INFO vacuum\n")));
        chat.click(RITA, &root, "Right cause", None);
        chat.reply(&root, "the verdict stands");
        let count = |start: &str| {
            chat.thread(&root).iter().filter(|post| post.text.trim().starts_with(start)).count()
        };
        assert_eq!(
            (chat.roots().len(), chat.bot.all("runs", "").len(), count("Evidence"), count("Noted")),
            (1, 2, 1, 1)
        );
    }
}
