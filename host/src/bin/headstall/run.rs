//! `headstall run`.

mod piped;

use std::sync::Arc;

use headstall::{Command, Error, ErrorCode, Outcome, SessionId, TurnRequest, TurnResult};

use crate::options::{Options, Prompt, read_prompt};
use crate::output::note;
use crate::progress::Progress;
use crate::{FAILED, INTERRUPTED, Setup, signals, status_of};

/// Returns the exit status.
pub async fn run(setup: &Setup, prompt: Prompt, mut options: Options) -> u8 {
    let progress = Arc::new(Progress::new("cli", &options));
    let is_new_session = options.session.is_none() && !options.continues;
    let session = options.session.get_or_insert_with(SessionId::random).clone();
    let turn = async {
        let tenant = setup.tenant_for(&mut options).await?;
        let text = prompt.text().map_or_else(read_prompt, piped::append_to)?;
        if is_new_session
            && let Ok(Some(Command::Diff { .. } | Command::Undo { .. })) = Command::parse(&text)
        {
            let why = "a new session has changed no files; pass --continue, or name the one that has \
                       with --session, from `headstall sessions list`";
            return Err(Error::new(ErrorCode::InvalidInput, why));
        }
        let request = options.request(text);
        let request = prompt.images()?.into_iter().fold(request, TurnRequest::image);
        let request = request.interrupted_by(signals::end_of(signals::ALL)?);
        Ok(tenant.run(request, progress.clone()).await)
    };
    let result = turn
        .await
        .unwrap_or_else(|error| TurnResult::unstarted(session, Outcome::Failed { error }));
    if let Err(error) = progress.finish(&result) {
        note(format_args!("error: {error}"));
        return FAILED;
    }
    match &result.outcome {
        Outcome::Completed { .. } => 0,
        Outcome::Interrupted => INTERRUPTED,
        Outcome::Failed { error } if result.runtime.is_none() => status_of(error),
        Outcome::Failed { .. } => FAILED,
    }
}
