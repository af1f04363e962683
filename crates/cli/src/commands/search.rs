//! `loopyard search`.

use clap::Args;
use futures::TryStreamExt;
use loopyard_core::{Filter, TranscriptMatch, text};

use super::trials::refuse_unknown;
use crate::{
    args::Place,
    connection::Connection,
    exit::Exit,
    terminal::{self, Form, say},
};

#[derive(Args)]
pub(crate) struct Search {
    /// An id, a unique prefix of one, or a name
    sweep: String,
    /// A regular expression
    #[arg(allow_hyphen_values = true)]
    pattern: String,
    /// Ignore case
    #[arg(short, long)]
    ignore_case: bool,
    /// Only this arm's trials
    #[arg(long, value_name = "NAME")]
    arm: Option<String>,
    /// Only this task's trials
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// The most lines to print of one trial, up to 1000
    #[arg(long, default_value = "20", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    lines: u32,
    #[command(flatten)]
    form: Form,
}

impl Search {
    /// Prints each line as it is found. With `--json`, each is one line of JSON.
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let connection = Connection::to_read(place).await?;
        let plan = connection.client.plan(&self.sweep).await?;
        refuse_unknown("arm", self.arm.as_ref(), plan.arms.iter().map(|arm| &arm.name))?;
        refuse_unknown(
            "task",
            self.task.as_ref(),
            plan.tasks.iter().map(|it| &it.id).chain(plan.questions.iter().map(|it| &it.id)),
        )?;

        let pattern = if self.ignore_case { format!("(?i){}", self.pattern) } else { self.pattern };
        let filter =
            Filter { arms: Vec::from_iter(self.arm), tasks: Vec::from_iter(self.task), ..Filter::default() };
        let mut lines = connection.client.search(&self.sweep, &pattern, filter, self.lines).await?;

        let (mut last_trial, mut trials) = (String::new(), 0_u64);
        while let Some(found) = lines.try_next().await? {
            let is_new_trial = found.trial != last_trial;
            terminal::print(&if self.form.json {
                serde_json::to_string(&found)? + "\n"
            } else {
                in_words(&found, is_new_trial)
            })?;
            trials += u64::from(is_new_trial);
            last_trial = found.trial;
        }
        say(format!("Found it in {}.", text::count(trials, "trial")));
        Ok(Exit::Done)
    }
}

fn in_words(
    TranscriptMatch { trial, arm, task, turn, role, line }: &TranscriptMatch,
    is_new_trial: bool,
) -> String {
    let heading = if is_new_trial {
        text::one_line(&format!("{trial}: {arm} on {task}")) + "\n"
    } else {
        String::new()
    };
    format!("{heading}  {}\n", text::one_line(&format!("turn {turn}, {role}: {line}")))
}
