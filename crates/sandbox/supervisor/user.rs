//! The image's users, whom the supervisor becomes or acts for where the backend cannot start it as one.

use std::{fs, io};

use crate::sys;

/// One of the image's users.
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: String,
}

impl Account {
    /// Looks up `USER` or `USER:GROUP`, each a name or a number, as Docker would.
    pub fn find(wanted: &str) -> io::Result<Self> {
        let (user, group) =
            wanted.split_once(':').map_or((wanted, None), |(user, group)| (user, Some(group)));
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
        let groups = groups.iter().filter(is_member).filter_map(|row| number(Some(row), "")).collect();
        Ok(Self { uid, gid, groups, home: column(5).cloned().unwrap_or_else(|| "/".into()) })
    }

    /// Gives up root for it, for good.
    pub fn assume(&self) -> io::Result<()> {
        sys::become_user(self.uid, self.gid, &self.groups)
    }

    /// Does some work on files with its rights, and not with root's.
    pub fn with_its_rights<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        sys::touch_files_as(self.uid, self.gid, &self.groups)?;
        let done = work();
        sys::touch_files_as(0, 0, &[]).and(done)
    }
}

/// The user that the supervisor was started as, in a form that finds the same groups again.
pub fn own() -> String {
    let (uid, gid) = sys::own_ids();
    let has_usual_group = Account::find(&uid.to_string()).is_ok_and(|account| account.gid == gid);
    if has_usual_group { uid.to_string() } else { format!("{uid}:{gid}") }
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
