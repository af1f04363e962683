//! Takes the forms that change something, from those who may send them.

use axum::{body::Bytes, extract::Path, http::StatusCode, response::Redirect};
use loopyard_core::{Digest, Money, Review, text};

use crate::{address::Asked, failure::Failure, source::Source, steering::Action, visitor::Visitor};

/// The coordinator shortens a long name, which must not cut off the token that follows it. In bytes.
const NAME_BYTES: usize = 60;

pub(crate) async fn perform(
    source: Source,
    Path(name): Path<String>,
    body: Bytes,
) -> Result<Redirect, Failure> {
    let form = Asked::of(&body);
    if !source.visitor.may_steer() {
        return Err(Failure::forbidden("This needs the role submitter, and the token has reader."));
    }
    // Hashes are compared, so that the time of a comparison tells nothing of the secret.
    if Digest::of(form.text("secret")) != Digest::of(&source.visitor.form_secret) {
        return Err(Failure::forbidden("This form is not from this sign-in. Load its page, and try again."));
    }

    let action = read(&name, &form, &source.visitor)?;
    let page = action.page();
    match &source.steer {
        Some(steer) => steer(action).await?,
        None => action.perform(&source.client).await?,
    }
    Ok(Redirect::to(&page))
}

fn read(name: &str, form: &Asked, visitor: &Visitor) -> Result<Action, Failure> {
    Ok(match name {
        "pause" => Action::Pause(form.required("subject")?),
        "resume" => {
            let budget = form.parsed("budget")?.map(Money::from_usd).transpose();
            let budget = budget.map_err(|error| Failure(StatusCode::BAD_REQUEST, error.to_string()))?;
            Action::Resume(form.required("subject")?, budget)
        }
        "retry" => Action::Retry(form.required("subject")?),
        "review" => Action::Review {
            trial: form.required("subject")?,
            review: Review {
                decision: form.required("decision")?,
                guidance: form.text("guidance").replace("\r\n", "\n"),
            },
            seen: form.required("seen")?,
        },
        "rule" => Action::Rule {
            trial: form.required("subject")?,
            is_cheat: form.required("is_cheat")?,
            why: form.text("why").replace("\r\n", "\n"),
            user: signature(form, visitor),
        },
        _ => return Err(Failure::not_found("There is no such action.")),
    })
}

/// Anyone can give any name, so the token that they signed in with is told too.
fn signature(form: &Asked, visitor: &Visitor) -> String {
    let name = text::shorten(&text::one_line(form.get("user").unwrap_or("dashboard")), NAME_BYTES);
    match &visitor.access {
        Some(access) => format!("{name} (token {})", access.fingerprint),
        None => name,
    }
}
