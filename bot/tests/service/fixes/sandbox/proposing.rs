//! From a checked fix to a pull request.

use super::*;

#[test]
#[ignore = "needs bubblewrap and Python"]
fn a_pull_request_is_opened_once_and_the_repositorys_hooks_run_nothing() {
    for kind in ["github", "gitlab"] {
        let bot = investigated("[server]\npublic_url = 'https://coroner.example.com'");
        let (forge, ran) = (Forge::start(&bot, kind), format!("touch {}", bot.path("ran").display()));
        bot.configure(forge.settings(TOKEN).lines().nth(1).unwrap());
        bot.git(&["remote", "add", "origin", &format!("{}/shop/checkout.git", forge.server.url)]);
        for hook in ["pre-push", "post-checkout", "pre-commit", "reference-transaction"] {
            std::fs::write(bot.path("repo/.git/hooks").join(hook), format!("#!/bin/sh\n{ran}")).unwrap();
            std::fs::set_permissions(
                bot.path("repo/.git/hooks").join(hook),
                std::os::unix::fs::PermissionsExt::from_mode(0o755),
            )
            .unwrap();
        }
        std::fs::write(bot.path("repo/.git/info/attributes"), "* filter=x").unwrap();
        for (key, value) in
            [("filter.x.smudge", &ran), ("core.fsmonitor", &ran), ("credential.helper", &format!("!{ran}"))]
        {
            bot.git(&["config", key, value]);
        }
        let fix = bot.json(&["fix", "last"]).1["fix"].clone();
        let served = || {
            bot.git(&[
                "-C", "../served/shop/checkout.git", "branch", "--list", "coroner/*",
                "--format=%(objectname)",
            ])
        };
        assert_eq!(served(), "", "nothing is pushed unasked");
        assert_eq!([0, 1, 2].map(|_| bot.json(&["fix", "pr", "last"]).0), [1, 0, 0]);
        let opened = forge.opened.lock().unwrap().clone();
        assert_eq!(
            (opened.len(), json!(served()), bot.path("ran").exists()),
            (1, fix["commit"].clone(), false)
        );
        let sent = opened[0].1.to_string();
        assert!(
            sent.contains("https://coroner.example.com/runs/")
                && sent.contains(if kind == "github" { "\"draft\":true" } else { "Draft: Revert" }),
            "{sent}"
        );
    }
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn a_pull_request_never_publishes_private_commits() {
    let bot = investigated("");
    let forge = Forge::start(&bot, "github");
    bot.configure(forge.settings(TOKEN).lines().nth(1).unwrap());
    bot.git(&["remote", "add", "origin", &format!("{}/shop/checkout.git", forge.server.url)]);
    let (served, branch) = ("--git-dir=../served/shop/checkout.git", bot.git(&["branch", "--show-current"]));
    bot.git(&["update-ref", &format!("refs/remotes/origin/{branch}"), "HEAD"]);
    let theirs = bot.git(&[served, "commit-tree", "-p", "HEAD", "-m", "Theirs", "HEAD^{tree}"]);
    bot.git(&[served, "update-ref", "HEAD", &theirs]);
    commit(&bot, "notes.md", "private");
    bot.json(&["fix", "last"]);
    let (code, refusal) = bot.json(&["fix", "pr", "last"]);
    assert!(code == 1 && refusal.to_string().contains("push those first"), "{refusal}");
    assert_eq!(bot.git(&[served, "branch", "--list", "coroner/*"]), "");
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn a_responder_prepares_and_approves_a_fix_from_chat() {
    let mut chat = Chat::start(Transport::SlackHttp, Size::Embedded, "");
    let forge = Forge::start(&chat.bot, "github");
    chat.bot.configure(&format!(
        "[services.mirrored]\nlogs = ['logs']\n{CHECKS}\n{}",
        forge.settings(TOKEN).replace(", environment = 'production'", "")
    ));
    chat.bot.serve();
    chat.command(ANN, CHANNEL, "investigate mirrored is slow");
    let root = chat.root(0, "Prepare a fix");
    assert!(chat.click(ANN, &root, "Prepare a fix", None).contains("takes a responder"));
    chat.click(RITA, &root, "Prepare a fix", None);
    let prepared = chat.reply(&root, "fix satisfied");
    assert!(
        prepared.text.contains("-    for item in")
            && prepared.text.contains("passes now")
            && forge.opened.lock().unwrap().is_empty()
    );
    // The fix outlives the copy that it was made in.
    ["data/mirrors", "data/worktrees"]
        .iter()
        .for_each(|folder| std::fs::remove_dir_all(chat.bot.path(folder)).unwrap());
    chat.click(RITA, &prepared, "Approve a draft pull request", None);
    assert!(chat.reply(&root, "pull request opened").text.contains("/pulls/1"));
    assert_eq!(forge.opened.lock().unwrap().len(), 1);
}
