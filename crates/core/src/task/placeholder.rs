//! Marks in a variable's value that only a worker fills in, so that no plan or result holds a secret.

/// How every mark starts.
const OPENING: &str = "${loopyard:";

/// What a mark stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placeholder<'a> {
    /// The secret that the worker's operator has given this name.
    Secret(&'a str),
    /// The key that the judge's gateway takes.
    JudgeKey,
    /// The address of that gateway, with no `/v1`.
    JudgeAddress,
}

impl<'a> Placeholder<'a> {
    /// The start of the name of each of a worker's variables that holds a secret for tasks.
    pub const SECRET_PREFIX: &'static str = "LOOPYARD_SECRET_";

    /// The mark itself.
    pub fn mark(self) -> String {
        match self {
            Self::Secret(name) => format!("{OPENING}secret:{name}}}"),
            Self::JudgeKey => format!("{OPENING}judge-key}}"),
            Self::JudgeAddress => format!("{OPENING}judge-address}}"),
        }
    }

    /// Those in some text.
    pub fn all_in(text: &'a str) -> impl Iterator<Item = Self> {
        text.split(OPENING).skip(1).filter_map(|rest| match rest.split_once('}')?.0 {
            "judge-key" => Some(Self::JudgeKey),
            "judge-address" => Some(Self::JudgeAddress),
            other => other.strip_prefix("secret:").map(Self::Secret),
        })
    }

    /// Some text with each mark replaced that has a value.
    pub fn fill(text: &'a str, value: impl Fn(Self) -> Option<String>) -> String {
        let known = Self::all_in(text).filter_map(|placeholder| Some((placeholder, value(placeholder)?)));
        known.fold(text.to_owned(), |text, (placeholder, value)| text.replace(&placeholder.mark(), &value))
    }

    /// The secret's name, if it is a secret's.
    pub fn secret(self) -> Option<&'a str> {
        if let Self::Secret(name) = self { Some(name) } else { None }
    }
}
