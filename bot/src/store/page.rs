//! Lists, newest first. A page starts from an id and not an offset, so it costs the same however much is stored.

use serde::Deserialize;
use sqlx::{Any, AssertSqlSafe, FromRow, any::AnyRow};

use super::Store;

const USUAL: u32 = 20;
const LONGEST: u32 = 1000;

#[derive(Clone, Debug, Default, Deserialize, clap::Args, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Page {
    /// How many to list: 20 unless given, and 1,000 at most
    #[arg(long)]
    pub limit: Option<u32>,
    /// List those older than this id
    #[arg(long, value_name = "ID")]
    pub before: Option<String>,
}

/// The services that a caller may see. Without a list, all of them and whatever has none.
#[derive(Clone, Debug, Default)]
pub struct Scope(pub Option<Vec<String>>);

impl Scope {
    pub fn covers(&self, service: Option<&str>) -> bool {
        self.0.as_ref().is_none_or(|allowed| allowed.iter().any(|name| Some(name.as_str()) == service))
    }
}

impl Page {
    fn length(&self) -> usize {
        self.limit.unwrap_or(USUAL).clamp(1, LONGEST) as usize
    }

    /// The `before` of the next page, if there may be one.
    pub fn next<T>(&self, rows: &[T], id: impl Fn(&T) -> &str) -> Option<String> {
        rows.get(self.length() - 1).map(|last| id(last).into())
    }
}

impl Store {
    /// Each condition is a column and an operator, and counts only if it has a value.
    pub(super) async fn page<T: for<'r> FromRow<'r, AnyRow> + Send + Unpin>(
        &self,
        table: &'static str,
        conditions: &[(&'static str, Option<&str>)],
        scope: &Scope,
        page: &Page,
    ) -> anyhow::Result<Vec<T>> {
        let (mut sql, mut values) = (format!("SELECT * FROM {table} WHERE TRUE"), Vec::new());
        let mut slot = |value: &str| {
            // PostgreSQL refuses a NUL in text, and no stored value has a control character.
            values.push(value.replace('\0', "\u{1}"));
            format!("${}", values.len())
        };
        for (condition, value) in conditions.iter().chain(&[("id <", page.before.as_deref())]) {
            sql.extend(value.map(|value| format!(" AND {condition} {}", slot(value))));
        }
        if let Some(services) = &scope.0 {
            sql += &format!(
                " AND service IN ({})",
                services.iter().map(|name| slot(name)).collect::<Vec<_>>().join(", ")
            );
        }
        sql += &format!(" ORDER BY id DESC LIMIT {}", page.length());
        let query = values
            .into_iter()
            .fold(sqlx::query_as::<Any, T>(AssertSqlSafe(sql)), |query, value| query.bind(value));
        Ok(query.fetch_all(&self.pool).await?)
    }
}

/// Stored times, as RFC 3339.
pub(super) fn instant<T: Copy + Into<Option<i64>>, S: serde::Serializer>(
    time: &T,
    to: S,
) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&(*time).into().map(coroner_tools::time::timestamp), to)
}
