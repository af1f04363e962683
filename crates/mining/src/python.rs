//! The names of Python packages.

/// The package that a requirement such as `Foo_Bar[x]>=1` names, as an index has it: `foo-bar`.
pub(crate) fn package_of(requirement: &str) -> String {
    let is_of_name = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    let name = requirement.trim_start().split(|letter| !is_of_name(letter)).next().unwrap_or_default();
    name.to_lowercase().replace(['_', '.'], "-")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn nothing_after_a_name_hides_it(name in " ?[Ff]oo[-_.][Bb]ar", rest in r"([=<>~!\[ ;@(].*)?") {
            prop_assert_eq!(package_of(&format!("{name}{rest}")), "foo-bar");
        }
    }
}
