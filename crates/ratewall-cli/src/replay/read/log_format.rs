//! Patterns in the syntax of nginx's `log_format`.

use std::str::FromStr;

/// Variables that start with a slash, and so can directly follow another.
const PATHS: [&str; 2] = ["request_uri", "uri"];

#[derive(Clone)]
pub struct Pattern {
    /// The text before the first variable.
    pub(super) opening: String,
    pub(super) variables: Vec<Variable>,
}

#[derive(Clone)]
pub(super) struct Variable {
    pub(super) name: String,
    /// The text between this variable and the next.
    pub(super) ending: String,
}

impl Pattern {
    /// Fields that only `separator` sets apart.
    pub fn of_columns(names: &[String], separator: char) -> Self {
        let variable = |name: &String| Variable { name: name.clone(), ending: separator.into() };
        Self { opening: String::new(), variables: names.iter().map(variable).collect() }
    }

    /// `$_` stands for text that is not a field.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(|variable| variable.name.as_str()).filter(|&name| name != "_")
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = without_directive(text.trim()).replace("\\t", "\t").replace("\\\"", "\"");
        let text = text.replace("$uri$is_args$args", "$request_uri");
        let mut pieces = text.split('$');
        let opening = pieces.next().unwrap_or_default().to_owned();
        let variable = |piece: &str| {
            let is_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
            let (name, ending) = match piece.strip_prefix('{') {
                Some(braced) => braced.split_once('}').ok_or("a \"${\" is never closed")?,
                None => piece.split_at(piece.find(|letter| !is_name(letter)).unwrap_or(piece.len())),
            };
            if name.is_empty() {
                return Err("a \"$\" has no name after it");
            }
            Ok(Variable { name: name.into(), ending: ending.into() })
        };
        let variables = pieces.map(variable).collect::<Result<Vec<_>, _>>()?;
        if variables.is_empty() {
            return Err(
                "it has no variable; write it as for nginx, not Apache, and put it in single quotes, so \
                        that the shell leaves '$remote_addr [$time_local] \"$request\"' as it is"
                    .into(),
            );
        }
        let runs_on = |[one, next]: &&[Variable; 2]| one.ending.is_empty() && !PATHS.contains(&&*next.name);
        if let Some([one, next]) = variables.array_windows().find(runs_on) {
            return Err(format!(
                "nothing sets ${} apart from ${}; write one name for both",
                one.name, next.name
            ));
        }
        Ok(Self { opening, variables })
    }
}

/// Joins the quoted strings of a whole directive, as pasted from nginx.conf.
fn without_directive(text: &str) -> String {
    if text.starts_with("log_format") && text.contains('\'') {
        text.split('\'').skip(1).step_by(2).collect()
    } else {
        text.into()
    }
}
