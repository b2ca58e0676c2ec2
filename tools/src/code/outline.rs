//! Finds functions by keywords and indentation, in any language whose code is indented.
//!
//! A grammar for each language would be exact, but only for the languages shipped, and diffs need no more than this.

use std::ops::Range;

use super::{edit::is_comment, words::is_identifier_char};

const KEYWORDS: [&str; 9] =
    ["def ", "func ", "fn ", "function ", "local function ", "fun ", "defp ", "sub ", "proc "];
const MODIFIERS: [&str; 16] = [
    "synchronized ", "pub ", "pub(crate) ", "pub(super) ", "async ", "export ", "default ", "static ",
    "public ", "private ", "protected ", "override ", "unsafe ", "suspend ", "const ", "internal ",
];
const STATEMENTS: [&str; 22] = [
    "if", "for", "foreach", "while", "switch", "catch", "return", "else", "try", "with", "synchronized",
    "using", "lock", "new", "throw", "await", "match", "when", "assert", "defer", "go", "class",
];
const ROUTE_CALLS: [&str; 10] =
    ["get", "post", "put", "patch", "delete", "all", "handlefunc", "mapget", "mappost", "route"];

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    /// From 0, starting with its annotations.
    pub lines: Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// In order of their first line.
    pub functions: Vec<Function>,
}

pub fn is_constructor(name: &str) -> bool {
    ["__init__", "constructor", "initialize"].contains(&name)
}

pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The end of the block that the line at `start` opens: the next line that is indented no deeper.
pub fn block_end(lines: &[&str], start: usize) -> usize {
    let depth = indent(lines[start]);
    for (index, line) in lines.iter().enumerate().skip(start + 1) {
        let text = line.trim();
        let goes_on = text.starts_with([')', '{', ']']) && !text.ends_with(';')
            || ["rescue", "ensure", "where"].iter().any(|word| text.starts_with(word));
        if indent(line) <= depth && !text.is_empty() && !goes_on && !is_comment(text) {
            return index + usize::from(text.starts_with(['}', ')']) || text == "end");
        }
    }
    lines.len()
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let lines: Vec<&str> = text.lines().collect();
        let mut functions: Vec<Function> = Vec::new();
        for (index, line) in lines.iter().enumerate() {
            let Some(name) = declared(line.trim(), &lines[index + 1..]) else { continue };
            let annotations = lines[..index]
                .iter()
                .rev()
                .take_while(|line| {
                    line.trim_start().starts_with(['@', '[']) || line.trim_start().starts_with("#[")
                })
                .count();
            functions.push(Function { name, lines: index - annotations..block_end(&lines, index) });
        }
        Self { functions }
    }

    /// The innermost function around a line.
    pub fn enclosing(&self, line: usize) -> Option<&Function> {
        let started = self.functions.partition_point(|function| function.lines.start <= line);
        self.functions[..started].iter().rev().take(50).find(|function| function.lines.contains(&line))
    }

    pub fn named(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }
}

fn leading_identifier(text: &str) -> &str {
    &text[..text.find(|c| !is_identifier_char(c)).unwrap_or(text.len())]
}

fn trailing_identifier(text: &str) -> &str {
    &text[text.trim_end_matches(is_identifier_char).len()..]
}

fn is_callback(line: &str) -> bool {
    line.contains("=>") || line.contains("function") || line.contains("func(")
}

/// A handler that is written into its route goes by that: `app.get("/a", () => {`, `get '/a' do`, `get("/a") {`.
fn inline_handler(line: &str) -> Option<String> {
    let (call, rest) = line.split_once(['"', '\'', '`'])?;
    let verb = trailing_identifier(call.strip_suffix(['(', ' '])?);
    let opens_block = call.len() == verb.len() + 1 && (line.ends_with(['{', '|']) || line.ends_with(" do"));
    let path = rest.split(['"', '\'', '`']).next()?;
    (ROUTE_CALLS.contains(&&*verb.to_lowercase())
        && (opens_block || (is_callback(line) && !call.contains('='))))
    .then(|| format!("{} {path}", verb.to_uppercase()))
}

