//! A context engine that shows the model only the latest turns.

use headstall_sdk::state::Session;
use headstall_sdk::{
    Assembly, AssemblyRequest, Config, ContextEngine, ContextItem, EntryId, EntryRange, Result,
    Scope,
};

/// The first entries of the latest turns.
const STARTS: &str = "starts";

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Window {
    /// How many earlier turns the model sees.
    #[schemars(range(max = 1_000))]
    turns: usize,
}

impl Default for Window {
    fn default() -> Self {
        Self { turns: 10 }
    }
}

impl Config for Window {}

impl ContextEngine for Window {
    fn assemble(_: &Scope, request: &AssemblyRequest) -> Result<Assembly> {
        let mut starts: Vec<EntryId> = Session.get(STARTS)?.unwrap_or_default();
        starts.push(request.turn_start);
        // A turn is assembled again after each compaction.
        starts.dedup();
        starts.drain(..starts.len().saturating_sub(Self::get()?.turns + 1));
        Session.set(STARTS, &starts)?;
        if starts[0] == 1 {
            return Ok(Assembly::default());
        }
        let kept = EntryRange { first: starts[0], last: request.turn_start - 1 };
        Ok(Assembly {
            system_addition: Some("Earlier turns are left out. Ask, if you need them.".into()),
            context: Some(vec![ContextItem::Entries(kept)]),
            ..Assembly::default()
        })
    }
}

headstall_sdk::export!(Window: ContextEngine, Config);

#[cfg(test)]
mod tests {
    use headstall_sdk::testing::{scope, set_config};

    use super::*;

    fn context_at(turn_start: EntryId) -> Result<Option<Vec<ContextItem>>> {
        let request = AssemblyRequest { turn_start, context_window: None, extra: None };
        Ok(Window::assemble(&scope(), &request)?.context)
    }

    #[test]
    fn the_window_moves_once_it_is_full() -> Result<()> {
        set_config(r#"{"turns": 1}"#);
        assert_eq!((context_at(1)?, context_at(3)?), (None, None));
        let second_turn = ContextItem::Entries(EntryRange { first: 3, last: 6 });
        assert_eq!(context_at(7)?, Some(vec![second_turn]));
        Ok(())
    }
}
