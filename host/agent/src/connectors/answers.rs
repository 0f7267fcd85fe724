//! Settles a turn's question from a chat, by a button or by text.

use headstall_types::{ErrorCode, Result};
use serde_json::json;

use super::Bot;
use super::inbound::Admitted;
use super::items::SHORT_ID;
use crate::{Answer, Question, Topic};

const NOT_OPEN: &str = "That question is no longer open.";

impl Bot {
    /// `value` is a question's id, a colon, and a decision or the number of an option.
    pub(super) async fn press(&self, from: &Admitted, value: &str) -> Result<String> {
        let (id, choice) = value.split_once(':').unwrap_or_default();
        let Some(question) = self.open_question(id).await? else { return Ok(NOT_OPEN.into()) };
        match (option_of(&question, choice), decision(choice)) {
            (Some(option), _) if is_for(&question, from) => {
                let is_taken = self.settle(&question, Answer::Values(vec![option.clone()])).await?;
                Ok(if is_taken { format!("Answered: {option}") } else { NOT_OPEN.into() })
            }
            (None, Some(answer)) => self.decide(from, &question, answer).await,
            _ => Ok(NOT_OPEN.into()),
        }
    }

    /// Returns the reply, if `text` is `/approve` or `/deny`. Both name their question, so that a word
    /// that was meant for something else approves nothing.
    pub(super) async fn approve_by_text(
        &self,
        from: &Admitted,
        text: &str,
    ) -> Result<Option<String>> {
        let mut words = text.trim().splitn(3, char::is_whitespace);
        let [command, id, rest] = std::array::from_fn(|_| words.next().unwrap_or_default().trim());
        let answer = match (&*command.to_lowercase(), rest) {
            ("/approve", "") => Some(Answer::AllowOnce),
            ("/approve", word) => decision(word),
            ("/deny", "") => Some(Answer::Deny),
            ("/deny", reason) => Some(Answer::DenyBecause(reason.into())),
            _ => return Ok(None),
        };
        Ok(Some(match (answer, self.open_question(&id.to_lowercase()).await?) {
            (Some(answer), Some(question)) => self.decide(from, &question, answer).await?,
            (Some(_), None) if !id.is_empty() => NOT_OPEN.into(),
            _ => "Name the question by its id, and then perhaps `allow-once`, `allow-always` or `deny`.".into(),
        }))
    }

    /// Returns whether the session was waiting for an answer, which `text` then is.
    pub(super) async fn answer_by_text(&self, from: &Admitted, text: &str) -> Result<bool> {
        let open = from.tenant.questions().list().await?;
        let Some(question) = open.iter().find(|one| is_for(one, from) && !text.trim().is_empty())
        else {
            return Ok(false);
        };
        let value = option_of(question, text.trim()).unwrap_or(text.trim().into());
        // A secret that comes too late must not go to the session as a message.
        let is_secret = matches!(&question.topic, Topic::Input { fields } if fields.iter().any(|one| one.secret));
        Ok(self.settle(question, Answer::Values(vec![value])).await? || is_secret)
    }

    async fn decide(&self, from: &Admitted, question: &Question, answer: Answer) -> Result<String> {
        if !self.policy.may_approve(&self.id.channel, &from.speaker.id, from.is_owner) {
            return Ok("Only an owner of this bot can approve or deny a call.".into());
        }
        let answer = match (answer, &question.topic) {
            (_, Topic::Input { .. }) => return Ok(NOT_OPEN.into()),
            // "Always" would add the host to the config, for everyone.
            (Answer::AllowAlways, Topic::Network { .. }) => Answer::AllowSession,
            (Answer::DenyBecause(_), Topic::Network { .. }) => Answer::Deny,
            (answer, _) => answer,
        };
        let verdict = if answer.allows() { "Allowed" } else { "Denied" };
        if !self.settle(question, answer).await? {
            return Ok(NOT_OPEN.into());
        }
        let detail = json!({ "bot": self.id.to_string(), "sender": from.speaker.id, "question": question.id, "session": question.session });
        self.storage().audit(&self.tenant.id, "channel.decide", detail).await;
        Ok(format!("{verdict} ({}).", &question.id[..SHORT_ID]))
    }

    /// Returns false if another answer has come first.
    async fn settle(&self, question: &Question, answer: Answer) -> Result<bool> {
        match self.tenant.questions().answer(&question.id, answer).await {
            Err(error) if *error.code() == ErrorCode::QuestionNotFound => Ok(false),
            answered => answered.map(|()| true),
        }
    }

    async fn open_question(&self, id: &str) -> Result<Option<Question>> {
        let mut open = self.tenant.questions().list().await?;
        open.retain(|question| id.len() >= SHORT_ID && question.id.starts_with(id));
        Ok(open.pop().filter(|_| open.is_empty()))
    }
}

/// Whether it is a question of the agent's, in the session that `from` talks in.
fn is_for(question: &Question, from: &Admitted) -> bool {
    matches!(question.topic, Topic::Input { .. })
        && (&question.user, &question.session) == (&from.route.user, &from.route.session)
}

/// An option that is itself this number comes before the one in that place.
fn option_of(question: &Question, choice: &str) -> Option<String> {
    let Topic::Input { fields } = &question.topic else { return None };
    let options = &fields.first()?.options;
    let numbered = |text: &str| options.get(text.parse::<usize>().ok()?.checked_sub(1)?);
    let typed = || options.iter().find(|option| *option == choice).or(numbered(choice));
    choice.strip_prefix('#').map_or_else(typed, numbered).cloned()
}

fn decision(word: &str) -> Option<Answer> {
    serde_json::from_value(word.to_lowercase().into()).ok()
}
