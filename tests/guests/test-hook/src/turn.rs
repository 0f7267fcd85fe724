//! The hooks around a turn, and a context engine. Where these rewrite, they add the act's text.

use headstall_sdk::{
    Action, AnswerHooks, AnsweredCall, Assembly, AssemblyRequest, Commands, ContextEngine,
    ContextItem, Decision, Draft, EndCause, EndedTurn, Entry, Invocation, LifecycleHooks, Message,
    ModelHooks, ModelInput, ModelOutput, Outcome, Outgoing, Part, Prompt, PromptChanges,
    PromptHooks, Result, ResultHooks, Review, RunDecision, Scope, Sending, StartCause,
    SummaryRequest, config,
};

use crate::{Act, judge, observe};

fn addition(seen: &str) -> Result<Option<String>> {
    Ok(if let Decision::Rewrite(more) = judge(seen)? { Some(more) } else { None })
}

fn longer_result(hook: &str, call: &AnsweredCall) -> Result<Option<Vec<Part>>> {
    let text = call.result.text();
    Ok(addition(hook)?.map(|more| vec![Part::Text(text + &more)]))
}

fn describe(turn: &EndedTurn) -> String {
    match &turn.outcome {
        Outcome::Completed(text) => format!("completed {}", text.as_deref().unwrap_or("unseen")),
        Outcome::Failed(error) => format!("failed {}", error.code),
        other => format!("{other:?}"),
    }
}

impl Commands for Act {
    fn run_command(_: &Scope, Invocation { arguments, .. }: &Invocation) -> Result<Action> {
        Ok(Action::Send(arguments.clone() + &addition(arguments)?.unwrap_or_default()))
    }
}

impl ResultHooks for Act {
    fn on_tool_result(_: &Scope, call: &AnsweredCall) -> Result<Option<Vec<Part>>> {
        longer_result("on_tool_result", call)
    }

    fn tool_result_persist(_: &Scope, call: &AnsweredCall) -> Result<Option<Vec<Part>>> {
        longer_result("tool_result_persist", call)
    }
}

impl PromptHooks for Act {
    fn before_agent_run(_: &Scope, input: &[Part]) -> Result<RunDecision> {
        Ok(match judge(&format!("before_agent_run {}", Part::join_text(input)))? {
            Decision::Block(reason) => RunDecision::Block(reason),
            Decision::Other(json) => RunDecision::Other(json),
            _ => RunDecision::Pass,
        })
    }

    fn before_prompt_build(_: &Scope, prompt: &Prompt) -> Result<PromptChanges> {
        let input = prompt.input.as_deref().map_or("unseen".into(), Part::join_text);
        let more = addition(&format!("before_prompt_build {input}"))?;
        Ok(match config()? {
            Self::Allow(tools) => PromptChanges { tools_allow: Some(tools), ..Default::default() },
            Self::Replace(system) => PromptChanges { system: Some(system), ..Default::default() },
            _ => PromptChanges {
                append_system: more.clone(),
                prepend_context: more,
                ..Default::default()
            },
        })
    }
}

impl ModelHooks for Act {
    fn llm_input(_: &Scope, input: &ModelInput) -> Result<()> {
        observe(&format!("llm_input {} {:?}", input.model, input.messages.as_ref().map(Vec::len)))
    }

    fn llm_output(_: &Scope, output: &ModelOutput) -> Result<()> {
        let said = output.content.as_deref().map_or("unseen".into(), Part::join_text);
        let said = output.failure.as_ref().map_or(said, |error| error.code.clone());
        observe(&format!("llm_output {} {said}", output.usage.output))
    }
}

impl AnswerHooks for Act {
    fn before_agent_finalize(_: &Scope, draft: &Draft) -> Result<Review> {
        Ok(match judge(&format!("before_agent_finalize {}", draft.text))? {
            Decision::Block(reason) => Review::Revise(reason),
            _ => Review::Pass,
        })
    }

    fn message_sending(_: &Scope, message: &Outgoing) -> Result<Sending> {
        Ok(match judge(&format!("message_sending {} {}", message.text, message.files.join(" ")))? {
            Decision::Block(reason) => Sending::Cancel(reason),
            Decision::Rewrite(more) => Sending::Rewrite(format!("{}{more}", message.text)),
            _ => Sending::Pass,
        })
    }
}

impl LifecycleHooks for Act {
    fn session_start(_: &Scope, cause: &StartCause) -> Result<()> {
        observe(&format!("session_start {cause:?}"))
    }

    fn session_end(_: &Scope, cause: &EndCause) -> Result<()> {
        observe(&format!("session_end {cause:?}"))
    }

    fn agent_end(_: &Scope, turn: &EndedTurn) -> Result<()> {
        observe(&format!("agent_end {}", describe(turn)))
    }
}

impl ContextEngine for Act {
    fn ingest(_: &Scope, entries: &[Entry]) -> Result<()> {
        observe(&format!("ingest {:?}", Vec::from_iter(entries.iter().map(|entry| entry.id))))
    }

    fn assemble(_: &Scope, request: &AssemblyRequest) -> Result<Assembly> {
        let text = addition(&format!("assemble {}", request.turn_start))?;
        let past = |text| vec![ContextItem::Message(Message::User(vec![Part::Text(text)]))];
        Ok(match config()? {
            Self::Replace(_) => Assembly { context: text.map(past), ..Assembly::default() },
            _ => Assembly { system_addition: text, ..Assembly::default() },
        })
    }

    fn after_turn(_: &Scope, turn: &EndedTurn) -> Result<()> {
        observe(&format!("after_turn {}", describe(turn)))
    }

    fn compact(_: &Scope, request: &SummaryRequest) -> Result<Option<String>> {
        addition(&format!("compact {} to {}", request.dropped.first, request.dropped.last))
    }
}
