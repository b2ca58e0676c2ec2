//! Databases that earlier releases wrote. Each fixture is a dump, and is never changed once it is committed.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn every_released_database_opens_whole() {
    sqlx::any::install_default_drivers();
    let fixtures: Vec<_> =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released")).unwrap().collect();
    assert!(fixtures.len() >= 2);
    for fixture in fixtures {
        let (dump, bot) = (
            std::fs::read_to_string(fixture.unwrap().path()).unwrap(),
            tokio::task::block_in_place(|| Bot::prepare(Size::Embedded, "")),
        );
        std::fs::create_dir(bot.path("data")).unwrap();
        let options = sqlx::sqlite::SqliteConnectOptions::new()
            .filename(bot.path("data/coroner.db"))
            .create_if_missing(true)
            .foreign_keys(false);
        let pool = sqlx::SqlitePool::connect_with(options).await.unwrap();
        sqlx::raw_sql(sqlx::AssertSqlSafe(dump)).execute(&pool).await.unwrap();
        let sql = "SELECT id, status, (SELECT count(*) FROM events WHERE run = runs.id), (SELECT report FROM revisions WHERE run = runs.id ORDER BY revision DESC) FROM runs";
        let stored: Vec<(String, String, i64, Option<String>)> =
            sqlx::query_as(sql).fetch_all(&pool).await.unwrap();
        pool.close().await;
        tokio::task::block_in_place(move || check(bot, &stored));
    }
}

fn check(mut bot: Bot, stored: &[(String, String, i64, Option<String>)]) {
    bot.boot();
    assert_eq!(bot.all("runs", "").len(), stored.len());
    for (id, status, events, report) in stored {
        // What was still queued is run.
        let path = format!("/api/runs/{id}");
        assert!(bot.events(&path).len() as i64 >= *events);
        let run = bot.get(&path);
        assert_eq!(run["status"], if status == "queued" { "completed" } else { status });
        assert_eq!(bot.call(KEY, "GET", &format!("/runs/{id}"), &Value::Null).0, 200);
        let Some(report) = report.as_deref().map(|report| serde_json::from_str::<Value>(report).unwrap())
        else {
            continue;
        };
        assert!(
            ["verdict", "hypotheses", "evidence", "sources", "critic"]
                .iter()
                .all(|part| run["report"][part] == report[part]),
            "{id}"
        );
        if run["work"] == "investigation" && report["outcome"] == "cause_found" {
            // Its stored steps can still be reasoned from.
            let asked = bot.post(&format!("{path}/ask"), json!({"question": "compare /api/orders"}));
            assert_eq!(bot.reported(&path_of(&asked["id"]))["outcome"], "answered");
        }
    }
}
