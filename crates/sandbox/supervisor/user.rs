//! Becomes one of the image's users, where the backend cannot start the supervisor as one.

use std::{fs, io};

use crate::sys;

/// Becomes `USER` or `USER:GROUP`, each a name or a number, as Docker would. Returns that user's home.
pub fn assume(wanted: &str) -> io::Result<String> {
    let (user, group) = wanted.split_once(':').map_or((wanted, None), |(user, group)| (user, Some(group)));
    let (users, groups) = (table("/etc/passwd"), table("/etc/group"));

    let account = find(&users, user);
    let column = |index: usize| account.and_then(|row| row.get(index));
    let uid = number(account, user).ok_or_else(|| unknown("user", user))?;
    let gid = match group {
        Some(group) => number(find(&groups, group), group).ok_or_else(|| unknown("group", group))?,
        None => column(3).and_then(|gid| gid.parse().ok()).unwrap_or(0),
    };

    let is_member = |row: &&Vec<String>| {
        group.is_none()
            && row
                .get(3)
                .zip(column(0))
                .is_some_and(|(members, name)| members.split(',').any(|it| it == name))
    };
    let others: Vec<_> = groups.iter().filter(is_member).filter_map(|row| number(Some(row), "")).collect();

    sys::become_user(uid, gid, &others)?;
    Ok(column(5).cloned().unwrap_or_else(|| "/".into()))
}

fn table(path: &str) -> Vec<Vec<String>> {
    let text = fs::read_to_string(path).unwrap_or_default();
    text.lines().map(|line| line.split(':').map(String::from).collect()).collect()
}

/// In both tables, a row starts with a name, and its third column is a number.
fn find<'a>(table: &'a [Vec<String>], key: &str) -> Option<&'a Vec<String>> {
    table.iter().find(|row| [row.first(), row.get(2)].into_iter().flatten().any(|it| it == key))
}

fn number(row: Option<&Vec<String>>, key: &str) -> Option<u32> {
    row.and_then(|row| row.get(2)).map_or(key, String::as_str).parse().ok()
}

fn unknown(kind: &str, name: &str) -> io::Error {
    io::Error::other(format!("the image has no {kind} `{name}`"))
}