/// The name of the function that the line declares.
fn declared(line: &str, following: &[&str]) -> Option<String> {
    if line.len() > 400 || !line.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '$') {
        return None;
    }
    let mut bare = line;
    while let Some(rest) = MODIFIERS.iter().find_map(|modifier| bare.strip_prefix(modifier)) {
        bare = rest;
    }
    if let Some(rest) = KEYWORDS.iter().find_map(|keyword| bare.strip_prefix(keyword)) {
        // Go puts the receiver first, Ruby `self.`.
        let rest = if rest.starts_with('(') {
            rest.split_once(") ")?.1
        } else {
            rest.strip_prefix("self.").unwrap_or(rest)
        };
        return Some(leading_identifier(rest.trim_start_matches(['*', ' '])).to_owned())
            .filter(|name| !name.is_empty());
    }
    // Most lines are settled here.
    let next = following.first().map_or("", |next| next.trim());
    let opens_block = line.ends_with(['{', '|']) || line.ends_with(" do") || next == "{";
    if !opens_block && bare.len() == line.len() && !line.contains('>') && !line.contains("func") {
        return None;
    } else if let Some(route) = inline_handler(line) {
        return Some(route);
    }
    let opening = line.find('(').or(line.find(" =>"))?;
    if STATEMENTS.contains(&leading_identifier(bare)) || bare.starts_with('(') {
        return None;
    }
    let is_callback = is_callback(line);
    if let Some((target, value)) =
        bare.split_once(" = ").or_else(|| bare.split_once(": ").filter(|(key, _)| !key.contains('(')))
    {
        let value = value.trim_start_matches("async").trim_start();
        // A wrapper such as `asyncHandler(async (req, res) => {` at the top level declares one too.
        let wrapped = bare.len() < line.len()
            && line.ends_with("=> {")
            && !value[..value.find('(').unwrap_or(0)].contains(['.', ' ']);
        let is_arrow = value[leading_identifier(value).len()..].starts_with(" =>");
        let is_function = is_arrow
            || value.starts_with("function")
            || (value.starts_with('(') && value.contains("=>"))
            || wrapped;
        return is_function
            .then(|| trailing_identifier(target.split(':').next().unwrap_or(target)).to_owned())
            .filter(|name| !name.is_empty());
    }
    let head = &line[..opening];
    let opens_body = line.ends_with('{') || next == "{" || (bare.len() < line.len() && !line.ends_with(';'));
    let is_call = head.contains('=')
        || head.rsplit(' ').next().is_some_and(|name| name.contains('.'))
        || is_callback
        || line.contains("->")
        || line.ends_with("({")
        || line.ends_with(", {");
    (opens_body && !is_call).then(|| trailing_identifier(head).to_owned()).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handler_inside_its_route_is_named_by_it() {
        for head in [
            "get '/a' do",
            "get \"/a\" => sub {",
            "get(\"/a\") {",
            "app.get('/a', (req) => {",
            "$app->get('/a', function ($r) {",
        ] {
            assert_eq!(declared(head, &[]).as_deref(), Some("GET /a"), "{head}");
        }
        assert_eq!(declared("cache.get('a')", &[]), None);
    }

    #[test]
    fn functions_are_found_in_each_language() {
        for code in [
            "@app.get('/x')\ndef load(a,\n):\n    if a:\n        here()\n\nother()",
            "func (s *Store) load(id int) error {\n\tif id > 0 {\n\t\there()\n\t}\n}\nother()",
            "  public List<A> load(long id) throws B {\n    for (A a : all) {\n      here();\n    }\n  }\n  other();",
            "const load = async (id) => {\n  ids.map((x) => {\n    here();\n  });\n};\nother();",
            "  def self.load(id)\n    work\n  rescue A\n    here\n  end\n  other",
            "    public async Task Load()\n    {\n        here();\n    }\n    other();",
            "    synchronized long load(int id) {\n        here();\n    }\n    other();",
            "exports.load = async id => {\n  here();\n};\nother();",
            "proc load {id} {\n    here\n}\nother",
            "pub async fn load(id: u32) {\n    here();\n}\nother();",
        ] {
            let outline = Outline::of(code);
            let line_of = |word| code.lines().position(|line| line.contains(word)).unwrap();
            assert_eq!(
                outline.enclosing(line_of("here")).map(|f| f.name.to_lowercase()).as_deref(),
                Some("load"),
                "{code}"
            );
            assert!(outline.enclosing(line_of("other")).is_none(), "{code}");
        }
    }
}
