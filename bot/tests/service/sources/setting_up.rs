//! `coroner init`, `coroner doctor`, and mistyped settings.

use super::*;
use crate::models::provider::{Asked, Provider};

on_both!(init_writes_settings_that_doctor_finds_sound);

fn init_writes_settings_that_doctor_finds_sound(size: Size) {
    let (bot, provider) = (Bot::prepare(size, ""), Provider::start("openai", Asked::usual));
    let init = || bot.command(&["init", bot.path("").to_str().unwrap()]).output().unwrap().status.success();
    assert!(!init(), "it never overwrites");
    ["coroner.toml", "tiny.log"].iter().for_each(|name| std::fs::remove_file(bot.path(name)).unwrap());
    assert!(init());
    bot.configure(&provider.settings(""));
    let (code, found) = bot.json(&["doctor"]);
    let names = found["checks"].to_string();
    assert!(
        code == 0 && ["deploys.log", "repository", "model standard"].iter().all(|name| names.contains(name)),
        "{found}"
    );
    assert_eq!(names.contains("RabbitMQ"), size == Size::Cluster);
    assert_eq!(bot.json(&["investigate", "slow"]).1["hypotheses"][0]["commit"], bot.planted_commit());

    bot.configure(&format!("[services.broken]\nlogs = ['nowhere', {{ loki = 'http://{}', query = '{{a=\"b\"}}' }}]\nrepo = 'logs/deploys.log'", free_address()));
    let (code, found) = bot.json(&["doctor"]);
    let problems: Vec<&Value> =
        each(&found["checks"]).filter(|check| check["ok"] == false).map(|check| &check["name"]).collect();
    assert_eq!((code, problems.len()), (1, 3), "{found}");
}

#[test]
fn a_mistyped_setting_names_its_line_and_the_nearest_name() {
    let bot = Bot::prepare(Size::Embedded, "");
    for (settings, line, says) in [
        ("[services.a]\n\nlgos = []", "line 3", "did you mean `logs`?"),
        (
            "[services.a]\nlogs = [\n  { loki = 'http://x', password = 'hunter2', qeury = '' },\n]",
            "line 3",
            "did you mean `query`?",
        ),
        ("[services.a]\nlogs = [{ lokki = 'http://x' }]", "line 2", "did you mean `loki`?"),
        ("[model]\nname = 'a'\nprovider = 'olama'", "line 3", "did you mean `ollama`?"),
        ("[slak]", "line 1", "did you mean `slack`?"),
        (
            "[services.a]\nlogs = [{ command = ['ssh', '{{host}}', 'cat', 'log'] }]",
            "line 2",
            "may not choose the program or a host",
        ),
        ("[services.a]\nrepo = 'git@{{host}}:a/b'", "services.a", "may not choose a repository's host"),
    ] {
        std::fs::write(bot.path("coroner.toml"), settings).unwrap();
        let (code, error) = bot.json(&["doctor"]);
        let message = error["error"]["message"].as_str().unwrap();
        assert!(
            code == 2 && message.contains(line) && message.contains(says) && !message.contains("hunter2"),
            "{message}"
        );
    }
}
