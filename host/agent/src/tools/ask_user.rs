//! `ask_user`: questions that the turn waits on.

use headstall_types::Content;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError};
use crate::Field;
use crate::event_sink::QUESTION_TOOL;

pub struct AskUser;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    #[schemars(length(min = 1, max = 3))]
    questions: Vec<Field>,
}

impl Tool for AskUser {
    const NAME: &str = QUESTION_TOOL;
    const DESCRIPTION: &str =
        "Ask the user what only they can decide or know, and wait for the answer.";
    type Arguments = Arguments;

    async fn call(
        &self,
        mut given: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let heard = context.asker.input(&mut given.questions).await;
        let text = match context.told(heard)? {
            Ok(answers) => {
                let pairs = given.questions.iter().zip(answers);
                Vec::from_iter(
                    pairs.map(|(field, answer)| format!("{}\nAnswer: {answer}", field.question)),
                )
                .join("\n\n")
            }
            Err(why) => {
                format!("There is no answer, because {why}. Go on with your best judgment.")
            }
        };
        Ok(vec![text.into()])
    }
}
