//! The real journalctl, ssh and sshd.

use std::process::Command;

use super::*;

#[track_caller]
fn run(program: &str, arguments: &[&str], bot: &Bot) {
    let output = Command::new(program).args(arguments).current_dir(bot.path("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs journalctl and systemd-journal-remote"]
fn a_journal_gives_what_the_file_gives() {
    let mut bot = Bot::prepare(Size::Embedded, "");
    bot.env.push(("PATH", "/usr/bin:/bin".into()));
    let mut export = Vec::new();
    for (place, entry) in shipped(&bot).iter().filter(|entry| entry.file != "deploys.log").enumerate() {
        let time: jiff::Timestamp =
            entry.line[entry.line.find("2026-").unwrap()..=entry.line.find('Z').unwrap()].parse().unwrap();
        // Every other line is in colour, which journalctl prints as a list of bytes.
        let message =
            if place % 2 == 0 { format!("\x1b[91m{}\x1b[0m", entry.line) } else { entry.line.clone() };
        let fields = format!(
            "__REALTIME_TIMESTAMP={}\n__MONOTONIC_TIMESTAMP={}\n_BOOT_ID={}\nPRIORITY=6\nSYSLOG_IDENTIFIER=python3\n\
            _SYSTEMD_UNIT={SERVICE}.service\nMESSAGE\n",
            time.as_microsecond(),
            place + 1,
            "1".repeat(32),
        );
        export.extend(
            [fields.as_bytes(), &(message.len() as u64).to_le_bytes(), message.as_bytes(), b"\n\n"].concat(),
        );
    }
    std::fs::write(bot.path("export"), export).unwrap();
    std::fs::create_dir(bot.path("journal")).unwrap();
    run("/lib/systemd/systemd-journal-remote", &["--output=journal/shop.journal", "export"], &bot);
    let source =
        format!("{{ journald = '{{{{service}}}}', directory = '{}' }}", bot.path("journal").display());
    assert_eq!(
        gist(&read_from(&bot, &format!("repo = 'repo'\nlogs = ['logs/deploys.log', {source}]"))),
        gist(&read_from(&bot, "repo = 'repo'\nlogs = ['logs']"))
    );
}

#[test]
#[ignore = "needs ssh and sshd"]
fn logs_and_code_come_over_ssh() {
    let mut bot = Bot::prepare(Size::Embedded, "");
    let home = bot.path("").display().to_string();
    ["host", "user"]
        .iter()
        .for_each(|key| run("ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-f", key], &bot));
    // sshd needs this when it runs as root. It speaks over a pipe here, and listens nowhere.
    let _ = std::fs::create_dir("/run/sshd");
    let server =
        format!("HostKey {home}host\nAuthorizedKeysFile {home}user.pub\nStrictModes no\nUsePAM no\n");
    let client = format!(
        "ProxyCommand /usr/sbin/sshd -i -f {home}sshd_config\nIdentityFile {home}user\nUserKnownHostsFile {home}known\n"
    );
    std::fs::write(bot.path("sshd_config"), server).unwrap();
    std::fs::write(bot.path("ssh_config"), client).unwrap();
    bot.env
        .extend([("PATH", "/usr/bin:/bin".into()), ("GIT_SSH_COMMAND", format!("ssh -F {home}ssh_config"))]);
    // Its HEAD names a branch that was never pushed.
    bot.git(&["init", "-q", "--bare", "--initial-branch=trunk", "../served.git"]);
    bot.git(&["push", "-q", "--tags", "../served.git", "HEAD:refs/heads/main"]);
    let sources = format!(
        "repo = 'ssh://web{home}served.git'\nlogs = ['logs/deploys.log', \
        {{ command = ['ssh', '-F', '{home}ssh_config', 'web', 'cat', '{home}logs/{{{{service}}}}.log'] }}]"
    );
    assert!(read_from(&bot, &sources).to_string().contains("Host key verification failed"));

    let key = std::fs::read_to_string(bot.path("host.pub")).unwrap();
    std::fs::write(bot.path("known"), format!("web {key}")).unwrap();
    assert_eq!(gist(&read_from(&bot, &sources)), gist(&read_from(&bot, "repo = 'repo'\nlogs = ['logs']")));
}
