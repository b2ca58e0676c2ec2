//! Puts an alert's labels into a query, a command or a path, where `{{name}}` or `{{name|default}}` stands.

use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;

/// The language that a value must stay a value in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Within {
    /// LogQL and PromQL: a string in double quotes, which may be a regular expression.
    Matcher,
    /// Elasticsearch's `query_string`.
    Lucene,
    /// A command, a path or a Kubernetes selector. SSH parses a command again, so no escape would do.
    Word,
}

pub fn fill(template: &str, labels: &Labels, within: Within) -> Result<String, String> {
    let (mut filled, mut rest) = (String::new(), template);
    // In `{{{app}}`, the first brace is the query's own.
    while let Some((before, inside, after)) = rest.split_once("}}").and_then(|(head, after)| {
        let (before, inside) = head.rsplit_once("{{")?;
        Some((before, inside, after))
    }) {
        filled += before;
        rest = after;
        let (name, default) =
            inside.split_once('|').map_or((inside, None), |(name, default)| (name, Some(default)));
        // LogQL's own templates, such as `{{.level}}`, are not labels.
        let is_keyword = ["end", "else", "break", "continue"].contains(&name.trim());
        if !is_word(name.trim()) || (is_keyword && within == Within::Matcher) {
            filled += &format!("{{{{{inside}}}}}");
            continue;
        }
        let Some(value) = labels.get(name.trim()) else {
            // A default is the operator's own text, and may well be a pattern.
            filled += default.map(str::trim).ok_or_else(|| {
                format!("it needs the label {name}, which this request lacks; write {{{{{name}|DEFAULT}}}}")
            })?;
            continue;
        };
        let escaped = escape(value, &filled, rest, within);
        filled += &escaped.ok_or_else(|| {
            format!("the label {name} may hold only letters, digits, dots, dashes and underscores here")
        })?;
    }
    Ok(filled + rest)
}

pub fn is_word(value: &str) -> bool {
    value.starts_with(|first: char| first.is_ascii_alphanumeric())
        && value.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
}

fn escape(value: &str, before: &str, after: &str, within: Within) -> Option<String> {
    let is_in_term = |neighbour: Option<char>, ends: &str| {
        neighbour.is_some_and(|it| !it.is_whitespace() && !ends.contains(it))
    };
    match (within, open_string(before, if within == Within::Lucene { "\"" } else { "\"'`" })) {
        (Within::Matcher, Some(start)) => {
            let operator = before[..start].trim_end();
            let is_pattern = operator.ends_with('~') || operator.ends_with("regexp");
            let quoted =
                serde_json::to_string(&if is_pattern { regex::escape(value) } else { value.into() }).ok()?;
            Some(quoted[1..quoted.len() - 1].into())
        }
        (Within::Lucene, Some(_)) => Some(value.replace('\\', "\\\\").replace('"', "\\\"")),
        // A quotation mark would end the term, and `app:"a"*` matches everything.
        (Within::Lucene, None)
            if is_in_term(before.trim_end_matches(['+', '-', '!']).chars().last(), ":(")
                || is_in_term(after.chars().next(), ")") =>
        {
            is_word(value).then(|| value.into())
        }
        (Within::Lucene, None) => Some(format!("\"{}\"", escape(value, "\"", after, within)?)),
        (Within::Word, _) | (Within::Matcher, None) => is_word(value).then(|| value.into()),
    }
}

/// Where the double-quoted string begins that the text ends inside.
fn open_string(text: &str, quotes: &str) -> Option<usize> {
    let (mut open, mut is_escaped) = (None::<(usize, char)>, false);
    for (at, letter) in text.char_indices() {
        match open {
            _ if is_escaped => {}
            Some((_, quote)) if quote == letter => open = None,
            None if quotes.contains(letter) => open = Some((at, letter)),
            _ => {}
        }
        is_escaped = letter == '\\' && !is_escaped && open.is_none_or(|(_, quote)| quote != '`');
    }
    open.filter(|(_, quote)| *quote == '"').map(|(at, _)| at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(template: &str, value: &str, within: Within) -> Result<String, String> {
        fill(template, &[("app".into(), value.into())].into(), within)
    }

    #[test]
    fn each_language_gets_its_own_escapes() {
        assert_eq!(
            with(r#"{app="{{app}}"}"#, r#"a"} or {b="c"#, Within::Matcher).unwrap(),
            r#"{app="a\"} or {b=\"c"}"#
        );
        assert_eq!(with(r#"{pod=~"{{app}}-.*"}"#, ".+", Within::Matcher).unwrap(), r#"{pod=~"\\.\\+-.*"}"#);
        assert_eq!(with("app:{{app}}", "a OR *", Within::Lucene).unwrap(), r#"app:"a OR *""#);
        assert_eq!(with("{{zone|eu}} {{.level}} {{app}}", "a", Within::Word).unwrap(), "eu {{.level}} a");
        for (template, value) in
            [("{{app}}", "-oProxyCommand=x"), ("{{app}}", "../x"), ("{{app}}", "a b"), ("{{zone}}", "a")]
        {
            assert!(with(template, value, Within::Word).is_err(), "{value}");
        }
        assert!(with("{app=`{{app}}`}", "a`b", Within::Matcher).is_err());
    }

    #[test]
    fn a_label_inside_a_lucene_term_keeps_it_one_term() {
        for (template, filled) in [
            ("app:{{app}}*", "app:a-b*"),
            ("app:prod-{{app}} AND x:1", "app:prod-a-b AND x:1"),
            ("(-app:{{app}})", r#"(-app:"a-b")"#),
            (r#"msg:can't AND app:"{{app}}""#, r#"msg:can't AND app:"a-b""#),
        ] {
            assert_eq!(with(template, "a-b", Within::Lucene).unwrap(), filled);
        }
        assert!(with("app:{{app}}*", "a OR b", Within::Lucene).is_err());
    }

    #[test]
    fn what_the_operator_wrote_stays_as_written() {
        assert_eq!(with(r#"{pod=~"{{pod|.+}}"}"#, "", Within::Matcher).unwrap(), r#"{pod=~".+"}"#);
        assert_eq!(with("ns:{{ns|*}}", "", Within::Lucene).unwrap(), "ns:*");
        let format = r#"line_format "{{if .err}}{{.err}}{{else}}ok{{end}}""#;
        assert_eq!(with(format, "", Within::Matcher).unwrap(), format);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_value_leaves_its_string(value in r#"[a"\\\n{}`' é]{0,12}"#) {
            let filled = with(r#""{{app}}""#, &value, Within::Matcher).unwrap();
            assert_eq!(serde_json::from_str::<String>(&filled).unwrap(), value);
        }
    }
}
