//! Cuts a list into pages.

use std::{fmt::Display, str::FromStr};

use tonic::Status;

/// One page of some items, whose keys must rise, and the token of the next page. A size of 0 stands for all.
///
/// A token is the key of its page's first item, so items that come or go between two calls shift no others.
pub(super) fn page<Key: Ord + FromStr + Display, Item>(
    items: impl IntoIterator<Item = (Key, Item)>,
    size: u32,
    token: &str,
) -> Result<(Vec<Item>, String), Status> {
    let first =
        if token.is_empty() { None } else { Some(token.parse::<Key>().map_err(|_| unknown_token())?) };
    let size = if size == 0 { usize::MAX } else { size as usize };

    let mut rest = items.into_iter().skip_while(|(key, _)| first.as_ref().is_some_and(|first| key < first));
    let page = rest.by_ref().take(size).map(|(_, item)| item).collect();
    Ok((page, rest.next().map(|(key, _)| key.to_string()).unwrap_or_default()))
}

pub(super) fn unknown_token() -> Status {
    Status::invalid_argument("the page token is not one that was given out")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(keys: &[u32], size: u32, token: &str) -> (Vec<u32>, String) {
        page(keys.iter().map(|key| (*key, *key)), size, token).unwrap()
    }

    #[test]
    fn a_page_starts_at_its_token_even_if_that_item_has_gone() {
        assert_eq!(of(&[1, 2, 10, 11], 0, ""), (vec![1, 2, 10, 11], String::new()));
        assert_eq!(of(&[1, 2, 10, 11], 2, ""), (vec![1, 2], "10".into()));
        assert_eq!(of(&[1, 2, 10, 11], 2, "10"), (vec![10, 11], String::new()));
        assert_eq!(of(&[2, 11], 2, "10"), (vec![11], String::new()));
        assert!(page([(1_u32, ())], 1, "first").is_err());
    }
}
